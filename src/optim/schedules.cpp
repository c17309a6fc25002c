#include <glia/custom.hpp>
#include <glia/ops.hpp>
#include <glia/optim/schedules.hpp>

#include "core/spec.hpp"

#include <algorithm>
#include <numbers>

namespace glia::optim {

namespace {

using Integer = std::int64_t;

/// The config of `inner` inside a wrapper that changes its time. "within" lists those, innermost
/// first.
Config wrapped(Config inner, const char* wrapper, Integer steps) {
  if (inner == Config()) return inner;
  Config within = inner.contains("within") ? inner["within"] : Config::list();
  return inner.set("within", within.push_back({{wrapper, steps}}));
}

}  // namespace

Schedule Schedule::from_function(std::function<double(double, Integer)> function) {
  const TensorFunction on_host = [function = std::move(function)](const std::vector<Tensor>& in) {
    return std::vector{full_like(in[0], function(in[0].item<double>(), in[1].item<Integer>()))};
  };
  return Schedule([on_host](const Tensor& lr, const Tensor& t) {
    return host_call(on_host, {lr, t}, {lr.type()})[0];
  });
}

Schedule Schedule::from_config(const Config& config) {
  Config core = Config::table();
  for (const std::string& key : config.keys()) {
    if (key != "within" && key != "spans_run") core.set(key, config[key]);
  }
  Schedule schedule = make_schedule(core);
  const Config within = config.contains("within") ? config["within"] : Config::list();
  if (within.items().size() > 100) within.refuse("the schedule is nested more than 100 deep");
  for (const Config& wrapper : within.items()) {
    wrapper.check_keys({"warmup", "by_epoch", "starting_at"});
    schedule = warmup(wrapper.get<Integer>("warmup", 0), schedule)
                   .by_epoch(wrapper.get<Integer>("by_epoch", 1))
                   .starting_at(wrapper.get<Integer>("starting_at", 0));
  }
  schedule.config_ = config;
  return schedule;
}

Schedule Schedule::constant() {
  return {Spec("constant"), [](const Tensor& lr, const Tensor& /*t*/) { return lr; }};
}

Schedule Schedule::inverse_time(double rate) {
  return {Spec("inverse_time").non_negative("rate", rate),
          [=](const Tensor& lr, const Tensor& t) { return lr / (1 + rate * t); }};
}

Schedule Schedule::step(Integer step_size, double gamma) {
  return {Spec("step").at_least("step_size", step_size).positive("gamma", gamma),
          exponential(gamma).by_epoch(step_size).formula_};
}

Schedule Schedule::exponential(double gamma) {
  return {Spec("exponential").positive("gamma", gamma),
          [=](const Tensor& lr, const Tensor& t) { return lr * pow(gamma, t); }};
}

Schedule Schedule::cosine(Integer t_max, double eta_min) {
  const auto formula = [=](const Tensor& lr, const Tensor& t) {
    const Tensor angle = minimum(t, t_max) * (std::numbers::pi / static_cast<double>(t_max));
    return eta_min + (lr - eta_min) * (1 + cos(angle)) / 2;
  };
  return {Spec("cosine").at_least("t_max", t_max).non_negative("eta_min", eta_min), formula};
}

Schedule Schedule::warmup(Integer steps, const Schedule& then) {
  Spec("warmup").at_least("warmup_steps", steps, 0);
  if (steps == 0) return then;
  const auto formula = [=](const Tensor& lr, const Tensor& t) {
    return where(t < steps, lr * (t + 1) / steps, then(lr, maximum(t - steps, 0)));
  };
  return {wrapped(then.config_, "warmup", steps), formula};
}

Schedule Schedule::by_epoch(Integer steps_per_epoch) const {
  Spec("by_epoch").at_least("steps_per_epoch", steps_per_epoch);
  if (steps_per_epoch == 1 || config_ == constant().config_) return *this;
  const auto formula = [inner = formula_, steps_per_epoch](const Tensor& lr, const Tensor& t) {
    // The half step keeps rounding from taking an epoch's first step into the one before.
    return inner(lr, floor((t + 0.5) / steps_per_epoch));
  };
  return {wrapped(config_, "by_epoch", steps_per_epoch), formula};
}

Schedule Schedule::starting_at(Integer first_step) const {
  Spec("starting_at").at_least("first_step", first_step, 0);
  if (first_step == 0 || config_ == constant().config_) return *this;
  const auto formula = [inner = formula_, first_step](const Tensor& lr, const Tensor& t) {
    return inner(lr, maximum(t - first_step, 0));
  };
  return {wrapped(config_, "starting_at", first_step), formula};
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
    const bool spans_run = recipe.name == "cosine" && !config.contains("t_max");
    const bool by_step =
        config.contains("unit") ? config["unit"].choice({"epoch", "step"}) == 1 : spans_run;
    const Integer unit = by_step ? 1 : run.steps_per_epoch;
    const auto warmup = config.get<Integer>("warmup_steps", 0);
    Spec(recipe.name).at_least("steps_per_epoch", unit).at_least("warmup_steps", warmup, 0);
    const Integer remaining =
        run.total_steps > 0 ? std::max<Integer>(run.total_steps - warmup, 1) : 0;
    Schedule decay = recipe.make(config, (remaining + unit - 1) / unit);
    if (spans_run) decay.config_.set("spans_run", true);
    return Schedule::warmup(warmup, decay.by_epoch(unit));
  };
  return follow_recipe(config, recipes, "schedule", {"unit", "warmup_steps"}, make);
}

}  // namespace glia::optim
