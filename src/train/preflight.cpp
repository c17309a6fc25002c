#include "train/preflight.hpp"

#include "core/precision.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "nn/ensemble_signature.hpp"
#include "optim/method.hpp"
#include "train/run_average.hpp"

#include <glia/ops.hpp>

#include <filesystem>
#include <set>

namespace glia {
namespace {

void require_at_least(double least, double value, std::string_view name) {
  if (value >= least) return;
  dist::fail_together<Error>("train: {} must be at least {}, not {}", name, least, value);
}

/// The first variable in which two batches differ by more than another processor's rounding.
std::string first_difference(const Batch& a, const Batch& b) {
  for (const auto& [name, values] : a) {
    if (!b.contains(name) || b[name].type() != values.type()) return name;
    if (values.numel() == 0) continue;
    const Tensor x = values.to(DType::float64), y = b[name].to(DType::float64);
    const Tensor size = max(where(isfinite(x), abs(x), 0));
    const double rounding = !is_floating(values.dtype())       ? 0
                            : values.dtype() == DType::float64 ? 1e-12
                                                               : 1e-5;
    if (max(abs(x - y) > rounding * size).item<bool>()) return name;
  }
  return {};
}

bool shares_parameters(const nn::Module& model, const optim::Optimizer& optimizer) {
  std::set<const void*> trained;
  for (const Parameter& parameter : optimizer.parameters()) trained.insert(parameter.id());
  return std::ranges::any_of(model.parameters(), [&](const Parameter& parameter) {
    return parameter.trainable() && trained.contains(parameter.id());
  });
}

}  // namespace

void fail_on_idle_optimizer() {
  dist::fail_together<Error>(
      "nothing would be trained, as the loss depends on no trainable parameter of the optimizer; "
      "make the optimizer from this model's `parameters()`, and leave some of them unfrozen");
}

void check_options(const Role& role, const Dataset& data, const TrainOptions& options) {
  if (nn::is_ensemble(role.model)) fail<InputError>("{}", nn::untrainable_ensemble);
  const std::string sizes = fmt::format("{} training samples\n{} validation samples\n", data.size(),
                                        options.validation.size());
  const Streaming order = data.streaming().value_or(Streaming{});
  const Precision precision = options.precision.value_or(PrecisionScope::current());
  dist::require_same(
      role.world, "options for `train`",
      fmt::format("epochs {}\nsteps {}\nbatch_size {}\naccumulate {}\nshuffle {}\nlocal_data "
                  "{}\nprecision {}\n",
                  options.epochs, options.steps, options.batch_size, options.accumulate,
                  options.shuffle, options.local_data, name_of(precision)));
  dist::require_same(role.world, "options for `train`",
                     "average " + to_string(describe_average(options)));
  if (options.local_data) {
    dist::require_same(role.world, role.stages, "data sets within a pipeline", sizes);
  } else {
    dist::require_same(
        role.world, "data sets, which are one unless `local_data` is set,",
        fmt::format("{}blocks of {} in windows of {}\n", sizes, order.block, order.window));
  }
  const CheckpointOptions& checkpoint = options.checkpoint;
  dist::require_same(role.world, "checkpoint options",
                     fmt::format("path {}\nevery_epochs {}\nevery_steps {}\nevery_minutes {}\n"
                                 "resume {}\non_signal {}\n",
                                 checkpoint.path.empty() ? "unset" : "set", checkpoint.every_epochs,
                                 checkpoint.every_steps, checkpoint.every_minutes,
                                 checkpoint.resume, checkpoint.on_signal));
  require_at_least(0, checkpoint.every_epochs, "every_epochs");
  require_at_least(0, checkpoint.every_steps, "every_steps");
  require_at_least(0, checkpoint.every_minutes, "every_minutes");
  if (checkpoint.path.empty() &&
      (has_interval(checkpoint) || checkpoint.resume || checkpoint.on_signal)) {
    dist::fail_together<Error>("train: the checkpoint needs a path");
  }
  require_at_least(1, options.batch_size, "batch_size");
  require_at_least(1, options.accumulate, "accumulate");
  require_at_least(0, options.epochs, "epochs");
  require_at_least(0, options.steps, "steps");
  require_at_least(0, options.clip_norm, "clip_norm");
}

void check_optimizer(const Role& role, const optim::Optimizer& optimizer,
                     const TrainOptions& options) {
  std::string lines =
      fmt::format("step {}\n{}\n", optimizer.step_count(), to_string(optimizer.config()));
  dist::require_same(role.world, "optimizers", lines);
  const dist::Communicator shards =
      optim::Method::of(optimizer).shard_ranks().value_or(dist::Communicator());
  const bool fits = shards.size() == role.replicas.size() && shards.rank() == role.replicas.rank();
  if (dist::is_true_anywhere(role.world, shards.size() > 1 && !fits)) {
    dist::fail_together("train: an optimizer can be sharded only over the data-parallel ranks");
  }
  lines = fmt::format("{} shards\n", shards.size());
  for (const Parameter& parameter : optimizer.parameters())
    lines += to_string(dist::on_any_rank(parameter.type())) + '\n';
  dist::require_same(role.world, role.replicas, "optimizers", lines);
  // One process sees in its first step what the loss depends on.
  if (role.world.size() > 1 || role.pipeline != nullptr) {
    const bool may_train = options.objective || shares_parameters(role.model, optimizer);
    if (!dist::is_true_anywhere(role.world, may_train)) fail_on_idle_optimizer();
  }
  if (options.clip_norm > 0 && optimizer.needs_objective()) {
    dist::fail_together("train: {} needs the true gradients, so it cannot go with clip_norm",
                        optimizer.type());
  }
}

void require_same_samples(const Role& role, const Dataset& data, std::string_view part,
                          const TrainOptions& options) {
  if (role.replicas.size() == 1 || options.local_data || data.size() == 0) return;
  std::vector<std::int64_t> indices(
      std::min<std::int64_t>({data.size(), options.batch_size + 1, 16}));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = i * data.size() / std::ssize(indices);
  const auto load = [&] {
    const GeneratorScope same_noise{Generator()};
    return on_device(data.batch(indices), Device::cpu());
  };
  std::string fault;
  if (role.stages.is_root()) {
    const Batch own = load();
    const std::string name = first_difference(own, role.replicas.broadcast(own, 0));
    // A loader that gives other samples each time has none to compare.
    if (!name.empty() && first_difference(own, load()).empty()) {
      fault = fmt::format(
          "its {} samples differ from the first rank's in '{}'. Give all ranks the same data, and "
          "the same generator for a random split, or set `local_data` if each has its own",
          part, name);
    }
  }
  dist::share_fault(role.world, fault);
}

void require_folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  if (!std::filesystem::is_directory(folder))
    fail<InputError>("{}: there is no folder '{}'", path, folder.string());
}

}  // namespace glia
