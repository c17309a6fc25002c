#pragma once

#include <glia/custom.hpp>
#include <glia/dist/communicator.hpp>

#include <vector>

#pragma GCC visibility push(default)

namespace glia::dist {

/// A tensor that is cut along one axis, of which each rank holds one piece. Only the constructor is
/// eager; the rest also works in a compiled function, and is differentiable.
class Sharded {
 public:
  /// From each rank's own piece. They may differ in size along the axis, and in nothing else.
  Sharded(const Tensor& local, std::int64_t axis, const Communicator& ranks);
  /// Keeps an even share of a tensor that every rank has.
  static Sharded from_whole(const Tensor& whole, std::int64_t axis, const Communicator& ranks);

  const Tensor& local() const { return local_; }
  /// Another tensor that is cut at the same places.
  Sharded with_local(const Tensor& local) const;

  const Communicator& ranks() const { return ranks_; }
  std::int64_t axis() const { return axis_; }
  /// Each rank's size along the axis, and where this one's piece starts.
  const Shape& sizes() const { return sizes_; }
  std::int64_t offset() const;
  /// Of the whole.
  Shape shape() const;

  // All ranks must call these.
  Tensor whole() const;
  /// The local piece between `width` entries of each neighbour's. Past the ends of the whole are
  /// zeros unless it is `periodic`.
  Tensor with_halo(std::int64_t width, bool periodic = false) const;

 private:
  Sharded(Tensor local, std::int64_t axis, Communicator ranks, Shape sizes);

  Tensor local_;
  std::int64_t axis_;
  Communicator ranks_;
  Shape sizes_;
};

/// Applies the operator to the local pieces of tensors that are cut alike.
std::vector<Sharded> elementwise(const ElementwiseOperator& operation,
                                 const std::vector<Sharded>& inputs);

}  // namespace glia::dist

#pragma GCC visibility pop
