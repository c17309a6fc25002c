#include "optim/options.hpp"

#include "core/spec.hpp"

namespace glia::optim {
namespace {

using Parameters = std::vector<Parameter>;

template <class T>
Option<T> fill(Option<T> option, const Config& config, const char* key) {
  return option.is_given() || !config.contains(key) ? option : Option<T>(config.get<T>(key));
}

template <class Options>
Options fill_adam(Options o, const Config& c) {
  const auto betas = c.get<std::vector<double>>("betas", {o.betas.first, o.betas.second});
  if (betas.size() != 2) {
    c["betas"].refuse("'betas' must be two numbers, not " + to_string(c["betas"]));
  }
  if (!o.betas.first.is_given()) o.betas.first = betas[0];
  if (!o.betas.second.is_given()) o.betas.second = betas[1];
  return {fill(o.lr, c, "lr"), o.betas, fill(o.eps, c, "eps"),
          fill(o.weight_decay, c, "weight_decay")};
}

template <class Kind, class Options>
Optimizer make(const Config& config, const Parameters& parameters) {
  return Kind(parameters, filled(Options(), config));
}

}  // namespace

SGDOptions filled(SGDOptions o, const Config& c) {
  return {fill(o.lr, c, "lr"), fill(o.momentum, c, "momentum"), fill(o.dampening, c, "dampening"),
          fill(o.weight_decay, c, "weight_decay"), fill(o.nesterov, c, "nesterov")};
}

AdamOptions filled(AdamOptions o, const Config& c) { return fill_adam(o, c); }
AdamWOptions filled(AdamWOptions o, const Config& c) { return fill_adam(o, c); }

RMSpropOptions filled(RMSpropOptions o, const Config& c) {
  return {fill(o.lr, c, "lr"),
          fill(o.alpha, c, "alpha"),
          fill(o.eps, c, "eps"),
          fill(o.weight_decay, c, "weight_decay"),
          fill(o.momentum, c, "momentum"),
          fill(o.centered, c, "centered")};
}

AdagradOptions filled(AdagradOptions o, const Config& c) {
  return {fill(o.lr, c, "lr"), fill(o.lr_decay, c, "lr_decay"),
          fill(o.weight_decay, c, "weight_decay"),
          fill(o.initial_accumulator_value, c, "initial_accumulator_value"), fill(o.eps, c, "eps")};
}

LBFGSOptions filled(LBFGSOptions o, const Config& c) {
  return {c.get("lr", o.lr),
          c.get("max_iter", o.max_iter),
          c.get("max_eval", o.max_eval),
          c.get("tolerance_grad", o.tolerance_grad),
          c.get("tolerance_change", o.tolerance_change),
          c.get("history_size", o.history_size),
          c.get("strong_wolfe", o.strong_wolfe)};
}

Optimizer make_optimizer(const Config& config, const Parameters& parameters) {
  static const std::vector<Recipe<Optimizer(const Config&, const Parameters&)>> recipes{
      {"sgd", {"momentum", "dampening", "weight_decay", "nesterov"}, make<SGD, SGDOptions>},
      {"adam", {"betas", "eps", "weight_decay"}, make<Adam, AdamOptions>},
      {"adamw", {"betas", "eps", "weight_decay"}, make<AdamW, AdamWOptions>},
      {"rmsprop",
       {"alpha", "eps", "weight_decay", "momentum", "centered"},
       make<RMSprop, RMSpropOptions>},
      {"adagrad",
       {"lr_decay", "weight_decay", "initial_accumulator_value", "eps"},
       make<Adagrad, AdagradOptions>},
      {"lbfgs",
       {"max_iter", "max_eval", "tolerance_grad", "tolerance_change", "history_size",
        "strong_wolfe"},
       make<LBFGS, LBFGSOptions>},
  };
  return follow_recipe(config, recipes, "optimizer", {"lr"},
                       [&](const auto& recipe) { return recipe.make(config, parameters); });
}

}  // namespace glia::optim
