// Optimizers by the name of their type.
#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/first_order.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace glia::optim {
namespace {

using Parameters = std::vector<Parameter>;
using Groups = std::vector<Group<Config>>;
using OptimizerRecipe = Recipe<Optimizer(const Config&, const Parameters&, const Groups&)>;

/// Apart from the two that all types have.
std::vector<std::string> own_keys(const Config& options) {
  std::vector<std::string> keys = options.keys();
  std::erase_if(keys, [](const std::string& key) { return key == "type" || key == "lr"; });
  return keys;
}

OptimizerRecipe rule_recipe(const Config& defaults, const MakeRule& make_rule) {
  const std::vector<std::string> keys = own_keys(defaults);
  const auto make = [=](const Config& config, const Parameters& parameters, Groups groups) {
    const Config own = make_rule(config).config;
    std::vector<std::string> valid = keys;
    valid.emplace_back("lr");
    Shape inherit_lr;
    for (std::int64_t i = 0; i < std::ssize(groups); ++i) {
      const Config given = std::exchange(groups[i].options, own);
      if (given != Config() && given.kind() != Config::Kind::table)
        given.refuse(fmt::format("a group's options must be a table, not {}", to_string(given)));
      given.check_keys(valid);
      Config& options = groups[i].options;
      for (const std::string& key : given.keys()) options.set(key, given[key]);
      try {
        options = make_rule(options).config;
      } catch (const Error& error) {
        blame(options, error);
      }
      if (!given.contains("lr")) inherit_lr.push_back(i + 1);
    }
    return Method::handle(make_first_order(parameters, make_rule, own, groups, inherit_lr));
  };
  return {defaults.type(), keys, make};
}

template <class Options>
OptimizerRecipe builtin_recipe() {
  return rule_recipe(rule_for(Options()).config, rule_from<Options>);
}

template <class Kind, class Options>
Optimizer without_groups(const Config& config, const Parameters& parameters, const Groups& groups) {
  if (!groups.empty()) fail("it takes no groups");
  return Kind(parameters, filled(Options(), config));
}

const std::vector<OptimizerRecipe>& builtin_recipes() {
  static const std::vector<OptimizerRecipe> recipes{
      builtin_recipe<SGDOptions>(),
      builtin_recipe<AdamOptions>(),
      builtin_recipe<AdamWOptions>(),
      builtin_recipe<RMSpropOptions>(),
      builtin_recipe<AdagradOptions>(),
      builtin_recipe<MuonOptions>(),
      {"lbfgs",
       {"max_iter", "max_eval", "tolerance_grad", "tolerance_change", "history_size",
        "strong_wolfe"},
       without_groups<LBFGS, LBFGSOptions>},
      {"broyden",
       {"max_iter", "max_eval", "tolerance_grad", "tolerance_change"},
       without_groups<Broyden, BroydenOptions>}};
  return recipes;
}

/// Where the default is a real number, 1 becomes 1.0, so that equal options compare equal.
Config with_defaults(const OptimizerType& type, const Config& given) {
  Config options =
      Spec(type.name).non_negative("lr", given.get("lr", type.defaults.get<double>("lr")));
  for (const std::string& key : own_keys(type.defaults)) {
    const Config& value = (given.contains(key) ? given : type.defaults)[key];
    const bool is_real = type.defaults[key].kind() == Config::Kind::real;
    options.set(key, is_real ? Config(value.as<double>()).set_origin(value.origin()) : value);
  }
  return options;
}

struct OwnTypes {
  static OwnTypes& instance() {
    static OwnTypes types;
    return types;
  }

  std::mutex mutex;
  std::map<std::string, OptimizerRecipe> recipes;
};

std::vector<OptimizerRecipe> all_recipes() {
  std::vector<OptimizerRecipe> recipes = builtin_recipes();
  OwnTypes& own = OwnTypes::instance();
  const std::lock_guard lock(own.mutex);
  for (const auto& [name, recipe] : own.recipes) recipes.push_back(recipe);
  return recipes;
}

}  // namespace

void register_optimizer(OptimizerType type) {
  if (type.name.empty() || !type.make)
    fail("register_optimizer: a type needs a name and a factory");
  if (std::ranges::count(builtin_recipes(), type.name, &OptimizerRecipe::name) > 0)
    fail("register_optimizer: '{}' is one of Glia's own types", type.name);
  if (!type.defaults.contains("lr"))
    fail("register_optimizer: the defaults of '{}' must be a table with 'lr'", type.name);
  const Config allowed = options_in(type.defaults);
  for (const std::string& key : type.defaults.keys()) {
    if (key == "type" || !allowed.contains(key))
      fail("register_optimizer: '{}' cannot have an option named '{}'", type.name, key);
  }
  const Config defaults = with_defaults(type, {});
  const OptimizerRecipe recipe =
      rule_recipe(defaults, [type = std::move(type)](const Config& given) {
        const Config options = with_defaults(type, given);
        return ConfiguredRule{type.make(options), options};
      });
  OwnTypes& own = OwnTypes::instance();
  const std::lock_guard lock(own.mutex);
  own.recipes.insert_or_assign(recipe.name, recipe);
}

Optimizer make_optimizer(const Config& config, const Parameters& parameters, const Groups& groups) {
  return follow_recipe(config, all_recipes(), "optimizer", {"lr"},
                       [&](const auto& recipe) { return recipe.make(config, parameters, groups); });
}

}  // namespace glia::optim
