#include "study/sweep_folder.hpp"

#include <glia/text.hpp>

#include "core/fail.hpp"
#include "core/output_file.hpp"
#include "io/file.hpp"
#include "job/run_folder.hpp"
#include "study/ranking.hpp"

#include <cmath>
#include <filesystem>
#include <random>

namespace glia::study {
namespace {

namespace fs = std::filesystem;

constexpr const char* record_file = "sweep.json";
constexpr const char* ranking_file = "sweep.csv";
constexpr const char* result_file = "result.json";

Config json_if_present(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error) ? config_from_json(io::InputFile(path).read_rest(), path)
                                 : Config();
}

/// One that no other process has, on any machine.
fs::path draft_in(const fs::path& folder) {
  std::random_device entropy;
  return folder / fmt::format(".draft-{:08x}{:08x}", entropy(), entropy());
}

/// The link is a convenience, which some file systems cannot offer.
void link_best(const fs::path& folder, const Trial& best) {
  const fs::path link = folder / "best", draft = draft_in(folder);
  std::error_code error;
  if (fs::exists(link, error) && !fs::is_symlink(link, error)) return;
  if (best.state != Trial::State::finished) return void(fs::remove(link, error));
  fs::create_directory_symlink(fs::path(best.folder).lexically_relative(folder), draft, error);
  fs::rename(draft, link, error);
}

}  // namespace

Config read_record(const std::string& folder) {
  std::error_code error;
  // The record is written first, so it is looked for last.
  for (const char* file : {ranking_file, lineage_file}) {
    if (fs::exists(fs::path(folder) / file, error) &&
        !fs::exists(fs::path(folder) / record_file, error)) {
      fail<InputError>("{} holds a {} that no sweep wrote; give another folder with --out", folder,
                       file);
    }
  }
  return json_if_present(fs::path(folder) / record_file);
}

Config create_record(const std::string& folder, const Config& record) {
  const fs::path path = fs::path(job::create_folder(folder)) / record_file,
                 draft = draft_in(folder);
  io::write_file(draft, {to_json(record), "\n"});
  // Unlike a rename, a link replaces nothing.
  std::error_code error;
  fs::create_hard_link(draft, path, error);
  if (error && !fs::exists(path, error)) fs::rename(draft, path, error);
  fs::remove(draft, error);
  return read_record(folder);
}

void read_result(Trial& trial) {
  trial = {trial.name, trial.folder, trial.settings};
  const Config result = json_if_present(fs::path(trial.folder) / result_file);
  if (result == Config()) return;
  if (to_json(result["settings"]) != to_json(trial.settings))
    result.refuse(fmt::format("this is not the result of the trial {}", to_string(trial.settings)));
  trial.state = result.contains("error") ? Trial::State::failed : Trial::State::finished;
  trial.error = result.get("error", "");
  trial.epoch = result.get<std::int64_t>("epoch");
  for (const std::string& name : result["scores"].keys())
    trial.scores.emplace_back(name, result["scores"].get<double>(name));
}

void write_result(const Trial& trial) {
  Config scores = Config::table();
  for (const auto& [name, value] : trial.scores) {
    if (std::isfinite(value)) scores.set(name, value);
  }
  Config result{{"settings", trial.settings}, {"epoch", trial.epoch}, {"scores", scores}};
  if (trial.state == Trial::State::failed) result.set("error", printable(trial.error));
  io::write_file(fs::path(trial.folder) / result_file, {to_json(result), "\n"});
}

void remove_result(const Trial& trial) {
  std::error_code error;
  fs::remove(fs::path(trial.folder) / result_file, error);
}

SweepResult ranked_results(std::vector<Trial> trials, const Plan& plan) {
  for (Trial& trial : trials) read_result(trial);
  SweepResult result;
  for (const std::size_t i : ranking_of(trials, plan))
    result.trials.push_back(std::move(trials[i]));
  result.table = ranked_table(result.trials, plan);
  return result;
}

SweepResult write_ranking(const std::string& folder, const std::vector<Trial>& trials,
                          const Plan& plan) {
  // Another process may finish a trial, and write a newer ranking, just before this one writes.
  for (std::string written;;) {
    SweepResult result = ranked_results(trials, plan);
    const std::string csv = ranked_csv(result.trials, plan);
    if (csv == written) return result;
    io::write_file(fs::path(folder) / ranking_file, {written = csv});
    link_best(folder, result.trials[0]);
  }
}

}  // namespace glia::study
