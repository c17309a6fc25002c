#include <glia/custom.hpp>
#include <glia/ops.hpp>
#include <glia/optim/schedules.hpp>

#include "core/spec.hpp"

#include <algorithm>
#include <numbers>

namespace glia::optim {

namespace {
using Integer = std::int64_t;
}

Schedule Schedule::from_function(std::function<double(double, Integer)> function) {
  const TensorFunction on_host = [function = std::move(function)](const std::vector<Tensor>& in) {
    return std::vector{full_like(in[0], function(in[0].item<double>(), in[1].item<Integer>()))};
  };
  return Schedule([on_host](const Tensor& lr, const Tensor& t) {
    return host_call(on_host, {lr, t}, {lr.type()})[0];
  });
}

Schedule Schedule::constant() {
  return Schedule([](const Tensor& lr, const Tensor& /*t*/) { return lr; });
}

Schedule Schedule::inverse_time(double rate) {
  Spec("inverse_time").non_negative("rate", rate);
  return Schedule([=](const Tensor& lr, const Tensor& t) { return lr / (1 + rate * t); });
}

Schedule Schedule::step(Integer step_size, double gamma) {
  Spec("step").at_least("step_size", step_size).positive("gamma", gamma);
  return exponential(gamma).by_epoch(step_size);
}

Schedule Schedule::exponential(double gamma) {
  Spec("exponential").positive("gamma", gamma);
  return Schedule([=](const Tensor& lr, const Tensor& t) { return lr * pow(gamma, t); });
}

Schedule Schedule::cosine(Integer t_max, double eta_min) {
  Spec("cosine").at_least("t_max", t_max).non_negative("eta_min", eta_min);
  return Schedule([=](const Tensor& lr, const Tensor& t) {
    const Tensor angle = minimum(t, t_max) * (std::numbers::pi / static_cast<double>(t_max));
    return eta_min + (lr - eta_min) * (1 + cos(angle)) / 2;
  });
}

Schedule Schedule::warmup(Integer steps, const Schedule& then) {
  Spec("warmup").at_least("warmup_steps", steps, 0);
  if (steps == 0) return then;
  return Schedule([=](const Tensor& lr, const Tensor& t) {
    return where(t < steps, lr * (t + 1) / steps, then(lr, maximum(t - steps, 0)));
  });
}

Schedule Schedule::by_epoch(Integer steps_per_epoch) const {
  Spec("by_epoch").at_least("steps_per_epoch", steps_per_epoch);
  return Schedule([formula = formula_, steps_per_epoch](const Tensor& lr, const Tensor& t) {
    // The half step keeps rounding from taking an epoch's first step into the one before.
    return formula(lr, floor((t + 0.5) / steps_per_epoch));
  });
}

double Schedule::operator()(double lr, Integer t) const {
  return formula_(scalar(lr, DType::float64), scalar(t, DType::float64)).item<double>();
}

Schedule make_schedule(const Config& config, const RunLength& run) {
  // Each gets the length of the run after the warm-up, in its own unit, or 0.
  static const std::vector<Recipe<Schedule(const Config&, Integer)>> recipes{
      {"constant", {}, [](const Config&, Integer) { return Schedule::constant(); }},
      {"warmup",
       {},
       [](const Config& c, Integer) {
         Spec("warmup").at_least("warmup_steps", c.get<Integer>("warmup_steps"));
         return Schedule::constant();
       }},
      {"inverse_time",
       {"rate"},
       [](const Config& c, Integer) { return Schedule::inverse_time(c.get<double>("rate")); }},
      {"step",
       {"step_size", "gamma"},
       [](const Config& c, Integer) {
         return Schedule::step(c.get<Integer>("step_size"), c.get("gamma", 0.1));
       }},
      {"exponential",
       {"gamma"},
       [](const Config& c, Integer) { return Schedule::exponential(c.get<double>("gamma")); }},
      {"cosine",
       {"t_max", "eta_min"},
       [](const Config& c, Integer length) {
         return Schedule::cosine(length > 0 ? c.get("t_max", length) : c.get<Integer>("t_max"),
                                 c.get("eta_min", 0.0));
       }},
  };
  const auto make = [&](const auto& recipe) {
    const bool by_step = config.contains("unit") && config["unit"].choice({"epoch", "step"}) == 1;
    const Integer unit = by_step ? 1 : run.steps_per_epoch;
    const auto warmup = config.get<Integer>("warmup_steps", 0);
    Spec(recipe.name).at_least("steps_per_epoch", unit).at_least("warmup_steps", warmup, 0);
    const Integer remaining =
        run.total_steps > 0 ? std::max<Integer>(run.total_steps - warmup, 1) : 0;
    const Schedule decay = recipe.make(config, (remaining + unit - 1) / unit);
    return Schedule::warmup(warmup, decay.by_epoch(unit));
  };
  return follow_recipe(config, recipes, "schedule", {"unit", "warmup_steps"}, make);
}

}  // namespace glia::optim
