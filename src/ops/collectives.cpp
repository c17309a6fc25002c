#include "ops/collectives.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <cmath>
#include <numeric>

namespace glia::ir {
namespace {

std::int64_t total_before(const Shape& rows, std::size_t rank) {
  return std::accumulate(rows.begin(), rows.begin() + rank, std::int64_t{0});
}

Tensor perform_together(const Tensor& x, Collective settings) {
  return perform(Op::collective, {x}, Attributes::of(std::move(settings)));
}

std::vector<Access> infer(const Attributes& attributes, const Tensors& inputs) {
  const auto& settings = attributes.as<Collective>();
  Shape shape = inputs[0].shape();
  if (settings.kind == Collective::Kind::gather) {
    shape[0] = total_before(settings.rows, settings.rows.size());
  }
  return {{inputs[0].dtype(), dense(shape)}};
}

Tensors gradient(const Backward& backward) {
  const auto& settings = backward.attributes.as<Collective>();
  const Ranks& ranks = settings.ranks;
  const Tensor& g = backward.gradients[0];
  if (settings.kind == Collective::Kind::shift)
    return {shift(ranks, g, settings.from, settings.to)};
  const Tensor total = all_reduce(ranks, g);
  if (settings.kind == Collective::Kind::reduce) return {total};
  const std::int64_t first = total_before(settings.rows, ranks->rank);
  return {slice(total, 0, first, first + settings.rows[ranks->rank])};
}

}  // namespace

Primitive describe_collective() {
  return {.infer = infer,
          .gradient = gradient,
          .linearity = Linearity::in_all,
          .needs_row_major = true,
          .may_fail = true,
          .communicates = true};
}

Exchange::Exchange(const Operation& operation, const std::byte* own, std::byte* result) {
  const auto& settings = operation.attributes.as<Collective>();
  ranks_ = settings.ranks.get();
  const auto& [dtype, layout] = operation.outputs[0];
  const std::int64_t count = layout.shape.numel();
  const std::size_t bytes = bytes_of(count, dtype);
  if (settings.kind == Collective::Kind::reduce) {
    tickets_[0] = ranks_->reduce(settings.fold, own, result, count, dtype);
  } else if (settings.kind == Collective::Kind::gather) {
    const Shape& rows = settings.rows;
    tickets_[0] = ranks_->gather(own, result, {rows.begin(), rows.end()}, bytes / layout.shape[0]);
  } else {
    if (settings.from >= 0)
      tickets_[0] = ranks_->receive({result, bytes}, settings.from, shift_tag);
    if (settings.to >= 0) tickets_[1] = ranks_->send({own, bytes}, settings.to, shift_tag);
  }
}

void Exchange::wait() const {
  for (const Transport::Ticket ticket : tickets_) {
    if (ticket != none) ranks_->wait(ticket);
  }
}

DType reduced_dtype(DType dtype, Fold fold) {
  if (dtype == DType::bfloat16) return compute_dtype(dtype);
  // Open MPI's vector code saturates bytes, and its scalar code wraps them.
  if (dtype == DType::uint8 && fold == Fold::sum) return DType::int32;
  if (dtype != DType::boolean) return dtype;
  if (fold == Fold::sum) fail("sum: ranks cannot add bools; convert them, or use `max`");
  return DType::uint8;
}

Tensor all_reduce(const Ranks& ranks, const Tensor& x, Fold fold) {
  const Tensor terms = (fold == Fold::sum ? x : detach(x)).to(reduced_dtype(x.dtype(), fold));
  if (ranks->size == 1) return terms.to(x.dtype());
  const Collective settings{.ranks = ranks, .fold = fold};
  if (fold == Fold::sum || !is_floating(x.dtype()))
    return perform_together(terms, settings).to(x.dtype());
  // Transports may lose a NaN in a comparison, so a flag travels in its place.
  const Tensor is_nan = isnan(terms);
  const Tensor flag = is_nan.to(terms.dtype()) * (fold == Fold::max ? 1 : -1);
  const Tensor found = perform_together(stack({where(is_nan, 0, terms), flag}), settings);
  return where(found[1] == 0, found[0], NAN).to(x.dtype());
}

Tensor all_gather(const Ranks& ranks, const Tensor& x, const Shape& rows) {
  if (ranks->size == 1) return x;
  return perform_together(x, {.ranks = ranks, .kind = Collective::Kind::gather, .rows = rows});
}

Tensor shift(const Ranks& ranks, const Tensor& x, int to, int from) {
  if (to == ranks->rank) return x;
  if (ranks->size == 1) return constant(0, x.type());
  return perform_together(
      x, {.ranks = ranks, .kind = Collective::Kind::shift, .to = to, .from = from});
}

}  // namespace glia::ir
