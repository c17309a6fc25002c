// Operators that reduce, scan or rank along axes.
#include "core/layout.hpp"
#include "ir/checks.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

/// These keep the axes, with size 1.
using Reducer = Tensor (*)(const Tensor&, const Axes&);

Tensor total(const Tensor& x, const Axes& axes) { return sum(x, axes, true); }
Tensor as_real(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(DType::float64); }

/// Turns the order of the values round, without the overflow of negating the least integer.
Tensor mirrored(const Tensor& x) {
  if (x.dtype() == DType::boolean) return logical_not(x);
  return is_floating(x.dtype()) ? -x : (x.dtype() == DType::uint8 ? 255 : -1) - x;
}

Tensor greatest(const Tensor& x, const Axes& axes) {
  return x.numel() > 0 ? max(x, axes, true)
                       : full(total(x, axes).shape(), lowest_of(x.dtype()), x.dtype(), x.device());
}

Tensor least(const Tensor& x, const Axes& axes) {
  return x.numel() > 0 ? min(x, axes, true) : mirrored(greatest(x, axes));
}

Tensor product(const Tensor& x, const Axes& axes) {
  Tensor result = x;
  for (const Integer axis : axes) result = product_along(result, axis);
  return result;
}

Tensor reduce_with(const Call& call, Reducer reducer) {
  const Tensor& x = call[0];
  Shape axes = ir::check_axes("axes", call.integers("axes", 1).value_or(Shape()), x.shape());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = identity_order(x.rank());
  Tensor y = reducer(x, axes).to(x.dtype());
  std::ranges::sort(axes, std::greater());
  for (const Integer axis : call.flag("keepdims", true) ? Shape() : axes) y = squeeze(y, axis);
  return y;
}

template <Reducer reducer>
Operator reduction(std::string_view name) {
  return {name, "axes keepdims noop_with_empty_axes",
          [](const Call& call) { return reduce_with(call, reducer); }, 1};
}

Tensor average(const Tensor& x, const Axes& axes) { return mean(as_real(x), axes, true); }
Tensor total_size(const Tensor& x, const Axes& axes) { return total(abs(x), axes); }
Tensor total_square(const Tensor& x, const Axes& axes) { return total(square(x), axes); }
Tensor length(const Tensor& x, const Axes& axes) { return norm(as_real(x), axes, true); }
Tensor log_total(const Tensor& x, const Axes& axes) { return log(total(as_real(x), axes)); }
Tensor log_total_exp(const Tensor& x, const Axes& axes) {
  return x.numel() > 0 ? logsumexp(as_real(x), axes, true) : log_total(x, axes);
}

template <Tensor (*find)(const Tensor&, const Axes&, bool)>
Tensor position_of(const Call& call) {
  const Integer axis = call.axis(0);
  const bool keeps = call.flag("keepdims", true);
  if (!call.flag("select_last_index")) return find(call[0], axis, keeps);
  return call[0].size(axis) - 1 - find(flip(call[0], axis), axis, keeps);
}

/// Before opset 13, all axes from `axis` on count as one.
template <auto function>
Tensor along_axis(const Call& call) {
  if (call.opset() >= 13) return function(call[0], call.axis(-1));
  return reshape(function(flatten(call[0], call.axis(1)), -1), call[0].shape());
}

Tensor probabilities_of(const Tensor& logits, Integer axis) { return softmax(logits, axis); }

Tensor hardmax(const Tensor& x, Integer axis) {
  return (argmax(x, axis, true) == positions_along(x, axis)).to(x.dtype());
}

/// In as many rounds as the axis' size has bits.
template <Tensor (*combine)(const Operand&, const Operand&), int neutral>
Tensor accumulate(const Call& call) {
  const Integer axis = checked_axis(call.only_integer(1), call[0]), size = call[0].size(axis);
  const auto delayed = [&](const Tensor& x, Integer steps) {
    return slice(pad(x, axis, steps, 0, PadMode::constant, neutral), axis, 0, size);
  };
  Tensor y = call.flag("reverse") ? flip(call[0], axis) : call[0];
  for (Integer steps = 1; steps < size; steps *= 2) y = combine(y, delayed(y, steps));
  if (call.flag("exclusive")) y = delayed(y, 1);
  return call.flag("reverse") ? flip(y, axis) : y;
}

Values top_k(const Call& call) {
  const Tensor& x = call[0];
  const Integer axis = call.axis(-1),
                count = call.has("k") ? call.integer("k") : call.only_integer(1);
  if (count < 0 || count > x.size(axis)) fail("cannot take {} of {} entries", count, x.size(axis));
  const Tensor keys = call.flag("largest", true) ? x : mirrored(x);
  const Tensor lowest = scalar(lowest_of(x.dtype()), x.dtype(), x.device());
  Tensor is_free = ones(x.shape(), DType::boolean, x.device());
  Tensors picks{slice(is_free, axis, 0, 0).to(DType::int64)};
  for (Integer i = 0; i < count; ++i) {
    const Tensor best = max(where(is_free, keys, lowest), axis, true);
    const Tensor is_best = logical_and(is_free, logical_or(keys == best, isnan(keys)));
    picks.push_back(argmax(is_best.to(DType::int32), axis, true));
    is_free = logical_and(is_free, positions_along(x, axis) != picks.back());
  }
  const Tensor indices = concat(picks, axis);
  return {gather(x, axis, indices), indices};
}

}  // namespace

Tensor log_probabilities_of(const Tensor& logits, Integer axis) {
  const Tensor y = log_softmax(logits, axis), leads = y > -0.5;
  const Tensor rest = sum(where(leads, 0, exp(y)), axis, true);
  return where(leads, log1p(-minimum(rest, 0.5)), y);
}

Tensor product_along(const Tensor& x, Integer axis) {
  Tensor y = x.size(axis) == 0 ? pad(x, axis, 0, 1, PadMode::constant, 1) : x;
  while (y.size(axis) > 1) {
    const Tensors halves = chunk(pad(y, axis, 0, y.size(axis) % 2, PadMode::constant, 1), 2, axis);
    y = halves[0] * halves[1];
  }
  return y;
}

Operators reduction_operators() {
  return {reduction<total>("ReduceSum"),
          reduction<average>("ReduceMean"),
          reduction<greatest>("ReduceMax"),
          reduction<least>("ReduceMin"),
          reduction<product>("ReduceProd"),
          reduction<total_size>("ReduceL1"),
          reduction<length>("ReduceL2"),
          reduction<total_square>("ReduceSumSquare"),
          reduction<log_total>("ReduceLogSum"),
          reduction<log_total_exp>("ReduceLogSumExp"),
          {"ArgMax", "axis keepdims select_last_index", position_of<argmax>},
          {"ArgMin", "axis keepdims select_last_index", position_of<argmin>},
          {"Softmax", "axis", along_axis<probabilities_of>},
          {"LogSoftmax", "axis", along_axis<log_probabilities_of>},
          {"Hardmax", "axis", along_axis<hardmax>},
          {"CumSum", "exclusive reverse", accumulate<glia::operator+, 0>, 1},
          {"CumProd", "exclusive reverse", accumulate<glia::operator*, 1>, 1},
          {"TopK", "axis k largest sorted", top_k, 1}};
}

}  // namespace glia::onnx
