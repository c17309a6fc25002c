#include <glia/optim/optimizers.hpp>

#include "core/spec.hpp"

namespace glia::optim {
namespace {

using Parameters = std::vector<Parameter>;

Optimizer make_sgd(const Config& c, const Parameters& parameters) {
  const SGDOptions d;
  return SGD(parameters,
             {c.get("lr", d.lr), c.get("momentum", d.momentum), c.get("dampening", d.dampening),
              c.get("weight_decay", d.weight_decay), c.get("nesterov", d.nesterov)});
}

template <class Kind, class Options>
Optimizer make_adam(const Config& c, const Parameters& parameters) {
  const Options d;
  const auto betas = c.get<std::vector<double>>("betas", {d.betas.first, d.betas.second});
  if (betas.size() != 2) {
    c["betas"].refuse("'betas' must be two numbers, not " + to_string(c["betas"]));
  }
  return Kind(parameters, {c.get("lr", d.lr),
                           {betas[0], betas[1]},
                           c.get("eps", d.eps),
                           c.get("weight_decay", d.weight_decay)});
}

Optimizer make_rmsprop(const Config& c, const Parameters& parameters) {
  const RMSpropOptions d;
  return RMSprop(parameters, {c.get("lr", d.lr), c.get("alpha", d.alpha), c.get("eps", d.eps),
                              c.get("weight_decay", d.weight_decay), c.get("momentum", d.momentum),
                              c.get("centered", d.centered)});
}

Optimizer make_adagrad(const Config& c, const Parameters& parameters) {
  const AdagradOptions d;
  return Adagrad(
      parameters,
      {c.get("lr", d.lr), c.get("lr_decay", d.lr_decay), c.get("weight_decay", d.weight_decay),
       c.get("initial_accumulator_value", d.initial_accumulator_value), c.get("eps", d.eps)});
}

Optimizer make_lbfgs(const Config& c, const Parameters& parameters) {
  const LBFGSOptions d;
  return LBFGS(
      parameters,
      {c.get("lr", d.lr), c.get("max_iter", d.max_iter), c.get("max_eval", d.max_eval),
       c.get("tolerance_grad", d.tolerance_grad), c.get("tolerance_change", d.tolerance_change),
       c.get("history_size", d.history_size), c.get("strong_wolfe", d.strong_wolfe)});
}

}  // namespace

Optimizer make_optimizer(const Config& config, const Parameters& parameters) {
  static const std::vector<Recipe<Optimizer(const Config&, const Parameters&)>> recipes{
      {"sgd", {"momentum", "dampening", "weight_decay", "nesterov"}, make_sgd},
      {"adam", {"betas", "eps", "weight_decay"}, make_adam<Adam, AdamOptions>},
      {"adamw", {"betas", "eps", "weight_decay"}, make_adam<AdamW, AdamWOptions>},
      {"rmsprop", {"alpha", "eps", "weight_decay", "momentum", "centered"}, make_rmsprop},
      {"adagrad", {"lr_decay", "weight_decay", "initial_accumulator_value", "eps"}, make_adagrad},
      {"lbfgs",
       {"max_iter", "max_eval", "tolerance_grad", "tolerance_change", "history_size",
        "strong_wolfe"},
       make_lbfgs},
  };
  return follow_recipe(config, recipes, "optimizer", {"lr"},
                       [&](const auto& recipe) { return recipe.make(config, parameters); });
}

}  // namespace glia::optim
