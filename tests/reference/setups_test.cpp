// The random training set-ups of tools/reference/setups.py.
#include <glia/autodiff.hpp>
#include <glia/model_file.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>
#include <glia/text.hpp>

#include "reference/reference.hpp"
#include "support/scratch.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <span>

namespace glia::test {
namespace {

Tensor irregular(const Shape& shape, const Stored& stored) {
  const Tensor values = cos(1.7 * arange(shape.numel(), DType::float64) + 1);
  return reshape(values, shape).to(stored.dtype()).to(stored.device());
}

nn::Module trunk_and_heads(const Stored& stored) {
  const nn::Sequential model{nn::Linear(3, 4), nn::Linear(4, 2), nn::Linear(4, 2)};
  model.to(stored.dtype());
  model.to(stored.device());
  return model;
}

/// The groups state only what the set-up gives them, and inherit the rest.
template <class Kind, class Options>
optim::Optimizer with_groups(const Config& setup, const std::vector<Parameter>& all,
                             Options options) {
  const auto read = [](const Config& from, Options& into) {
    if (from.contains("lr")) into.lr = from.get<double>("lr");
    if (from.contains("weight_decay")) into.weight_decay = from.get<double>("weight_decay");
  };
  read(setup, options);
  std::vector<optim::Group<Options>> groups;
  for (const Config& group : setup["groups"].items()) {
    read(group, groups.emplace_back().options);
    for (const std::int64_t i : group.get<Axes>("members"))
      groups.back().parameters.push_back(all[i]);
  }
  return Kind(all, options, groups);
}

optim::Optimizer optimizer_of(const Config& setup, const std::vector<Parameter>& all) {
  using namespace optim;
  const auto memory = setup.get<double>("memory");
  switch (setup["type"].choice({"sgd", "adam", "adamw", "rmsprop", "adagrad"})) {
    case 0:
      return with_groups<SGD>(setup, all, SGDOptions{.momentum = memory, .dampening = 0.3});
    case 1:
      return with_groups<Adam>(setup, all, AdamOptions{.betas = {memory, 0.95}, .eps = 1e-3});
    case 2:
      return with_groups<AdamW>(setup, all, AdamWOptions{.betas = {memory, 0.95}, .eps = 1e-3});
    case 3:
      return with_groups<RMSprop>(setup, all,
                                  RMSpropOptions{.alpha = 0.9, .eps = 1e-2, .momentum = memory});
    default:
      return with_groups<Adagrad>(setup, all, AdagradOptions{.lr_decay = memory, .eps = 1e-3});
  }
}

optim::Schedule schedule_of(const Config& setup) {
  Config config{{"type", setup["schedule"]}, {"warmup_steps", setup["warmup_steps"]}};
  if (config.type() == "step") config.set("step_size", 2).set("gamma", 0.5);
  if (config.type() == "inverse_time") config.set("rate", 0.3);
  return optim::make_schedule(config, {.total_steps = std::ssize(setup["steps"].items())});
}

void take_steps(const Config& setup, std::span<const Config> steps, const nn::Module& model,
                const optim::Optimizer& optimizer, const Stored& stored, Execution execution) {
  const std::vector<Parameter> all = model.parameters();
  const optim::GradientAccumulator accumulator(all);
  const auto max_norm = setup.get<double>("max_norm");
  const auto accumulates = setup.get<bool>("accumulates");
  const auto update = [&](const Tensors& gradients) {
    optimizer.step(max_norm > 0 ? optim::clip_grad_norm(gradients, max_norm) : gradients);
  };
  const auto learn = executed(execution, [&](X x, X y, std::int64_t head) {
    const Tensor hidden = tanh(linear(x, all[0], all[1]));
    const Tensor loss = mse_loss(linear(hidden, all[2 + 2 * head], all[3 + 2 * head]), y);
    accumulates ? accumulator.add(grad(loss, all)) : update(grad(loss, all));
  });
  const auto finish = executed(execution, [&] { update(accumulator.take()); });

  const Tensor x = irregular({12, 3}, stored), y = irregular({12, 2}, stored);
  for (const Config& step : steps) {
    for (std::int64_t i = 0; i < std::ssize(all); ++i)
      all[i].set_trainable(std::ranges::count(step["frozen"].items(), Config(i)) == 0);
    const Axes heads = step.get<Axes>("heads");
    const std::int64_t count = std::ssize(heads);
    for (std::int64_t i = 0; i < count; ++i)
      learn(reshape(x, {count, -1, 3})[i], reshape(y, {count, -1, 2})[i], heads[i]);
    if (accumulates) finish();
  }
}

void check_setup(const Stored& stored, Execution execution) {
  const auto json = stored.group("setup")["json"].to_vector<std::uint8_t>();
  const Config setup = config_from_json(std::string(json.begin(), json.end()), "the set-up");
  SCOPED_TRACE(to_string(setup));
  const std::span steps = setup["steps"].items();
  const auto reload_at = setup.get<std::size_t>("reload_at");

  const nn::Module first = trunk_and_heads(stored);
  first.set_flat_parameters(0.5 * pow(irregular({first.parameter_count()}, stored), 3));
  const optim::Optimizer original = optimizer_of(setup, first.parameters());
  original.set_schedule(schedule_of(setup));
  take_steps(setup, steps.first(reload_at), first, original, stored, execution);
  const Scratch scratch;
  save(first, original, scratch.path("run"));

  const nn::Module second = trunk_and_heads(stored);
  const optim::Optimizer loaded = optim::make_optimizer(setup.type(), second.parameters());
  load(second, loaded, scratch.path("run"));
  take_steps(setup, steps.subspan(reload_at), second, loaded, stored, execution);
  stored.expect("final", {{"weights", second.flat_parameters()}});
}

const bool has_setups = [] {
  std::vector<Check> checks(40, {"", check_setup});
  for (std::size_t seed = 0; seed < checks.size(); ++seed)
    checks[seed].name = "seed" + std::to_string(seed);
  return register_checks("setups", checks);
}();

}  // namespace
}  // namespace glia::test
