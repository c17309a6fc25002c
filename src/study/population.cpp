// Each round of each member is a run of its own, which starts from the checkpoint of its parent in
// the round before. No finished round changes, so any can be taken up again, on any rank.
#include <glia/text.hpp>

#include "core/fail.hpp"
#include "core/output_file.hpp"
#include "io/architecture.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "job/job_file.hpp"
#include "job/results.hpp"
#include "job/run_folder.hpp"
#include "study/ranking.hpp"
#include "study/sweep_folder.hpp"
#include "study/trials.hpp"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <thread>

namespace glia::study {
namespace {

/// Makes the parent's checkpoint this job's own. The weights, the optimizer's state and the history
/// stay, and the settings become the job's.
void inherit_checkpoint(const std::string& parent, const job::Job& job) {
  const TrainOptions& options = job.options;
  if (parent.empty() || std::filesystem::exists(options.checkpoint.path)) return;
  const optim::Optimizer& optimizer = job.optimizer.value();
  const auto seed = static_cast<std::int64_t>(options.seed.value_or(0));
  Archive archive = io::read_model_archive(parent);
  Config run = io::stored_config(archive, io::checkpoint_key, parent);
  run.set("identity", options.checkpoint.identity).set("optimizer", optimizer.config());
  run.set("model", io::without_keys(job.architecture(), {"signature"}));
  run.set("options", Config(run["options"]).set("clip_norm", options.clip_norm).set("seed", seed));
  archive.set_text(io::checkpoint_key, to_json(run));
  archive.put(fmt::format("{}seed", io::training_prefix), seed);
  // With these, a resume would refuse another schedule or other groups.
  std::erase_if(archive.texts, [](const auto& text) { return text.first == "glia.rates"; });
  for (const auto& [name, fresh] : optimizer.state()) {
    const std::string stored = std::string(io::optimizer_prefix) + name;
    if (is_within(name, "lr") || !archive.tensors.contains(stored)) archive.put(stored, fresh);
  }
  save(archive, options.checkpoint.path);
}

/// Unlike fewer `epochs`, this leaves a schedule the length of the whole run.
Callback pause_after(std::int64_t epoch) {
  const auto pause = [epoch](Progress& progress) {
    progress.stop |= std::ssize(progress.history.epochs) >= epoch;
  };
  return {.on_epoch = pause, .on_start = pause, .is_passive = true};
}

class Evolution {
 public:
  Evolution(Trials& trials, const Population& rules)
      : trials_(trials), plan_(trials.plan), rules_(rules) {
    for (const Config& settings : plan_.trials)
      members_.push_back({std::to_string(members_.size()), "", settings});
  }

  SweepResult run() && {
    for (;;) {
      train_round();
      if (trials_.meet()) return after_signal();
      await_results();
      record_round();
      const auto failed = std::ranges::count(members_, Trial::State::failed, &Trial::state);
      if (epoch_ == last_epoch_ || failed == std::ssize(members_)) return trials_.finish(members_);
      select(failed);
    }
  }

 private:
  void train_round() {
    epoch_ = std::min(epoch_ + rules_.every_epochs, last_epoch_);
    const std::filesystem::path round =
        std::filesystem::path(trials_.options.out) /
        (epoch_ == last_epoch_ ? "trials" : fmt::format("rounds/{}", epoch_));
    for (std::size_t i = 0; i < members_.size(); ++i) {
      members_[i].folder = round / members_[i].name;
      if (!trials_.is_own(i)) continue;
      const std::int64_t seed = job::run_seed_of(plan_.job["train"]) + i;
      const Config description =
          job::with_setting(plan_.job_with(members_[i].settings), "train.run_seed", seed);
      const std::string parent =
          elders_.empty() ? "" : job::RunFolder::checkpoint_in(elders_[parents_[i]].folder);
      trials_.run(members_[i], description, parent, [&](job::Job& job) {
        inherit_checkpoint(parent, job);
        job.options.callbacks.push_back(pause_after(epoch_));
      });
    }
  }

  /// All members may have just finished a round, with more rounds to come.
  SweepResult after_signal() const {
    SweepResult result = trials_.finish(members_);
    result.interrupted |= epoch_ < last_epoch_;
    return result;
  }

  /// A network file system may take a while to show what another machine has written.
  void await_results() {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 90s;
    for (Trial& member : members_) {
      for (read_result(member); member.state == Trial::State::pending; read_result(member)) {
        if (std::chrono::steady_clock::now() > deadline)
          fail("{} has no result; all ranks must see the same folder", member.folder);
        std::this_thread::sleep_for(200ms);
      }
    }
  }

  void record_round() {
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Trial& member = members_[i];
      const double score = job::score_named(member.scores, plan_.rank_by);
      lineage_ += fmt::format(
          "{},{},{}{},{}\n", epoch_, i, elders_.empty() ? "" : std::to_string(parents_[i]),
          csv_settings(plan_, &member.settings),
          member.state == Trial::State::finished ? fmt::format("{}", score) : "");
    }
    if (!trials_.options.ranks.is_root()) return;
    io::write_file(std::filesystem::path(trials_.options.out) / lineage_file, {lineage_});
    // If all have failed, the round before has the only weights that are left.
    if (std::ranges::count(members_, Trial::State::finished, &Trial::state) == 0) return;
    for (const Trial& elder : elders_) job::RunFolder::remove_weights(elder.folder);
  }

  /// The weakest members, and all that have failed, each take over from one of the strongest.
  void select(std::int64_t failed) {
    const std::vector<std::size_t> order = ranking_of(members_, plan_);
    const std::int64_t count = std::ssize(members_);
    const auto share = std::max<std::int64_t>(rules_.replace * count + 1e-9, 1);
    elders_ = members_;
    parents_.resize(count);
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const std::size_t weak : std::span(order).last(std::max(share, failed))) {
      const Generator luck = plan_.generator_for(fmt::format("member {} after {}", weak, epoch_));
      parents_[weak] =
          order[luck.integers(0, std::min(share, count - failed), {}).item<std::int64_t>()];
      const Config& strong = elders_[parents_[weak]].settings;
      for (const SweptKey& key : plan_.keys)
        members_[weak].settings.set(key.name, key.perturb(strong[key.name], rules_.perturb, luck));
    }
  }

  Trials& trials_;
  const Plan& plan_;
  const Population& rules_;
  const std::int64_t last_epoch_ = plan_.job["train"].get<std::int64_t>("epochs");
  /// The one with which this round ends.
  std::int64_t epoch_ = 0;
  /// In this round and in the one before.
  std::vector<Trial> members_, elders_;
  /// For each member, the elder that it goes on from.
  std::vector<std::size_t> parents_;
  std::string lineage_ =
      fmt::format("epoch,member,parent{},{}\n", csv_settings(plan_), io::csv_field(plan_.rank_by));
};

}  // namespace

SweepResult run_population(Trials& trials) {
  return Evolution(trials, trials.plan.population.value()).run();
}

}  // namespace glia::study
