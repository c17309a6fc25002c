#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>

#include "core/arithmetic.hpp"
#include "ir/checks.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/padded_rows.hpp"

#include <algorithm>

namespace glia {

using ir::Attributes;
using ir::check_axis;
using ir::Op;

namespace {

/// `sizes` with its -1 replaced, so that it has `count` elements.
Shape complete(std::string_view operation, const Shape& sizes, std::int64_t count,
               const Tensor& x) {
  Shape result = sizes;
  auto* open = std::find(result.begin(), result.end(), -1);
  if (open != result.end()) *open = 1;
  ir::check_shape(operation, result);
  if (open != result.end()) {
    if (result.numel() == 0) fail("{}: the -1 in {} could be any size", operation, sizes);
    *open = count / result.numel();
  }
  if (result.numel() != count) {
    fail("{}: cannot arrange {} elements of shape {} as {}", operation, count, x.shape(), sizes);
  }
  return result;
}

/// `x` with the axes from `first` up to but not including `last` replaced by `sizes`.
Tensor replace_axes(const Tensor& x, std::size_t first, std::size_t last, const Shape& sizes) {
  Shape shape = x.shape().range(0, first);
  for (const std::int64_t size : sizes) shape.push_back(size);
  for (const std::int64_t size : x.shape().range(last, x.rank())) shape.push_back(size);
  return reshape(x, shape);
}

std::vector<Tensor> take_pieces(const Tensor& x, std::int64_t axis, std::vector<ir::Piece> pieces,
                                const Shape& bounds = {}) {
  const Shape order = memory_order(ir::layout_of(x));
  const auto cut = Attributes::of(ir::Pieces{axis, std::move(pieces), x.size(axis), order, bounds});
  std::vector<Tensor> taken = ir::perform_all(Op::slice, {x}, cut);
  ir::pass_padding_to_pieces(x, cut.as<ir::Pieces>(), taken);
  return taken;
}

/// `values` for `insert` and `update_slice`, with the axis that a single entry lacks.
Tensor as_slice(const Tensor& values, const Tensor& x, std::int64_t axis) {
  return values.rank() == x.rank() - 1 ? unsqueeze(values, axis) : values;
}

/// All of `x` as a part of itself. A derivative by it must not depend on that being the whole.
Tensor whole_part(const Tensor& x) { return has_history(x) ? ir::perform(Op::alias, {x}) : x; }

Tensor join(std::string_view operation, const std::vector<Tensor>& parts, std::int64_t axis) {
  if (parts.empty()) fail("{}: needs at least one tensor", operation);
  const Tensor& first = parts[0];
  ir::Pieces whole{.axis = check_axis(operation, axis, first.shape())};
  const Tensor* largest = &first;
  for (const Tensor& part : parts) {
    ir::check_same_dtype(operation, first, part);
    Shape expected = first.shape();
    if (part.rank() == first.rank()) expected[whole.axis] = part.size(axis);
    if (part.shape() != expected) {
      fail("{}: shapes {} and {} differ outside axis {}", operation, first.shape(), part.shape(),
           axis);
    }
    whole.pieces.push_back({whole.size, part.size(axis)});
    whole.size += part.size(axis);
    if (part.numel() > largest->numel()) largest = &part;
  }
  if (parts.size() == 1) return whole_part(first);
  whole.order = memory_order(ir::layout_of(*largest));
  axis = whole.axis;
  return ir::with_padding_of_parts(ir::perform(Op::place, parts, Attributes::of(std::move(whole))),
                                   parts, axis);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape sizes = complete("reshape", shape, x.numel(), x);
  if (sizes == x.shape()) return x;
  return ir::perform(Op::reshape, {x}, Attributes::of(sizes));
}

Tensor flatten(const Tensor& x, AxisIndex first, AxisIndex last) {
  if (x.rank() == 0) return flatten(reshape(x, {1}), first, last);
  const std::int64_t begin = check_axis("flatten", first, x.shape());
  const std::int64_t end = check_axis("flatten", last, x.shape()) + 1;
  if (begin >= end) fail("flatten: axis {} comes after {} in shape {}", first, last, x.shape());
  return replace_axes(x, begin, end, {x.shape().range(begin, end).numel()});
}

Tensor unflatten(const Tensor& x, AxisIndex axis, const Shape& sizes) {
  axis = check_axis("unflatten", axis, x.shape());
  return replace_axes(x, axis, axis + 1, complete("unflatten", sizes, x.size(axis), x));
}

Tensor squeeze(const Tensor& x, AxisIndex axis) {
  axis = check_axis("squeeze", axis, x.shape());
  if (x.size(axis) != 1) fail("squeeze: axis {} of shape {} does not have size 1", axis, x.shape());
  return replace_axes(x, axis, axis + 1, {});
}

Tensor unsqueeze(const Tensor& x, AxisIndex axis) {
  axis = check_axis("unsqueeze", axis, x.shape(), 1);
  return replace_axes(x, axis, axis, {1});
}

Tensor permute(const Tensor& x, const Shape& order) {
  const Shape axes = ir::check_axes("permute", order, x.shape());
  if (axes.size() != x.rank()) fail("permute: {} leaves out axes of shape {}", order, x.shape());
  if (axes == identity_order(axes.size())) return x;
  return ir::perform(Op::permute, {x}, Attributes::of(axes));
}

Tensor transpose(const Tensor& x, AxisIndex a, AxisIndex b) {
  Shape order = identity_order(x.rank());
  std::swap(order[check_axis("transpose", a, x.shape())],
            order[check_axis("transpose", b, x.shape())]);
  return permute(x, order);
}

Tensor move_axis(const Tensor& x, AxisIndex from, AxisIndex to) {
  from = check_axis("move_axis", from, x.shape());
  Shape order = identity_order(x.rank());
  order.erase(from);
  order.insert(check_axis("move_axis", to, x.shape()), from);
  return permute(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  ir::check_shape("broadcast_to", shape);
  if (!ir::broadcasts_to(x.shape(), shape)) {
    fail("broadcast_to: shape {} does not broadcast to {}", x.shape(), shape);
  }
  return ir::perform(Op::broadcast, {x}, Attributes::of(shape));
}

Tensor slice(const Tensor& x, AxisIndex axis, std::int64_t start, std::int64_t stop,
             std::int64_t step) {
  axis = check_axis("slice", axis, x.shape());
  if (step <= 0) fail("slice: the step must be positive, not {}; `flip` reverses an axis", step);
  const std::int64_t size = x.size(axis);
  const auto clip = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  step = std::min(step, size + 1);
  const std::int64_t count = ceil_divide(std::max<std::int64_t>(clip(stop) - clip(start), 0), step);
  if (ir::Trace::is_literal())
    return take_pieces(x, axis, {{clip(start), count, step}}, {start, stop})[0];
  return count == size ? whole_part(x) : take_pieces(x, axis, {{clip(start), count, step}})[0];
}

Tensor select(const Tensor& x, AxisIndex axis, std::int64_t index) {
  const std::int64_t size = x.size(check_axis("select", axis, x.shape()));
  if (index < -size || index >= size) {
    fail("select: index {} is out of range for axis {} of shape {}", index, axis, x.shape());
  }
  if (index < 0) index += size;
  return squeeze(slice(x, axis, index, index + 1), axis);
}

Tensor flip(const Tensor& x, AxisIndex axis) {
  axis = check_axis("flip", axis, x.shape());
  return take_pieces(x, axis, {{x.size(axis) - 1, x.size(axis), -1}})[0];
}

Tensor roll(const Tensor& x, std::int64_t shift, AxisIndex axis) {
  axis = check_axis("roll", axis, x.shape());
  if (ir::real_entries(x, {axis}).defined())
    fail("roll: axis {} of shape {} has a graph's padding, which would roll in", axis, x.shape());
  const std::int64_t size = x.size(axis);
  if (size == 0) return x;
  // An exported graph takes the remainder itself, so the axis may be dynamic.
  if (ir::Trace::is_literal())
    return index_select(x, axis, mod(arange(size, DType::int64, x.device()) - shift, size));
  const std::int64_t leaving = (shift % size + size) % size;
  const std::vector<Tensor> parts = split(x, {size - leaving, leaving}, axis);
  return join("roll", {parts[1], parts[0]}, axis);
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  if (std::ranges::any_of(repeats, [](std::int64_t count) { return count < 0; }))
    fail("tile: the repeats must not be negative, but are {}", repeats);
  Tensor y = x;
  while (y.rank() < std::ssize(repeats)) y = unsqueeze(y, 0);
  // All axes repeat in one view, so that the elements are copied once.
  Shape single, repeated, merged;
  for (std::int64_t axis = -y.rank(); axis < 0; ++axis) {
    const std::int64_t count = -axis <= std::ssize(repeats) ? repeats[axis] : 1;
    for (const std::int64_t size : {std::int64_t{1}, y.size(axis)}) single.push_back(size);
    for (const std::int64_t size : {count, y.size(axis)}) repeated.push_back(size);
    ir::check_shape("tile", repeated);
    merged.push_back(count * y.size(axis));
  }
  return reshape(broadcast_to(reshape(y, single), repeated), merged);
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, AxisIndex axis) {
  axis = check_axis("split", axis, x.shape());
  std::vector<ir::Piece> pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.size(axis)) break;
    pieces.push_back({start, size});
    start += size;
  }
  if (pieces.size() != sizes.size() || start != x.size(axis)) {
    fail("split: sizes {} do not make up axis {} of shape {}", sizes, axis, x.shape());
  }
  return take_pieces(x, axis, std::move(pieces));
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, AxisIndex axis) {
  const std::int64_t size = x.size(check_axis("chunk", axis, x.shape()));
  if (count <= 0 || size % count != 0) {
    fail("chunk: axis {} of shape {} does not split into {} equal pieces", axis, x.shape(), count);
  }
  return split(x, Shape::filled(count, size / count), axis);
}

std::vector<Tensor> unbind(const Tensor& x, AxisIndex axis) {
  const std::int64_t size = x.size(check_axis("unbind", axis, x.shape()));
  std::vector<Tensor> entries = split(x, Shape::filled(size, 1), axis);
  for (Tensor& entry : entries) entry = squeeze(entry, axis);
  return entries;
}

Tensor concat(const std::vector<Tensor>& parts, AxisIndex axis) {
  return join("concat", parts, axis);
}

Tensor stack(const std::vector<Tensor>& parts, AxisIndex axis) {
  std::vector<Tensor> entries;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail("stack: shapes differ: {} and {}", parts[0].shape(), part.shape());
    }
    entries.push_back(unsqueeze(part, check_axis("stack", axis, part.shape(), 1)));
  }
  return join("stack", entries, axis);
}

Tensor insert(const Tensor& x, AxisIndex axis, std::int64_t index, const Tensor& values) {
  axis = check_axis("insert", axis, x.shape());
  const std::int64_t size = x.size(axis);
  if (index < -size || index > size) {
    fail("insert: index {} is out of range for axis {} of shape {}", index, axis, x.shape());
  }
  if (index < 0) index += size;
  const std::vector<Tensor> ends = split(x, {index, size - index}, axis);
  return join("insert", {ends[0], as_slice(values, x, axis), ends[1]}, axis);
}

Tensor update_slice(const Tensor& x, AxisIndex axis, std::int64_t index, const Tensor& values) {
  axis = check_axis("update_slice", axis, x.shape());
  const Tensor middle = as_slice(values, x, axis);
  const std::int64_t size = x.size(axis);
  const std::int64_t start = index < 0 ? index + size : index;
  if (middle.rank() != x.rank() || start < 0 || start > size - middle.size(axis)) {
    fail("update_slice: shape {} does not fit at index {} on axis {} of shape {}", values.shape(),
         index, axis, x.shape());
  }
  const std::int64_t count = middle.size(axis);
  const std::vector<Tensor> old = split(x, {start, count, size - start - count}, axis);
  return join("update_slice", {old[0], middle, old[2]}, axis);
}

Tensor pad(const Tensor& x, AxisIndex axis, std::int64_t before, std::int64_t after, PadMode mode,
           Scalar value) {
  axis = check_axis("pad", axis, x.shape());
  if (before < 0 || after < 0) fail("pad: amounts must not be negative: {} and {}", before, after);
  if (mode != PadMode::constant && value.real() != 0)
    fail("pad: only the constant mode takes a value");
  if (before == 0 && after == 0) return x;
  const std::int64_t size = x.size(axis);
  const bool too_short = mode == PadMode::reflect ? std::max(before, after) >= size : size == 0;
  if (mode != PadMode::constant && too_short) {
    fail("pad: axis {} of shape {} is too short to give {} and {} entries", axis, x.shape(), before,
         after);
  }
  const auto margin = [&](std::int64_t count, bool at_start) {
    Shape shape = x.shape();
    shape[axis] = count;
    if (mode == PadMode::constant) return ir::constant(value, {shape, x.dtype(), x.device()});
    if (mode == PadMode::replicate) {
      return broadcast_to(unsqueeze(select(x, axis, at_start ? 0 : -1), axis), shape);
    }
    if (mode == PadMode::reflect) {
      const std::int64_t start = at_start ? 1 : size - 1 - count;
      return flip(slice(x, axis, start, start + count), axis);
    }
    const Tensor periods =
        concat(std::vector(std::max<std::int64_t>(ceil_divide(count, size), 1), x), axis);
    const std::int64_t start = at_start ? periods.size(axis) - count : 0;
    return slice(periods, axis, start, start + count);
  };
  return join("pad", {margin(before, true), x, margin(after, false)}, axis);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  return dtype == DType::boolean ? *this != 0 : ir::convert(*this, dtype);
}

Tensor Tensor::operator[](std::int64_t index) const { return select(*this, 0, index); }

Tensor to_flat(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) return zeros({0});
  std::vector<Tensor> vectors;
  vectors.reserve(tensors.size());
  for (const Tensor& tensor : tensors) vectors.push_back(flatten(tensor));
  return join("to_flat", vectors, 0);
}

std::vector<Tensor> from_flat(const Tensor& flat, const std::vector<Shape>& shapes) {
  Shape counts;
  std::int64_t total = 0;
  for (const Shape& shape : shapes) {
    ir::check_shape("from_flat", shape);
    counts.push_back(shape.numel());
    total += shape.numel();
  }
  if (flat.shape() != Shape{total}) {
    fail("from_flat: the shapes need a vector of {} elements, not shape {}", total, flat.shape());
  }
  std::vector<Tensor> tensors = split(flat, counts);
  for (std::size_t i = 0; i < shapes.size(); ++i) tensors[i] = reshape(tensors[i], shapes[i]);
  return tensors;
}

}  // namespace glia
