#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/context.hpp>
#include <glia/linalg.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/own_optimizers.hpp"

#include <algorithm>
#include <cmath>

namespace glia::optim {
namespace {

using test::fails;
using test::holds;
using test::near;
using Tensors = std::vector<Tensor>;

/// A small regression that starts from the same weights each time.
struct Problem {
  explicit Problem(DType dtype = DType::float64) {
    const Generator random(1);
    x = random.normal({9, 19}, dtype);
    parameters = {Parameter(0.2 * random.normal({5, 19}, dtype)), Parameter(zeros({5}, dtype))};
  }

  Tensor loss() const { return mean(square(tanh(linear(x, parameters[0], parameters[1])) - 0.3)); }
  Tensor weights() const { return to_flat({parameters[0], parameters[1]}); }
  void descend(const Optimizer& optimizer, int steps) const {
    for (int i = 0; i < steps; ++i) optimizer.minimize([this] { return loss(); });
  }

  Tensor x;
  std::vector<Parameter> parameters;
};

std::vector<Config> first_order_configs() {
  test::register_own_optimizers();
  return {"sgd",
          {{"type", "sgd"}, {"momentum", 0.9}, {"dampening", 0.2}, {"weight_decay", 0.01}},
          {{"type", "sgd"}, {"momentum", 0.9}, {"nesterov", true}},
          {{"type", "adam"}, {"weight_decay", 0.01}, {"betas", Config::list({0.8, 0.9})}},
          "adamw",
          "rmsprop",
          {{"type", "rmsprop"}, {"momentum", 0.5}, {"centered", true}},
          {{"type", "adagrad"}, {"lr_decay", 0.1}, {"initial_accumulator_value", 0.1}},
          "muon",
          "own_adam",
          "own_factored"};
}

std::vector<Config> all_configs() {
  std::vector<Config> configs = first_order_configs();
  configs.push_back({{"type", "lbfgs"}, {"max_iter", 2}, {"history_size", 3}});
  configs.push_back({{"type", "lbfgs"}, {"max_iter", 2}, {"strong_wolfe", false}});
  configs.push_back({{"type", "broyden"}, {"max_iter", 2}});
  return configs;
}

TEST(EveryOptimizer, StepsTheSameCompiledAsEagerUnderASchedule) {
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::float64, 1e-12), {DType::float32, 1e-5}}) {
    for (const Config& config : first_order_configs()) {
      const Problem eager(dtype);
      const Problem compiled(dtype);
      const Optimizer a = make_optimizer(config, eager.parameters);
      const Optimizer b = make_optimizer(config, compiled.parameters);
      for (const Optimizer& each : {a, b})
        each.set_schedule(Schedule::warmup(2, Schedule::cosine(4)));
      const auto step = compile([&] { b.step(grad(compiled.loss(), compiled.parameters)); });
      eager.descend(a, 5);
      for (int i = 0; i < 5; ++i) step();

      EXPECT_LT(eager.loss().item<double>(), Problem(dtype).loss().item<double>()) << config;
      EXPECT_TRUE(near(compiled.weights(), eager.weights(), tolerance)) << config;
      for (const auto& [name, value] : a.state()) {
        EXPECT_TRUE(near(b.cell(name), value, tolerance)) << config << ' ' << name;
      }
    }
  }
}

TEST(EveryOptimizer, ResumesExactlyFromItsConfigAndState) {
  for (const Config& config : all_configs()) {
    const Problem first;
    const Optimizer original = make_optimizer(config, first.parameters);
    first.descend(original, 3);

    const Problem second;
    for (int i = 0; i < 2; ++i) second.parameters[i].assign(first.parameters[i]);
    const Optimizer resumed = make_optimizer(original.config(), second.parameters);
    resumed.load_state(original.state());
    first.descend(original, 2);
    second.descend(resumed, 2);
    EXPECT_TRUE(near(second.weights(), first.weights())) << config;
    EXPECT_EQ(resumed.step_count(), 5);
  }
}

TEST(EveryOptimizer, LeavesFrozenParametersAlone) {
  for (const Config& config : all_configs()) {
    const Problem problem;
    const Optimizer optimizer = make_optimizer(config, problem.parameters);
    problem.descend(optimizer, 1);
    problem.parameters[0].set_trainable(false);
    const Tensors before{problem.parameters[0], problem.parameters[1]};
    problem.descend(optimizer, 2);
    EXPECT_TRUE(near(problem.parameters[0], before[0])) << config;
    EXPECT_FALSE(near(problem.parameters[1], before[1])) << config;
  }
}

TEST(EveryOptimizer, TakesAParameterThatJoinsLateAsANewOne) {
  for (const Config& config : first_order_configs()) {
    const Problem late, fresh;
    const Optimizer old = make_optimizer(config, late.parameters);
    const auto step = compile([&] { old.step(grad(late.loss(), late.parameters)); });
    late.parameters[0].set_trainable(false);
    for (int i = 0; i < 5; ++i) step();
    late.parameters[0].set_trainable(true);
    late.parameters[1].set_trainable(false);
    for (int i = 0; i < 3; ++i) step();

    fresh.parameters[1].assign(late.parameters[1]);
    fresh.parameters[1].set_trainable(false);
    fresh.descend(make_optimizer(config, fresh.parameters), 3);
    EXPECT_TRUE(near(late.weights(), fresh.weights(), 1e-12)) << config;
  }
}

TEST(AdamW, LeavesAnUnusedParameterAloneButDecaysOneWithAZeroGradient) {
  const Parameter unused(ones({3})), idle(ones({3}));
  const std::vector<Parameter> both{unused, idle};
  const AdamW adamw(both, {.lr = 0.5, .weight_decay = 1});
  const GradientAccumulator accumulator(both);
  const auto gradients = [&] { return grad(sum(0 * idle), both); };
  const auto apply = [&](const Tensors& g) { adamw.step(g); };
  const std::vector<std::function<void()>> ways{[&] { apply(gradients()); },
                                                [&] { apply(compile(gradients)()); },
                                                [&] { compile(apply)(gradients()); },
                                                [&] { apply(clip_grad_norm(gradients(), 1)); },
                                                [&] {
                                                  const Tensors a = gradients(), b = gradients();
                                                  apply({detach(2 * a[0] + b[0]) / 3, a[1]});
                                                },
                                                [&] {
                                                  accumulator.add(gradients());
                                                  apply(accumulator.take());
                                                }};
  for (std::size_t way = 0; way < 2 * ways.size(); ++way) {
    idle.assign(ones({3}));
    way < ways.size() ? ways[way]() : compile(ways[way - ways.size()])();
    EXPECT_TRUE(holds(unused, {1, 1, 1})) << way;
    EXPECT_TRUE(holds(idle, {0.5, 0.5, 0.5})) << way;
  }
  EXPECT_TRUE(holds(adamw.cell("skipped"), {12, 0}));
}

TEST(SGD, UsesWhatWasAddedToOrWrittenIntoAnUnusedGradient) {
  const Parameter unused(zeros({1})), used(ones({1}));
  const SGD sgd({unused, used}, {.lr = 1});
  const auto gradients = [&] { return grad(sum(used), sgd.parameters()); };
  Tensors added = gradients(), written = gradients();
  added[0] += 2;
  sgd.step(added);
  written[0] = detach(written[0]) * 1;
  *written[0].write<float>().data() = 3;
  sgd.step(written);
  EXPECT_TRUE(holds(unused, {-5}));
}

TEST(EveryOptimizer, MovesBFloat16WeightsAsItMovesFloat32Ones) {
  // Each step is far below the spacing of bfloat16 near 1.
  const Tensor gradient = (1 + arange(19, DType::float32) / 16).to(DType::bfloat16);
  for (const Config& given : first_order_configs()) {
    Config config = given.keys().empty() ? Config{{"type", given}} : given;
    config.set("lr", given.type() == "rmsprop" ? 1e-4 : 5e-4);
    const Parameter wide(ones({19}));
    const Optimizer exact = make_optimizer(config, {wide});
    for (int i = 0; i < 40; ++i) exact.step({gradient.to(DType::float32)});
    for (const bool is_compiled : {false, true}) {
      const Parameter narrow(ones({19}, DType::bfloat16));
      const Optimizer optimizer = make_optimizer(config, {narrow});
      std::function<void()> step = [&] { optimizer.step({gradient}); };
      if (is_compiled) step = compile(step);
      for (int i = 0; i < 40; ++i) step();
      EXPECT_TRUE(near(optimizer.cell("0.master"), wide, 1e-6)) << config;
      EXPECT_TRUE(near(narrow, optimizer.cell("0.master").value().to(DType::bfloat16))) << config;
      EXPECT_LT(max(narrow).item<double>(), 1) << config;

      narrow.assign(full_like(narrow, 64));
      step();
      EXPECT_TRUE(near(narrow, full_like(narrow, 64))) << "assigned weights overrule the master";
    }
  }
  EXPECT_TRUE(fails([] { LBFGS({Parameter(ones({2}, DType::bfloat16))}); }, {"to float32"}));
}

TEST(Adam, FirstMovesEachWeightByTheRate) {
  const Parameter weight(zeros({4}));
  Adam({weight}, {.lr = 0.25}).step({tensor({1e-2f, -3.f, 1e6f, 0.f})});
  EXPECT_TRUE(holds(weight, {-0.25, 0.25, -0.25, 0}, 1e-6));
}

TEST(Adam, IsPartOfTheKernelThatGivesTheGradient) {
  const Parameter weight(randn({64, 48}));
  const Adam adam({weight});
  const auto step = compile(
      [&](const Tensor& x) { adam.step(grad(sum(square(linear(x, weight))), adam.parameters())); });
  const PlanReport plan = step.build(placeholder({{32, 48}}));
  const auto is_fused = [](const KernelReport& kernel) {
    return kernel.name == "matmul+lerp+lerp_square+adaptive_step";
  };
  EXPECT_EQ(std::count_if(plan.kernels.begin(), plan.kernels.end(), is_fused), 1) << plan;
  EXPECT_LT(plan.arena_bytes, 64 * 48 * sizeof(float)) << "the gradient is never stored";
}

TEST(Optimizer, ACompiledStepSeesANewRateScheduleAndState) {
  const Parameter weight(zeros({}, DType::float64));
  const SGD sgd({weight}, {.lr = 1});
  const auto step = compile([&] { sgd.step({full_like(weight, -1)}); });
  const auto next_move = [&] {
    const Tensor before = weight;
    step();
    return (weight - before).item<double>();
  };
  EXPECT_EQ(next_move(), 1);
  sgd.set_lr(8);
  EXPECT_EQ(next_move(), 8);
  sgd.set_schedule(Schedule::exponential(0.5));
  EXPECT_EQ(sgd.lr(), 2);
  EXPECT_EQ(next_move(), 2);
  sgd.set_schedule(Schedule::from_function([](double lr, std::int64_t t) { return lr + t; }));
  EXPECT_EQ(next_move(), 11);
  sgd.cell("step").assign(scalar(100, DType::int64));
  EXPECT_EQ(next_move(), 108);
}

TEST(Optimizer, ANewRateReachesTheGroupsThatInheritIt) {
  const Parameter a(zeros({})), b(zeros({})), c(zeros({}));
  const SGD sgd({a, b, c}, {.lr = 1}, {{{b}, {.weight_decay = 1}}, {{c}, {.lr = 1}}});
  const auto rates = [&] { return std::vector{sgd.lr(0), sgd.lr(1), sgd.lr(2)}; };
  sgd.set_lr(4);
  EXPECT_EQ(rates(), (std::vector{4.0, 4.0, 1.0}));
  sgd.set_lr(2, 1);
  sgd.set_lr(8);
  EXPECT_EQ(rates(), (std::vector{8.0, 2.0, 1.0}));
  sgd.set_schedule(Schedule::warmup(2));
  sgd.scale_lr(0.5);
  EXPECT_EQ(rates(), (std::vector{2.0, 0.5, 0.25}));
}

TEST(Optimizer, RefusesToStepUnderACosineThatHadEndedWhenItWasSet) {
  const Parameter weight(zeros({}));
  const SGD sgd({weight}, {.lr = 1});
  const auto step = compile([&] { sgd.step({ones({})}); });
  for (int i = 0; i < 3; ++i) {
    sgd.set_schedule(Schedule::cosine(1));
    step();
  }
  sgd.set_schedule(Schedule::cosine(3));
  EXPECT_TRUE(fails([&] { step(); }, {"had ended", "starting_at"}));
  sgd.set_schedule(Schedule::cosine(3).starting_at(sgd.step_count()));
  step();
  EXPECT_TRUE(holds(weight, {-2}));
}

TEST(Optimizer, GroupsHaveOptionsOfTheirOwnAndMayMixDtypes) {
  const Parameter a(ones({1}));
  const Parameter b(ones({1}, DType::float64));
  const Parameter c(ones({1}));
  const SGD sgd({a, b, c}, {.lr = 0.5}, {{{c}, {.lr = 2, .momentum = 0.5, .weight_decay = 1}}});
  sgd.step({ones_like(a), ones_like(b), ones_like(c)});
  EXPECT_TRUE(holds(a, {0.5}));
  EXPECT_TRUE(holds(b, {0.5}));
  EXPECT_TRUE(holds(c, {-3}));
  EXPECT_EQ(sgd.lr(1), 2);
  EXPECT_EQ(sgd.state().names(),
            (std::vector<std::string>{"step", "lr", "lr.1", "2.momentum_buffer"}));
  EXPECT_TRUE(fails([&] { sgd.lr(2); }, {"no group 2"}));
  EXPECT_TRUE(fails([&] { SGD({a}, {}, {{{c}, {}}}); }, {"group 1", "not the optimizer's"}));
  EXPECT_TRUE(fails([&] { SGD({a}, {}, {{{a}, {}}, {{a}, {}}}); }, {"in a group already"}));
}

TEST(Optimizer, GroupsInheritWhatTheyLeaveOut) {
  const Parameter a(ones({1})), b(ones({1})), c(ones({1})), d(ones({1}));
  AdamWOptions no_decay;
  no_decay.weight_decay = 0;
  const AdamW adamw({a, b, c, d}, {.lr = 0.25, .weight_decay = 2},
                    {{{b}, {.weight_decay = 0}}, {{c}, no_decay}, {{d}, {.lr = 1e-3}}});
  adamw.step(Tensors(4, ones({1})));
  EXPECT_TRUE(holds(to_flat({a, b, c, d}), {0.25, 0.75, 0.75, 0.997}, 1e-6));

  const Adam adam({a, b}, {.betas = {0.5, 0.75}}, {{{b}, {.betas = {.second = 0.25}}}});
  adam.step(Tensors(2, ones({1})));
  EXPECT_TRUE(holds(adam.cell("1.exp_avg"), {0.5}));
  EXPECT_TRUE(holds(adam.cell("1.exp_avg_sq"), {0.75}));
}

TEST(Optimizer, RefusesGradientsAndStateThatDoNotFitAndChangesNothing) {
  const Problem problem;
  const Adam adam(problem.parameters);
  const Tensor good = ones_like(problem.parameters[0]);
  EXPECT_TRUE(fails([&] { adam.step({good}); }, {"adam", "1 gradients for 2 parameters"}));
  EXPECT_TRUE(fails([&] { adam.step({good, good}); }, {"gradient 1 is float64 [5, 19]", "[5]"}));
  const SGD other(problem.parameters, {.lr = 7, .momentum = 0.9});
  EXPECT_TRUE(
      fails([&] { adam.load_state(other.state()); },
            {"missing: '0.exp_avg'", "missing: '1.exp_avg_sq'", "extra: '1.momentum_buffer'"}));
  EXPECT_TRUE(near(problem.weights(), Problem().weights()));
  EXPECT_EQ(adam.step_count(), 0);
  EXPECT_EQ(adam.lr(), 1e-3);

  problem.parameters[1].reset(zeros({5}));
  EXPECT_TRUE(fails([&] { adam.step({good, zeros({5})}); }, {"before making its optimizer"}));
}

TEST(Optimizer, RefusesImpossibleOptions) {
  const Parameter p(ones({1}));
  const std::vector<std::pair<Config, std::string>> faults{
      {"adma", "did you mean 'adam'"},
      {{{"type", "adam"}, {"lr", -1}}, "adam: 'lr' must be at least 0, not -1"},
      {{{"type", "sgd"}, {"lr", NAN}}, "'lr' must be finite"},
      {{{"type", "sgd"}, {"momentun", 0.9}}, "did you mean 'momentum'"},
      {{{"type", "sgd"}, {"nesterov", true}}, "'nesterov' needs a momentum"},
      {{{"type", "adamw"}, {"betas", Config::list({0.9, 1})}}, "below 1, not 1"},
      {{{"type", "adamw"}, {"betas", Config::list({0.9})}}, "two numbers"},
      {{{"type", "rmsprop"}, {"alpha", 1.5}}, "'alpha' must be from 0 to 1"},
      {{{"type", "muon"}, {"ns_coefficients", Config::list({1, 2})}}, "three numbers"},
      {{{"type", "muon"}, {"adjust_lr_fn", "orignal"}}, "did you mean 'original'"},
      {{{"type", "muon"}, {"ns_steps", 100}}, "at most 99"},
      {{{"type", "broyden"}, {"max_iter", 0}}, "'max_iter' must be at least 1"},
      {{{"type", "lbfgs"}, {"history_size", 0}}, "'history_size' must be at least 1"},
  };
  for (auto fault : faults) {
    fault.first.set_origin("job.toml:4");
    EXPECT_TRUE(fails([&] { make_optimizer(fault.first, {p}); }, {"job.toml:4: ", fault.second}));
  }
  EXPECT_TRUE(fails([] { Adam({}); }, {"no parameters"}));
  EXPECT_TRUE(fails([&] { Adam({p, p}); }, {"parameter 1 was listed before"}));
  EXPECT_TRUE(fails([&] { Adam({p}).set_lr(-1); }, {"'lr' must be at least 0"}));
}

TEST(LBFGS, SolvesRosenbrockWithACompiledObjective) {
  const Parameter point(tensor({-1.2, 1.0}));
  const auto objective = compile([&] {
    const Tensor p = point;
    const Tensor loss = square(1 - p[0]) + 100 * square(p[1] - square(p[0]));
    return std::pair(loss, Tensors{grad(loss, point)});
  });
  const LBFGS lbfgs({point}, {.max_iter = 60, .tolerance_change = 0});
  EXPECT_TRUE(holds(lbfgs.step(objective), {24.2}, 1e-14));
  EXPECT_TRUE(holds(point, {1, 1}, 1e-6));
}

TEST(LBFGS, BacksAwayFromWhereTheLossIsNaN) {
  const Parameter x(tensor({0.5}));
  LBFGS({x}, {.lr = 5, .max_iter = 50}).minimize([&] { return sum(10 * x - log(x)); });
  EXPECT_TRUE(holds(x, {0.1}, 1e-5));
}

TEST(LBFGS, PutsTheWeightsBackIfTheObjectiveThrows) {
  const Problem problem;
  const LBFGS lbfgs(problem.parameters);
  int calls = 0;
  const auto loss = [&] { return ++calls < 4 ? problem.loss() : throw Error("no convergence"); };
  EXPECT_TRUE(fails([&] { lbfgs.minimize(loss); }, {"no convergence"}));
  EXPECT_TRUE(near(problem.weights(), Problem().weights()));
}

TEST(LBFGS, NeedsAnObjectiveOutsideACompiledFunction) {
  const Problem problem;
  const LBFGS lbfgs(problem.parameters);
  EXPECT_TRUE(lbfgs.needs_objective());
  EXPECT_TRUE(fails([&] { lbfgs.step(grad(problem.loss(), problem.parameters)); }, {"objective"}));
  EXPECT_TRUE(fails(compile([&] { problem.descend(lbfgs, 1); }), {"compile the objective"}));
}

Tensor rosenbrock(const Tensor& p) {
  const Tensor head = slice(p, 0, 0, p.size(0) - 1), tail = slice(p, 0, 1, p.size(0));
  return sum(square(1 - head) + 100 * square(tail - square(head)));
}

TEST(Broyden, SolvesRosenbrockAtAnyScaleOfTheLoss) {
  for (const double scale : {1.0, 1e-30, 1e30}) {
    const Parameter point(tensor({0.2, 1.0, -0.5, 0.8, 1.3}));
    Broyden({point}, {.max_iter = 200}).minimize([&] { return scale * rosenbrock(point); });
    EXPECT_TRUE(holds(point, {1, 1, 1, 1, 1}, 1e-10)) << scale;
  }
  const Parameter narrow(tensor({-1.2f, 1.0f})), lone(tensor({0.5f}));
  Broyden({narrow}, {.max_iter = 200}).minimize([&] { return rosenbrock(narrow); });
  EXPECT_TRUE(holds(narrow, {1, 1}, 1e-4));
  Broyden({lone}).minimize([&] { return sum(10 * lone - log(lone)); });
  EXPECT_TRUE(holds(lone, {0.1}, 1e-4));
}

TEST(Broyden, FollowsThePublishedUpdateThoughTheObjectiveChangesBetweenSteps) {
  const Parameter point(tensor({-1.2, 1.0, 0.5, 0.8}));
  const Broyden broyden({point}, {.max_iter = 1});
  const auto dot = [](const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); };
  const auto outer = [](const Tensor& a) { return unsqueeze(a, 1) * a; };
  int positive_thetas = 0;
  for (int step = 0; step < 20; ++step) {
    const auto loss = [&] { return rosenbrock(point) + 0.01 * step * sum(point); };
    const Tensor inverse = broyden.cell("inverse_hessian"), start = point, g = grad(loss(), point);
    broyden.minimize(loss);
    const Tensor s = point - start, y = grad(loss(), point) - g, hy = matmul(inverse, y);
    const double ys = dot(y, s), yhy = dot(y, hy), alpha = -dot(s, g) / dot(g, matmul(inverse, g));
    const double b = -alpha * dot(s, g) / ys, h = yhy / ys, a = b * h - 1;
    const double rho = std::min(1.0, h * (1 - std::sqrt(a / (1 + a))));
    const double theta = std::max((rho - 1) / a, std::min(1 / rho, (1 - b) / b));
    const double sigma = 1 + a * theta, q = std::pow(sigma, -1.0 / 3), m = std::min(1.0, 1 / b);
    const double tau = theta <= 0 ? std::min(m * q, sigma) : m * std::min(q, 1 / theta);
    const Tensor kept =
        inverse - outer(hy) / yhy + (1 - theta) / sigma * yhy * outer(s / ys - hy / yhy);
    const Tensor found = broyden.cell("inverse_hessian");
    EXPECT_TRUE(near(found, kept / tau + outer(s) / ys, 1e-9)) << step;
    EXPECT_TRUE(near(found, transpose(found))) << step;
    positive_thetas += theta > 0 ? 1 : 0;
  }
  EXPECT_TRUE(positive_thetas > 0 && positive_thetas < 20) << "both branches are taken";
}

TEST(Broyden, FitsAGaussianProcessFromAnyNearStart) {
  manual_seed(0);
  const Tensor points = linspace(0, 5, 40, DType::float64);
  const Tensor seen = sin(3 * points) + 0.1 * randn({40}, DType::float64);
  const Parameter logs(tensor({0.0, -2.0}));
  const auto misfit = [&] {
    const Tensor distances = (points - unsqueeze(points, 1)) / exp(logs.value()[0]);
    const Tensor noise = exp(logs.value()[1]) * eye(40, DType::float64);
    const Tensor factor = linalg::cholesky(exp(-square(distances) / 2) + noise);
    return sum(seen * linalg::cholesky_solve(seen, factor)) / 2 + sum(log(diagonal(factor)));
  };
  LBFGS({logs}, {.max_iter = 50}).minimize(misfit);
  const Tensor best = logs;
  for (const double length : {-2.0, -1.0, 0.0}) {
    for (const double noise : {-6.0, -2.0, 1.0}) {
      logs.assign(tensor({length, noise}));
      Broyden({logs}, {.max_iter = 50}).minimize(misfit);
      EXPECT_TRUE(near(logs, best, 1e-4)) << length << ", " << noise;
    }
  }
}

TEST(Broyden, StartsAfreshIfItsInverseIsNotDefinite) {
  const Parameter point(tensor({-1.2, 1.0}));
  const Broyden broyden({point}, {.max_iter = 100});
  broyden.cell("updates").assign(scalar(1, DType::int64));
  broyden.cell("inverse_hessian").assign(-eye(2, DType::float64));
  broyden.minimize([&] { return rosenbrock(point); });
  EXPECT_TRUE(holds(point, {1, 1}, 1e-10));
}

TEST(Broyden, PutsItsStateBackIfTheObjectiveThrows) {
  const Problem problem;
  const Broyden broyden(problem.parameters);
  int calls = 0;
  const auto loss = [&] { return ++calls < 9 ? problem.loss() : throw Error("no convergence"); };
  EXPECT_TRUE(fails([&] { broyden.minimize(loss); }, {"no convergence"}));
  EXPECT_TRUE(near(problem.weights(), Problem().weights()));
  EXPECT_TRUE(near(broyden.cell("inverse_hessian"), eye(100, DType::float64)));
  EXPECT_TRUE(holds(broyden.cell("updates"), {0}));
}

TEST(Broyden, RefusesALargeModel) {
  EXPECT_TRUE(fails(
      [] {
        Broyden({Parameter(zeros({1000, 100}))});
      },
      {"broyden", "100000 weights", "80.0 GB", "lbfgs"}));
}

TEST(Muon, TakesZeroEmptyAndBFloat16Matrices) {
  const Tensor start = Generator(1).normal({3, 5}).to(DType::bfloat16);
  const Tensor gradient = Generator(2).normal({3, 5}).to(DType::bfloat16);
  const Parameter narrow(start), wide(start.to(DType::float32)), idle(ones({2, 2}));
  const Parameter empty(zeros({3, 0}));
  const Muon muon({narrow, wide, idle, empty}, {.weight_decay = 0});
  muon.step({gradient, gradient.to(DType::float32), zeros_like(idle), zeros_like(empty)});
  EXPECT_TRUE(near(muon.cell("0.master"), wide));
  EXPECT_TRUE(holds(idle, {1, 1, 1, 1}));

  const Parameter mixed(start.to(DType::float32));
  const PrecisionScope rounding(Precision::bfloat16);
  Muon({mixed}, {.weight_decay = 0}).step({gradient.to(DType::float32)});
  EXPECT_TRUE(near(mixed, wide)) << "mixed precision is for the model's products";
}

TEST(OwnRule, AgreesWithTheBuiltInMethodUnderGroupsAndASchedule) {
  test::register_own_optimizers();
  const Problem own, builtin;
  const Optimizer a = make_optimizer({{"type", "own_adam"}, {"lr", 0.1}, {"first", 0.5}},
                                     own.parameters, {{{own.parameters[1]}, {{"eps", 1}}}});
  const Adam b(builtin.parameters, {.lr = 0.1, .betas = {0.5, 0.75}},
               {{{builtin.parameters[1]}, {.eps = 1}}});
  for (const Optimizer& each : {a, Optimizer(b)}) {
    each.set_schedule(Schedule::exponential(0.8));
    each.set_lr(0.05);
  }
  own.descend(a, 5);
  builtin.descend(b, 5);
  EXPECT_TRUE(near(own.weights(), builtin.weights(), 1e-12));
  EXPECT_EQ(a.config(), (Config{{"type", "own_adam"}, {"lr", 0.1}, {"first", 0.5}, {"eps", 1e-8}}));
  EXPECT_TRUE(fails(
      [&] {
        make_optimizer({{"type", "own_adam"}, {"frist", 0}}, own.parameters);
      },
      {"did you mean 'first'"}));
  EXPECT_TRUE(fails(
      [&] {
        make_optimizer("own_adam", own.parameters, {{{}, {{"lr", -1}}}});
      },
      {"'lr' must be at least 0"}));
  EXPECT_TRUE(fails([&] { make_optimizer("lbfgs", own.parameters, {{}}); }, {"no groups"}));
}

TEST(OwnRule, MayChangeNoCellButTheDefaultGenerator) {
  const Parameter weight(ones({2}));
  const Buffer count(scalar(0));
  const auto stepper = [&](const std::function<Tensor()>& noise) {
    const auto update = [=](Step& step) { return step.value + noise(); };
    register_optimizer(
        {"noisy", {{"lr", 1}}, [=](const Config&) { return Rule{.update = update}; }});
    return [&, noisy = make_optimizer("noisy", {weight})] { noisy.step({ones_like(weight)}); };
  };
  const auto draws = stepper([own = Generator(5)] { return own.normal({2}); });
  const auto counts = stepper([&] {
    count.assign(count + 1);
    return count.value();
  });
  for (const auto& step : {draws, counts}) {
    EXPECT_TRUE(fails(step, {"noisy", "a checkpoint would not hold"}));
    EXPECT_TRUE(fails(compile(step), {"noisy", "a checkpoint would not hold"}));
  }
  manual_seed(3);
  stepper([] { return randn({2}); })();
  manual_seed(3);
  EXPECT_TRUE(near(weight, 1 + randn({2})));
}

TEST(OwnRule, IsRefusedWithTheCauseIfItIsFaulty) {
  const Parameter weight(ones({2, 3}));
  const auto same = [](Step& step) { return step.value; };
  const std::vector<std::pair<Rule, std::string>> faults{
      {{}, "no update"},
      {{{{"master"}}, same}, "'master' is empty or taken"},
      {{{{"rows", 0, Shape{2}}}, same, true}, "the slot 'rows' is [2]"},
      {{{}, [](Step& step) { return sum(step.value); }}, "float32 [] for a parameter of"},
      {{{{"m"}}, [](Step& step) { return std::exchange(step.state[0], {}); }},
       "nothing for a slot"},
      {{{}, [](Step& step) { return step.state.emplace_back(step.value); }}, "for 0 slots"}};
  for (const auto& fault : faults) {
    register_optimizer({"faulty", {{"lr", 1}}, [=](const Config&) { return fault.first; }});
    EXPECT_TRUE(fails([&] { make_optimizer("faulty", {weight}).step({ones_like(weight)}); },
                      {"faulty", fault.second}));
  }
  const auto make = [](const Config&) { return Rule(); };
  EXPECT_TRUE(fails([&] { register_optimizer({"adam", {{"lr", 1}}, make}); }, {"Glia's own"}));
  EXPECT_TRUE(fails([&] { register_optimizer({"a", {}, make}); }, {"with 'lr'"}));
  EXPECT_TRUE(fails(
      [&] {
        register_optimizer({"a", {{"lr", 1}, {"groups", 2}}, make});
      },
      {"named 'groups'"}));
}

TEST(Gradients, AreClippedTogetherAndOnlyAboveTheNorm) {
  const Tensors gradients{tensor({3.0}), tensor({0.f, -4.f})};
  EXPECT_TRUE(holds(grad_norm(gradients), {5}));
  const Tensors clipped = compile([](const Tensors& g) { return clip_grad_norm(g, 1); })(gradients);
  EXPECT_TRUE(holds(clipped[0], {0.6}, 1e-6));
  EXPECT_TRUE(holds(clipped[1], {0, -0.8}, 1e-6));
  EXPECT_TRUE(near(clip_grad_norm(gradients, 6)[1], gradients[1]));
  EXPECT_TRUE(holds(clip_grad_norm({zeros({1})}, 1)[0], {0}));
  EXPECT_TRUE(fails([&] { (void)clip_grad_norm(gradients, 0); }, {"'max_norm' must be above 0"}));
}

TEST(Gradients, OfBFloat16AreSummedInFloat32) {
  const Parameter weight(ones({2}, DType::bfloat16));
  const GradientAccumulator accumulator({weight});
  for (int i = 0; i < 600; ++i) accumulator.add({ones_like(weight)});
  EXPECT_TRUE(near(accumulator.take()[0], ones_like(weight)));
}

TEST(Optimizer, ACompiledStepFollowsWhenAnotherIsAssigned) {
  const Parameter weight(scalar(1));
  Optimizer optimizer = SGD({weight}, {.lr = 0.5});
  const auto step = compile([&] { optimizer.step({scalar(1)}); });
  step();
  optimizer = SGD({weight}, {.lr = 0.125});
  step();
  EXPECT_TRUE(holds(weight, {0.375}));
  EXPECT_EQ(optimizer.step_count(), 1);
}

TEST(Gradients, AccumulateOverUnequalBatchesToThoseOfTheWhole) {
  const Problem whole;
  const GradientAccumulator accumulator(whole.parameters);
  const auto add = compile([&](const Tensor& x) {
    Problem part = whole;
    part.x = x;
    accumulator.add(grad(part.loss(), part.parameters), x.size(0));
  });
  const auto take = compile([&] { return to_flat(accumulator.take()); });
  for (int round = 0; round < 2; ++round) {
    for (const Tensor& x : split(whole.x, {4, 4, 1})) add(x);
    EXPECT_TRUE(near(take(), to_flat(grad(whole.loss(), whole.parameters)), 1e-14));
  }
  EXPECT_TRUE(near(take(), zeros_like(whole.weights())));
  EXPECT_TRUE(fails([&] { accumulator.add({whole.x, whole.x}); }, {"gradient 0", "[9, 19]"}));
}

}  // namespace
}  // namespace glia::optim
