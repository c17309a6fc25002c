#include "serve/forecast_inputs.hpp"

#include <glia/ops.hpp>

#include "io/blame.hpp"
#include "signature/port_codec.hpp"
#include "signature/rollout.hpp"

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
  if (is_given) fail<InputError>("{} has no time {}; {}", leader().origin, text, extent_of(clock_));
  fail<InputError>("{} has no {} times in a row, which the model takes as its history",
                   leader().origin, rollout_.history);
}

void ForecastInputs::locate(ForecastSource& source, double time, std::int64_t steps) const {
  const io::Timeline own(source.times, rollout_);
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
    fail<InputError>("{} has no time {}; {}", source.origin, clock_.describe(time), extent_of(own));
  source.stretch = *found;
  const io::FileTimes& file = source.times[found->first_file()];
  if (!io::have_same_trajectories(file, source.times[0])) {
    fail<InputError>("{} has other trajectories than {}; forecast from each by itself", file.origin,
                     source.origin);
  }
  if (is_state(model_, source.wanted)) {
    if (source.start + 1 >= rollout_.history) return;
    fail<InputError>("{} has {} times in a row up to {}, but the model takes a history of {}",
                     source.origin, source.start + 1, clock_.describe(time), rollout_.history);
  }
  if (found->length() - source.start >= steps) return;
  fail<InputError>("{} runs out after the time {}, so it drives {} steps from {}, not {}",
                   source.origin, own.describe(found->times.back()), found->length() - source.start,
                   clock_.describe(time), steps);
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
    if (!source.times.empty()) sample = source.stretch.sample(sample, source.start + step);
  }
  const Tensor values = source.gather(samples);
  const std::string origin =
      source.times.empty()
          ? source.origin
          : fmt::format(
                "{} at the time {}", source.origin,
                clock_.describe(clock_.after(leader().stretch.times[leader().start], step)));
  return io::blaming(origin, [&] {
    require_valid(field, values, model_.missing != Missing::error, trajectories.first);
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
