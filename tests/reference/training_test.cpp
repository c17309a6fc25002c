#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>

#include "reference/models.hpp"

namespace glia::test {
namespace {

using namespace nn;
using optim::Schedule;

Tensor regression(const Module& model, const Tensors& x) { return mse_loss(model(x[0]), x[1]); }

Tensor classification(const Module& model, const Tensors& x) {
  return cross_entropy(model(x[0]), x[1], {.dim = -1});
}

Tensor node_regression(const Module& model, const Tensors& x) {
  const Tensors graph = model.call({x.begin(), x.end() - 1});
  const Tensor &nodes = graph[0], &globals = graph[4];
  return mse_loss(nodes, x.back()) + mean(square(globals));
}

Tensor burgers_residual(const Module& model, const Tensors& inputs) {
  const Tensor t = watch(inputs[0]), x = watch(inputs[1]);
  const Tensor u = model(concat({t, x}, 1));
  const Tensor u_x = grad(sum(u), x);
  return mean(square(grad(sum(u), t) + u * u_x - 0.1 * grad(sum(u_x), x)));
}

using MakeOptimizer = std::function<optim::Optimizer(const std::vector<Parameter>&)>;

template <class Optimizer, class Options>
MakeOptimizer maker(const Options& options) {
  return [options](const std::vector<Parameter>& all) { return Optimizer(all, options); };
}
constexpr auto sgd = maker<optim::SGD, optim::SGDOptions>;
constexpr auto adam = maker<optim::Adam, optim::AdamOptions>;
constexpr auto adamw = maker<optim::AdamW, optim::AdamWOptions>;
constexpr auto rmsprop = maker<optim::RMSprop, optim::RMSpropOptions>;
constexpr auto adagrad = maker<optim::Adagrad, optim::AdagradOptions>;
constexpr auto lbfgs = maker<optim::LBFGS, optim::LBFGSOptions>;

optim::Optimizer with_group(const std::vector<Parameter>& all) {
  return optim::AdamW(all, {.lr = 0.05},
                      {{{all[0], all[1]}, {.lr = 0.01, .betas = {0.8, 0.9}, .weight_decay = 0.5}}});
}

struct TrainingCase {
  std::string name;
  MakeOptimizer make_optimizer;
  std::optional<Schedule> schedule = {};
  /// 0 for no clipping.
  double max_norm = 0;
  Module model = mlp({3, 4, 2}, Tanh());
  Tensor (*loss)(const Module&, const Tensors&) = regression;
  bool needs_float64 = false;
};

const MakeOptimizer plain_sgd = sgd({.lr = 0.1});
const MakeOptimizer calm_adam = adam({.lr = 0.01, .eps = 1e-3});
const Schedule warm_cosine = Schedule::warmup(3, Schedule::cosine(7, 0.001));

const std::vector<TrainingCase> runs = {
    {"SGD", plain_sgd},
    {"SGD.momentum", sgd({.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1})},
    {"SGD.nesterov", sgd({.lr = 0.1, .momentum = 0.8, .nesterov = true})},
    {.name = "SGD.clipped", .make_optimizer = plain_sgd, .max_norm = 0.4},
    {"Adam", adam({})},
    {"Adam.options", adam({.lr = 0.05, .betas = {0.7, 0.9}, .eps = 1e-2, .weight_decay = 0.1})},
    {"AdamW", adamw({.lr = 0.05})},
    {"AdamW.groups", with_group, Schedule::exponential(0.9)},
    {"RMSprop", rmsprop({})},
    {"RMSprop.options",
     rmsprop({.alpha = 0.9, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.5, .centered = true})},
    {"Adagrad", adagrad({})},
    {"Adagrad.options", adagrad({.lr = 0.1,
                                 .lr_decay = 0.2,
                                 .weight_decay = 0.1,
                                 .initial_accumulator_value = 0.3,
                                 .eps = 1e-3})},
    {"LBFGS", lbfgs({.max_iter = 1, .max_eval = 25})},
    {"LBFGS.long_steps", lbfgs({.lr = 8, .max_iter = 1, .max_eval = 25, .history_size = 3})},
    // In float32, rounding decides how far the search reaches. PyTorch's own result is off by up
    // to 14% for 9 of 30 orders of these samples.
    {.name = "LBFGS.short_steps",
     .make_optimizer = lbfgs({.lr = 0.1, .max_iter = 1, .max_eval = 25, .history_size = 3}),
     .needs_float64 = true},
    {"LBFGS.no_search", lbfgs({.lr = 0.1, .max_iter = 2, .max_eval = 25, .strong_wolfe = false})},

    {"Schedule.constant", plain_sgd, Schedule::constant()},
    {"Schedule.inverse_time", plain_sgd, Schedule::inverse_time(0.3)},
    {"Schedule.step", plain_sgd, Schedule::step(3, 0.5)},
    {"Schedule.exponential", plain_sgd, Schedule::exponential(0.8)},
    {"Schedule.cosine", plain_sgd, Schedule::cosine(9, 0.01)},
    {"Schedule.warmup", adam({.lr = 0.05}), warm_cosine},
    {"Schedule.by_epoch", plain_sgd, Schedule::exponential(0.5).by_epoch(4)},
    {"Schedule.from_function", plain_sgd,
     Schedule::from_function([](double lr, std::int64_t t) { return lr * (1 + t % 3); })},

    {.name = "MLP",
     .make_optimizer = adam({.lr = 0.01}),
     .model = mlp({6, 20, 17, 4}, ReLU()),
     .loss = classification},
    {.name = "CNN",
     .make_optimizer = calm_adam,
     .model = Sequential{Conv2d(1, 4, 3, {.padding = 1}), ReLU(), MaxPool2d(2),
                         Conv2d(4, 6, 3, {.padding = 1}), BatchNorm(6), ReLU(), AvgPool2d(2),
                         Flatten(), Linear(24, 3)},
     .loss = classification},
    {.name = "Transformer",
     .make_optimizer = adamw({.lr = 0.01, .eps = 1e-3}),
     .schedule = warm_cosine,
     .max_norm = 0.5,
     .model = GPT2({.vocab_size = 11, .n_positions = 6, .n_embd = 8, .n_layer = 2, .n_head = 2}),
     .loss = classification},
    {.name = "GraphNetwork",
     .make_optimizer = calm_adam,
     .model = Sequential{graph_block(Aggregation::sum, /*residual=*/true),
                         graph_block(Aggregation::mean, /*residual=*/true)},
     .loss = node_regression},
    {.name = "PINN",
     .make_optimizer = calm_adam,
     .model = mlp({2, 8, 1}, Tanh()),
     .loss = burgers_residual},
};

void check_ten_steps(const TrainingCase& run, const Stored& given, Execution execution) {
  const Stored stored = run.needs_float64 ? given.in_float64() : given;
  const Module model = with_state(run.model, stored);
  const Tensors inputs = stored.inputs();
  const optim::Optimizer optimizer = run.make_optimizer(model.parameters());
  if (run.schedule) optimizer.set_schedule(*run.schedule);

  const optim::Objective objective = executed(execution, [&] {
    const Tensor loss = run.loss(model, inputs);
    const Tensors gradients = grad(loss, model.parameters());
    return std::pair(loss,
                     run.max_norm > 0 ? optim::clip_grad_norm(gradients, run.max_norm) : gradients);
  });
  const auto step = executed(optimizer.needs_objective() ? Execution::eager : execution,
                             [&] { return optimizer.step(objective); });

  Tensors losses, rates;
  for (int i = 0; i < 10; ++i) {
    rates.push_back(scalar(optimizer.lr(), stored.dtype(), stored.device()));
    losses.push_back(step());
  }
  stored.expect("history", {{"loss", stack(losses)}, {"lr", stack(rates)}});
  stored.expect("final", model.state().tensors);
}

const bool has_training = register_table("training", runs, check_ten_steps);

constexpr auto muon = maker<optim::Muon, optim::MuonOptions>;

const std::vector<TrainingCase> muon_runs{
    {"Muon", muon({})},
    {"Muon.options", muon({.lr = 0.05,
                           .weight_decay = 0.3,
                           .momentum = 0.8,
                           .nesterov = false,
                           .ns_coefficients = {2, -1.5, 0.5},
                           .eps = 0.1,
                           .ns_steps = 3,
                           .adjust_lr_fn = optim::AdjustLr::match_rms_adamw,
                           .betas = {0.7, 0.9},
                           .adamw_eps = 1e-2})},
    {"Muon.spectral", muon({.lr = 0.05, .adjust_lr_fn = optim::AdjustLr::spectral_unclamped})},
    {"Muon.plain_head",
     [](const std::vector<Parameter>& all) {
       return optim::Muon(all, {.lr = 0.05}, {{{all[2]}, {.orthogonalize = false}}});
     }},
    {.name = "Muon.kernels",
     .make_optimizer = muon({.lr = 0.05}),
     .model = Sequential{Conv1d(2, 5, 2), Tanh(), Conv1d(5, 2, 3)}}};

const bool has_muon = register_table("muon", muon_runs, check_ten_steps);

}  // namespace
}  // namespace glia::test
