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

Tensor product(const Tensor& x, const Axes& axes) { return prod(x, axes, true); }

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

template <Tensor (*running)(const Tensor&, AxisIndex), int neutral>
Tensor accumulate(const Call& call) {
  const Integer axis = checked_axis(call.only_integer(1), call[0]);
  Tensor y = running(call.flag("reverse") ? flip(call[0], axis) : call[0], axis);
  if (call.flag("exclusive"))
    y = slice(pad(y, axis, 1, 0, PadMode::constant, neutral), axis, 0, -1);
  return (call.flag("reverse") ? flip(y, axis) : y).to(call[0].dtype());
}

Values top_k(const Call& call) {
  const TopK best = topk(call[0], call.has("k") ? call.integer("k") : call.only_integer(1),
                         call.axis(-1), call.flag("largest", true));
  return {best.values, best.indices};
}

}  // namespace

Tensor log_probabilities_of(const Tensor& logits, Integer axis) {
  const Tensor y = log_softmax(logits, axis), leads = y > -0.5;
  const Tensor rest = sum(where(leads, 0, exp(y)), axis, true);
  return where(leads, log1p(-minimum(rest, 0.5)), y);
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
          {"CumSum", "exclusive reverse", accumulate<cumsum, 0>, 1},
          {"CumProd", "exclusive reverse", accumulate<cumprod, 1>, 1},
          {"TopK", "axis k largest sorted", top_k, 1}};
}

}  // namespace glia::onnx
