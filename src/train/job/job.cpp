#include "train/job/job.hpp"

#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "train/job/job_file.hpp"
#include "train/job/parallel.hpp"
#include "train/job/preflight.hpp"
#include "train/job/problem.hpp"
#include "train/trained_model.hpp"

#include <glia/dist/data_parallel.hpp>

#include <algorithm>

namespace glia::job {
namespace {

template <class T>
T at_least(const Config& table, const char* key, T least, T fallback) {
  if (!table.contains(key)) return fallback;
  const T value = table.get<T>(key);
  if (!(value >= least)) {
    table[key].refuse(fmt::format("'{}' must be at least {}, not {}", key, least, value));
  }
  return value;
}

Config value_or(const Config& table, const char* key, Config fallback) {
  return table.contains(key) ? table[key] : fallback.set_origin(table.origin());
}

TrainOptions read_options(const Config& train) {
  if (!train.contains("epochs") && !train.contains("steps")) {
    train.refuse("[train] needs 'epochs' or 'steps'");
  }
  const TrainOptions usual;
  return {.epochs = at_least<std::int64_t>(train, "epochs", 1, 0),
          .steps = at_least<std::int64_t>(train, "steps", 1, 0),
          .batch_size = at_least<std::int64_t>(train, "batch", 1, usual.batch_size),
          .loss = nn::make_loss(value_or(train, "loss", "mse")),
          .clip_norm = at_least<double>(train, "clip_norm", 0, 0),
          .accumulate = at_least<std::int64_t>(train, "accumulate", 1, usual.accumulate),
          .shuffle = train.get<bool>("shuffle", usual.shuffle),
          .seed = at_least<std::int64_t>(train, "seed", 0, 0)};
}

std::optional<DType> read_dtype(const Config& train) {
  if (!train.contains("dtype")) return {};
  return train["dtype"].choice({"float32", "float64"}) == 0 ? DType::float32 : DType::float64;
}

Precision read_precision(const Config& train, DType weights) {
  const Config* precision = train.find("precision");
  if (precision == nullptr || precision->choice({"full", "bfloat16"}) == 0) return Precision::full;
  if (weights != DType::float32) {
    precision->refuse(fmt::format("bfloat16 products need float32 weights, not {}", weights));
  }
  return Precision::bfloat16;
}

optim::Optimizer read_optimizer(const Config& train, const nn::Module& model) {
  Config config = value_or(train, "optimizer", "adam");
  if (config.kind() == Config::Kind::text) {
    config = Config{{"type", config}}.set_origin(config.origin());
  }
  if (const Config* lr = train.find("lr")) {
    at_least<double>(train, "lr", 0, 0);
    if (config.contains("lr")) lr->refuse("'lr' is given here and in 'optimizer'; keep one");
    config.set("lr", *lr);
  }
  optim::Optimizer optimizer = optim::make_optimizer(config, model.parameters());
  if (optimizer.needs_objective() && train.get<double>("clip_norm", 0) > 0) {
    train["clip_norm"].refuse(fmt::format(
        "{} needs the true gradients, so it cannot go with clip_norm", optimizer.type()));
  }
  return optimizer;
}

Callback read_early_stopping(const Config& config) {
  const Config table = config.kind() == Config::Kind::table ? config : Config{{"patience", config}};
  check_keys(table, {"patience", "min_delta"});
  const auto patience = table.get<std::int64_t>("patience");
  const auto min_delta = table.get<double>("min_delta", 0);
  return io::blaming(config.origin(), [&] { return early_stopping(patience, min_delta); });
}

Config resolved_train(const Config& train, const Job& job) {
  Config optimizer;
  const Config& options = job.optimizer->config();
  for (const std::string& key : options.keys()) {
    if (key != "lr") optimizer.set(key, options[key]);
  }
  Config result{{"loss", job.options.loss.config()},
                {"optimizer", optimizer},
                {"lr", options["lr"]},
                {"batch", job.options.batch_size},
                {"seed", *job.options.seed},
                {"dtype", std::string(to_string(dtype_of_weights(job.model)))}};
  for (const std::string& key : train.keys()) {
    if (!result.contains(key)) result.set(key, train[key]);
  }
  return result;
}

}  // namespace

History Job::train() const {
  if (pipeline) return glia::train(*pipeline, training, *optimizer, options);
  const dist::DataParallel together(model, grid.world());
  return glia::train(model, training, *optimizer, options);
}

Job prepare(const Config& description, const dist::Communicator& world) {
  dist::require_same(world, "jobs", to_string(description));
  if (const auto version = description.get<std::int64_t>("version", 1); version != 1) {
    description["version"].refuse(
        fmt::format("the job has version {}, and this Glia reads version 1", version));
  }
  check_keys(description, {"version", "data", "validation", "model", "train", "parallel"},
             {"checkpoint", "memory"});
  for (const char* section : {"data", "model", "train"}) {
    if (!description.contains(section)) description.refuse(fmt::format("[{}] is missing", section));
  }
  const Config& train = description["train"];
  check_keys(train, {"loss", "optimizer", "lr", "schedule", "batch", "epochs", "steps", "seed",
                     "dtype", "accumulate", "clip_norm", "shuffle", "early_stopping", "precision"});

  const Config* parallel = description.find("parallel");
  Job job{.grid = read_grid(parallel, world), .options = read_options(train)};
  manual_seed(*job.options.seed);
  set_up_problem(job, description, read_dtype(train));
  if (std::ranges::none_of(job.model.parameters(), &Parameter::trainable)) {
    description["model"].refuse("the model has no parameters to train");
  }
  check_step(job, description);
  job.options.precision = read_precision(train, dtype_of_weights(job.model));
  if (const Config* schedule = train.find("schedule")) {
    job.options.schedule =
        optim::make_schedule(*schedule, run_length(job.model, job.training, job.options));
  }
  job.parameter_count = job.model.parameter_count();
  split_model(job, parallel);
  job.optimizer = read_optimizer(train, job.model);
  spread_optimizer(job, parallel);
  if (const Config* stopping = train.find("early_stopping")) {
    job.options.callbacks.push_back(read_early_stopping(*stopping));
    job.keeps_best = true;
  }
  job.resolved.set("train", resolved_train(train, job));
  if (parallel != nullptr) job.resolved.set("parallel", *parallel);
  return job;
}

}  // namespace glia::job
