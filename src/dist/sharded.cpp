#include <glia/dist/sharded.hpp>
#include <glia/ops/shaping.hpp>

#include "dist/agreement.hpp"
#include "dist/share.hpp"
#include "ir/checks.hpp"
#include "ir/views.hpp"

#include <numeric>

namespace glia::dist {

Sharded::Sharded(const Tensor& local, std::int64_t axis, const Communicator& ranks)
    : local_(local), axis_(ir::check_axis("Sharded", axis, local.shape())), ranks_(ranks) {
  Shape others = local.shape();
  others.erase(axis_);
  require_same(ranks, "pieces", fmt::format("{} {} beside axis {}", local.dtype(), others, axis_));
  sizes_ = gather_numbers(ranks, local.size(axis_));
}

Sharded::Sharded(Tensor local, std::int64_t axis, Communicator ranks, Shape sizes)
    : local_(std::move(local)), axis_(axis), ranks_(std::move(ranks)), sizes_(std::move(sizes)) {}

Sharded Sharded::from_whole(const Tensor& whole, std::int64_t axis, const Communicator& ranks) {
  axis = ir::check_axis("Sharded", axis, whole.shape());
  const Share own(whole.size(axis), ranks);
  // A slice alone would keep all of the whole's memory.
  return {ir::copy(slice(whole, axis, own.first, own.end())), axis, ranks,
          Share::sizes(whole.size(axis), ranks.size())};
}

Sharded Sharded::with_local(const Tensor& local) const {
  if (local.rank() <= axis_ || local.size(axis_) != local_.size(axis_)) {
    fail("Sharded: this rank's piece has {} entries along axis {}, unlike {}", local_.size(axis_),
         axis_, local.shape());
  }
  return {local, axis_, ranks_, sizes_};
}

std::int64_t Sharded::offset() const {
  return std::accumulate(sizes_.begin(), sizes_.begin() + ranks_.rank(), std::int64_t{0});
}

Shape Sharded::shape() const {
  Shape shape = local_.shape();
  shape[axis_] = std::accumulate(sizes_.begin(), sizes_.end(), std::int64_t{0});
  return shape;
}

Tensor Sharded::whole() const { return ranks_.all_gather(local_, axis_, sizes_); }

Tensor Sharded::with_halo(std::int64_t width, bool periodic) const {
  if (width < 0 || width > std::ranges::min(sizes_)) {
    fail("with_halo: the width must be from 0 to the least of the sizes {}, not {}", sizes_, width);
  }
  const std::int64_t size = local_.size(axis_);
  const Tensor before = ranks_.shift(slice(local_, axis_, size - width, size), 1, periodic);
  const Tensor after = ranks_.shift(slice(local_, axis_, 0, width), -1, periodic);
  return concat({before, local_, after}, axis_);
}

std::vector<Sharded> elementwise(const ElementwiseOperator& operation,
                                 const std::vector<Sharded>& inputs) {
  std::vector<Tensor> pieces;
  for (const Sharded& input : inputs) {
    const Sharded& first = inputs[0];
    if (input.ranks().transport() != first.ranks().transport()) {
      fail("{}: the inputs are spread over different communicators", operation.name());
    }
    if (input.local().rank() != first.local().rank() || input.axis() != first.axis() ||
        input.sizes() != first.sizes()) {
      fail("{}: {} is cut into {} along axis {}, but {} into {} along axis {}", operation.name(),
           first.shape(), first.sizes(), first.axis(), input.shape(), input.sizes(), input.axis());
    }
    pieces.push_back(input.local());
  }
  std::vector<Sharded> outputs;
  for (const Tensor& piece : operation(pieces)) outputs.push_back(inputs[0].with_local(piece));
  return outputs;
}

}  // namespace glia::dist
