#include "job/job.hpp"

#include "core/precision.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "job/job_file.hpp"
#include "job/parallel.hpp"
#include "job/preflight.hpp"
#include "job/problem.hpp"
#include "job/streaming.hpp"
#include "train/trained_model.hpp"

#include <glia/dist/data_parallel.hpp>
#include <glia/memory.hpp>

#include <algorithm>

namespace glia::job {
namespace {

Config value_or(const Config& table, const char* key, Config fallback) {
  return table.contains(key) ? table[key] : fallback.set_origin(table.origin());
}

void check_version(const Config& description) {
  if (const auto version = description.get<std::int64_t>("version", 1); version != 1) {
    description["version"].refuse(
        fmt::format("the job has version {}, and this Glia reads version 1", version));
  }
}

TrainOptions read_options(const Config& train) {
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
  if (precision == nullptr) return Precision::full;
  const auto chosen = static_cast<Precision>(precision->choice(precision_names()));
  if (chosen != Precision::full && weights != DType::float32) {
    precision->refuse(
        fmt::format("{} products need float32 weights, not {}", name_of(chosen), weights));
  }
  return chosen;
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

void set_up_checkpoints(Job& job, const Config& section, const std::string& path, bool resume) {
  constexpr double usual_minutes = 10;
  check_keys(section, {"every_epochs", "every_steps", "every_minutes"});
  job.checkpoints_with_results = section.keys().empty();
  const auto minutes = section.get<double>("every_minutes", usual_minutes);
  if (!(minutes > 0)) {
    section["every_minutes"].refuse(
        fmt::format("'every_minutes' must be above 0, not {}", minutes));
  }
  const CheckpointOptions options{
      .path = path,
      .every_epochs = at_least<std::int64_t>(section, "every_epochs", 1, 0),
      .every_steps = at_least<std::int64_t>(section, "every_steps", 1, 0),
      .every_minutes =
          job.checkpoints_with_results || section.contains("every_minutes") ? minutes : 0,
      .resume = resume,
      .on_signal = true};
  if (!path.empty()) job.options.checkpoint = options;
}

/// Returns the section as resolved.
Config apply_budgets(Config section) {
  check_keys(section, {"host_budget", "device_budget", "disk_budget", "spill_dir"});
  const auto bytes = [&](const char* key) {
    const Config* size = section.find(key);
    if (size == nullptr || size->kind() != Config::Kind::text) {
      return at_least<std::int64_t>(section, key, 0, 0);
    }
    return io::blaming(size->origin(),
                       [&] { return memory::parse_bytes(size->as<std::string>()); });
  };
  memory::Options options{bytes("host_budget"), bytes("device_budget"), bytes("disk_budget")};
  if (const Config* folder = section.find("spill_dir")) {
    options.spill_dir = absolute_path(resolve_path(*folder));
  }
  io::blaming(section.origin(), [&] { memory::configure(options); });
  return options.spill_dir.empty() ? section : section.set("spill_dir", options.spill_dir);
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

Job prepare(Config description, const dist::Communicator& world, const std::string& checkpoint,
            bool resume, Device device) {
  dist::require_same(world, "jobs", to_string(description));
  check_version(description);
  check_keys(description, {"version", "data", "validation", "model", "train", "parallel",
                           "checkpoint", "memory"});
  for (const char* section : {"data", "model", "train"}) {
    if (!description.contains(section)) description.refuse(fmt::format("[{}] is missing", section));
  }
  if (resume) stream_as_before(description, checkpoint, world);
  const Config& train = description["train"];
  check_keys(train,
             {"loss", "optimizer", "lr", "schedule", "batch", "epochs", "steps", "seed", "dtype",
              "accumulate", "clip_norm", "shuffle", "early_stopping", "precision", "tensorboard"});

  if (!train.contains("epochs") && !train.contains("steps")) {
    train.refuse("[train] needs 'epochs' or 'steps'");
  }

  const Config* parallel = description.find("parallel");
  Job job{.grid = read_grid(parallel, world), .options = read_options(train)};
  set_up_checkpoints(
      job, description.contains("checkpoint") ? description["checkpoint"] : Config::table(),
      checkpoint, resume);
  job.logs_to_tensorboard = train.get<bool>("tensorboard", false);
  const Config* memory = description.find("memory");
  const Config budgets = memory != nullptr ? apply_budgets(*memory) : Config();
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
  job.model.to(device);
  job.optimizer = read_optimizer(train, job.model);
  spread_optimizer(job, parallel);
  if (const Config* stopping = train.find("early_stopping")) {
    job.options.callbacks.push_back(read_early_stopping(*stopping));
    job.keeps_best = true;
  }
  job.resolved.set("train", resolved_train(train, job));
  for (const char* section : {"parallel", "checkpoint"}) {
    if (description.contains(section)) job.resolved.set(section, description[section]);
  }
  if (memory != nullptr) job.resolved.set("memory", budgets);
  // `train` itself knows the other settings.
  job.options.checkpoint.identity.set("train",
                                      {{"schedule", value_or(train, "schedule", "constant")},
                                       {"keeps its best weights", job.keeps_best}});
  return job;
}

Job prepare_for_arrays(Config description, const Archive* stored) {
  check_version(description);
  check_keys(description, {"version", "data", "model", "train"});
  if (!description.contains("model")) description.refuse("[model] is missing");
  for (const char* section : {"data", "train"}) {
    description.set(section, value_or(description, section, Config::table()));
  }
  const Config& train = description["train"];
  check_keys(train, {"loss", "optimizer", "lr", "schedule", "steps", "seed", "dtype", "clip_norm",
                     "precision"});
  Job job{.grid = dist::Grid(dist::Communicator()), .options = read_options(train)};
  if (stored == nullptr) manual_seed(*job.options.seed);
  set_up_for_arrays(job, description, read_dtype(train), stored);
  job.options.precision = read_precision(train, dtype_of_weights(job.model));
  if (train.keys().size() == (train.contains("loss") ? 1 : 0)) return job;
  job.optimizer = read_optimizer(train, job.model);
  if (const Config* schedule = train.find("schedule")) {
    if (!train.contains("steps"))
      schedule->refuse("a schedule needs 'steps', the length of the run");
    job.optimizer->set_schedule(
        optim::make_schedule(*schedule, {job.options.steps, job.options.steps}));
  }
  return job;
}

}  // namespace glia::job
