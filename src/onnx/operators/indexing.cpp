// Operators that read or write at positions that are data.
#include "core/layout.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

Tensor from_front(const Tensor& indices, Integer size) {
  const Tensor wide = indices.to(DType::int64);
  return where(wide < 0, wide + size, wide);
}

Tensor gather_slices(const Call& call) {
  return index_select(call[0], call.axis(0), from_front(call[1], call[0].size(call.axis(0))));
}

Tensor gather_elements(const Call& call) {
  return gather(call[0], call.axis(0), from_front(call[1], call[0].size(call.axis(0))));
}

/// A tensor with its leading axes merged, and the rows that some coordinates point to.
struct Rows {
  Tensor all, chosen;
};

Rows rows_at(const Tensor& x, const Tensors& coordinates) {
  const Integer depth = std::ssize(coordinates);
  if (depth < 1 || depth > x.rank()) fail("{} coordinates do not fit {}", depth, x.shape());
  Tensor rows = scalar(0, DType::int64, x.device());
  for (Integer axis = 0; axis < depth; ++axis) {
    // The lookup finds a coordinate that is out of range, which could still give a valid row.
    const Tensor valid = arange(x.size(axis), DType::int64, x.device());
    rows =
        rows * x.size(axis) + index_select(valid, 0, from_front(coordinates[axis], x.size(axis)));
  }
  return {flatten(x, 0, depth - 1), rows};
}

Tensor gather_points(const Call& call) {
  Tensors coordinates = unbind(call[1], -1);
  for (Integer axis = call.integer("batch_dims", 0) - 1; axis >= 0 && !coordinates.empty();
       --axis) {
    coordinates.insert(coordinates.begin(), positions_along(coordinates.back(), axis));
  }
  const auto [all, chosen] = rows_at(call[0], coordinates);
  return index_select(all, 0, chosen);
}

Tensor scatter_at(const Call& call, const Tensors& coordinates) {
  const auto [all, places] = rows_at(call[0], coordinates);
  const Integer size = all.size(0), width = all.shape().range(1, all.rank()).numel();
  const Tensor rows = flatten(places);
  // Arithmetic needs numbers, and sums must not wrap.
  const DType dtype = is_floating(all.dtype()) ? all.dtype() : DType::int64;
  const Tensor old = reshape(all, {size, width}).to(dtype),
               updates = reshape(call[2], {rows.numel(), width}).to(dtype);
  const std::string reduction = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  Tensor result;
  if (reduction == "add") {
    result = index_add(old, 0, rows, updates);
  } else if (reduction == "none") {
    result = index_copy(old, 0, rows, updates);
  } else {
    const auto combine = reduction == "mul"   ? scatter_prod
                         : reduction == "max" ? scatter_max
                                              : scatter_min;
    result = combine(old, 0, broadcast_to(unsqueeze(rows, 1), updates.shape()), updates);
  }
  return reshape(result, call[0].shape()).to(all.dtype());
}

Tensor scatter_elements(const Call& call) {
  Tensors coordinates;
  for (Integer axis = 0; axis < call[0].rank(); ++axis) {
    coordinates.push_back(axis == call.axis(0) ? call[1] : positions_along(call[1], axis));
  }
  return scatter_at(call, coordinates);
}

Tensor one_hot_along(const Call& call) {
  const Integer depth = call.only_integer(1);
  const Tensor is_hot =
      unsqueeze(from_front(call[0], depth), -1) == arange(depth, DType::int64, call[0].device());
  return move_axis(where(is_hot, call[2][1], call[2][0]), -1, call.integer("axis", -1));
}

Tensor reverse_sequences(const Call& call) {
  const Tensor& x = call[0];
  const Integer time_axis = checked_axis(call.integer("time_axis", 0), x);
  const Tensor time = positions_along(x, time_axis);
  const Tensor lengths =
      index_select(call[1], 0, positions_along(x, call.integer("batch_axis", 1)));
  return gather(x, time_axis,
                broadcast_to(where(time < lengths, lengths - 1 - time, time), x.shape()));
}

Tensor places_of_truth(const Call& call, std::size_t input) {
  const std::vector<double> flags = call.reals(input);
  std::vector<Integer> places;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != 0) places.push_back(i);
  }
  return tensor(places).to(call[input].device());
}

Tensor non_zero(const Call& call) {
  const Tensor places = places_of_truth(call, 0);
  const auto column = [&](const Shape& values) {
    return unsqueeze(integer_vector(values), 1).to(places.device());
  };
  Shape strides = call[0].shape();
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    strides[axis] = strides.range(axis + 1, strides.size()).numel();
  return mod(floor_divide(places, column(strides)), column(call[0].shape()));
}

Tensor compress(const Call& call) {
  return index_select(call.has("axis") ? call[0] : flatten(call[0]), call.integer("axis", 0),
                      places_of_truth(call, 1));
}

}  // namespace

Operators indexing_operators() {
  return {{"Gather", "axis", gather_slices},
          {"GatherElements", "axis", gather_elements},
          {"GatherND", "batch_dims", gather_points},
          {"Scatter", "axis", scatter_elements},
          {"ScatterElements", "axis reduction", scatter_elements},
          {"ScatterND", "reduction",
           [](const Call& call) { return scatter_at(call, unbind(call[1], -1)); }},
          {"OneHot", "axis", one_hot_along, 1},
          {"ReverseSequence", "batch_axis time_axis", reverse_sequences},
          {"NonZero", "", non_zero, 0},
          {"Compress", "axis", compress, 1}};
}

}  // namespace glia::onnx
