#pragma once

#include <glia/cell.hpp>
#include <glia/dist/communicator.hpp>

#include <functional>

namespace glia::optim {

/// Parameters in buckets of neighbours. Each rank updates its share of a bucket and fetches the
/// rest, so that no step holds more than a bucket twice.
class Shards {
 public:
  enum class Cuts : std::uint8_t {
    /// A rank has an even share of each bucket, as flat pieces of the parameters.
    anywhere,
    /// Each parameter has one owner, which sees its true shape.
    between_parameters
  };
  /// Gives the new value of a part of the parameter at `position`.
  using Update =
      std::function<Tensor(std::size_t position, const Tensor& value, const Tensor& gradient)>;

  Shards(std::vector<Parameter> parameters, dist::Communicator ranks, Cuts cuts);

  const dist::Communicator& ranks() const { return ranks_; }
  Cuts cuts() const { return cuts_; }
  /// This rank's part of the parameter at `position`, or of its state. It may be empty.
  Tensor own_part(std::size_t position, const Tensor& whole) const;
  Shape own_shape(std::size_t position, const Shape& whole) const;
  /// Updates this rank's share, and fetches the others'.
  void update(const std::vector<Tensor>& gradients, const Update& updated) const;

 private:
  struct Bucket {
    /// In the order in which the ranks hold them.
    std::vector<std::size_t> members;
    /// The elements of each rank.
    Shape sizes;
  };
  /// This rank's elements of a parameter.
  struct Part {
    std::int64_t first = 0;
    std::int64_t end = 0;
    bool is_whole = false;
  };

  void cut_anywhere();
  void cut_between_parameters();
  bool changes_dtype(std::size_t position) const;

  std::vector<Parameter> parameters_;
  dist::Communicator ranks_;
  Cuts cuts_;
  std::vector<Bucket> buckets_;
  /// By parameter.
  std::vector<Part> parts_;
};

}  // namespace glia::optim
