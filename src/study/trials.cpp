#include "study/trials.hpp"

#include <glia/text.hpp>

#include "dist/agreement.hpp"
#include "io/architecture.hpp"
#include "job/job_file.hpp"
#include "job/results.hpp"
#include "job/run_folder.hpp"
#include "study/slurm_array.hpp"
#include "study/sweep_folder.hpp"
#include "train/changes.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

namespace glia::study {
namespace {

/// As a file gives it back, so that it can be compared with one.
Config as_stored(const Config& config) { return config_from_json(to_json(config), ""); }

/// What must not change for the trials in a folder to be one sweep. A population's course depends
/// on all of its members, while other trials are known by their settings.
Config lasting_part(const Plan& plan) {
  Config part = io::without_keys(plan.job, {"checkpoint", "memory", "version"});
  return as_stored(plan.population ? part.set("sweep", plan.section) : part);
}

/// Streamed samples are split in blocks, whose size may follow the inputs and the machine's memory.
std::int64_t split_block(const job::Job& job) {
  const std::optional<Streaming>& streaming = job.training.streaming();
  const bool is_split = job::value_or(job.resolved, "validation", {}).contains("fraction");
  return streaming && is_split ? streaming->block : 0;
}
constexpr const char* split_block_key = "the block of streamed samples";

std::vector<std::string> validation_columns(const nn::Named<double>& scores) {
  std::vector<std::string> names{"val_loss"};
  for (const auto& [name, value] : scores) {
    if (name.starts_with("val_") && name != names[0]) names.push_back(name);
  }
  return names;
}

/// A misspelt name shows with the first metrics.
Callback stop_without(const std::string& column, const job::Job& job) {
  const auto look = [&](Progress& progress) {
    const std::vector<EpochResult>& epochs = progress.history.epochs;
    if (epochs.empty()) return;
    const auto names = validation_columns(job.scores(epochs.back().metrics));
    progress.stop |= std::ranges::count(names, column) == 0;
  };
  return {.on_epoch = look, .on_start = look, .is_passive = true};
}

void require_column(const Plan& plan, const nn::Named<double>& scores) {
  const std::vector<std::string> names = validation_columns(scores);
  if (std::ranges::count(names, plan.rank_by) > 0) return;
  job::value_or(plan.section, "rank_by", {})
      .refuse(fmt::format("a trial has no '{}' to rank by; {}", plan.rank_by,
                          suggest(plan.rank_by, names)));
}

}  // namespace

Trials::Trials(const Plan& swept, const SweepOptions& given)
    : plan(swept),
      options(given),
      runs_({.base = given.base,
             .resume = true,
             .device = given.device,
             .callbacks = given.callbacks,
             .on_signal = given.on_signal}) {
  if (options.follows_slurm_array && plan.population && slurm_array_size() > 1) {
    plan.section["population"].refuse(
        "a population's members wait for each other, and the tasks of a Slurm array may not run at "
        "the same time; use several MPI ranks");
  }
  require_same_sweep();
  const ArrayTask task = options.follows_slurm_array ? slurm_array_task(options.out) : ArrayTask();
  processes_ = task.count * options.ranks.size();
  process_ = task.position + task.count * options.ranks.rank();
  if (!options.ranks.is_root()) return;
  log(fmt::format("{} {}, ranked by {}", plan.trials.size(), plan.population ? "members" : "trials",
                  plan.rank_by));
  if (task.count > 1) log(fmt::format("this array task has 1 of {} shares of them", task.count));
}

/// Returns the identity of the trial's run, which covers the contents of its data.
Config Trials::rehearse(const Config& settings) {
  const job::Job job = runs_.rehearse(plan.job_with(settings));
  if (job.options.validation.size() == 0)
    plan.section.refuse("a sweep ranks its trials on validation data, and the job has none");
  is_streamed_ = job.training.streaming().has_value();
  return as_stored(Config(job.options.checkpoint.identity).set(split_block_key, split_block(job)));
}

/// Prepares trials until each listed value has been in one that could start. A value may fail
/// beside some others, as a width does beside a number of heads, but it must not fail beside all.
Config Trials::rehearse_values() {
  // Nothing stands for the values of a range, and "" for a value that has passed.
  std::map<std::pair<const SweptKey*, std::string>, std::string> faults;
  Config reference;
  for (const Config& settings : plan.trials) {
    if (reference != Config() && (is_streamed_ || runs_.has_signal())) return reference;
    std::vector<std::string*> doubted;
    for (const SweptKey& key : plan.keys) {
      const std::string value = key.is_list() ? to_string(settings[key.name]) : "";
      const auto [entry, is_new] = faults.try_emplace({&key, value});
      if (is_new || !entry->second.empty()) doubted.push_back(&entry->second);
    }
    if (doubted.empty()) continue;
    std::string fault;
    try {
      const Config identity = rehearse(settings);
      if (reference == Config()) reference = {{"settings", settings}, {"identity", identity}};
    } catch (const InputError& error) {
      fault = fmt::format("{}\nin the trial {}", error.what(), to_string(settings));
    }
    for (std::string* each : doubted) *each = fault;
  }
  for (const auto& [value, fault] : faults) {
    if (!fault.empty()) throw InputError(fault);
  }
  return reference;
}

void Trials::require_same_sweep() {
  const auto require_same = [&](const Config& before, const Config& now) {
    const std::string changes = describe_changes(before, now);
    if (changes.empty()) return;
    fail<InputError>("{} holds the trials of another job; give another folder with --out:\n{}",
                     options.out, changes);
  };
  Config record = read_record(options.out);
  if (record != Config()) require_same(record["job"], lasting_part(plan));
  Config own = rehearse_values();
  if (record == Config()) record = create_record(options.out, own.set("job", lasting_part(plan)));
  require_same(record["job"], lasting_part(plan));
  split_block_ = record["identity"].get<std::int64_t>(split_block_key);
  if (record["settings"] == as_stored(own["settings"]))
    return require_same(record["identity"], own["identity"]);
  // The first trial is another by now, and its paths have to start from the job file again.
  const Config settings = config_from_json(to_json(record["settings"]), plan.section.origin());
  require_same(record["identity"], rehearse(settings));
}

void Trials::run(Trial trial, const Config& description, const std::string& parent,
                 const std::function<void(job::Job&)>& adjust) {
  // Who takes over from whom must not depend on how often a population is started.
  const auto is_settled = [&] {
    read_result(trial);
    return trial.state == Trial::State::finished ||
           (trial.state == Trial::State::failed && plan.population);
  };
  if (runs_.has_signal() || is_settled()) return;
  std::optional<Claim> claim;
  try {
    claim.emplace(job::create_folder(trial.folder) + "/.trial", trial.folder, "it is left to that");
  } catch (const InputError& error) {
    if (plan.population || !std::filesystem::is_directory(trial.folder)) throw;
    return log(error.what());
  }
  if (is_settled()) return;
  remove_result(trial);
  log(fmt::format("trial {}: {}", trial.name, to_string(trial.settings)));
  trial.state = Trial::State::failed;
  try {
    const JobResult result = runs_.run(description, trial.folder, parent, [&](job::Job& job) {
      if (split_block(job) != split_block_) {
        fail(
            "it streams its data otherwise than the first trial, and so would split them "
            "otherwise; set `stream` in [data] to false, or give it a `block`");
      }
      job.options.callbacks.push_back(stop_without(plan.rank_by, job));
      if (adjust) adjust(job);
    });
    if (result.history.interrupted) return;
    trial.epoch = result.epoch;
    trial.scores = result.scores;
    trial.error = fmt::format("it has no finite {}", plan.rank_by);
  } catch (const std::exception& error) {
    trial.error = error.what();
  }
  if (trial.epoch > 0) require_column(plan, trial.scores);
  const double score = job::score_named(trial.scores, plan.rank_by);
  if (std::isfinite(score)) trial.state = Trial::State::finished;
  write_result(trial);
  log(std::isfinite(score) ? fmt::format("trial {}: {} {:#.5g} after epoch {}", trial.name,
                                         plan.rank_by, score, trial.epoch)
                           : fmt::format("trial {} has failed: {}", trial.name, trial.error));
}

bool Trials::meet() const { return dist::is_true_anywhere(options.ranks, runs_.has_signal()); }

SweepResult Trials::finish(const std::vector<Trial>& trials) const {
  const bool has_signal = meet();
  SweepResult result = options.ranks.is_root() ? write_ranking(options.out, trials, plan)
                                               : ranked_results(trials, plan);
  const bool is_short = std::ranges::count(result.trials, Trial::State::pending, &Trial::state) > 0;
  result.interrupted = dist::is_true_anywhere(options.ranks, has_signal && is_short);
  return result;
}

void Trials::log(const std::string& line) const {
  if (options.log) options.log(line);
}

}  // namespace glia::study
