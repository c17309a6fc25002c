#include <glia/nn/ensemble.hpp>

#include "io/architecture.hpp"
#include "io/text.hpp"
#include "job/job_file.hpp"
#include "job/run.hpp"
#include "job/run_folder.hpp"

#include <algorithm>
#include <filesystem>

namespace glia::job {
namespace {

std::string member_folder(const std::string& run, std::int64_t member) {
  return run.empty() ? run : fmt::format("{}/members/{}", run, member);
}

/// Members differ in `run_seed` alone, unless each goes on from its like in an earlier ensemble.
Config member_job(Config job, std::int64_t member, const std::string& base) {
  if (member > 0) {
    const std::int64_t seed = run_seed_of(job["train"]) + member;
    job = with_setting(job, "train.run_seed", Config(seed).set_origin(job["train"].origin()));
  }
  const Config from = value_or(value_or(job, "model", {}), "from", {});
  if (from.kind() != Config::Kind::text) return job;
  const std::string run = absolute_path(resolve_path(from, base));
  std::error_code error;
  if (!std::filesystem::is_directory(member_folder(run, 0), error)) return job;
  if (!std::filesystem::is_directory(member_folder(run, member), error))
    from.refuse(fmt::format("{} has no member {}; ask for fewer 'members'", run, member));
  return with_setting(job, "model.from",
                      Config(member_folder(run, member)).set_origin(from.origin()));
}

/// A member that has stopped early counts with its last epoch.
std::vector<EpochResult> mean_losses(const std::vector<JobResult>& members) {
  std::size_t longest = 0;
  for (const JobResult& member : members) longest = std::max(longest, member.history.epochs.size());
  std::vector<EpochResult> means(longest);
  for (const JobResult& member : members) {
    const std::vector<EpochResult>& own = member.history.epochs;
    if (own.empty()) return {};
    for (std::size_t i = 0; i < longest; ++i) {
      const EpochResult& epoch = own[std::min(i, own.size() - 1)];
      means[i].train_loss += epoch.train_loss / members.size();
      if (epoch.val_loss)
        means[i].val_loss = means[i].val_loss.value_or(0) + *epoch.val_loss / members.size();
    }
  }
  return means;
}

/// Their means, and a row for each member.
void add_member_scores(const std::vector<JobResult>& members, JobResult& whole) {
  whole.scores = members[0].scores;
  whole.scores_csv = "member,epoch";
  for (auto& [name, mean] : whole.scores) {
    whole.scores_csv += ',' + io::csv_field(name);
    mean = 0;
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    whole.epoch = std::max(whole.epoch, members[i].epoch);
    whole.scores_csv += fmt::format("\n{},{}", i, members[i].epoch);
    for (auto& [name, mean] : whole.scores) {
      const double own = score_named(members[i].scores, name);
      whole.scores_csv += fmt::format(",{}", own);
      mean += own / members.size();
    }
  }
  whole.scores_csv += '\n';
}

JobResult joined_members(const std::vector<JobResult>& members) {
  JobResult whole{{}, {.epochs = mean_losses(members)}, members[0].job};
  add_member_scores(members, whole);
  std::vector<nn::Module> models(members.size());
  std::ranges::transform(members, models.begin(), &JobResult::model);
  if (models[0].defined()) whole.model = nn::make_ensemble(models);
  return whole;
}

}  // namespace

JobResult run_ensemble(const Config& description, const JobOptions& options) {
  const Config& section = description["ensemble"];
  check_keys(section, {"members"});
  if (!section.contains("members")) section.refuse("[ensemble] needs 'members'");
  const auto count = at_least<std::int64_t>(section, "members", 2, 0);
  const Config single = io::without_keys(description, {"ensemble"});
  check_outline(member_job(single, count - 1, options.base), options);
  const auto log = [&](const std::string& line) {
    if (options.log && options.ranks.is_root()) options.log(line);
  };
  std::optional<EnsembleFolder> folder;
  if (options.ranks.is_root() && !options.out.empty())
    folder.emplace(options.out, options.resume, member_folder(options.out, 0));

  Runs runs(options);
  std::vector<JobResult> members;
  for (std::int64_t i = 0; i < count; ++i) {
    log(fmt::format("member {} ({} of {})", i, i + 1, count));
    JobResult& member = members.emplace_back(
        runs.run(member_job(single, i, options.base), member_folder(options.out, i)));
    if (member.history.interrupted) return {{}, std::move(member.history), member.job};
    // What cannot be joined should show before all others are trained.
    if (i == 0 && member.model.defined()) nn::make_ensemble({member.model, member.model});
  }
  JobResult whole = joined_members(members);
  if (const Config from = value_or(value_or(single, "model", {}), "from", {});
      from.kind() == Config::Kind::text) {
    whole.job =
        with_setting(whole.job, "model.from", absolute_path(resolve_path(from, options.base)));
  }
  whole.job.set("ensemble", section);
  if (folder) log(fmt::format("{} holds all {} members", folder->write(whole), count));
  options.ranks.barrier();
  return whole;
}

}  // namespace glia::job
