#include "io/architecture.hpp"

#include <glia/random.hpp>

#include "core/fail.hpp"
#include "nn/builtin.hpp"
#include "signature/fields.hpp"

#include <algorithm>

namespace glia::io {
namespace {

/// Whether other layers may compute the same as this one, for all that its config says.
bool is_opaque(const Config& layer) {
  return layer.contains("graph") || !nn::is_builtin(layer.type());
}

/// Adds the layers that run one after another and that matter to an evaluation.
void add_steps(const Config& layer, std::vector<Config>& steps) {
  const std::string type = layer.type();
  if (type == "sequential" || type == "recompute") {
    for (const Config& inner : layer["layers"].items()) add_steps(inner, steps);
  } else if (type != "dropout" && type != "identity") {
    steps.push_back(without_keys(layer, {"name", "signature"}));
  }
}

/// A window has the same sizes whether they are given once or for each axis.
Config plain_option(const std::string& key, const Config* value) {
  static const Names per_axis{"kernel_size", "stride",         "padding",
                              "dilation",    "output_padding", "scale_factor"};
  if (value == nullptr) return {};
  if (value->kind() != Config::Kind::list || std::ranges::count(per_axis, key) == 0) return *value;
  const std::vector<Config>& sizes = value->items();
  return !sizes.empty() && std::ranges::count(sizes, sizes[0]) == sizes.size() ? sizes[0] : *value;
}

std::string compare_steps(const std::vector<Config>& stored, const std::vector<Config>& own);

std::string compare_layer_lists(const std::string& type, const std::vector<Config>& stored,
                                const std::vector<Config>& own) {
  if (type != "branches" && type != "parallel") return compare_steps(stored, own);
  if (stored.size() != own.size()) {
    return fmt::format("the file has {} branches, and the model has {}", stored.size(), own.size());
  }
  std::string difference;
  for (std::size_t i = 0; i < own.size() && difference.empty(); ++i) {
    difference = compare_steps({stored[i]}, {own[i]});
  }
  return difference;
}

std::string compare_option(const std::string& type, const std::string& key, const Config& stored,
                           const Config& own) {
  const bool is_for_training =
      key.ends_with("dropout") || key == "momentum" || key == "padding_idx";
  if (stored == own || is_for_training) return {};
  if (key == "layers" && nn::is_builtin(type) && stored != Config() && own != Config()) {
    return compare_layer_lists(type, stored.items(), own.items());
  }
  if (key == "graph") return "the file has another graph than the model";
  if (stored.contains("type") && own.contains("type")) return compare_steps({stored}, {own});
  const auto shown = [&](const Config& value) {
    return value == Config() ? "no " + key : fmt::format("{} = {}", key, to_string(value));
  };
  return fmt::format("the file's {} has {}, and the model's has {}", type, shown(stored),
                     shown(own));
}

/// For two layers of one type.
std::string compare_options(const Config& stored, const Config& own) {
  const std::string type = own.type();
  for (const Config* layer : {&stored, &own}) {
    for (const std::string& key : layer->keys()) {
      // A user's class may have gained an option since.
      if (!nn::is_builtin(type) && stored.contains(key) != own.contains(key)) continue;
      std::string difference = compare_option(type, key, plain_option(key, stored.find(key)),
                                              plain_option(key, own.find(key)));
      if (!difference.empty()) return difference;
    }
  }
  return {};
}

/// Compares from both ends, as far as the first opaque layer that has no like.
std::string compare_steps(const std::vector<Config>& stored, const std::vector<Config>& own) {
  std::vector<Config> theirs, ours;
  for (const Config& layer : stored) add_steps(layer, theirs);
  for (const Config& layer : own) add_steps(layer, ours);
  for (int end = 0; end < 2; ++end) {
    for (std::size_t i = 0; i < std::max(theirs.size(), ours.size()); ++i) {
      const Config *a = i < theirs.size() ? &theirs[i] : nullptr,
                   *b = i < ours.size() ? &ours[i] : nullptr;
      if (a != nullptr && b != nullptr && a->type() == b->type()) {
        if (std::string difference = compare_options(*a, *b); !difference.empty())
          return difference;
        continue;
      }
      if ((a != nullptr && is_opaque(*a)) || (b != nullptr && is_opaque(*b))) break;
      return fmt::format("the file has {} where the model has {}",
                         a != nullptr ? a->type() : "nothing",
                         b != nullptr ? b->type() : "nothing");
    }
    std::ranges::reverse(theirs);
    std::ranges::reverse(ours);
  }
  return {};
}

}  // namespace

Config without_keys(const Config& table, const Names& keys) {
  if (table.kind() != Config::Kind::table) return table;
  Config rest = Config::table();
  for (const std::string& key : table.keys()) {
    if (std::ranges::count(keys, key) == 0) rest.set(key, table[key]);
  }
  return rest.set_origin(table.origin());
}

nn::Module make_without_weights(const Config& architecture) {
  const GeneratorScope apart{Generator()};
  const nn::Deferred deferred;
  return nn::make_module(architecture);
}

std::string find_difference(Config stored, const Config& own) {
  if (stored == own) return {};
  try {
    // This adds the options that the file left to their defaults.
    stored = make_without_weights(stored).config();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an unknown type is compared as it is.
  }
  return compare_steps({stored}, {own});
}

}  // namespace glia::io
