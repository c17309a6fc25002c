#include "onnx/origins.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace glia::onnx {
namespace {

using Role = Origin::Role;
using Words = std::vector<std::string_view>;

constexpr std::string_view signature_note = "pkg.torch.export.ExportedProgram.graph_signature";

Words words_in(std::string_view text, std::string_view separators) {
  Words words;
  for (std::size_t start; (start = text.find_first_not_of(separators)) != text.npos;) {
    words.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    text.remove_prefix(start + words.back().size());
  }
  return words;
}

/// "cell" for "cell_2".
std::string_view without_number(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789_") + 1);
}

bool are_equal(const Tensor& a, const Tensor& b) { return sum(a != b).item<Integer>() == 0; }

/// The nodes that read each value.
std::unordered_map<std::string_view, std::vector<std::size_t>> readers_in(const Graph& graph) {
  std::unordered_map<std::string_view, std::vector<std::size_t>> readers;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].inputs) readers[name].push_back(i);
  }
  return readers;
}

/// A file of `torch.onnx.export`, which lists the model's tensors and notes each node's call. Its
/// optimiser merges tensors that are equal, drops biases of 0, and computes ahead what it can.
class ExportedProgram {
 public:
  explicit ExportedProgram(const File& file) : file_(file), readers_(readers_in(file.graph)) {
    // "b_mask: BUFFER target='mask' persistent=True"
    for (const std::string_view line : words_in(note(file.notes, signature_note), "\n")) {
      const Words words = words_in(line, ": '");
      if (words.size() < 4) continue;
      targets_[words[0]] = words[3];
      roles_[words[0]] = roles_[words[3]] = words[1] == "PARAMETER"             ? Role::parameter
                                            : words.back() == "persistent=True" ? Role::buffer
                                                                                : Role::constant;
    }
    for (const Initializer& each : file.initializers) {
      for (const std::string_view source : sources_of(each)) heirs_[source].push_back(&each);
    }
  }

  Origin origin_of(const Initializer& own) const {
    for (const std::string_view source : sources_of(own)) {
      const auto listed = roles_.find(source);
      if (listed == roles_.end() || (source != own.name && listed->second != Role::parameter))
        continue;
      return {listed->second, source == own.name ? own.name : fmt::format("{}.folded", source),
              listed->second == Role::parameter &&
                  (is_computed(own) || has_twin(own, source) || stands_for_others(own))};
    }
    // A layer without a bias gains one from a batch norm, with a name of the exporter's.
    const bool is_new = sources_of(own).size() == 1 && !is_made_up(own.name);
    return {is_new ? Role::unknown : Role::constant, own.name};
  }

 private:
  /// Its own name, and those of the values that it was computed from.
  static Words sources_of(const Initializer& own) {
    Words sources = words_in(note(own.notes, "pkg.onnxscript.optimizer.folded_from"), "[]', ");
    sources.insert(sources.begin(), own.name);
    return sources;
  }

  /// Whether it is more than parameters in another order. Its name is that of the last operation.
  bool is_computed(const Initializer& own) const {
    static const std::set<std::string_view> rearranging{
        "val",     "t",     "transpose", "permute", "view",  "reshape", "flatten", "unsqueeze",
        "squeeze", "slice", "select",    "getitem", "split", "cat",     "clone"};
    const auto is_no_parameter = [&](std::string_view source) {
      return roles_.contains(source) && roles_.at(source) != Role::parameter;
    };
    if (roles_.contains(own.name)) return false;
    const std::string_view operation = without_number(own.name);
    const bool is_one_row = own.values.rank() > 0 && own.values.numel() == own.values.size(-1);
    return !(rearranging.contains(operation) || (operation == "expand" && is_one_row)) ||
           std::ranges::any_of(sources_of(own), is_no_parameter);
  }

  /// Whether the file holds the same entries of a parameter twice, as for one that is tied.
  bool has_twin(const Initializer& own, std::string_view source) const {
    return std::ranges::any_of(heirs_.at(source), [&](const Initializer* other) {
      return other != &own &&
             (own.name == source || other->name == source ||
              (own.values.type() == other->values.type() && are_equal(own.values, other->values)));
    });
  }

  bool stands_for_others(const Initializer& own) const {
    const auto readers = readers_.find(own.name);
    if (readers == readers_.end() || own.values.numel() == 0) return false;
    const Words sources = sources_of(own);
    bool is_named_by_all = true;
    for (const std::size_t node : readers->second) {
      const std::string& call = file_.calls[node];
      // A batch norm that was folded into a convolution leaves it as able as the two were.
      if (call.find("batch_norm") != call.npos &&
          file_.graph.nodes[node].op != "BatchNormalization")
        continue;
      bool is_named = false;
      for (const std::string_view word : words_in(call, "%,()[] ")) {
        const auto target = targets_.find(word);
        if (target == targets_.end()) continue;
        if (!heirs_.contains(target->second) && !heirs_.contains(word)) return true;
        is_named |= std::ranges::count(sources, target->second) > 0;
      }
      is_named_by_all &= is_named;
    }
    // The exporter's own constants, and new weights that are equal by chance, are all 0 or 1.
    return readers->second.size() > 1 && !is_named_by_all &&
           are_equal(own.values, flatten(own.values)[0]);
  }

  const File& file_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> readers_;
  /// The names in the model, by those in the calls.
  std::unordered_map<std::string_view, std::string_view> targets_;
  /// By either name.
  std::unordered_map<std::string_view, Role> roles_;
  std::unordered_map<std::string_view, std::vector<const Initializer*>> heirs_;
};

bool is_from_torchscript(const File& file) {
  return file.producer == "pytorch" && !file.notes.contains(signature_note);
}

/// The weights without a name of their own that serve several modules. Those may have been tied, or
/// only equal. A node's output is called as in "/cell_2/gate/MatMul_output_0".
std::set<std::string_view> shared_between_modules(const Graph& graph) {
  std::unordered_map<std::string_view, std::string_view> originals;
  std::unordered_map<std::string_view, Words> first_module;
  std::set<std::string_view> shared;
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    if (node.op == "Identity") {
      originals[node.outputs[0]] = node.inputs[0];
      continue;
    }
    const std::string_view output = node.outputs[0];
    Words module = words_in(output.substr(0, output.rfind('/') + 1), "/");
    std::ranges::transform(module, module.begin(), without_number);
    for (const std::string& input : node.inputs) {
      const std::string_view name = originals.try_emplace(input, input).first->second;
      if (is_made_up(name) && first_module.try_emplace(name, module).first->second != module)
        shared.insert(name);
    }
  }
  return shared;
}

}  // namespace

bool is_made_up(std::string_view name) {
  return without_number(name).empty() || name.starts_with("val_") || name.starts_with("onnx::") ||
         name.starts_with('/');
}

void separate_equal_weights(File& file) {
  if (!is_from_torchscript(file)) return;
  std::unordered_map<std::string, Tensor> stored;
  for (const Initializer& each : file.initializers) stored[each.name] = each.values;
  std::erase_if(file.graph.nodes, [&](const Node& node) {
    const bool is_copy = node.op == "Identity" && node.inputs.size() == 1 &&
                         node.outputs.size() == 1 && stored.contains(node.inputs[0]) &&
                         !is_made_up(node.outputs[0]);
    if (is_copy) file.initializers.push_back({node.outputs[0], stored[node.inputs[0]]});
    return is_copy;
  });
}

std::vector<Origin> origins_of(const File& file) {
  std::vector<Origin> origins;
  if (file.notes.contains(signature_note)) {
    const ExportedProgram program(file);
    for (const Initializer& each : file.initializers) origins.push_back(program.origin_of(each));
    return origins;
  }
  // Their initializers are the model's own tensors, unless the name is made up.
  const bool stores_state = is_from_torchscript(file) || file.producer == own_producer;
  const auto shared =
      is_from_torchscript(file) ? shared_between_modules(file.graph) : std::set<std::string_view>();
  for (const auto& [name, values, notes] : file.initializers) {
    const bool is_statistic = name.ends_with("running_mean") || name.ends_with("running_var");
    const Role role = is_statistic                        ? Role::buffer
                      : stores_state && !is_made_up(name) ? Role::parameter
                                                          : Role::unknown;
    origins.push_back({role, name, shared.contains(name)});
  }
  return origins;
}

}  // namespace glia::onnx
