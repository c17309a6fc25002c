// Operators that make tensors, or rearrange them in a fixed way.
#include "core/arithmetic.hpp"
#include "core/layout.hpp"
#include "ir/checks.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

Shape required(const std::optional<Shape>& given, const char* what) {
  if (!given) fail("it has no {}", what);
  return *given;
}

/// The axes that so many settings belong to.
Shape axes_for(const std::optional<Shape>& given, std::size_t count, const Tensor& x) {
  Shape axes = ir::check_axes("axes", given.value_or(identity_order(count)), x.shape());
  if (axes.size() != count) fail("the axes {} do not fit {} settings", axes, count);
  return axes;
}

Tensor constant_of(const Call& call) {
  const Config& given = call.node.attributes;
  Tensor value = call.node.value;
  if (call.has("value_int")) value = scalar(call.integer("value_int"), DType::int64);
  if (call.has("value_ints")) value = integer_vector(given.get<Axes>("value_ints"));
  if (call.has("value_float")) value = scalar(call.real("value_float", 0));
  if (call.has("value_floats"))
    value = tensor(given.get<std::vector<double>>("value_floats")).to(DType::float32);
  return value.to(call.scope.in_use(value.dtype()));
}

Tensor constant_of_shape(const Call& call) {
  const Tensor value = call.node.value.defined() ? reshape(call.node.value, {}) : scalar(0);
  return broadcast_to(value.to(call.scope.in_use(value.dtype())), call.integers(0));
}

Tensor shape_of(const Call& call) {
  return slice(integer_vector(call[0].shape()), 0, call.integer("start", 0),
               call.integer("end", INT64_MAX));
}

Tensor range_of(const Call& call) {
  const double count = std::ceil((call.only_real(1) - call.only_real(0)) / call.only_real(2));
  if (!(count < 0x1p53)) fail("the range has no end");
  return arange(static_cast<Integer>(std::max(count, 0.0)), call[0].dtype(), call[0].device()) *
             call[2] +
         call[0];
}

Tensor above_diagonal(const Tensor& x) { return positions_along(x, -1) - positions_along(x, -2); }

Tensor eye_like(const Call& call) {
  const DType dtype = call.has("dtype") ? call.dtype(call.integer("dtype")) : call[0].dtype();
  return (above_diagonal(call[0]) == call.integer("k", 0)).to(dtype);
}

Tensor triangle(const Call& call) {
  const Tensor height = above_diagonal(call[0]);
  const Operand diagonal = call.has(1) ? Operand(reshape(call[1], {})) : Operand(0);
  return where(call.flag("upper", true) ? height >= diagonal : height <= diagonal, call[0], 0);
}

Tensor reshaped_to(const Call& call) {
  Shape shape = required(call.integers("shape", 1), "shape");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = call[0].size(axis);
  }
  return reshape(call[0], shape);
}

Tensor as_matrix(const Call& call) {
  const Shape& shape = call[0].shape();
  const Integer cut = call.integer("axis", 1) == call[0].rank() ? call[0].rank() : call.axis(1);
  return reshape(call[0], {shape.range(0, cut).numel(), shape.range(cut, shape.size()).numel()});
}

Tensor squeezed(const Call& call) {
  Tensor x = call[0];
  const std::optional<Shape> given = call.integers("axes", 1);
  const Shape axes = ir::check_axes("axes", given.value_or(Shape()), x.shape());
  for (Integer axis = x.rank() - 1; axis >= 0; --axis) {
    if (given ? std::ranges::count(axes, axis) > 0 : x.size(axis) == 1) x = squeeze(x, axis);
  }
  return x;
}

Tensor unsqueezed(const Call& call) {
  Tensor x = call[0];
  Shape axes = required(call.integers("axes", 1), "axes");
  axes = ir::check_axes("axes", axes, Shape::filled(x.rank() + axes.size(), 1));
  std::ranges::sort(axes);
  for (const Integer axis : axes) x = unsqueeze(x, axis);
  return x;
}

Tensor transposed(const Call& call) {
  Shape reversed = identity_order(call[0].rank());
  std::ranges::reverse(reversed);
  return permute(call[0], call.node.attributes.get<Axes>("perm", reversed));
}

Tensor expanded(const Call& call) {
  return broadcast_to(call[0], ir::broadcast_shapes("expand", call[0].shape(), call.integers(1)));
}

Tensor tiled(const Call& call) {
  const Shape repeats = call.integers(1);
  if (repeats.size() != call[0].rank())
    fail("the repeats {} do not fit {}", repeats, call[0].shape());
  return tile(call[0], repeats);
}

Tensor sliced(const Call& call) {
  Tensor x = call[0];
  const Shape starts = required(call.integers("starts", 1), "starts"),
              ends = required(call.integers("ends", 2), "ends");
  const Shape axes = axes_for(call.integers("axes", 3), starts.size(), x);
  const Shape steps = call.has(4) ? call.integers(4) : Shape::filled(axes.size(), 1);
  if (ends.size() != axes.size() || steps.size() != axes.size()) fail("its lists differ in length");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // Seen from the other end, entry n is entry -1 - n.
    x = steps[i] >= 0 ? slice(x, axes[i], starts[i], ends[i], steps[i])
                      : slice(flip(x, axes[i]), axes[i], -1 - std::max(starts[i], -x.size(axes[i])),
                              -1 - ends[i], -std::max(steps[i], -INT64_MAX));
  }
  return x;
}

Values split_up(const Call& call) {
  const Integer axis = call.axis(0), size = call[0].size(axis);
  const Integer count = std::ssize(call.node.outputs);
  Shape equal;
  for (Integer i = 0, step = ceil_divide(size, std::max<Integer>(count, 1)); i < count; ++i) {
    equal.push_back(std::clamp<Integer>(size - i * step, 0, step));
  }
  const Tensors parts = split(call[0], call.integers("split", 1).value_or(equal), axis);
  return {parts.begin(), parts.end()};
}

/// A negative amount crops.
Tensor pad_or_crop(const Tensor& x, Integer axis, Integer before, Integer after, PadMode mode,
                   Scalar value) {
  if (before == 0 && after == 0) return x;
  const Integer size = x.size(axis);
  if (std::min(before, after) < -INT32_MAX || std::max(before, after) > INT32_MAX ||
      before + size + after < 0) {
    fail("axis {} of {} cannot be padded by {} and {}", axis, x.shape(), before, after);
  }
  // A crop beyond the far end takes from the padding there.
  if (before < -size) return pad_or_crop(x, axis, -size, before + size + after, mode, value);
  if (after < -size) return pad_or_crop(x, axis, before + size + after, -size, mode, value);
  const Tensor kept =
      slice(x, axis, std::max<Integer>(-before, 0), size + std::min<Integer>(after, 0));
  return pad(kept, axis, std::max<Integer>(before, 0), std::max<Integer>(after, 0), mode, value);
}

Tensor padded(const Call& call) {
  Tensor x = call[0];
  const Shape pads = required(call.integers("pads", 1), "pads");
  const Shape axes =
      axes_for(call.has(3) ? call.integers(3) : identity_order(x.rank()), pads.size() / 2, x);
  const std::string name = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const PadMode mode = name == "constant"  ? PadMode::constant
                       : name == "reflect" ? PadMode::reflect
                       : name == "edge"    ? PadMode::replicate
                                           : PadMode::circular;
  Scalar value = 0;
  if (mode == PadMode::constant) {
    value = !call.has(2)             ? Scalar(call.real("value", 0))
            : is_floating(x.dtype()) ? Scalar(call.only_real(2))
                                     : Scalar(call.only_integer(2));
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = pad_or_crop(x, axes[i], pads[i], pads[i + axes.size()], mode, value);
  }
  return x;
}

Tensor centred(const Call& call) {
  Tensor x = call[0];
  const Shape sizes = call.integers(1), axes = axes_for(call.integers("axes", 2), sizes.size(), x);
  ir::check_shape("shape", sizes);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Integer growth = sizes[i] - x.size(axes[i]);
    x = pad_or_crop(x, axes[i], growth / 2, growth - growth / 2, PadMode::constant, 0);
  }
  return x;
}

Tensor depth_to_space(const Call& call) {
  const Integer block = call.each("blocksize", 1, 1)[0];
  const Tensor blocks =
      call.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? permute(unflatten(call[0], 1, {block, block, -1}), {0, 3, 4, 1, 5, 2})
          : permute(unflatten(call[0], 1, {-1, block, block}), {0, 1, 4, 2, 5, 3});
  return flatten(flatten(blocks, 4, 5), 2, 3);
}

Tensor space_to_depth(const Call& call) {
  const Integer block = call.each("blocksize", 1, 1)[0];
  const Tensor blocks = unflatten(unflatten(call[0], 3, {-1, block}), 2, {-1, block});
  return flatten(permute(blocks, {0, 3, 5, 1, 2, 4}), 1, 3);
}

}  // namespace

Operators shaping_operators() {
  return {{"Constant", "value_int value_ints value_float value_floats", constant_of},
          {"ConstantOfShape", "", constant_of_shape, 0},
          {"Shape", "start end", shape_of},
          {"Size", "", [](const Call& call) { return scalar(call[0].numel(), DType::int64); }},
          {"Range", "", range_of, 0},
          {"EyeLike", "dtype k", eye_like},
          {"Trilu", "upper", triangle},
          {"Reshape", "allowzero shape", reshaped_to, 1},
          {"Flatten", "axis", as_matrix},
          {"Squeeze", "axes", squeezed, 1},
          {"Unsqueeze", "axes", unsqueezed, 1},
          {"Transpose", "perm", transposed},
          {"Expand", "", expanded, 1},
          {"Tile", "", tiled, 1},
          {"Slice", "starts ends axes", sliced, 1},
          {"Split", "axis split num_outputs", split_up, 1},
          {"Concat", "axis", [](const Call& call) { return concat(call.all(), call.axis(1)); }},
          {"Pad", "mode pads value", padded, 1},
          {"CenterCropPad", "axes", centred, 1},
          {"DepthToSpace", "blocksize mode", depth_to_space},
          {"SpaceToDepth", "blocksize", space_to_depth}};
}

}  // namespace glia::onnx
