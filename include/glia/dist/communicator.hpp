#pragma once

#include <glia/tensor_map.hpp>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace ir {
class Transport;
class TransferQueue;
struct PendingTransfer;
}  // namespace ir

namespace dist {

/// A transfer that has started. Its tensors are kept until it ends, even if this handle is not.
class Transfer {
 public:
  /// Gets the result. It runs inside `is_done`, `wait` or `wait_all` of the same communicator.
  using Callback = std::function<void(const Tensor&)>;

  bool is_done() const;
  /// The result, which has no history. That of a send is undefined.
  Tensor wait() const;

 private:
  friend class ir::TransferQueue;
  Transfer() = default;

  std::shared_ptr<ir::TransferQueue> queue_;
  std::shared_ptr<ir::PendingTransfer> pending_;
};

struct ReceiveOptions {
  int tag = 0;
  /// If it is known, the elements can arrive while this rank computes. Another type is an error.
  std::optional<TensorType> type = {};
  Transfer::Callback on_done = {};
};

/// A group of processes, called ranks. All of them must make each call but those that send and
/// receive, in one order. Copies are the same group. "glia/mpi.hpp" makes them from MPI's.
class Communicator {
 public:
  /// This process alone.
  Communicator();

  int rank() const;
  int size() const;
  bool is_root() const { return rank() == 0; }
  /// The ranks that give the same colour, or that are on this node, in their present order.
  Communicator split(int colour) const;
  Communicator split_by_node() const;
  void barrier() const;

  // These also work in a compiled function. Each rank gives a tensor of the same type. A gradient
  // through them is that of the sum of all ranks' losses; `min` and `max` cut the history.
  Tensor sum(const Tensor& x) const;
  Tensor mean(const Tensor& x) const;
  Tensor min(const Tensor& x) const;
  Tensor max(const Tensor& x) const;
  /// Joins the ranks' tensors along an axis. If their sizes along it differ, give them all.
  Tensor all_gather(const Tensor& x, std::int64_t axis = 0, const Shape& sizes = {}) const;
  /// The tensor of the rank `distance` before this one. Past the ends are zeros unless `periodic`.
  Tensor shift(const Tensor& x, int distance, bool periodic = false) const;

  // These are eager, and a receiver need not know the type. Results have no history.
  /// Only the root's argument is read.
  Tensor broadcast(const Tensor& x, int root = 0) const;
  TensorMap broadcast(const TensorMap& tensors, int root = 0) const;
  /// Each rank's tensor on the root, and nothing elsewhere.
  std::vector<Tensor> gather(const Tensor& x, int root = 0) const;
  /// Messages of one sender and tag arrive in order. Tags are from 0 to 9,999.
  void send(const Tensor& x, int to, int tag = 0) const;
  Tensor receive(int from, int tag = 0) const;

  // These return at once. In the first four each rank gives a tensor of the same type.
  Transfer sum_async(const Tensor& x, Transfer::Callback on_done = {}) const;
  Transfer mean_async(const Tensor& x, Transfer::Callback on_done = {}) const;
  Transfer broadcast_async(const Tensor& x, int root = 0, Transfer::Callback on_done = {}) const;
  /// Along the first axis.
  Transfer all_gather_async(const Tensor& x, Transfer::Callback on_done = {}) const;
  Transfer send_async(const Tensor& x, int to, int tag = 0, Transfer::Callback on_done = {}) const;
  Transfer receive_async(int from, const ReceiveOptions& options = {}) const;
  void wait_all() const;

  /// Makes all ranks throw the cause instead of waiting for this one, which is giving up. Neither
  /// this communicator nor any related by `split` can be used after that.
  void announce_failure(const std::exception& cause) const noexcept;

  // Not part of the API.
  explicit Communicator(std::shared_ptr<ir::Transport> transport);
  const std::shared_ptr<ir::Transport>& transport() const;

 private:
  std::shared_ptr<ir::TransferQueue> queue_;
};

}  // namespace dist
}  // namespace glia

#pragma GCC visibility pop
