#include "optim/rules.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ops/updates.hpp"

namespace glia::optim {
namespace {

Tensor with_decay(const Tensor& gradient, const Tensor& value, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * value;
}

template <class Options>
Rule adam_rule(const Options& o, bool is_decoupled) {
  const double first = o.betas.first, second = o.betas.second, eps = o.eps, decay = o.weight_decay;
  Spec spec(is_decoupled ? "adamw" : "adam");
  spec.non_negative("lr", o.lr)
      .set("betas", Config::list({first, second}))
      .non_negative("eps", eps)
      .non_negative("weight_decay", decay);
  for (const double beta : {first, second}) {
    spec.require(beta >= 0 && beta < 1, "betas",
                 fmt::format("must be at least 0 and below 1, not {}", beta));
  }
  const bool shrinks = is_decoupled && decay > 0;
  Rule rule{spec, {{"exp_avg"}, {"exp_avg_sq"}}, true};
  rule.factors = [=](const Tensor& lr, const Tensor& t) {
    // Both bias corrections are folded into the rate and epsilon.
    const Tensor root = sqrt(1 - pow(second, t));
    Tensors factors{lr * root / (1 - pow(first, t)), eps * root};
    if (shrinks) factors.push_back(1 - lr * decay);
    return factors;
  };
  rule.update = [=](const Tensor& value, const Tensor& gradient, const Tensors& factors,
                    Tensors& state) {
    const Tensor g = is_decoupled ? gradient : with_decay(gradient, value, decay);
    state = {lerp(state[0], g, 1 - first), ir::lerp_square(state[1], g, 1 - second)};
    return ir::adaptive_step(shrinks ? value * factors[2] : value, state[0], state[1], factors[0],
                             factors[1]);
  };
  return rule;
}

}  // namespace

Rule rule_for(const SGDOptions& o) {
  const double momentum = o.momentum, dampening = o.dampening, decay = o.weight_decay;
  const bool nesterov = o.nesterov;
  Rule rule{Spec("sgd")
                .non_negative("lr", o.lr)
                .non_negative("momentum", momentum)
                .fraction("dampening", dampening)
                .non_negative("weight_decay", decay)
                .set("nesterov", nesterov)
                .require(!nesterov || (momentum > 0 && dampening == 0), "nesterov",
                         "needs a momentum, and no dampening")};
  if (momentum > 0) rule.slots.push_back({"momentum_buffer"});
  if (momentum > 0 && dampening > 0) {
    rule.counts_steps = true;
    // The first gradient enters the momentum undamped.
    rule.factors = [=](const Tensor& lr, const Tensor& t) {
      return Tensors{lr, where(t == 1, t, 1 - dampening)};
    };
  }
  rule.update = [=](const Tensor& value, const Tensor& gradient, const Tensors& factors,
                    Tensors& state) {
    Tensor direction = with_decay(gradient, value, decay);
    if (momentum > 0) {
      state[0] = momentum * state[0] + (dampening > 0 ? factors[1] * direction : direction);
      direction = nesterov ? direction + momentum * state[0] : state[0];
    }
    return value - factors[0] * direction;
  };
  return rule;
}

Rule rule_for(const AdamOptions& o) { return adam_rule(o, false); }
Rule rule_for(const AdamWOptions& o) { return adam_rule(o, true); }

Rule rule_for(const RMSpropOptions& o) {
  const double alpha = o.alpha, eps = o.eps, decay = o.weight_decay, momentum = o.momentum;
  const bool is_centered = o.centered;
  Rule rule{Spec("rmsprop")
                .non_negative("lr", o.lr)
                .fraction("alpha", alpha)
                .non_negative("eps", eps)
                .non_negative("weight_decay", decay)
                .non_negative("momentum", momentum)
                .set("centered", is_centered),
            {{"square_avg"}}};
  if (is_centered) rule.slots.push_back({"grad_avg"});
  if (momentum > 0) rule.slots.push_back({"momentum_buffer"});
  rule.update = [=](const Tensor& value, const Tensor& gradient, const Tensors& factors,
                    Tensors& state) {
    const Tensor g = with_decay(gradient, value, decay);
    Tensor spread = state[0] = ir::lerp_square(state[0], g, 1 - alpha);
    if (is_centered) {
      state[1] = lerp(state[1], g, 1 - alpha);
      // Rounding can take the difference below 0 when the gradient is steady.
      spread = relu(spread - square(state[1]));
    }
    if (momentum == 0) return ir::adaptive_step(value, g, spread, factors[0], eps);
    state.back() = momentum * state.back() + g / (sqrt(spread) + eps);
    return value - factors[0] * state.back();
  };
  return rule;
}

Rule rule_for(const AdagradOptions& o) {
  const double lr_decay = o.lr_decay, decay = o.weight_decay, eps = o.eps;
  Rule rule{Spec("adagrad")
                .non_negative("lr", o.lr)
                .non_negative("lr_decay", lr_decay)
                .non_negative("weight_decay", decay)
                .non_negative("initial_accumulator_value", o.initial_accumulator_value)
                .non_negative("eps", eps),
            {{"sum", o.initial_accumulator_value}}};
  if (lr_decay > 0) {
    rule.counts_steps = true;
    rule.factors = [=](const Tensor& lr, const Tensor& t) {
      return Tensors{lr / (1 + (t - 1) * lr_decay)};
    };
  }
  rule.update = [=](const Tensor& value, const Tensor& gradient, const Tensors& factors,
                    Tensors& state) {
    const Tensor g = with_decay(gradient, value, decay);
    state[0] += square(g);
    return ir::adaptive_step(value, g, state[0], factors[0], eps);
  };
  return rule;
}

}  // namespace glia::optim
