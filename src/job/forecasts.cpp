#include "job/forecasts.hpp"

#include <glia/forecast.hpp>

#include "core/fail.hpp"
#include "data/windows.hpp"
#include "job/job_file.hpp"
#include "job/parts.hpp"
#include "job/selection.hpp"
#include "signature/rollout.hpp"

#include <bit>
#include <cmath>

namespace glia::job {
namespace {

std::vector<io::FileTimes> times_in_tables(const Samples& samples, const std::string& name) {
  std::vector<io::FileTimes> files;
  for (const io::FileCount& file : samples.targets[0].counts)
    files.push_back({file.origin, 1, file.sizes.numel(), {name}, {}, /*may_restart=*/true});
  if (io::is_axis_number(name)) return files;
  if (!samples.has(name)) {
    fail<InputError>(
        "{} has no column '{}'; name the column of the times as 'time' in [rollout], or set time = "
        "0 "
        "there if the rows are a step apart",
        samples.targets[0].path, name);
  }
  const Column column = samples.open_beside(name);
  io::Run rows{0, 0};
  for (io::FileTimes& file : files) {
    rows = {rows.end(), file.count};
    if (column.labels.empty()) {
      file.time.coordinates = column.rows(rows.indices()).to(DType::float64).to_vector<double>();
    } else {
      const auto first = column.labels.begin() + rows.first;
      file.time = io::dated_axis(name, {first, first + rows.size}, file.origin);
    }
  }
  return files;
}

std::vector<io::FileTimes> times_in_arrays(const Samples& samples, const std::string& name) {
  const Names dimensions = io::sample_dimensions(samples.grid[0]);
  if (!dimensions.empty() && dimensions.back() != name && !io::is_axis_number(name)) {
    fail<InputError>("{} has '{}' as its last sample dimension, and not the time '{}'",
                     samples.grid[0].origin, dimensions.back(), name);
  }
  return io::times_of(samples.grid);
}

/// Ends the trajectories wherever a variable changes. False, and does nothing, if that is always.
bool break_at_changes(std::vector<io::FileTimes>& files, const Samples& samples,
                      const std::string& name) {
  if (!samples.sources || !samples.has(name)) return true;
  const io::Keys keys = keys_of(samples, name);
  std::vector<std::pair<io::FileTimes*, std::int64_t>> changes;
  std::int64_t first = 0, times = 0;
  double last = 0;
  for (io::FileTimes& file : files) {
    if (file.trajectories * file.count == 0) continue;
    const auto values =
        keys.read(io::Run{first, file.count}.indices()).to(DType::float64).to_vector<double>();
    for (std::int64_t i = 0; i < file.count; last = values[i++]) {
      if (times++ > 0 && values[i] != last && !(std::isnan(values[i]) && std::isnan(last)))
        changes.emplace_back(&file, i);
    }
    first += file.trajectories * file.count;
  }
  if (times > 1 && std::ssize(changes) == times - 1) return false;
  for (const auto& [file, position] : changes) file->breaks.insert(position);
  return true;
}

}  // namespace

io::Timeline timeline_of(const Samples& samples, const Signature::Rollout& rollout,
                         const Names& sample_dims, const Config& split) {
  const Column& target = samples.targets[0];
  std::vector<io::FileTimes> files = target.is_in_table ? times_in_tables(samples, rollout.time)
                                                        : times_in_arrays(samples, rollout.time);
  for (const std::string& name : sample_dims) {
    if (!target.is_in_table || name == rollout.time || io::is_axis_number(name) ||
        break_at_changes(files, samples, name))
      continue;
    fail<InputError>("{}: '{}' changes with every row; sort the rows by it, and then by time",
                     target.path, name);
  }
  for (const char* part : {"validation", "test"}) {
    const Config group = value_or(value_or(split, part, {}), "group", false);
    if (group.kind() == Config::Kind::text && group != Config(rollout.time))
      break_at_changes(files, samples, group.as<std::string>());
  }
  return io::Timeline(files, rollout);
}

void visit_forecasts(const Predictor& predictor, const Samples& samples, std::int64_t steps,
                     const std::function<void(const Lead&)>& visit) {
  const std::shared_ptr<const Signature> model = predictor.signature();
  const Signature::Rollout& rollout = rollout_of(*model);
  const io::Windows windows(timeline_of(samples, rollout, model->outputs[0].sample_dims,
                                        value_or(model->training, split_key, {})),
                            rollout.history + steps, samples.kept);
  if (windows.size() == 0) {
    fail<InputError>("{}: a forecast of {} steps needs {} times in a row, but there are at most {}",
                     samples.targets[0].origin(), steps, windows.length(), windows.longest_run());
  }
  std::uint64_t bytes = 0;
  for (const Column& input : samples.inputs)
    bytes += rollout.history * input.field.shape.numel() * sizeof(double);
  std::optional<Forecast> forecast;
  for (const io::Run& part :
       io::cut_into({0, windows.size()}, io::samples_per_read(std::bit_ceil(bytes), 1))) {
    const std::vector<std::int64_t> indices = part.indices();
    const auto inputs_at = [&](const std::vector<std::int64_t>& times, bool of_state) {
      TensorMap inputs;
      for (std::size_t i = 0; i < model->inputs.size(); ++i) {
        if (is_state(*model, model->inputs[i]) != of_state) continue;
        inputs.set(model->inputs[i].name,
                   io::as_history(samples.inputs[i].rows(times), std::ssize(times) / part.size));
      }
      return inputs;
    };
    const TensorMap state =
        inputs_at(windows.samples(indices, {0, rollout.history}), /*of_state=*/true);
    forecast ? forecast->restart(state) : void(forecast.emplace(predictor, state));
    Lead lead{.samples = windows.samples(indices, {rollout.history - 1, 1})};
    for (const auto& [name, values] : state) lead.persistence.set(name, latest_of(*model, values));
    for (lead.step = 1; lead.step <= steps; ++lead.step) {
      lead.forcings = inputs_at(lead.samples, /*of_state=*/false);
      lead.predicted = forecast.value().step(lead.forcings);
      lead.samples = windows.samples(indices, {rollout.history - 1 + lead.step, 1});
      visit(lead);
    }
  }
}

}  // namespace glia::job
