// An ONNX file as one of Glia's model files: which of its tensors are weights, and where they lie.
#include <glia/text.hpp>

#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "onnx/file.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/module.hpp"
#include "onnx/origins.hpp"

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

/// The model's folder, and then that of each link's target on the way to its file.
std::vector<fs::path> folders_of(fs::path model) {
  std::vector<fs::path> folders;
  constexpr std::size_t most_links = 40;
  for (std::error_code error; !error && folders.size() < most_links;) {
    folders.push_back(fs::canonical(fs::absolute(model).parent_path(), error));
    model = folders.back() / fs::read_symlink(model, error);
  }
  return folders;
}

/// A model must not read the user's other files as its weights. `model` is empty for one that came
/// from memory.
fs::path external_file(const fs::path& model, std::string_view location) {
  if (model.empty())
    fail("its weights are in the file '{}', so it must be loaded by its path", location);
  const std::vector<fs::path> folders = folders_of(model);
  for (const fs::path& beside : folders) {
    std::error_code error;
    fs::path file = fs::canonical(beside / location, error);
    if (!fs::is_regular_file(file, error)) continue;
    const auto holds = [&](const fs::path& folder) {
      return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
    };
    for (const fs::path& folder : folders) {
      // Hugging Face's cache links a repository's "blobs" on to those that all repositories share.
      const fs::path shared = folder.parent_path().parent_path() / "blobs";
      if (holds(folder) || (folder.filename() == "blobs" && holds(shared))) return file;
    }
    fail("the weights in '{}' lie outside the model's folder; copy them into it", location);
  }
  fail("the file '{}' with its weights is missing", location);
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

void add_fixed(const Graph& graph, bool only_settings, NameSet& fixed) {
  for (const Node& node : graph.nodes) {
    const auto [first, are_settings] = find_operator(node.op)->fixed;
    for (std::size_t i = first; i < node.inputs.size() && (are_settings || !only_settings); ++i)
      fixed.insert(node.inputs[i]);
    for (const Graph& body : node.bodies) add_fixed(body, only_settings, fixed);
  }
}

template <class List>
bool any_in(const NameSet& set, const List& names) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return !name.empty() && set.contains(std::string(name));
  });
}

bool reads_elements(const Node& node) { return node.op != "Shape" && node.op != "Size"; }

void add_inputs(const Graph& graph, NameSet& set) {
  for (const ValueInfo& input : graph.inputs) set.insert(input.name);
}

void follow_data(const Graph& graph, NameSet& from_data) {
  for (const Node& node : graph.nodes) {
    const bool takes_data = reads_elements(node) && any_in(from_data, node.inputs);
    if (takes_data) from_data.insert(node.outputs.begin(), node.outputs.end());
    for (const Graph& body : node.bodies) {
      if (takes_data || any_in(from_data, names_read_by(body))) add_inputs(body, from_data);
      follow_data(body, from_data);
    }
  }
}

/// Adds what the fixed values are worked out from, also within bodies and around their loops.
void follow_back(const Graph& graph, const NameSet& from_data, NameSet& fixed) {
  for (std::size_t place = graph.nodes.size(); place-- > 0;) {
    const Node& node = graph.nodes[place];
    const bool is_needed =
        reads_elements(node) && any_in(fixed, node.outputs) && !any_in(from_data, node.outputs);
    if (is_needed) fixed.insert(node.inputs.begin(), node.inputs.end());
    for (const Graph& body : node.bodies) {
      follow_back(body, from_data, fixed);
      const bool needs_inputs = std::ranges::any_of(body.inputs, [&](const ValueInfo& input) {
        return fixed.contains(input.name) && !from_data.contains(input.name);
      });
      if (!is_needed && !needs_inputs) continue;
      fixed.insert(node.inputs.begin(), node.inputs.end());
      for (const ValueInfo& output : body.outputs) fixed.insert(output.name);
      follow_back(body, from_data, fixed);
    }
  }
}

/// The values that are fixed inputs of operators, or that those are worked out from without the
/// data.
NameSet fixed_in(const Graph& graph, bool only_settings) {
  NameSet from_data, fixed;
  add_inputs(graph, from_data);
  follow_data(graph, from_data);
  add_fixed(graph, only_settings, fixed);
  follow_back(graph, from_data, fixed);
  return fixed;
}

/// Finite numbers, and not a mask of zeros and of numbers that stand for minus infinity.
bool could_be_learnt(const Tensor& values) {
  if (!is_floating(values.dtype()) || values.numel() == 0) return false;
  const Tensor hides = values <= -1e4;
  return min(isfinite(values)).item<bool>() && !(values.rank() > 1 && max(hides).item<bool>() &&
                                                 min(logical_or(hides, values == 0)).item<bool>());
}

/// Such as a first state, which is then seen to be the same for all samples.
bool is_filled(const Tensor& values) {
  return values.rank() > 1 && values.numel() > 1 && min(values == flatten(values)[0]).item<bool>();
}

/// Sorts a file's tensors into cells, and constants that are part of the architecture.
class Sorter {
 public:
  explicit Sorter(const File& file)
      : settings_(fixed_in(file.graph, /*only_settings=*/true)),
        fixed_(fixed_in(file.graph, /*only_settings=*/false)) {
    for (const Initializer& each : file.initializers) taken_.insert(each.name);
    for (const ValueInfo& input : file.graph.inputs) taken_.insert(input.name);
    for (const Node& node : file.graph.nodes)
      taken_.insert(node.outputs.begin(), node.outputs.end());
    const std::vector<Origin> origins = origins_of(file);
    for (std::size_t i = 0; i < origins.size(); ++i) add(file.initializers[i], origins[i]);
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
  /// The parameters that cannot be trained.
  Config merged = Config::list();
  TensorMap state;

 private:
  using Role = Origin::Role;

  Role role_of(const Initializer& initializer, Role said) const {
    const auto& [name, values, notes] = initializer;
    if (settings_.contains(name)) return Role::unknown;
    if (said == Role::parameter && !could_be_learnt(values)) return Role::buffer;
    if (said != Role::unknown || !is_floating(values.dtype())) return said;
    if (values.numel() == 1 && is_made_up(name)) return Role::unknown;
    if (!fixed_.contains(name) && could_be_learnt(values)) return Role::parameter;
    return values.numel() > 1 && !is_made_up(name) && !is_filled(values) ? Role::buffer : said;
  }

  void add(const Initializer& initializer, const Origin& origin) {
    const auto& [name, values, notes] = initializer;
    const Role role = role_of(initializer, origin.role);
    if (role == Role::parameter) {
      add_cell(parameters, origin.name, name, values);
      if (origin.is_merged) merged.push_back(parameters.back().name);
    } else if (role == Role::buffer && !is_wider(values)) {
      add_cell(buffers, name, name, values);
    } else {
      // PyTorch would not load a file that has a tensor for one of its constants.
      add_constant(name, values, /*most_in_line=*/role == Role::constant ? 1 << 16 : 64);
    }
  }

  /// A normalisation must keep its digits, whatever dtype the cells are given.
  bool is_wider(const Tensor& values) const {
    return values.dtype() == DType::float64 && !parameters.empty() &&
           parameters[0].dtype != DType::float64;
  }

  void add_constant(const std::string& name, const Tensor& values, Integer most_in_line = 64) {
    if (is_filled(values)) {
      std::string shape = name + ".shape";
      while (!taken_.insert(shape).second) shape += '_';
      nodes.push_back(
          {.op = "Constant", .outputs = {shape}, .value = integer_vector(values.shape())});
      return nodes.push_back({.op = "ConstantOfShape",
                              .inputs = {shape},
                              .outputs = {name},
                              .value = flatten(values)[0]});
    }
    // Shapes must keep their elements in a trace.
    const bool is_shape = settings_.contains(name) && !is_floating(values.dtype());
    if (values.numel() > most_in_line && !is_shape && !is_wider(values))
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

  NameSet settings_, fixed_, taken_;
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
  if (!sorted.merged.items().empty()) graph.set("merged", sorted.merged);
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
    File file = [&] {
      const std::string bytes = source.read_rest();
      File decoded = file_codec().decode(bytes, read);
      check_checksum(decoded, bytes);
      return decoded;
    }();
    separate_equal_weights(file);
    return archive_of(file);
  });
}

}  // namespace glia::onnx
