#include "optim/options.hpp"

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/rules.hpp"

namespace glia::optim {
namespace {

template <class T>
Option<T> fill(Option<T> option, const Config& config, const char* key) {
  return option.is_given() || !config.contains(key) ? option : Option<T>(config.get<T>(key));
}

/// `count` spells out how many `numbers` there are.
void fill_list(const std::vector<Number*>& numbers, const Config& config, const char* key,
               const char* count) {
  if (!config.contains(key)) return;
  const auto values = config.get<std::vector<double>>(key);
  if (values.size() != numbers.size()) {
    config[key].refuse(
        fmt::format("'{}' must be {} numbers, not {}", key, count, to_string(config[key])));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!numbers[i]->is_given()) *numbers[i] = values[i];
  }
}

Betas fill_betas(Betas betas, const Config& config) {
  fill_list({&betas.first, &betas.second}, config, "betas", "two");
  return betas;
}

template <class Options>
Options fill_adam(const Options& o, const Config& c) {
  return {fill(o.lr, c, "lr"), fill_betas(o.betas, c), fill(o.eps, c, "eps"),
          fill(o.weight_decay, c, "weight_decay")};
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

MuonOptions filled(MuonOptions o, const Config& c) {
  NewtonSchulzCoefficients& ns = o.ns_coefficients;
  fill_list({&ns.a, &ns.b, &ns.c}, c, "ns_coefficients", "three");
  if (!o.adjust_lr_fn.is_given())
    o.adjust_lr_fn = get_choice<AdjustLr>(c, "adjust_lr_fn", adjust_lr_names(), o.adjust_lr_fn);
  return {fill(o.lr, c, "lr"),
          fill(o.weight_decay, c, "weight_decay"),
          fill(o.momentum, c, "momentum"),
          fill(o.nesterov, c, "nesterov"),
          ns,
          fill(o.eps, c, "eps"),
          fill(o.ns_steps, c, "ns_steps"),
          o.adjust_lr_fn,
          fill(o.orthogonalize, c, "orthogonalize"),
          fill_betas(o.betas, c),
          fill(o.adamw_eps, c, "adamw_eps")};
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

BroydenOptions filled(BroydenOptions o, const Config& c) {
  return {c.get("lr", o.lr), c.get("max_iter", o.max_iter), c.get("max_eval", o.max_eval),
          c.get("tolerance_grad", o.tolerance_grad), c.get("tolerance_change", o.tolerance_change)};
}

}  // namespace glia::optim
