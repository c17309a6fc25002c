#include "onnx/traits.hpp"

#include "compile/literal_trace.hpp"
#include "signature/fields.hpp"

#include <algorithm>
#include <set>

namespace glia::onnx {
namespace {

/// Whether an exporter made the name up, as it does "input.1", "output_0", "onnx::Gemm_0" and "17".
bool is_placeholder_name(const std::string& name) {
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789._") + 1);
  return stem.empty() || stem == "input" || stem == "output" || name.starts_with("onnx::");
}

/// The same for first axes that are sure to have the same size.
std::string rows_of(const ValueInfo& info) {
  if (info.has_rank && info.shape.empty()) return "";
  if (info.has_rank && info.shape[0] != dynamic) return std::to_string(info.shape[0]) + " rows";
  return info.has_rank && !info.axis_names[0].empty() ? info.axis_names[0] : info.name + " rows";
}

/// `samples` is the name that the graph has for the rows of its first input.
std::vector<Field> declared_fields(const std::vector<ValueInfo>& infos,
                                   const std::string& samples) {
  std::vector<Field> fields;
  for (const ValueInfo& info : infos) {
    const std::string rows = rows_of(info);
    fields.push_back({.name = info.name,
                      .shape = !info.has_rank ? Shape{dynamic}
                               : rows.empty() ? Shape()
                                              : sample_shape(info.shape),
                      .kind = is_floating(info.dtype) ? Kind::real : Kind::index,
                      .dtype = info.dtype,
                      .index_count = info.dtype == DType::uint8     ? 256
                                     : info.dtype == DType::boolean ? 2
                                                                    : 0,
                      .rows = !rows.empty() && rows == samples ? "batch"
                              : rows == "batch"                ? "other rows"
                                                               : rows,
                      .is_named = infos.size() > 1 && !is_placeholder_name(info.name),
                      .has_any_shape = !info.has_rank});
  }
  return fields;
}

/// Exporters often give an output's axes names of their own, or no shape at all.
void clarify_outputs(Signature& declared, const Program& program) {
  const Graph& graph = program.graph;
  const auto function = [&](const Tensors& x) { return program.run_blank(x); };
  const bool are_inputs_fixed = std::ranges::all_of(declared.inputs, glia::is_fixed, &Field::shape);
  const auto is_clear = [&](const Field& output) {
    return std::ranges::count(declared.inputs, output.rows, &Field::rows) > 0 &&
           (!are_inputs_fixed || glia::is_fixed(output.shape));
  };
  if (graph.inputs.empty() || std::ranges::all_of(declared.outputs, is_clear)) return;
  // Several halvings leave it whole.
  constexpr Integer usual_size = 32;
  std::vector<TensorType> types;
  for (const ValueInfo& input : graph.inputs) {
    if (input.shape.empty() || input.shape[0] != dynamic) return;
    types.push_back({sample_shape(input.shape), input.dtype});
    std::ranges::replace(types.back().shape, dynamic, usual_size);
  }
  if (!ir::keeps_samples_apart(function, types)) return;
  for (std::vector<Field>* fields : {&declared.inputs, &declared.outputs}) {
    for (Field& field : *fields) field.rows = "batch";
  }
  if (!are_inputs_fixed) return;
  for (TensorType& type : types) type.shape.insert(0, 2);
  const ir::LiteralTrace trace(function, types);
  for (std::size_t i = 0; i < declared.outputs.size(); ++i) {
    declared.outputs[i].shape = sample_shape(trace.results[i]);
    declared.outputs[i].has_any_shape = false;
  }
}

/// The rows of the smallest embedding that an input looks up, or else its own count. "Gather" would
/// read an id of -1 as the last row, where the model that was exported refuses it.
Integer index_count_of(const Field& input, const Program& program) {
  static const std::set<std::string_view> keeping_values{
      "Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  const std::span parameters = std::span(program.cells).first(program.parameter_count);
  std::set<std::string_view> ids{input.name};
  Integer count = input.index_count;
  for (const Node& node : program.graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty() || input.kind != Kind::index) continue;
    if (keeping_values.contains(node.op) && ids.contains(node.inputs[0]))
      ids.insert(node.outputs[0]);
    if (node.op != "Gather" || !ids.contains(node.inputs.back())) continue;
    const auto table = std::ranges::find(parameters, node.inputs[0], &ValueInfo::name);
    if (table != parameters.end() && !table->shape.empty() && node.attributes.get("axis", 0) == 0)
      count = count == 0 ? table->shape[0] : std::min(count, table->shape[0]);
  }
  return count;
}

Signature declared_by(const Graph& graph) {
  const auto leader = std::ranges::find_if_not(graph.inputs, &std::string::empty, rows_of);
  const std::string samples = leader == graph.inputs.end() ? "" : rows_of(*leader);
  return {declared_fields(graph.inputs, samples), declared_fields(graph.outputs, samples)};
}

nn::Traits traits_for(const Graph& graph, const Signature& declared) {
  nn::Traits traits{.declared = declared};
  const bool convolves = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.starts_with("Conv") || node.op.starts_with("glia.conv");
  });
  for (const Field& field : traits.declared.inputs) {
    const bool is_sequence = field.shape.size() > 1 && field.shape[0] == dynamic;
    const bool is_index = field.kind == Kind::index;
    const bool has_rank = !field.has_any_shape && !field.rows.empty();
    traits.inputs.push_back({.has_channels_last = !convolves || is_sequence ||
                                                  (is_index && field.dtype != DType::uint8),
                             .rank = has_rank ? std::ssize(field.shape) + 1 : 0,
                             .takes_indices = is_index,
                             .index_count = field.index_count});
  }
  return traits;
}

}  // namespace

nn::Traits traits_of(const Graph& graph) { return traits_for(graph, declared_by(graph)); }

nn::Traits traits_of(const Program& program) {
  Signature declared = declared_by(program.graph);
  clarify_outputs(declared, program);
  nn::Traits traits = traits_for(program.graph, declared);
  traits.batch_size = program.batch;
  for (std::size_t i = 0; i < traits.inputs.size(); ++i)
    traits.inputs[i].index_count = index_count_of(declared.inputs[i], program);
  return traits;
}

}  // namespace glia::onnx
