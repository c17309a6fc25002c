#include "ir/index_bounds.hpp"

#include "ir/value.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

using Extremes = std::optional<std::pair<Tensor, Tensor>>;

Tensor filled_like(const Tensor& x, std::int64_t number) {
  Tensor all = uninitialized({x.shape(), DType::int64});
  std::ranges::fill(all.overwrite<std::int64_t>(), number);
  return all;
}

/// None is negative, so that each operation takes the least inputs to the least result. `steps`
/// limits the search.
Extremes extremes_of(const Tensor& x, int& steps) {
  const Value& value = Value::of(x);
  if (x.dtype() != DType::int64 || --steps < 0) return {};
  if (!value.is_traced()) {
    const Tensor known = x.to(Device::cpu());
    const auto is_negative = [](std::int64_t index) { return index < 0; };
    if (std::ranges::any_of(known.read<std::int64_t>(), is_negative)) return {};
    return std::pair(known, known);
  }
  if (value.node == nullptr) return {};
  const Node& node = *value.node;
  if (const Tensor* stand_in = stand_in_of(node)) return extremes_of(*stand_in, steps);
  if (node.op == Op::alias || node.op == Op::relocate || node.op == Op::copy)
    return extremes_of(node.inputs.back(), steps);
  if (node.op == Op::check_indices) {
    if (Extremes closer = extremes_of(node.inputs[0], steps)) return closer;
    const auto& range = node.attributes.as<IndexRange>();
    if (range.first < 0) return {};
    return std::pair(filled_like(x, range.first), filled_like(x, range.end - 1));
  }
  if (primitive(node.op).form != Form::view && node.op != Op::add && node.op != Op::multiply)
    return {};
  Tensors least, most;
  for (const Tensor& input : node.inputs) {
    const Extremes own = extremes_of(input, steps);
    if (!own) return {};
    least.push_back(own->first);
    most.push_back(own->second);
  }
  return std::pair(perform_all(node.op, least, node.attributes)[output_index(value)],
                   perform_all(node.op, most, node.attributes)[output_index(value)]);
}

}  // namespace

void IndexRange::refuse(std::int64_t value, std::int64_t position, const Shape& shape) const {
  Shape index = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    index[axis] = position % shape[axis];
  const std::string sample = index.size() == 1 ? std::to_string(index[0]) : to_string(index);
  std::string message = complaint;
  const auto fill = [&](std::string_view gap, const std::string& text) {
    if (const std::size_t at = message.rfind(gap); at != std::string::npos)
      message.replace(at, gap.size(), text);
  };
  fill("{}", std::to_string(value));
  fill("{sample}", index.empty() ? "" : " in sample " + sample);
  throw Error(message);
}

std::optional<IndexBounds> bounds_of(const Tensor& indices) {
  int steps = 256;
  const Extremes found = extremes_of(indices, steps);
  if (!found) return {};
  return IndexBounds{found->first.to_vector<std::int64_t>(),
                     found->second.to_vector<std::int64_t>()};
}

Tensor as_good_as(const Tensor& stand_in, const Tensor& x) {
  return perform(Op::alias, {stand_in, x});
}

const Tensor* stand_in_of(const Node& node) {
  const bool is_promise = node.op == Op::alias && node.attributes == Attributes() &&
                          node.inputs.size() == 2 && !is_floating(node.inputs[0].dtype());
  return is_promise ? node.inputs.data() : nullptr;
}

}  // namespace glia::ir
