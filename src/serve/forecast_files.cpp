#include <glia/autodiff.hpp>
#include <glia/forecast.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "serve/forecast_writer.hpp"
#include "signature/rollout.hpp"

#include <algorithm>
#include <cmath>

namespace glia {
namespace serve {
namespace {

Tensor any_in_row(const Tensor& flags) { return max(flatten(unsqueeze(flags, -1), 1), 1); }

/// For each row, whether it has nothing but missing values.
Tensor is_blank_row(const Tensor& values) {
  return logical_not(any_in_row(logical_not(isnan(values.to(DType::float64)))));
}

/// The trajectories to which something has happened, and the first step at which it did.
class Mishaps {
 public:
  explicit Mishaps(std::int64_t trajectories) : is_hit_(trajectories) {}

  void add(const Tensor& flags, const io::Run& trajectories, std::int64_t step) {
    std::int64_t trajectory = trajectories.first;
    for (const bool flag : flags.read<bool>()) {
      if (flag && (first_step_ == 0 || step < first_step_)) first_step_ = step;
      if (flag) is_hit_[trajectory] = true;
      ++trajectory;
    }
  }

  std::int64_t report(const ForecastInputs& inputs, std::string_view what, Names& notes) const {
    const std::int64_t count = std::ranges::count(is_hit_, true);
    if (count == 0) return 0;
    notes.push_back(fmt::format("{} of {} trajectories {}, the first at {}", count, is_hit_.size(),
                                what, inputs.describe_step(first_step_)));
    return count;
  }

 private:
  std::vector<bool> is_hit_;
  std::int64_t first_step_ = 0;
};

class ForecastRun {
 public:
  ForecastRun(const Predictor& predictor, const Names& patterns, const ForecastOptions& options)
      : predictor_(predictor),
        model_(*predictor.signature()),
        steps_(options.steps),
        inputs_(model_, patterns, options),
        writer_(ForecastWriter::open(predictor.outputs(), inputs_, options)) {}

  ForecastReport run() {
    for (const io::Run& part : io::cut_into({0, count_}, part_size())) run_part(part);
    writer_->commit();
    ForecastReport report{.trajectories = count_, .start = inputs_.describe_start()};
    incomplete_.report(inputs_, "lack an input, and so are missing", report.notes);
    masked_.report(inputs_, "go on with an input that is wholly missing, and so masked",
                   report.notes);
    report.not_finite = not_finite_.report(inputs_, "stop being finite", report.notes);
    report.out_of_range =
        out_of_range_.report(inputs_, "leave the ranges of the training data", report.notes);
    for (const ForecastSource& source : inputs_.sources()) {
      if (source.is_of_one_moment && steps_ > 1)
        report.notes.push_back(source.origin + " has one time, and is held fixed for all steps");
      if (source.stride > 1) {
        report.notes.push_back(fmt::format(
            "{} has {} times in each step, of which the first is taken and not their mean",
            source.origin, source.stride));
      }
    }
    return report;
  }

 private:
  std::int64_t part_size() const {
    std::int64_t bytes = 0;
    for (const ForecastSource& source : inputs_.sources())
      bytes += source.found.shape.numel() * sizeof(double);
    return writer_->takes_parts() ? io::samples_per_read(bytes, 1) : count_;
  }

  void run_part(const io::Run& part) {
    const TensorMap state = inputs_.state(part);
    forecast_ ? forecast_->restart(state) : void(forecast_.emplace(predictor_, state));
    Tensor is_incomplete = with_gaps(zeros({part.size}, DType::boolean), state);
    Tensor is_lost = logical_not(zeros_like(is_incomplete));
    for (const auto& [name, values] : state)
      is_lost = logical_and(is_lost, is_blank_row(latest_of(model_, values)));
    is_incomplete = logical_or(is_incomplete, is_lost);
    note_masked(state, is_incomplete, part, 1);
    for (std::int64_t step = 1; step <= steps_; ++step) {
      const TensorMap forcings = inputs_.forcings(part, step - 1);
      is_incomplete = with_gaps(is_incomplete, forcings);
      note_masked(forcings, is_incomplete, part, step);
      TensorMap outputs;
      Tensor has_blown_up = zeros_like(is_incomplete);
      for (const auto& [name, values] : forecast_.value().step(forcings)) {
        Tensor is_missing =
            reshape(is_incomplete, with_batch_axis(Shape::filled(values.rank() - 1, 1), part.size));
        outputs.set(name, where(is_missing, NAN, values));
        if (!state.contains(name)) continue;
        is_missing = logical_or(is_missing, isnan(latest_of(model_, state[name])));
        has_blown_up = logical_or(
            has_blown_up, any_in_row(logical_not(logical_or(isfinite(values), is_missing))));
      }
      writer_->write(step, part, outputs);
      incomplete_.add(is_incomplete, part, step);
      not_finite_.add(has_blown_up, part, step);
      if (!model_.inputs[0].min.empty())
        out_of_range_.add(logical_not(logical_or(forecast_.value().in_range(), is_incomplete)),
                          part, step);
    }
  }

  void note_masked(const TensorMap& inputs, const Tensor& is_incomplete, const io::Run& part,
                   std::int64_t step) {
    if (model_.missing != Missing::mask) return;
    for (const auto& [name, values] : inputs)
      masked_.add(logical_and(is_blank_row(values), logical_not(is_incomplete)), part, step);
  }

  /// Adds the trajectories that training would have dropped for these inputs.
  Tensor with_gaps(Tensor flags, const TensorMap& inputs) const {
    for (const auto& [name, values] : inputs) {
      if (model_.missing == Missing::drop && is_floating(values.dtype()))
        flags = logical_or(flags, any_in_row(isnan(values)));
    }
    return flags;
  }

  const Predictor& predictor_;
  const Signature model_;
  const std::int64_t steps_;
  const ForecastInputs inputs_;
  const std::unique_ptr<ForecastWriter> writer_;
  const std::int64_t count_ = inputs_.leader().sizes.numel();
  std::optional<Forecast> forecast_;
  Mishaps incomplete_{count_}, masked_{count_}, not_finite_{count_}, out_of_range_{count_};
};

}  // namespace
}  // namespace serve

ForecastReport forecast_files(const Predictor& predictor, const std::vector<std::string>& inputs,
                              const ForecastOptions& options) {
  if (inputs.empty()) fail<InputError>("forecast_files: there are no input files");
  if (options.steps < 1)
    fail<InputError>("a forecast needs at least 1 step, not {}", options.steps);
  const NoGrad no_history;
  return serve::ForecastRun(predictor, inputs, options).run();
}

}  // namespace glia
