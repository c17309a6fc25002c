#pragma once

#include <glia/dist/pipeline.hpp>

#include <deque>

namespace glia::dist {

/// Passes lists of tensors to and from the neighbouring stages, while this one computes.
class Relay {
 public:
  using Tensors = std::vector<Tensor>;

  explicit Relay(const Pipeline& pipeline)
      : stages_(pipeline.links_), device_(pipeline.stage().device()) {}

  bool is_first() const { return stages_.is_root(); }
  bool is_last() const { return stages_.rank() + 1 == stages_.size(); }

  /// Only the first stage has loaded the batch, since a loader may give other samples each time.
  /// The last gets what a loss needs of it.
  void share_targets(Batch& batch, std::vector<std::string> keys) const;

  /// `is_expected` says that the next stage knows the types, and has called `expect_forward`.
  void send_forward(const Tensors& values, bool is_expected);
  void expect_forward(const std::vector<TensorType>& types);
  /// The oldest list that is expected, or else one of any types.
  Tensors receive_forward();

  void send_backward(const Tensors& values);
  void expect_backward(const std::vector<TensorType>& types);
  Tensors receive_backward();

  /// Waits until at most so many of the lists that were sent forward are still on their way.
  void drain(std::size_t lists);
  void finish();

 private:
  using Transfers = std::vector<Transfer>;

  Transfers send(const Tensors& values, int to) const;
  Transfers expect(const std::vector<TensorType>& types, int from) const;
  static Tensors take_oldest(std::deque<Transfers>& lists);

  Communicator stages_;
  Device device_;
  std::deque<Transfers> from_previous_, from_next_, to_next_;
};

/// Throws unless the last stage gave one.
Tensor only_output(const std::vector<Tensor>& outputs);

}  // namespace glia::dist
