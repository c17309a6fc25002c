#include "onnx/export/wires.hpp"

#include "core/layout.hpp"

#include <algorithm>

namespace glia::onnx {

Wire Wiring::broadcast(const Wire& x, const Dimensions& shape) const {
  const std::size_t added = shape.size() - x.shape.size();
  Wire result{x.name, x.dtype, shape, x.missing_axes + added};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result.repeats[axis] = axis < added
                               ? shape[axis] != fixed(1)
                               : x.repeats[axis - added] || x.shape[axis - added] != shape[axis];
  }
  return result;
}

Wire Wiring::whole(const Wire& x) {
  if (x.missing_axes == 0 && std::ranges::count(x.repeats, true) == 0) return x;
  return {writer.emit("Expand", {x.name, sizes.vector(x.shape)}), x.dtype, x.shape};
}

Wire Wiring::reshape(const Wire& x, const Dimensions& shape) {
  Wire source = whole(x);
  if (const auto earlier = reshaped_from_.find(source.name); earlier != reshaped_from_.end())
    source = earlier->second;
  if (source.shape == shape) return source;
  // A single dynamic size needs no formula.
  Dimensions target = shape;
  const auto open = std::ranges::find_if_not(target, is_fixed);
  const bool is_inferred = open != target.end() && std::all_of(open + 1, target.end(), is_fixed) &&
                           std::ranges::count(target, fixed(0)) == 0;
  if (is_inferred) *open = fixed(-1);
  Wire result{writer.emit("Reshape", {source.name, sizes.vector(target)}, {{"allowzero", 1}}),
              x.dtype, shape};
  if (is_inferred)
    sizes.note_axis(result.name, open - target.begin(), shape[open - target.begin()]);
  reshaped_from_.emplace(result.name, source);
  return result;
}

Wire Wiring::permute(const Wire& x, const Shape& order) {
  Wire source = whole(x);
  Shape total = order;
  if (const auto earlier = permuted_from_.find(source.name); earlier != permuted_from_.end()) {
    total = permuted(earlier->second.second, order);
    source = earlier->second.first;
  }
  if (total == identity_order(total.size())) return source;
  Wire result{writer.emit("Transpose", {source.name}, {{"perm", total}}), x.dtype, x.shape};
  for (std::size_t axis = 0; axis < order.size(); ++axis) result.shape[axis] = x.shape[order[axis]];
  permuted_from_.try_emplace(result.name, source, total);
  return result;
}

Wire Wiring::slice(const Wire& x, Integer axis, const Size& start, const Size& count,
                   Integer step) {
  Wire result = whole(x);
  if (step == 1 && count.values == x.shape[axis]) return result;
  // Only a flip goes backwards, and an end of -1 would count from the back.
  const Size end = step < 0 ? start.like(INT64_MIN) : start + count * step;
  result.name = writer.emit("Slice", {result.name, start.name, end.name, writer.integers({axis}),
                                      writer.integers({step})});
  result.shape[axis] = count.values;
  return result;
}

Wire Wiring::pad(const Wire& x, Integer axis, const Size& before, const Size& after) {
  Wire result = whole(x);
  const Size size = sizes.fit(x.shape[axis]) + before + after;
  if (size.values == x.shape[axis]) return result;
  const std::string amounts = writer.emit("Concat", {before.name, after.name}, {{"axis", 0}});
  result.name = writer.emit("Pad", {result.name, amounts, "", writer.integers({axis})});
  result.shape[axis] = size.values;
  sizes.note(size);
  return result;
}

Wire Wiring::range(const Size& count) {
  const Names bounds{writer.number(0, DType::int64), writer.emit("Squeeze", {count.name}),
                     writer.number(1, DType::int64)};
  return {writer.emit("Range", bounds), DType::int64, {count.values}};
}

Wire Wiring::scatter_add(const Wire& x, Integer axis, const Wire& indices, const Series& size,
                         const char* reduction) {
  Dimensions along(x.shape.size(), fixed(1)), shape = x.shape;
  along[axis] = x.shape[axis];
  shape[axis] = size;
  const DType dtype = x.dtype == DType::boolean ? DType::int32 : x.dtype;
  const std::string places = whole(broadcast(reshape(indices, along), x.shape)).name,
                    values = writer.cast(whole(x).name, x.dtype, dtype);
  std::string sums = whole(broadcast({writer.number(0, dtype), dtype, {}}, shape)).name;
  const auto combined = [&](const std::string& into, const std::string& entries, const char* how) {
    return writer.emit("ScatterElements", {into, places, entries},
                       {{"axis", axis}, {"reduction", how}});
  };
  const std::string zeros = sums;
  const bool is_extreme = reduction != std::string_view("add");
  // The opposite extreme first moves out of the way each zero that has entries.
  if (is_extreme)
    sums = combined(sums, values, reduction == std::string_view("max") ? "min" : "max");
  sums = combined(sums, values, reduction);
  if (is_extreme && is_floating(dtype)) {
    // A runtime's extremes may drop NaN, but its sums keep it.
    const auto unless_nan = [&](const std::string& tested, const std::string& usual) {
      return writer.emit("Where", {writer.emit("Equal", {tested, tested}), usual, tested});
    };
    sums = unless_nan(combined(zeros, unless_nan(values, writer.number(0, dtype)), "add"), sums);
  }
  return {writer.cast(sums, dtype, x.dtype), x.dtype, shape};
}

Graph Wiring::subgraph(const std::function<Graph()>& write) {
  auto outer = std::tuple(sizes, reshaped_from_, permuted_from_);
  Graph graph = writer.subgraph(write);
  std::tie(sizes, reshaped_from_, permuted_from_) = std::move(outer);
  return graph;
}

}  // namespace glia::onnx
