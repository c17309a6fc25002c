#include "optim/rules.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ops/updates.hpp"

#include <algorithm>
#include <cmath>

namespace glia::optim {
namespace {

Tensor with_decay(const Step& step, double weight_decay) {
  return weight_decay == 0 ? step.gradient : step.gradient + weight_decay * step.value;
}

ConfiguredRule elementwise_rule(Config config, std::vector<Rule::Slot> slots = {}) {
  return {{.slots = std::move(slots), .is_elementwise = true, .counts_steps = false},
          std::move(config)};
}

template <class Options>
ConfiguredRule adam_rule(const Options& o, const char* type, bool is_decoupled) {
  const double first = o.betas.first, second = o.betas.second, eps = o.eps, decay = o.weight_decay;
  Spec spec(type);
  spec.non_negative("lr", o.lr)
      .set("betas", Config::list({first, second}))
      .non_negative("eps", eps)
      .non_negative("weight_decay", decay);
  for (const double beta : {first, second}) {
    spec.require(beta >= 0 && beta < 1, "betas",
                 fmt::format("must be at least 0 and below 1, not {}", beta));
  }
  const bool shrinks = is_decoupled && decay > 0;
  ConfiguredRule rule = elementwise_rule(spec, {{"exp_avg"}, {"exp_avg_sq"}});
  rule.counts_steps = true;
  rule.factors = [=](const Tensor& lr, const Tensor& t) {
    // Both bias corrections are folded into the rate and epsilon.
    const Tensor root = sqrt(1 - pow(second, t));
    Tensors factors{lr * root / (1 - pow(first, t)), eps * root};
    if (shrinks) factors.push_back(1 - lr * decay);
    return factors;
  };
  rule.update = [=](Step& step) {
    const Tensor g = is_decoupled ? step.gradient : with_decay(step, decay);
    step.state = {lerp(step.state[0], g, 1 - first), ir::lerp_square(step.state[1], g, 1 - second)};
    return ir::adaptive_step(shrinks ? step.value * step.factors[2] : step.value, step.state[0],
                             step.state[1], step.factors[0], step.factors[1]);
  };
  return rule;
}

/// Keeps the singular vectors of a matrix, and brings its singular values near 1.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& o) {
  const double a = o.ns_coefficients.a, b = o.ns_coefficients.b, c = o.ns_coefficients.c;
  const double eps = o.eps;
  const bool is_tall = matrix.size(0) > matrix.size(1);
  // The iteration converges from singular values of at most 1.
  Tensor x = matrix / maximum(norm(matrix), eps);
  for (std::int64_t i = 0; i < o.ns_steps; ++i) {
    const Tensor gram = is_tall ? matmul(transpose(x), x) : matmul(x, transpose(x));
    const Tensor polynomial = b * gram + c * matmul(gram, gram);
    x = a * x + (is_tall ? matmul(x, polynomial) : matmul(polynomial, x));
  }
  return x;
}

double rate_adjustment(const Shape& matrix, AdjustLr adjust) {
  const auto rows = static_cast<double>(matrix[0]), columns = static_cast<double>(matrix[1]);
  if (adjust == AdjustLr::match_rms_adamw) return 0.2 * std::sqrt(std::max(rows, columns));
  return std::sqrt(adjust == AdjustLr::original ? std::max(1.0, rows / columns) : rows / columns);
}

}  // namespace

ConfiguredRule rule_for(const SGDOptions& o) {
  const double momentum = o.momentum, dampening = o.dampening, decay = o.weight_decay;
  const bool nesterov = o.nesterov;
  ConfiguredRule rule =
      elementwise_rule(Spec("sgd")
                           .non_negative("lr", o.lr)
                           .non_negative("momentum", momentum)
                           .fraction("dampening", dampening)
                           .non_negative("weight_decay", decay)
                           .set("nesterov", nesterov)
                           .require(!nesterov || (momentum > 0 && dampening == 0), "nesterov",
                                    "needs a momentum, and no dampening"));
  if (momentum > 0) rule.slots.push_back({"momentum_buffer"});
  rule.counts_steps = momentum > 0 && dampening > 0;
  rule.factors = [=](const Tensor& lr, const Tensor& t) {
    // The first gradient enters the momentum undamped.
    return t.defined() ? Tensors{lr, where(t == 1, t, 1 - dampening)} : Tensors{lr};
  };
  rule.update = [=](Step& step) {
    Tensor direction = with_decay(step, decay);
    if (momentum > 0) {
      step.state[0] =
          momentum * step.state[0] + (dampening > 0 ? step.factors[1] * direction : direction);
      direction = nesterov ? direction + momentum * step.state[0] : step.state[0];
    }
    return step.value - step.factors[0] * direction;
  };
  return rule;
}

ConfiguredRule rule_for(const AdamOptions& o) { return adam_rule(o, "adam", false); }
ConfiguredRule rule_for(const AdamWOptions& o) { return adam_rule(o, "adamw", true); }

ConfiguredRule rule_for(const RMSpropOptions& o) {
  const double alpha = o.alpha, eps = o.eps, decay = o.weight_decay, momentum = o.momentum;
  const bool is_centered = o.centered;
  ConfiguredRule rule = elementwise_rule(Spec("rmsprop")
                                             .non_negative("lr", o.lr)
                                             .fraction("alpha", alpha)
                                             .non_negative("eps", eps)
                                             .non_negative("weight_decay", decay)
                                             .non_negative("momentum", momentum)
                                             .set("centered", is_centered),
                                         {{"square_avg"}});
  if (is_centered) rule.slots.push_back({"grad_avg"});
  if (momentum > 0) rule.slots.push_back({"momentum_buffer"});
  rule.update = [=](Step& step) {
    const Tensor g = with_decay(step, decay);
    Tensor spread = step.state[0] = ir::lerp_square(step.state[0], g, 1 - alpha);
    if (is_centered) {
      step.state[1] = lerp(step.state[1], g, 1 - alpha);
      // Rounding can take the difference below 0 when the gradient is steady.
      spread = relu(spread - square(step.state[1]));
    }
    if (momentum == 0) return ir::adaptive_step(step.value, g, spread, step.lr, eps);
    step.state.back() = momentum * step.state.back() + g / (sqrt(spread) + eps);
    return step.value - step.lr * step.state.back();
  };
  return rule;
}

ConfiguredRule rule_for(const AdagradOptions& o) {
  const double lr_decay = o.lr_decay, decay = o.weight_decay, eps = o.eps;
  ConfiguredRule rule =
      elementwise_rule(Spec("adagrad")
                           .non_negative("lr", o.lr)
                           .non_negative("lr_decay", lr_decay)
                           .non_negative("weight_decay", decay)
                           .non_negative("initial_accumulator_value", o.initial_accumulator_value)
                           .non_negative("eps", eps),
                       {{"sum", o.initial_accumulator_value}});
  rule.counts_steps = lr_decay > 0;
  rule.factors = [=](const Tensor& lr, const Tensor& t) {
    return Tensors{t.defined() ? lr / (1 + (t - 1) * lr_decay) : lr};
  };
  rule.update = [=](Step& step) {
    const Tensor g = with_decay(step, decay);
    step.state[0] += square(g);
    return ir::adaptive_step(step.value, g, step.state[0], step.factors[0], eps);
  };
  return rule;
}

ConfiguredRule rule_for(const MuonOptions& o) {
  constexpr std::int64_t most_steps = 99;
  const double momentum = o.momentum, decay = o.weight_decay;
  const double a = o.ns_coefficients.a, b = o.ns_coefficients.b, c = o.ns_coefficients.c;
  const std::int64_t steps = o.ns_steps;
  Spec spec("muon");
  spec.non_negative("lr", o.lr)
      .non_negative("weight_decay", decay)
      .require(momentum >= 0 && momentum < 1, "momentum",
               fmt::format("must be at least 0 and below 1, not {}", momentum))
      .set("momentum", momentum)
      .set("nesterov", static_cast<bool>(o.nesterov))
      .require(std::isfinite(a + b + c), "ns_coefficients", "must be finite")
      .set("ns_coefficients", Config::list({a, b, c}))
      .positive("eps", o.eps)
      .at_least("ns_steps", steps, 0)
      .require(steps <= most_steps, "ns_steps",
               fmt::format("must be at most {}, not {}", most_steps, steps))
      .one_of("adjust_lr_fn", adjust_lr_names(), static_cast<AdjustLr>(o.adjust_lr_fn))
      .set("orthogonalize", static_cast<bool>(o.orthogonalize))
      .non_negative("adamw_eps", o.adamw_eps);
  const ConfiguredRule adamw =
      adam_rule(AdamWOptions{o.lr, o.betas, o.adamw_eps, decay}, "muon", true);
  const auto is_matrix = [=](const Shape& shape) {
    return o.orthogonalize && shape.size() >= 2 && shape.numel() > 0;
  };

  ConfiguredRule rule{{}, spec.set("betas", adamw.config["betas"])};
  rule.slots_for = [=](const Shape& shape) {
    return is_matrix(shape) ? std::vector<Rule::Slot>{{"momentum_buffer"}} : adamw.slots;
  };
  rule.factors = [=](const Tensor& lr, const Tensor& t) {
    Tensors factors = adamw.factors(lr, t);
    factors.push_back(lr);
    return factors;
  };
  rule.update = [=](Step& step) {
    if (!is_matrix(step.value.shape())) return adamw.update(step);
    const Tensor& lr = step.factors.back();
    const Tensor& average = step.state[0] = lerp(step.state[0], step.gradient, 1 - momentum);
    const Tensor matrix = flatten(o.nesterov ? lerp(step.gradient, average, momentum) : average, 1);
    const Tensor direction = reshape(orthogonalized(matrix, o), step.value.shape());
    return step.value * (1 - lr * decay) -
           lr * rate_adjustment(matrix.shape(), o.adjust_lr_fn) * direction;
  };
  return rule;
}

}  // namespace glia::optim
