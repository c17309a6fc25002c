#include "ops/sorting.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/sorting.hpp>

#include "ir/checks.hpp"
#include "ir/padding.hpp"
#include "ops/constants.hpp"
#include "ops/indexing.hpp"
#include "ops/padded_rows.hpp"
#include "ops/replicas.hpp"

#include <algorithm>

namespace glia {
namespace {

/// Holds the elements exactly. Kernels keep the position of a narrow element in 32 bits.
DType sortable_dtype(DType dtype, std::int64_t length) {
  const bool is_narrow = size_of(dtype) <= 4 && length <= UINT32_MAX;
  if (is_floating(dtype)) return is_narrow ? DType::float32 : DType::float64;
  return is_narrow ? DType::int32 : DType::int64;
}

Tensor sort_along(const Tensor& x, std::int64_t axis, const ir::Sort& order) {
  const Tensor lines = move_axis(x.to(sortable_dtype(x.dtype(), x.size(axis))), axis, -1);
  Shape shape = lines.shape().range(0, x.rank() - 1);
  const Tensor rows = ir::perform(ir::Op::sort, {reshape(lines, {shape.numel(), x.size(axis)})},
                                  ir::Attributes::of(order));
  shape.push_back(order.count);
  return move_axis(reshape(order.gives_positions ? rows : rows.to(x.dtype()), shape), -1, axis);
}

/// The positions of the first `count`, where a graph's padding comes after all real entries.
Tensor positions_before_padding(const Tensor& x, std::int64_t axis, const Tensor& is_real,
                                std::int64_t count, bool descending) {
  const Tensor mixed = sort_along(ir::without_padding(x), axis, {x.size(axis), descending, true});
  const Tensor real_first = sort_along(index_select(is_real, 0, mixed), axis, {count, true, true});
  return ir::with_padding(ir::with_padding_like(gather(mixed, axis, real_first), x),
                          {sort_along(is_real, 0, {count, true, false}), is_real, {axis, 1}});
}

/// With data parallelism, an order of the samples holds only within a rank's share. Integers are
/// taken for the indices of a rank's own rows.
Tensor marked_as_ordered(const Tensor& result, const Tensor& x, std::int64_t axis) {
  return is_floating(x.dtype()) ? ir::marked_as_reduced(result, x, {axis}) : result;
}

Tensor in_order(const Tensor& x, std::int64_t axis, const ir::Sort& order) {
  const Tensor is_real = ir::real_entries(x, {axis});
  if (!is_real.defined()) return marked_as_ordered(sort_along(x, axis, order), x, axis);
  const Tensor places =
      positions_before_padding(x, axis, flatten(is_real), order.count, order.is_descending);
  return marked_as_ordered(order.gives_positions ? places : gather(x, axis, places), x, axis);
}

/// Whether `a` may stand before `b` in ascending order.
Tensor may_precede(const Tensor& a, const Tensor& b) { return logical_or(a <= b, isnan(b)); }

}  // namespace

ir::Primitive ir::describe_sort() {
  return {.infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const auto& order = attributes.as<Sort>();
            return {{order.gives_positions ? DType::int64 : inputs[0].dtype(),
                     dense({inputs[0].size(0), order.count})}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const Tensor& x = backward.inputs[0];
            Sort order = backward.attributes.as<Sort>();
            order.gives_positions = true;
            return {glia::scatter_add(constant(0, x.type()), 1, sort_along(x, 1, order),
                                      backward.gradients[0])};
          },
          .flops = one_per_input_element,
          .batch_inputs = 1,
          .needs_row_major = true};
}

Tensor sort(const Tensor& x, AxisIndex axis, bool descending) {
  axis = ir::check_axis("sort", axis, x.shape());
  return in_order(x, axis, {x.size(axis), descending, /*gives_positions=*/false});
}

Tensor argsort(const Tensor& x, AxisIndex axis, bool descending) {
  axis = ir::check_axis("argsort", axis, x.shape());
  return in_order(x, axis, {x.size(axis), descending, /*gives_positions=*/true});
}

TopK topk(const Tensor& x, std::int64_t count, AxisIndex axis, bool largest) {
  axis = ir::check_axis("topk", axis, x.shape());
  if (count < 0 || count > x.size(axis))
    fail("topk: cannot take {} entries from axis {} of shape {}", count, axis, x.shape());
  const Tensor indices = in_order(x, axis, {count, largest, /*gives_positions=*/true});
  return {marked_as_ordered(gather(x, axis, indices), x, axis), indices};
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  ir::check_same_dtype("searchsorted", sorted, values);
  const std::int64_t last = sorted.rank() - 1;
  if (last < 0 || (last > 0 && (values.rank() != sorted.rank() ||
                                values.shape().range(0, last) != sorted.shape().range(0, last)))) {
    fail("searchsorted: a sequence of {} is no vector, and lacks the leading axes of values of {}",
         sorted.shape(), values.shape());
  }
  if (ir::real_entries(sorted, {last}).defined())
    fail("searchsorted: the sequence of {} has a graph's padding, which has no order",
         sorted.shape());
  const Tensor table = detach(sorted), sought = detach(values), entries = flatten(table);
  const std::int64_t length = sorted.size(last);
  Shape rows = sorted.shape().range(0, last);
  if (last > 0) rows.push_back(1);
  const Tensor starts = reshape(arange(rows.numel(), DType::int64, sorted.device()) * length, rows);

  // All values bisect in step. Each answer lies between `counts` and `counts + open`.
  Tensor counts =
      ir::with_padding_like(zeros(values.shape(), DType::int64, values.device()), values);
  for (std::int64_t open = length; open > 0;) {
    const std::int64_t half = std::max<std::int64_t>(open / 2, 1);
    const Tensor middle = index_select(entries, 0, counts + (starts + (half - 1)));
    counts = right ? where(may_precede(middle, sought), counts + half, counts)
                   : where(may_precede(sought, middle), counts, counts + half);
    open -= half;
  }
  const Tensor ascends = may_precede(slice(table, last, 0, -1), slice(table, last, 1, INT64_MAX));
  return ir::requiring_each(counts, all(ascends, last),
                            "searchsorted: the sequence{sample} is not in ascending order");
}

}  // namespace glia
