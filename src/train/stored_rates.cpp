#include "train/stored_rates.hpp"

#include <glia/text.hpp>

#include "core/fail.hpp"
#include "io/architecture.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "optim/method.hpp"
#include "train/changes.hpp"

#include <algorithm>

namespace glia {
namespace {

// Checkpoints of format 1 lack these texts.
constexpr std::string_view rates_key = "glia.rates";
/// Only if a callback has replaced the first schedule.
constexpr std::string_view later_schedule_key = "glia.later_schedule";

/// A schedule that is code shows by its rates within so many steps.
Config describe_schedule(const std::optional<optim::Schedule>& given,
                         const optim::Optimizer& optimizer, std::int64_t steps) {
  const optim::Schedule schedule = given.value_or(optim::Schedule::constant());
  if (const Config& options = schedule.config(); options != Config()) {
    return {{"schedule",
             options.contains("spans_run") ? io::without_keys(options, {"t_max"}) : options}};
  }
  Config samples;
  const auto lr = optimizer.config().get<double>("lr");
  for (std::int64_t t = 0; t < steps; t += std::clamp<std::int64_t>(steps - 1 - t, 1, 1 + t / 2))
    samples.set(fmt::format("at step {}", t), fmt::format("{:.6g}", schedule(lr, t)));
  return {{"schedule", samples}, {"steps", steps}};
}

bool has_schedule(const optim::Optimizer& optimizer, const Config& description) {
  const auto steps = description.get<std::int64_t>("steps", 0);
  return describe_schedule(optimizer.schedule(), optimizer, steps) == description;
}

}  // namespace

StoredRates::StoredRates(const optim::Optimizer& optimizer, const TrainOptions& options)
    : optimizer_(optimizer),
      options_(options),
      first_schedule_(options.schedule ? options.schedule : optimizer.schedule()) {}

void StoredRates::save(Archive& archive, const optim::RunLength& length,
                       std::int64_t steps_done) const {
  archive.set_text(rates_key, to_json(describe(length.total_steps)));
  const std::int64_t earlier_steps = optimizer_.step_count() - steps_done;
  const Config later = describe_schedule(optimizer_.schedule(), optimizer_, length.total_steps);
  const std::optional<optim::Schedule> first =
      options_.schedule ? options_.schedule->starting_at(std::max<std::int64_t>(earlier_steps, 0))
                        : first_schedule_;
  if (later != describe_schedule(first, optimizer_, length.total_steps))
    archive.set_text(later_schedule_key, to_json(later));
}

Config StoredRates::describe(std::int64_t steps) const {
  Config rates = describe_schedule(first_schedule_, optimizer_, steps);
  const Config method = optim::Method::of(optimizer_).describe();
  if (const Config* groups = method.find("groups")) rates.set("groups", *groups);
  return rates;
}

void StoredRates::require_same(const Archive& archive) const {
  Config rates = io::stored_config(archive, rates_key, options_.checkpoint.path);
  if (rates == Config()) return;
  Config now = describe(rates.get<std::int64_t>("steps", 0));
  // A program may start as its callbacks had left things.
  const Config later = io::stored_config(archive, later_schedule_key, options_.checkpoint.path);
  if (!options_.schedule && has_schedule(optimizer_, later)) {
    for (Config* each : {&rates, &now}) *each = io::without_keys(*each, {"schedule", "steps"});
  }
  const std::string changes = describe_changes(rates, now);
  if (!changes.empty()) fail("cannot resume, because the run has changed:\n{}", changes);
}

void StoredRates::restore_schedule(const Archive& archive) const {
  const std::string& path = options_.checkpoint.path;
  const Config later = io::stored_config(archive, later_schedule_key, path);
  if (later == Config() || has_schedule(optimizer_, later)) return;
  const Config description = io::stored_config(archive, io::optimizer_key, path);
  const Config* stored = description.find("schedule");
  if (stored != nullptr && *stored == optim::code_schedule) {
    fail(
        "cannot resume, because a callback had set a schedule that is code, which a file cannot "
        "hold; set it again in `on_start`");
  }
  optim::Method::of(optimizer_)
      .set_schedule(stored != nullptr ? std::optional(optim::Schedule::from_config(*stored))
                                      : std::nullopt);
}

}  // namespace glia
