// An ONNX file as one of Glia's model files: which of its tensors are weights, and where they lie.
#include <glia/text.hpp>

#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "onnx/file.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/module.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

namespace glia::onnx {
namespace {

namespace fs = std::filesystem;
using NameSet = std::set<std::string, std::less<>>;

std::string_view note(const Notes& notes, std::string_view key) {
  const auto found = notes.find(key);
  return found == notes.end() ? std::string_view() : found->second;
}

/// `model` is empty for one that came from memory.
fs::path external_file(const fs::path& model, std::string_view location) {
  if (model.empty())
    fail("its weights are in the file '{}', so it must be loaded by its path", location);
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  fs::path file = fs::canonical(folder / location, error);
  if (!error && std::ranges::mismatch(folder, file).in1 != folder.end()) {
    fail("the weights in '{}' lie outside the model's folder; copy them into it", location);
  }
  if (!fs::is_regular_file(file, error))
    fail("the file '{}' with its weights is missing", location);
  return file;
}

std::uint64_t byte_count(const StoredTensor& stored, std::string_view key, std::uint64_t usual) {
  const std::string_view text = note(stored.external, key);
  if (!text.empty() && std::from_chars(text.begin(), text.end(), usual).ec != std::errc()) {
    fail("the {} of '{}' is damaged", key, stored.name);
  }
  return usual;
}

Tensor read_stored(const StoredTensor& stored, const fs::path& model) {
  const io::StoredForm form{stored.shape,
                            io::safetensors_encoding(element_type(stored.type_code).encoding)};
  const std::uint64_t size = io::stored_size(stored.name, form);
  const std::uint64_t given =
      stored.external.empty() ? stored.bytes.size() : byte_count(stored, "length", size);
  if (given != size)
    fail("'{}' has {} bytes, but its shape {} needs {}", stored.name, given, stored.shape, size);
  if (stored.external.empty()) {
    return io::decode_elements(
        stored.name, form, [&](auto out) { std::memcpy(out.data(), stored.bytes.data(), size); });
  }
  const fs::path path = external_file(model, note(stored.external, "location"));
  const std::uint64_t offset = byte_count(stored, "offset", 0), length = fs::file_size(path);
  if (offset > length || size > length - offset)
    fail("{} ends before '{}' does", path.string(), stored.name);
  return io::decode_elements(stored.name, form, [&](auto out) {
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(offset).read(reinterpret_cast<char*>(out.data()), size))
      fail("cannot read {}", path.string());
  });
}

void add_settings(const Graph& graph, NameSet& settings) {
  for (const Node& node : graph.nodes) {
    for (std::size_t i = find_operator(node.op)->first_setting; i < node.inputs.size(); ++i)
      settings.insert(node.inputs[i]);
    for (const Graph& body : node.bodies) add_settings(body, settings);
  }
}

/// The values that are settings of operators, or that settings are worked out from without the
/// data.
NameSet settings_in(const Graph& graph) {
  NameSet from_data, settings;
  for (const ValueInfo& input : graph.inputs) from_data.insert(input.name);
  const auto any_in = [](const NameSet& set, const Names& names) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return !name.empty() && set.contains(name); });
  };
  const auto reads_elements = [](const Node& node) {
    return node.op != "Shape" && node.op != "Size";
  };
  for (const Node& node : graph.nodes) {
    if (reads_elements(node) && any_in(from_data, node.inputs))
      from_data.insert(node.outputs.begin(), node.outputs.end());
  }
  add_settings(graph, settings);
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), [&](const Node& node) {
    if (reads_elements(node) && any_in(settings, node.outputs) &&
        !any_in(from_data, node.outputs)) {
      settings.insert(node.inputs.begin(), node.inputs.end());
    }
  });
  return settings;
}

/// The name of the parameter that an initializer becomes. Empty if it is not trained.
std::string parameter_name(const Initializer& initializer, const Notes& of_model) {
  const auto& [name, values, notes] = initializer;
  if (!is_floating(values.dtype()) || values.numel() == 0 || !min(isfinite(values)).item<bool>())
    return {};
  // PyTorch says what it had, and what it made of several values ahead of time.
  const std::string_view kind = note(notes, "pkg.torch.export.graph_signature.InputSpec.kind");
  const std::string_view signature =
      note(of_model, "pkg.torch.export.ExportedProgram.graph_signature");
  std::string_view sources = note(notes, "pkg.onnxscript.optimizer.folded_from");
  if (!kind.empty()) return kind == "PARAMETER" ? name : "";
  if (sources.empty() || signature.empty()) {
    return values.numel() == 1 && (name.starts_with("val_") || name.starts_with("onnx::")) ? ""
                                                                                           : name;
  }
  while (sources.size() > 2) {  // "['a', 'b']"
    const std::string_view source = sources.substr(2, sources.find('\'', 2) - 2);
    if (signature.find(fmt::format("PARAMETER target='{}'", source)) != std::string_view::npos) {
      return name == source ? name : fmt::format("{}.folded", source);
    }
    sources.remove_prefix(std::min(source.size() + 4, sources.size()));
  }
  return {};
}

/// Sorts a file's tensors into cells, and constants that are part of the architecture.
class Sorter {
 public:
  explicit Sorter(const File& file) : notes_(file.notes), settings_(settings_in(file.graph)) {
    for (const Initializer& each : file.initializers) taken_.insert(each.name);
    for (const ValueInfo& input : file.graph.inputs) taken_.insert(input.name);
    for (const Node& node : file.graph.nodes)
      taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const Initializer& each : file.initializers) add(each);
    for (const Node& node : file.graph.nodes) {
      if (node.op == "Constant" && node.value.defined() && node.outputs.size() == 1) {
        add_constant(node.outputs[0], node.value);
      } else {
        nodes.push_back(node);
      }
    }
  }

  std::vector<Node> nodes;
  std::vector<ValueInfo> parameters, buffers;
  TensorMap state;

 private:
  void add(const Initializer& initializer) {
    const std::string name =
        settings_.contains(initializer.name) ? "" : parameter_name(initializer, notes_);
    if (name.empty()) return add_constant(initializer.name, initializer.values);
    add_cell(parameters, name, initializer.name, initializer.values);
  }

  /// Shapes must keep their elements in a trace, and a normalisation its digits in any dtype.
  void add_constant(const std::string& name, const Tensor& values) {
    if (values.rank() > 1 && values.numel() > 1 && min(values == flatten(values)[0]).item<bool>()) {
      // Such as a first state, which is then seen to be the same for all samples.
      std::string shape = name + ".shape";
      while (!taken_.insert(shape).second) shape += '_';
      nodes.push_back(
          {.op = "Constant", .outputs = {shape}, .value = integer_vector(values.shape())});
      return nodes.push_back({.op = "ConstantOfShape",
                              .inputs = {shape},
                              .outputs = {name},
                              .value = flatten(values)[0]});
    }
    constexpr Integer most_in_line = 64;
    const bool is_shape = settings_.contains(name) && !is_floating(values.dtype());
    const bool is_wider = values.dtype() == DType::float64 && !parameters.empty() &&
                          parameters[0].dtype != DType::float64;
    if (values.numel() > most_in_line && !is_shape && !is_wider)
      return add_cell(buffers, name, name, values);
    nodes.push_back({.op = "Constant", .outputs = {name}, .value = values});
  }

  void add_cell(std::vector<ValueInfo>& cells, std::string name, const std::string& in_graph,
                const Tensor& values) {
    if (name.starts_with(io::optimizer_prefix) || name.starts_with(io::training_prefix))
      name = '_' + name;
    while (name != in_graph && !taken_.insert(name).second) name += '_';
    if (state.contains(name)) fail("two tensors are called '{}'", name);
    if (name != in_graph) nodes.push_back({"Identity", {name}, {in_graph}});
    cells.push_back({name, values.dtype(), values.shape()});
    state.set(name, values);
  }

  const Notes& notes_;
  NameSet settings_, taken_;
};

/// Tools that edit a graph keep its metadata as they are.
void require_ports(const std::vector<Signature::Port>& ports, const std::vector<ValueInfo>& infos,
                   std::string_view role) {
  Names stored(ports.size()), found(infos.size());
  std::ranges::transform(ports, stored.begin(), &Signature::Port::name);
  std::ranges::transform(infos, found.begin(), &ValueInfo::name);
  if (stored == found) return;
  fail("its graph has the {} {}, but its signature has {}; remove the metadata '{}'", role,
       quoted_list(found), quoted_list(stored), io::signature_key);
}

Archive archive_of(const File& file) {
  require_support(file.graph, file.opset);
  const Sorter sorted(file);
  Config graph = to_config(Graph{file.graph.inputs, file.graph.outputs, sorted.nodes});
  graph.set("type", "graph")
      .set("parameters", to_config(sorted.parameters))
      .set("buffers", to_config(sorted.buffers));
  const Config architecture{
      {"type", std::string(module_type)}, {"opset", file.opset}, {"graph", graph}};
  Archive archive = io::model_archive(with_dynamic_batch(architecture), {sorted.state});
  if (const std::string_view signature = note(file.notes, io::signature_key); !signature.empty()) {
    archive.set_text(io::signature_key, std::string(signature));
    const Signature stored = Signature::from_config(config_from_json(signature, "its signature"));
    require_ports(stored.input_ports, file.graph.inputs, "inputs");
    require_ports(stored.output_ports, file.graph.outputs, "outputs");
  } else if (const std::string_view schema = note(file.notes, io::schema_key); !schema.empty()) {
    archive.set_text(io::schema_key, std::string(schema));
    archive.set_text(io::version_key, "1");
  }
  return archive;
}

}  // namespace

Archive read_model(io::Source& source) {
  const fs::path path = dynamic_cast<io::InputFile*>(&source) != nullptr ? source.name() : "";
  return io::blaming(source.name(), [&] {
    const auto read = [&](const StoredTensor& stored) { return read_stored(stored, path); };
    return archive_of(file_codec().decode(source.read_rest(), read));
  });
}

}  // namespace glia::onnx
