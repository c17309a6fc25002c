#pragma once

#include <glia/config.hpp>

#include "core/fault.hpp"

#include <functional>
#include <string>
#include <vector>

// The two directions between a constructor's arguments and a config.
namespace glia {

/// Checks a constructor's arguments while it records them as a config.
class Spec {
 public:
  explicit Spec(const std::string& type) : config_{{"type", type}} {}
  operator Config() const { return config_; }

  Spec& set(const char* key, Config value);
  Spec& at_least(const char* key, std::int64_t value, std::int64_t least = 1);
  /// One value, or one for each of `axes` axes. With 0 axes, any number of values.
  Spec& each_at_least(const char* key, const Axes& values, std::int64_t least,
                      std::size_t axes = 0);
  Spec& finite(const char* key, double value);
  Spec& positive(const char* key, double value);
  Spec& non_negative(const char* key, double value);
  /// From 0 to 1.
  Spec& fraction(const char* key, double value);
  /// `names[position]`, where the position may be an enumerator.
  template <class Position>
  Spec& one_of(const char* key, const std::vector<std::string>& names, Position position) {
    const auto index = static_cast<std::size_t>(position);
    require(index < names.size(), key, "has no choice number " + std::to_string(index));
    return set(key, names[index]);
  }
  /// The position of the entry `key`, which is text, among `names`.
  std::size_t choice(const char* key, const std::vector<std::string>& names) const;
  /// The entry `divisor` divides the entry `key`; both are set and positive.
  Spec& divides(const char* divisor, const char* key);
  /// The rule follows the key in the message: "'p' must be ...".
  Spec& require(bool holds, const char* key, const std::string& rule);

 private:
  Spec& checked(const char* key, Config value, bool holds, const std::string& expected);

  Config config_;
};

/// Reads a choice among `names` as the enumerator at that position.
template <class Enum>
Enum get_choice(const Config& config, const char* key, const std::vector<std::string>& names,
                Enum fallback) {
  return config.contains(key) ? static_cast<Enum>(config[key].choice(names)) : fallback;
}

/// How to make one type of thing from a config that has no keys but these.
template <class Signature>
struct Recipe {
  std::string name;
  std::vector<std::string> keys;
  std::function<Signature> make;
};

/// The position of the config's type among `names`, which are of this kind: "layer", "loss".
std::size_t find_type(const Config& config, const std::vector<std::string>& names,
                      const std::string& kind);

/// Throws `error` again as an `InputError` with the config's type and origin, unless it has its
/// own.
[[noreturn]] void blame(const Config& config, const Error& error);

/// Picks the recipe for the config's type, checks the keys, and returns `use(recipe)`.
template <class Recipes, class Use>
auto follow_recipe(const Config& config, const Recipes& recipes, const std::string& kind,
                   std::vector<std::string> common_keys, const Use& use) {
  std::vector<std::string> names;
  names.reserve(recipes.size());
  for (const auto& recipe : recipes) names.push_back(recipe.name);
  const auto& recipe = recipes[find_type(config, names, kind)];
  try {
    common_keys.insert(common_keys.begin(), recipe.keys.begin(), recipe.keys.end());
    common_keys.emplace_back("type");
    config.check_keys(common_keys);
    return use(recipe);
  } catch (const Error& error) {
    blame(config, error);
  }
}

}  // namespace glia
