#include "dist/agreement.hpp"
#include "nn/mode_scope.hpp"
#include "ops/replicas.hpp"
#include "optim/method.hpp"
#include "train/passes.hpp"
#include "train/replication.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

namespace glia {
namespace {

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

/// Adds the time for which it lives to a total, apart from what is spent waiting for other ranks.
class Timed {
 public:
  Timed(double& seconds, double& waits) : seconds_(seconds), waits_(waits) {}
  ~Timed() {
    const double waited = ir::Waiting::total_seconds() - waited_before_;
    seconds_ += std::chrono::duration<double>(Clock::now() - start_).count() - waited;
    waits_ += waited;
  }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  using Clock = std::chrono::steady_clock;
  double& seconds_;
  double& waits_;
  Clock::time_point start_ = Clock::now();
  double waited_before_ = ir::Waiting::total_seconds();
};

/// What this rank trains, and with whom.
struct Role {
  explicit Role(const nn::Module& whole)
      : model(whole), world(dist::current_replicas()), replicas(world) {}
  explicit Role(const dist::Pipeline& split)
      : model(split.stage()),
        world(split.grid().world()),
        replicas(split.grid().data()),
        stages(split.grid().pipeline()),
        pipeline(&split) {}

  const nn::Module& model;
  dist::Communicator world, replicas, stages;
  const dist::Pipeline* pipeline = nullptr;
};

void require_at_least(double least, double value, std::string_view name) {
  if (value >= least) return;
  dist::fail_together<Error>("train: {} must be at least {}, not {}", name, least, value);
}

void check_options(const Role& role, const Dataset& data, const TrainOptions& options) {
  const std::string sizes = fmt::format("{} training samples\n{} validation samples\n", data.size(),
                                        options.validation.size());
  const bool is_full = options.precision.value_or(PrecisionScope::current()) == Precision::full;
  dist::require_same(
      role.world, "options for `train`",
      fmt::format("epochs {}\nsteps {}\nbatch_size {}\naccumulate {}\nclip_norm {}\nshuffle {}\n"
                  "local_data {}\nloss {}\nobjective {}\nmetrics {}\nprecision {}\n",
                  options.epochs, options.steps, options.batch_size, options.accumulate,
                  options.clip_norm, options.shuffle, options.local_data,
                  to_string(options.loss.config()), options.objective != nullptr,
                  options.metrics != nullptr, is_full ? "full" : "bfloat16"));
  if (options.local_data) {
    dist::require_same(role.world, role.stages, "data sets within a pipeline", sizes);
  } else {
    dist::require_same(role.world, "data sets, which are one unless `local_data` is set,", sizes);
  }
  require_at_least(1, options.batch_size, "batch_size");
  require_at_least(1, options.accumulate, "accumulate");
  require_at_least(0, options.epochs, "epochs");
  require_at_least(0, options.steps, "steps");
  require_at_least(0, options.clip_norm, "clip_norm");
}

Batches training_batches(const Role& role, const Dataset& data, const TrainOptions& options) {
  check_options(role, data, options);
  // In a pipeline, batch norm has only its own rank's share.
  const int sharers = role.pipeline != nullptr ? role.replicas.size() : 1;
  const std::int64_t least = has_batch_norm(role.model, role.stages) ? 2 * sharers : 1;
  Batches batches(data, role.replicas,
                  {options.batch_size, options.local_data, least, role.stages.is_root()});
  require_at_least(1, batches.samples(), "the number of samples");
  return batches;
}

optim::RunLength length_of(const Batches& batches, const TrainOptions& options) {
  const std::int64_t per_epoch = (batches.count() - 1) / options.accumulate + 1;
  const std::int64_t epochs = options.epochs > 0  ? options.epochs
                              : options.steps > 0 ? no_limit
                                                  : 1;
  const std::int64_t by_epochs = std::min(epochs, no_limit / per_epoch) * per_epoch;
  return {per_epoch, options.steps > 0 ? std::min(options.steps, by_epochs) : by_epochs};
}

class Trainer {
 public:
  Trainer(const Role& role, const Dataset& data, const optim::Optimizer& optimizer,
          const TrainOptions& options)
      : role_(role),
        optimizer_(optimizer),
        options_(options),
        batches_(training_batches(role, data, options)),
        validation_(options.validation, role.replicas,
                    {options.batch_size, options.local_data, 1, role.stages.is_root()}),
        progress_{.model = role.model,
                  .history = history_,
                  .length = length_of(batches_, options),
                  .ranks = role.world,
                  .pipeline = role.pipeline} {
    check_optimizer(optimizer);
    dist::replicate(role.world, role.replicas, role.model);
    // These need not all be the model's.
    dist::broadcast_cells(role.replicas,
                          {optimizer.parameters().begin(), optimizer.parameters().end()});
    passes_ = role.pipeline != nullptr ? make_passes(*role.pipeline, optimizer, options)
                                       : make_passes(role.model, role.replicas, optimizer, options);
    const Tensor seed = options.seed
                            ? scalar(static_cast<std::int64_t>(*options.seed), DType::int64)
                            : randint(0, 1LL << 53, {});
    seed_ = role.world.broadcast(seed).item<std::int64_t>();
    const auto has_step_hook = [](const Callback& each) { return each.on_step != nullptr; };
    has_step_hooks_ =
        dist::is_true_anywhere(role.world, std::ranges::any_of(options.callbacks, has_step_hook));
  }

  History run() {
    while (!finished()) {
      ++progress_.epoch;
      EpochResult result{train_epoch()};
      check_rates();
      if (validation_.samples() > 0) validate(result);
      history_.epochs.push_back(std::move(result));
      notify(&Callback::on_epoch);
    }
    notify(&Callback::on_end);
    return std::move(history_);
  }

 private:
  void check_optimizer(const optim::Optimizer& optimizer) const {
    std::string lines =
        fmt::format("step {}\n{}\n", optimizer.step_count(), to_string(optimizer.config()));
    dist::require_same(role_.world, "optimizers", lines);
    const dist::Communicator shards = optim::Method::of(optimizer).sharded_over();
    const bool fits =
        shards.size() == role_.replicas.size() && shards.rank() == role_.replicas.rank();
    if (dist::is_true_anywhere(role_.world, shards.size() > 1 && !fits)) {
      dist::fail_together("train: an optimizer can be sharded only over the data-parallel ranks");
    }
    lines = fmt::format("{} shards\n", shards.size());
    for (const Parameter& parameter : optimizer.parameters())
      lines += to_string(parameter.type()) + '\n';
    dist::require_same(role_.world, role_.replicas, "optimizers", lines);
    if (options_.clip_norm > 0 && optimizer.needs_objective()) {
      dist::fail_together("train: {} needs the true gradients, so it cannot go with clip_norm",
                          optimizer.type());
    }
  }

  /// Schedules are functions, so only their results can be compared.
  void check_rates() const {
    if (role_.replicas.size() == 1) return;
    dist::require_same(role_.world, role_.replicas, "learning rates",
                       fmt::format("{:.12g} after step {}", optimizer_.lr(), progress_.step));
  }

  bool finished() const { return progress_.stop || progress_.step == progress_.length.total_steps; }

  Timed timed(double Timing::*part) {
    return {history_.timing.*part, history_.timing.communication};
  }

  double train_epoch() {
    // The order depends on the seed and the epoch alone, so any epoch's can be made again.
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    batches_.start(options_.shuffle ? std::optional(seed_ + golden_ratio * progress_.epoch)
                                    : std::nullopt);
    std::vector<SizedBatch> group;
    WeightedMean epoch_loss;
    while (!batches_.done() && !finished()) {
      load(group);
      const WeightedMean loss = step(group);
      epoch_loss.add(loss.value(), loss.weight);
      if (has_step_hooks_) notify(&Callback::on_step);
    }
    passes_->end_epoch();
    return epoch_loss.value();
  }

  void load(std::vector<SizedBatch>& group) {
    const Timed clock = timed(&Timing::loading);
    group.clear();
    while (!batches_.done() && std::ssize(group) < options_.accumulate) {
      group.push_back(batches_.next());
      history_.timing.samples += group.back().all_samples;
    }
  }

  WeightedMean step(const std::vector<SizedBatch>& group) {
    const Timed clock = timed(&Timing::compute);
    ++progress_.step;
    const WeightedMean loss = passes_->step(group);
    require_finite(loss.sum, "loss");
    history_.batch_losses.push_back(loss.value());
    history_.timing.flops = passes_->flops();
    return loss;
  }

  void validate(EpochResult& result) {
    const Timed clock = timed(&Timing::validation);
    const ModeScope mode(progress_.model, nn::Mode::inference);
    validation_.start({});
    const auto [loss, metrics] = passes_->evaluate(validation_);
    require_finite(loss.sum, "validation loss");
    result.val_loss = loss.value();
    for (const auto& [name, total] : metrics)
      result.metrics.set(name, total / validation_.samples());
  }

  void require_finite(double loss, std::string_view what) const {
    if (std::isfinite(loss)) return;
    dist::fail_together<Error>(
        "the {} is {} at step {}, in epoch {}; a lower learning rate or clip_norm may help", what,
        std::isnan(loss) ? "NaN" : "infinite", progress_.step, progress_.epoch);
  }

  void notify(Callback::Hook Callback::*hook) {
    for (const Callback& callback : options_.callbacks) {
      if (callback.*hook) (callback.*hook)(progress_);
    }
    progress_.stop = dist::is_true_anywhere(role_.world, progress_.stop);
  }

  const Role& role_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  Batches batches_;
  Batches validation_;
  History history_;
  Progress progress_;
  std::unique_ptr<Passes> passes_;
  std::uint64_t seed_;
  /// On any rank. Otherwise none can ask to stop, and the ranks need not meet to find that out.
  bool has_step_hooks_;
};

optim::RunLength run_length_as(const Role& role, const Dataset& data, const TrainOptions& options) {
  return length_of(training_batches(role, data, options), options);
}

History train_as(const Role& role, const Dataset& data, const optim::Optimizer& optimizer,
                 const TrainOptions& options) {
  return dist::guarded(role.world, [&] {
    // Loaders and callbacks run on each rank by itself.
    const ir::ReplicaScope alone(nullptr);
    Trainer trainer(role, data, optimizer, options);
    if (options.schedule) optimizer.set_schedule(*options.schedule);
    const ContextScope context(role.model.context());
    const ModeScope mode(role.model, nn::Mode::training);
    const GradMode history(true);
    const PrecisionScope precision(options.precision.value_or(PrecisionScope::current()));
    return trainer.run();
  });
}

}  // namespace

optim::RunLength run_length(const nn::Module& model, const Dataset& data,
                            const TrainOptions& options) {
  return run_length_as(Role(model), data, options);
}

optim::RunLength run_length(const dist::Pipeline& pipeline, const Dataset& data,
                            const TrainOptions& options) {
  return run_length_as(Role(pipeline), data, options);
}

History train(const nn::Module& model, const Dataset& data, const optim::Optimizer& optimizer,
              const TrainOptions& options) {
  return train_as(Role(model), data, optimizer, options);
}

History train(const dist::Pipeline& pipeline, const Dataset& data,
              const optim::Optimizer& optimizer, const TrainOptions& options) {
  return train_as(Role(pipeline), data, optimizer, options);
}

}  // namespace glia
