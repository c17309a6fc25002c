#include "core/fail.hpp"
#include "nn/mode_scope.hpp"
#include "train/passes.hpp"

#include <glia/autodiff.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>

namespace glia {
namespace {

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

/// Adds the time for which it lives to a total.
class Timed {
 public:
  explicit Timed(double& seconds) : seconds_(seconds) {}
  ~Timed() { seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  using Clock = std::chrono::steady_clock;
  double& seconds_;
  Clock::time_point start_ = Clock::now();
};

std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count - 1) / size + 1; }

/// Batch norm cannot train on one sample, so a lone last one joins the batch before it.
std::int64_t count_batches(const nn::Module& model, std::int64_t samples, std::int64_t batch_size) {
  const auto is_batch_norm = [](const auto& named) { return named.second.type() == "batch_norm"; };
  const bool joins_last = samples > 1 && samples % batch_size == 1 &&
                          std::ranges::any_of(model.named_modules(), is_batch_norm);
  return divide_up(samples, batch_size) - (joins_last ? 1 : 0);
}

/// One pass over a data set, in batches. The last takes all samples that are left.
class Batches {
 public:
  Batches(const Dataset& data, std::vector<std::int64_t> order, std::int64_t size,
          std::int64_t count)
      : data_(data), order_(std::move(order)), size_(size), count_(count) {}

  bool done() const { return taken_ == count_; }

  SizedBatch next() {
    Dataset::Indices indices = std::span(order_).subspan(taken_++ * size_);
    if (!done()) indices = indices.first(size_);
    return {data_.batch(indices), std::ssize(indices)};
  }

 private:
  const Dataset& data_;
  std::vector<std::int64_t> order_;
  std::int64_t size_;
  std::int64_t count_;
  std::int64_t taken_ = 0;
};

std::vector<std::int64_t> in_order(std::int64_t size) {
  std::vector<std::int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

class Trainer {
 public:
  Trainer(const nn::Module& model, const Dataset& data, const optim::Optimizer& optimizer,
          const TrainOptions& options)
      : data_(data),
        options_(options),
        progress_{model, history_, run_length(model, data, options)},
        passes_(model, optimizer, options),
        seed_(options.seed ? *options.seed : randint(0, 1LL << 53, {}).item<std::int64_t>()) {}

  History run() {
    while (!finished()) {
      ++progress_.epoch;
      EpochResult result{train_epoch()};
      if (options_.validation.size() > 0) validate(result);
      history_.epochs.push_back(std::move(result));
      notify(&Callback::on_epoch);
    }
    notify(&Callback::on_end);
    return std::move(history_);
  }

 private:
  bool finished() const { return progress_.stop || progress_.step == progress_.length.total_steps; }

  /// It depends on the seed and the epoch alone, so any epoch's can be made again.
  std::vector<std::int64_t> sample_order() const {
    if (!options_.shuffle) return in_order(data_.size());
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const Generator generator(seed_ + golden_ratio * progress_.epoch);
    return generator.permutation(data_.size()).to_vector<std::int64_t>();
  }

  double train_epoch() {
    Batches batches(data_, sample_order(), options_.batch_size,
                    count_batches(progress_.model, data_.size(), options_.batch_size));
    std::vector<SizedBatch> group;
    WeightedMean epoch_loss;
    while (!batches.done() && !finished()) {
      load(batches, group);
      const WeightedMean loss = step(group);
      epoch_loss.add(loss.value(), loss.weight);
      notify(&Callback::on_step);
    }
    return epoch_loss.value();
  }

  void load(Batches& batches, std::vector<SizedBatch>& group) {
    const Timed timed(history_.timing.loading);
    group.clear();
    while (!batches.done() && std::ssize(group) < options_.accumulate) {
      group.push_back(batches.next());
      history_.timing.samples += group.back().samples;
    }
  }

  WeightedMean step(const std::vector<SizedBatch>& group) {
    const Timed timed(history_.timing.compute);
    ++progress_.step;
    const WeightedMean loss = passes_.step(group);
    require_finite(loss.sum, "loss");
    history_.batch_losses.push_back(loss.value());
    history_.timing.flops = passes_.flops();
    return loss;
  }

  void validate(EpochResult& result) {
    const Timed timed(history_.timing.validation);
    const ModeScope mode(progress_.model, nn::Mode::inference);
    const std::int64_t size = options_.validation.size();
    Batches batches(options_.validation, in_order(size), options_.batch_size,
                    divide_up(size, options_.batch_size));
    WeightedMean loss;
    TensorMap sums;
    while (!batches.done()) {
      const SizedBatch batch = batches.next();
      for (const auto& [name, mean] : passes_.evaluate(batch, loss)) {
        const Tensor sum = detach(mean).to(DType::float64) * batch.samples;
        sums.set(name, sums.contains(name) ? sums[name] + sum : sum);
      }
    }
    require_finite(loss.sum, "validation loss");
    result.val_loss = loss.value();
    for (const auto& [name, sum] : sums) result.metrics.set(name, sum / size);
  }

  void require_finite(double loss, std::string_view what) const {
    if (std::isfinite(loss)) return;
    fail("the {} is {} at step {}, in epoch {}; a lower learning rate or clip_norm may help", what,
         std::isnan(loss) ? "NaN" : "infinite", progress_.step, progress_.epoch);
  }

  void notify(Callback::Hook Callback::*hook) {
    for (const Callback& callback : options_.callbacks) {
      if (callback.*hook) (callback.*hook)(progress_);
    }
  }

  const Dataset& data_;
  const TrainOptions& options_;
  History history_;
  Progress progress_;
  Passes passes_;
  std::uint64_t seed_;
};

void require_at_least(double least, double value, std::string_view name) {
  if (!(value >= least)) fail("train: {} must be at least {}, not {}", name, least, value);
}

}  // namespace

optim::RunLength run_length(const nn::Module& model, const Dataset& data,
                            const TrainOptions& options) {
  require_at_least(1, data.size(), "the number of samples");
  require_at_least(1, options.batch_size, "batch_size");
  require_at_least(1, options.accumulate, "accumulate");
  require_at_least(0, options.epochs, "epochs");
  require_at_least(0, options.steps, "steps");
  const std::int64_t per_epoch =
      divide_up(count_batches(model, data.size(), options.batch_size), options.accumulate);
  const std::int64_t epochs = options.epochs > 0  ? options.epochs
                              : options.steps > 0 ? no_limit
                                                  : 1;
  const std::int64_t by_epochs = std::min(epochs, no_limit / per_epoch) * per_epoch;
  return {per_epoch, options.steps > 0 ? std::min(options.steps, by_epochs) : by_epochs};
}

History train(const nn::Module& model, const Dataset& data, const optim::Optimizer& optimizer,
              const TrainOptions& options) {
  require_at_least(0, options.clip_norm, "clip_norm");
  if (options.clip_norm > 0 && optimizer.needs_objective()) {
    fail<InputError>("train: {} needs the true gradients, so it cannot go with clip_norm",
                     optimizer.type());
  }
  Trainer trainer(model, data, optimizer, options);
  if (options.schedule) optimizer.set_schedule(*options.schedule);
  const ContextScope context(model.context());
  const ModeScope mode(model, nn::Mode::training);
  const GradMode history(true);
  const PrecisionScope precision(options.precision.value_or(PrecisionScope::current()));
  return trainer.run();
}

}  // namespace glia
