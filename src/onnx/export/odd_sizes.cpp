#include "onnx/export/odd_sizes.hpp"

#include "onnx/export/writer.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

/// Real numbers from 0.1 to 0.9, which most functions take, and the index 0.
Value trial_input(const Tensor& like) {
  const DType dtype = written_dtype(like.dtype());
  if (!is_floating(dtype)) return zeros(like.shape(), dtype);
  return reshape(0.5 + 0.4 * sin(arange(like.numel(), DType::float64) + 1), like.shape()).to(dtype);
}

Values run_file(const File& file, const Values& inputs) {
  Scope scope{file.opset, DType::float32, DType::float32};
  for (const Initializer& weight : file.initializers) scope.values[weight.name] = weight.values;
  return run(file.graph, inputs, std::move(scope));
}

bool are_alike(const Value& found, const Value& expected) {
  const Tensor a = found.tensor.to(DType::float64), b = expected.tensor.to(DType::float64);
  if (a.shape() != b.shape() || a.numel() == 0) return a.shape() == b.shape();
  const Tensor is_near = abs(a - b) <= 1e-4 * max(where(isfinite(b), abs(b), 0));
  return min(logical_or(is_near, logical_or(a == b, logical_and(isnan(a), isnan(b))))).item<bool>();
}

/// ONNX has no assertion. So an input is reshaped by the result of a lookup, which fails if the
/// axis is too short.
void refuse_below(Graph& graph, const std::string& axis_name, Integer least) {
  const auto input = std::ranges::find_if(graph.inputs, [&](const ValueInfo& info) {
    return std::ranges::count(info.axis_names, axis_name) > 0;
  });
  const Integer axis = std::ranges::find(input->axis_names, axis_name) - input->axis_names.begin();
  const std::string check = fmt::format("the axis {} needs at least {} entries", axis_name, least);
  const auto part = [&](const char* role) { return check + '.' + role; };
  for (Node& node : graph.nodes) std::ranges::replace(node.inputs, input->name, part("input"));
  graph.nodes.insert(
      graph.nodes.begin(),
      {{.op = "Constant", .outputs = {part("zero")}, .value = integer_vector({0})},
       {.op = "Constant", .outputs = {part("least")}, .value = integer_vector({least})},
       {"Shape", {input->name}, {part("size")}, {{"start", axis}, {"end", axis + 1}}},
       {"Less", {part("size"), part("least")}, {part("is_short")}},
       {"Cast", {part("is_short")}, {part("index")}, {{"to", element_type(DType::int64).code}}},
       {"Gather", {part("zero"), part("index")}, {check}},
       {"Shape", {input->name}, {part("shape")}},
       {"Add", {part("shape"), check}, {part("checked")}},
       {"Reshape", {input->name, part("checked")}, {part("input")}}});
}

}  // namespace

void check_odd_size(File& file, const File& exact, const OddSize& odd) {
  Values inputs;
  std::ranges::transform(odd.trace.arguments, std::back_inserter(inputs), trial_input);
  Values outputs;
  try {
    outputs = run_file(file, inputs);
  } catch (const Error&) {
    return;  // The file refuses the size as it is.
  }
  if (std::ranges::equal(outputs, run_file(exact, inputs), are_alike)) return;
  if (odd.next == 0) {
    fail("the axis '{}' cannot be dynamic: the function does something else for the size {}",
         odd.axis, odd.size);
  }
  refuse_below(file.graph, odd.axis, odd.next);
}

}  // namespace glia::onnx
