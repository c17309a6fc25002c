#include "serve/forecast_inputs.hpp"

#include <glia/ops.hpp>

#include "data/places.hpp"
#include "io/blame.hpp"
#include "signature/port_codec.hpp"
#include "signature/rollout.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>

namespace glia::serve {
namespace {

/// Which of a source's own trajectories serves one of the state's.
std::int64_t own_trajectory(const ForecastSource& source, const ForecastSource& state,
                            std::int64_t trajectory) {
  std::int64_t own = 0;
  for (std::size_t i = 0; i < source.others.size(); ++i)
    own = own * source.sizes[i] + state.position_along(source.twin_axis(i, state), trajectory);
  return own;
}

std::string extent_of(const io::Timeline& timeline) {
  const std::vector<io::Stretch>& all = timeline.stretches();
  if (all.empty()) return "it has no times";
  return fmt::format("its times run from {} to {}", timeline.describe(all[0].times[0]),
                     timeline.describe(all.back().times.back()));
}

/// For what concerns all its files.
std::string origin_of_all(const ForecastSource& source) {
  if (source.times.size() < 2) return source.origin;
  return fmt::format("{} (with the other files up to {})", source.origin,
                     source.times.back().origin);
}

/// How many steps of a finer series make one of the model's, or else 1.
std::int64_t stride_in(const std::vector<io::FileTimes>& times,
                       const Signature::Rollout& model) try {
  const io::Timeline own(times);
  if (own.step() == 0 || own.step_units() == "months" || model.units == "months") return 1;
  const double own_unit = seconds_in(own.step_units()), unit = seconds_in(model.units);
  const double ratio = model.step / own.step() * (own_unit > 0 && unit > 0 ? unit / own_unit : 1);
  const bool is_whole = ratio > 1 && std::abs(ratio - std::round(ratio)) < 1e-3 * ratio;
  return is_whole ? std::llround(ratio) : 1;
} catch (const InputError&) {
  // With the model's step, it is refused again or passes.
  return 1;
}

}  // namespace

ForecastInputs::ForecastInputs(const Signature& model, const Names& patterns,
                               const ForecastOptions& options)
    : model_(model),
      rollout_(rollout_of(model)),
      sources_(open_forecast_sources(model, patterns, options)),
      clock_(leader().times, rollout_) {
  const double time = initial_time(options.start);
  for (ForecastSource& source : sources_) {
    if (!source.times.empty()) locate(source, time, options.steps);
    if (!source.moment.empty() && clock_.has_times()) require_moment(source, time);
  }
  list_times(time, options.steps);
  for (const ForecastSource& source : sources_) {
    if (source.gather || is_dated()) continue;
    fail<InputError>("{} has no coordinates of '{}', which the model takes as an input",
                     leader().origin, rollout_.time);
  }
}

double ForecastInputs::initial_time(const std::string& text) const {
  const std::vector<io::Stretch>& stretches = clock_.stretches();
  if (text == "last" && !stretches.empty()) return stretches.back().times.back();
  const bool is_given = !text.empty() && text != "last";
  const auto [least, most] =
      is_given ? io::blaming(leader().origin, [&] { return clock_.span_of(text); })
               : std::pair(-HUGE_VAL, HUGE_VAL);
  for (const io::Stretch& stretch : stretches) {
    const auto found = std::ranges::lower_bound(stretch.times, least) +
                       (is_given ? 0 : std::min(stretch.length(), rollout_.history - 1));
    if (found != stretch.times.end() && *found <= most) return *found;
  }
  if (is_given)
    fail<InputError>("{} has no time {}; {}", origin_of_all(leader()), text, extent_of(clock_));
  fail<InputError>("{} has no {} times in a row, which the model takes as its history",
                   leader().origin, rollout_.history);
}

void ForecastInputs::locate(ForecastSource& source, double time, std::int64_t steps) const {
  if (clock_.has_times() && !is_state(model_, source.wanted))
    source.stride = stride_in(source.times, rollout_);
  Signature::Rollout finer = rollout_;
  finer.step /= source.stride;
  const io::Timeline own(source.times, finer);
  if (own.has_times() != clock_.has_times() &&
      (own.stretches().size() != 1 || clock_.stretches().size() != 1 ||
       own.stretches()[0].length() != clock_.stretches()[0].length())) {
    fail<InputError>(
        "{} has no coordinates of '{}', but {} has, and their lengths do not show which times "
        "belong together; give both their times",
        (own.has_times() ? leader() : source).origin, rollout_.time,
        (own.has_times() ? source : leader()).origin);
  }
  const Signature::Axis& axis = own.axis();
  const bool converts = own.has_times() && clock_.has_times();
  const double wanted =
      converts ? io::blaming(source.origin,
                             [&] { return clock_.time_in(axis.units, axis.calendar, time); })
               : time;
  const bool goes_by_time = converts || &source == &leader();
  const io::Stretch* found = nullptr;
  for (const io::Stretch& stretch : own.stretches()) {
    const std::int64_t start =
        goes_by_time ? std::ranges::lower_bound(stretch.times, wanted - own.tolerance(wanted)) -
                           stretch.times.begin()
                     : leader().start;
    if (start >= stretch.length() ||
        (goes_by_time && stretch.times[start] > wanted + own.tolerance(wanted)))
      continue;
    if (found != nullptr) {
      fail<InputError>(
          "{} and {} are separate runs that both have the time {}; forecast from each by itself",
          source.times[found->first_file()].origin, source.times[stretch.first_file()].origin,
          clock_.describe(time));
    }
    std::tie(found, source.start) = std::pair(&stretch, start);
  }
  if (found == nullptr)
    fail<InputError>("{} has no time {}; {}", origin_of_all(source), clock_.describe(time),
                     extent_of(own));
  source.stretch = *found;
  const io::FileTimes& file = source.times[found->first_file()];
  if (!io::have_same_trajectories(file, source.times[0])) {
    fail<InputError>("{} has other trajectories than {}; forecast from each by itself", file.origin,
                     source.origin);
  }
  if (is_state(model_, source.wanted)) {
    if (source.start + 1 >= rollout_.history) return;
    fail<InputError>("{} has {} time{} in a row up to {}, but the model takes a history of {}",
                     file.origin, source.start + 1, source.start == 0 ? "" : "s",
                     clock_.describe(time), rollout_.history);
  }
  const std::int64_t driven = (found->length() - source.start - 1) / source.stride + 1;
  if (driven >= steps) return;
  fail<InputError>("{} runs out after the time {}, so it drives {} step{} from {}, not {}",
                   source.times[found->last_file()].origin, own.describe(found->times.back()),
                   driven, driven == 1 ? "" : "s", clock_.describe(time), steps);
}

void ForecastInputs::require_moment(const ForecastSource& source, double time) const {
  const io::Timeline own(source.moment, rollout_);
  const double stored = own.stretches().at(0).times.at(0);
  const double wanted = io::blaming(
      source.origin, [&] { return clock_.time_in(own.axis().units, own.axis().calendar, time); });
  if (std::abs(stored - wanted) <= own.tolerance(wanted)) return;
  fail<InputError>(
      "{} has no time {}, but only {}; if it holds at all times, take '{}' out of its file",
      source.origin, clock_.describe(time), own.describe(stored), rollout_.time);
}

void ForecastInputs::list_times(double time, std::int64_t steps) {
  times_ = is_dated() ? clock_.axis() : Signature::Axis{"step"};
  const std::span<const double> stored = std::span(leader().stretch.times).subspan(leader().start);
  for (std::int64_t step = 0; step <= steps; ++step) {
    // The files' own times line up with theirs to the last bit.
    times_.coordinates.push_back(!is_dated()                 ? step
                                 : step < std::ssize(stored) ? stored[step]
                                                             : clock_.after(time, step));
  }
}

std::string ForecastInputs::describe_step(std::int64_t step) const {
  if (!is_dated()) return fmt::format("step {}", step);
  return fmt::format("step {} ({})", step, clock_.describe(times_.coordinates[step]));
}

Tensor ForecastInputs::read(const ForecastSource& source, const io::Run& trajectories,
                            std::int64_t step) const {
  const Field& field = source.wanted;
  if (!source.gather) {
    const double time = clock_.time_in(field.units, field.calendar, times_.coordinates[step]);
    return full({trajectories.size}, time, DType::float64);
  }
  std::vector<std::int64_t> samples = trajectories.indices();
  for (std::int64_t& sample : samples) {
    sample = own_trajectory(source, leader(), sample);
    if (!source.times.empty())
      sample = source.stretch.sample(sample, source.start + step * source.stride);
  }
  const Tensor values = source.gather(samples);
  const std::optional<InvalidValue> invalid =
      find_invalid(field, values, model_.missing != Missing::error);
  if (invalid && !source.counts.empty()) {
    const std::int64_t width = values.numel() / trajectories.size;
    fail<InputError>("{} holds {}, {}",
                     io::place_of(source.counts, source.found, samples[invalid->position / width],
                                  invalid->position % width),
                     invalid->value, invalid->reason);
  }
  const std::string origin =
      source.times.empty()
          ? source.origin
          : fmt::format(
                "{} at the time {}", source.origin,
                clock_.describe(clock_.after(leader().stretch.times[leader().start], step)));
  return io::blaming(origin, [&] {
    if (invalid) require_valid(field, values, model_.missing != Missing::error, trajectories.first);
    return shaped_as(values, field.shape, field, field.name);
  });
}

TensorMap ForecastInputs::state(const io::Run& trajectories) const {
  TensorMap state;
  for (const ForecastSource& source : sources_) {
    if (!is_state(model_, source.wanted)) continue;
    std::vector<Tensor> times;
    for (std::int64_t step = 1 - rollout_.history; step <= 0; ++step)
      times.push_back(read(source, trajectories, step));
    state.set(source.wanted.name, times.size() > 1 ? stack(times, 1) : times[0]);
  }
  return state;
}

TensorMap ForecastInputs::forcings(const io::Run& trajectories, std::int64_t step) const {
  TensorMap forcings;
  for (const ForecastSource& source : sources_) {
    if (!is_state(model_, source.wanted))
      forcings.set(source.wanted.name, read(source, trajectories, step));
  }
  return forcings;
}

}  // namespace glia::serve
