#include "job/forecasts.hpp"

#include <glia/forecast.hpp>

#include "core/fail.hpp"
#include "data/windows.hpp"
#include "signature/rollout.hpp"

#include <bit>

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

}  // namespace

io::Timeline timeline_of(const Samples& samples, const Signature::Rollout& rollout) {
  if (samples.targets[0].is_in_table)
    return io::Timeline(times_in_tables(samples, rollout.time), rollout);
  const Names dimensions = io::sample_dimensions(samples.grid[0]);
  if (!dimensions.empty() && dimensions.back() != rollout.time &&
      !io::is_axis_number(rollout.time)) {
    fail<InputError>("{} has '{}' as its last sample dimension, and not the time '{}'",
                     samples.grid[0].origin, dimensions.back(), rollout.time);
  }
  return io::Timeline(io::times_of(samples.grid), rollout);
}

void visit_forecasts(const Predictor& predictor, const Samples& samples, std::int64_t steps,
                     const std::function<void(const Lead&)>& visit) {
  const std::shared_ptr<const Signature> model = predictor.signature();
  const Signature::Rollout& rollout = rollout_of(*model);
  const io::Windows windows(timeline_of(samples, rollout), rollout.history + steps, samples.kept);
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
      lead.predicted = forecast.value().step(inputs_at(lead.samples, /*of_state=*/false));
      lead.samples = windows.samples(indices, {rollout.history - 1 + lead.step, 1});
      visit(lead);
    }
  }
}

}  // namespace glia::job
