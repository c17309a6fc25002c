#include "core/backend.hpp"
#include "core/hash.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "ops/replicas.hpp"
#include "optim/method.hpp"
#include "train/checkpoint.hpp"
#include "train/preflight.hpp"

#include <glia/ops.hpp>
#include <glia/signals.hpp>

#include <algorithm>
#include <bit>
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

Batches training_batches(const Role& role, const Dataset& data, const TrainOptions& options) {
  check_options(role, data, options);
  // In a pipeline, batch norm has only its own rank's share.
  const int sharers = role.pipeline != nullptr ? role.replicas.size() : 1;
  const std::int64_t least = needs_several_samples(role) ? 2 * sharers : 1;
  return {
      data,
      role.replicas,
      {options.batch_size, options.local_data, least, role.stages.is_root(), role.model.device()}};
}

optim::RunLength length_of(const Batches& batches, const TrainOptions& options) {
  if (batches.samples() == 0)
    dist::fail_together<Error>("train: the number of samples must be at least 1, not 0");
  const std::int64_t per_epoch = (batches.count() - 1) / options.accumulate + 1;
  const std::int64_t epochs = options.epochs > 0  ? options.epochs
                              : options.steps > 0 ? no_limit
                                                  : 1;
  const std::int64_t by_epochs = std::min(epochs, no_limit / per_epoch) * per_epoch;
  return {per_epoch, options.steps > 0 ? std::min(options.steps, by_epochs) : by_epochs};
}

/// Gives the optimizer its own schedule back in the end.
class ScheduleScope {
 public:
  explicit ScheduleScope(const optim::Optimizer& optimizer) : optimizer_(optimizer) {}
  ~ScheduleScope() { optim::Method::of(optimizer_).set_schedule(own_); }
  ScheduleScope(const ScheduleScope&) = delete;
  ScheduleScope& operator=(const ScheduleScope&) = delete;

 private:
  const optim::Optimizer& optimizer_;
  std::optional<optim::Schedule> own_ = optimizer_.schedule();
};

/// One call of `train`.
class Loop {
 public:
  Loop(const Role& role, const Dataset& data, const optim::Optimizer& optimizer,
       const TrainOptions& options, const EncodedMetrics* encoded)
      : role_(role),
        data_(data),
        optimizer_(optimizer),
        options_(options),
        criterion_(role, options, encoded),
        batches_(training_batches(role, data, options)),
        validation_(options.validation, role.replicas,
                    {options.batch_size, options.local_data, 1, role.stages.is_root(),
                     role.model.device()}),
        progress_{.model = role.model,
                  .history = history_,
                  .length = length_of(batches_, options),
                  .ranks = role.world,
                  .pipeline = role.pipeline,
                  .data = &data,
                  .options = &options,
                  .optimizer = &optimizer} {
    dist::replicate(role.world, role.replicas, role.model);
    passes_ = make_passes(role, criterion_, optimizer, options);
    require_same_samples(role, data, "training", options);
    require_same_samples(role, options.validation, "validation", options);
    for (const auto& [name, cell] : io::outside_parameters(role.model, optimizer))
      dist::broadcast_cells(role.replicas, {cell});
    const Tensor seed = options.seed
                            ? scalar(static_cast<std::int64_t>(*options.seed), DType::int64)
                            : randint(0, 1LL << 53, {});
    position_.seed = role.world.broadcast(seed).item<std::int64_t>();
    average_ = RunAverage(role.model, optimizer, options);
    const auto has_step_hook = [](const Callback& each) { return each.on_step != nullptr; };
    meets_each_step_ =
        dist::is_true_anywhere(role.world, std::ranges::any_of(options.callbacks, has_step_hook)) ||
        options.checkpoint.on_signal || options.checkpoint.every_minutes > 0;
    if (!options.checkpoint.path.empty()) {
      checkpoint_.emplace(role, criterion_, optimizer, options, average_, data,
                          describe_data(data, batches_.samples(), validation_.samples()));
    }
  }

  History run() {
    const bool has_resumed = options_.checkpoint.resume && resume();
    std::optional<ScheduleScope> schedule;
    if (options_.schedule) {
      schedule.emplace(optimizer_);
      optim::Method::of(optimizer_)
          .set_schedule(options_.schedule->starting_at(optimizer_.step_count() - progress_.step));
    }
    first_step_ = progress_.step;
    criterion_.record(optimizer_);
    if (!has_resumed) adapt_signature();
    average_.with_means([&] { notify(&Callback::on_start); });
    if (has_resumed) checkpoint_->finish_loading();
    while (position_.is_within_epoch || !finished()) {
      train_epoch();
      if (!history_.interrupted) close_epoch();
      if (history_.interrupted) return std::move(history_);
    }
    require_finite_weights(role_.model, progress_.step);
    average_.apply();
    // A callback may have frozen other parameters.
    criterion_.record(optimizer_);
    notify(&Callback::on_end);
    return std::move(history_);
  }

 private:
  /// Reads all samples once, and throws for any that does not fit the signature.
  Survey survey(const Dataset& data) const {
    std::int64_t width = 0;
    for (const Port& port : criterion_.codec()->signature.input_ports)
      width += fixed_part(port.shape).numel();
    // An objective's batches may have any form, and so any size.
    const std::int64_t rows =
        std::max(options_.batch_size, options_.objective ? 1 : rows_per_chunk({width}));
    Batches parts(data, options_.local_data ? dist::Communicator() : role_.replicas, {rows, false});
    Survey all(role_.model);
    for (parts.start({}); !parts.done();) {
      const std::int64_t first = parts.taken() * rows;
      const SizedBatch part = parts.next();
      const auto [inputs, targets] = criterion_.samples_in(part.batch, first + part.first_sample);
      all.add(inputs, targets, first + part.first_sample);
    }
    all.merge(role_.replicas);
    return all;
  }

  void adapt_signature() const {
    if (role_.signature == nullptr || criterion_.is_encoded() || role_.pipeline != nullptr) return;
    io::blaming("the validation data", [&] { survey(options_.validation); });
    const Survey seen = io::blaming("the training data", [&] { return survey(data_); });
    if (!criterion_.codec()->is_fitted()) return seen.fit();
    seen.require_reachable();
    seen.widen();
  }

  /// Schedules are functions, so only their results can be compared.
  void check_rates() const {
    if (role_.replicas.size() == 1) return;
    dist::require_same(role_.world, role_.replicas, "learning rates",
                       fmt::format("{:.12g} after step {}", optimizer_.lr(), progress_.step));
  }

  bool finished() const { return progress_.stop || progress_.step == progress_.length.total_steps; }

  std::uint64_t noise_seed(std::string_view part) const {
    return hash_bytes(std::as_bytes(std::span(part)), position_.seed ^ (progress_.epoch << 32));
  }

  /// Whether code of the user's runs in the loop that could change what the step has captured.
  bool may_change_captures() const {
    return options_.objective || !std::ranges::all_of(options_.callbacks, &Callback::is_passive);
  }

  Timed timed(double Timing::*part) {
    return {history_.timing.*part, history_.timing.communication};
  }

  void train_epoch() {
    if (!position_.is_within_epoch) {
      ++progress_.epoch;
      position_ = {.seed = position_.seed, .is_within_epoch = true};
    }
    // The order depends on the seed and the epoch alone, so any epoch's can be made again.
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const std::uint64_t seed = position_.seed + golden_ratio * progress_.epoch;
    batches_.start(options_.shuffle ? std::optional(seed) : std::nullopt, position_.batches,
                   noise_seed("training"));
    if (may_change_captures()) passes_->doubt_plans();
    std::vector<SizedBatch> group;
    while (!batches_.done() && !finished() && !history_.interrupted) {
      load(group);
      position_.loss.add(step(group));
      position_.batches = batches_.taken();
      if (meets_each_step_) notify(&Callback::on_step);
      update_average();
      // One that is merely due waits for the end of the epoch. An epoch that is cut short is saved
      // before it is closed, so that a longer run can go on with it.
      save_if(!batches_.done() && (finished() || is_checkpoint_due()));
    }
  }

  void close_epoch() {
    // An epoch that is cut short leaves its reader at work.
    const WindowStream::Pause pause = batches_.pause();
    passes_->end_epoch();
    if (batches_.done()) position_.loss.require_weight("training");
    EpochResult result{position_.loss.total()};
    add_terms(result, "train_loss.", position_.loss);
    check_rates();
    average_.with_means([&] {
      if (validation_.samples() > 0) validate(result);
      history_.epochs.push_back(std::move(result));
      history_.compared = {history_.epochs.size(), history_.best_epoch()};
      position_.is_within_epoch = false;
      notify(&Callback::on_epoch);
    });
    const CheckpointOptions& when = options_.checkpoint;
    const bool is_due = !has_interval(when) || is_multiple(progress_.epoch, when.every_epochs);
    save_if(batches_.done() && (finished() || is_due || is_checkpoint_due()));
  }

  static bool is_multiple(std::int64_t count, std::int64_t of) { return of > 0 && count % of == 0; }

  bool is_checkpoint_due() const {
    return progress_.checkpoint || is_multiple(progress_.step, options_.checkpoint.every_steps);
  }

  void save_if(bool is_due) {
    history_.interrupted = has_signal_ && !finished();
    if (!checkpoint_ || !(is_due || history_.interrupted)) return;
    const WindowStream::Pause pause = batches_.pause();
    checkpoint_->save(progress_.length, position_, history_);
    progress_.checkpoint = false;
    last_saved_ = std::chrono::steady_clock::now();
  }

  bool resume() {
    if (!checkpoint_->load(progress_.length, position_, history_)) return false;
    if (position_.batches < 0 || position_.batches > batches_.count()) {
      dist::fail_together("{}: cannot resume after batch {}, as an epoch now has {}",
                          options_.checkpoint.path, position_.batches, batches_.count());
    }
    progress_.step = std::ssize(history_.batch_losses);
    progress_.epoch = std::ssize(history_.epochs) + (position_.is_within_epoch ? 1 : 0);
    return true;
  }

  void load(std::vector<SizedBatch>& group) {
    const Timed clock = timed(&Timing::loading);
    group.clear();
    while (!batches_.done() && std::ssize(group) < options_.accumulate) {
      group.push_back(batches_.next());
      history_.timing.samples += group.back().all_samples;
    }
  }

  Losses step(const std::vector<SizedBatch>& group) {
    const Timed clock = timed(&Timing::compute);
    ++progress_.step;
    std::optional<ir::Overlap> overlap;
    if (role_.model.device() != Device::cpu()) overlap.emplace([&] { batches_.send_ahead(); });
    if (std::has_single_bit<std::uint64_t>(progress_.step - first_step_) ||
        (finished() && may_change_captures())) {
      passes_->doubt_plans();
    }
    Losses loss = take_step(*passes_, role_, optimizer_, options_, group, [&] { return when(); });
    history_.batch_losses.push_back(loss.total());
    history_.timing.flops = passes_->flops();
    return loss;
  }

  void update_average() {
    if (!options_.average) return;
    const Timed clock = timed(&Timing::compute);
    average_.update();
  }

  void validate(EpochResult& result) {
    const Timed clock = timed(&Timing::validation);
    const Setting evaluating(&Settings::evaluates, true);
    validation_.start({}, 0, noise_seed("validation"));
    const auto [loss, metrics, cause] = passes_->evaluate(
        [&] { return validation_.done() ? std::nullopt : std::optional(validation_.next()); });
    if (!std::isfinite(loss.total())) {
      dist::fail_together<Error>(
          "{}", NotFinite{loss.total(), cause}.describe("validation loss", when()));
    }
    loss.require_weight("validation");
    result.val_loss = loss.total();
    add_terms(result, "val_loss.", loss);
    for (const auto& [name, total] : metrics)
      result.metrics.set(name, total / validation_.samples());
  }

  static void add_terms(EpochResult& result, const std::string& prefix, const Losses& loss) {
    for (const auto& [name, mean] : loss.named_terms())
      result.metrics.set(prefix + name, scalar(mean, DType::float64));
  }

  std::string when() const {
    return fmt::format(" at step {}, in epoch {}", progress_.step, progress_.epoch);
  }

  void notify(Callback::Hook Callback::*hook) {
    for (const Callback& callback : options_.callbacks) {
      if (!(callback.*hook)) continue;
      const bool reads_on = callback.is_passive && hook == &Callback::on_step;
      const WindowStream::Pause pause = reads_on ? WindowStream::Pause() : batches_.pause();
      modes_.update();
      (callback.*hook)(progress_);
      // It has evaluated the model, and has not put it back.
      if (!role_.model.training()) modes_.restore();
    }
    agree();
  }

  /// What any rank asks for, all do.
  void agree() {
    if (const double minutes = options_.checkpoint.every_minutes; minutes > 0) {
      const std::chrono::duration<double, std::ratio<60>> interval(minutes);
      progress_.checkpoint |= std::chrono::steady_clock::now() - last_saved_ >= interval;
    }
    has_signal_ =
        progress_.interrupt || (options_.checkpoint.on_signal && SignalWatch::has_signal());
    if (role_.world.size() == 1) return;
    const std::vector<std::int32_t> own{progress_.stop, progress_.checkpoint, has_signal_};
    const auto all = role_.world.max(tensor(own)).to_vector<std::int32_t>();
    std::tie(progress_.stop, progress_.checkpoint, has_signal_) = std::tie(all[0], all[1], all[2]);
  }

  const Role& role_;
  const Dataset& data_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  Criterion criterion_;
  Batches batches_;
  Batches validation_;
  History history_;
  Progress progress_;
  std::unique_ptr<Passes> passes_;
  nn::Modes modes_{role_.model};
  Position position_;
  RunAverage average_;
  std::optional<Checkpoint> checkpoint_;
  std::chrono::steady_clock::time_point last_saved_ = std::chrono::steady_clock::now();
  /// The steps that a checkpoint had taken.
  std::int64_t first_step_ = 0;
  bool has_signal_ = false;
  /// Otherwise no rank can ask for anything then, and they need not meet to find that out.
  bool meets_each_step_;
};

optim::RunLength run_length_as(const Role& role, const Dataset& data, const TrainOptions& options) {
  return length_of(training_batches(role, data, options), options);
}

History train_as(const Role& role, const Dataset& data, const optim::Optimizer& optimizer,
                 const TrainOptions& options, const EncodedMetrics* encoded = nullptr) {
  return dist::guarded(role.world, [&] {
    // Loaders and callbacks run on each rank by itself.
    const ir::ReplicaScope alone(nullptr);
    std::optional<SignalWatch> signals;
    if (options.checkpoint.on_signal) signals.emplace(SignalWatch::Signals::all);
    Loop loop(role, data, optimizer, options, encoded);
    const TrainingScope training(role.model, options.precision);
    return loop.run();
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

History train_encoded(const nn::Module& model, const Dataset& data,
                      const optim::Optimizer& optimizer, const TrainOptions& options,
                      const EncodedMetrics& metrics) {
  return train_as(Role(model), data, optimizer, options, &metrics);
}

History train_encoded(const dist::Pipeline& pipeline, const Dataset& data,
                      const optim::Optimizer& optimizer, const TrainOptions& options,
                      const EncodedMetrics& metrics) {
  return train_as(Role(pipeline), data, optimizer, options, &metrics);
}

}  // namespace glia
