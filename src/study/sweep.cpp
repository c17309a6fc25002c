#include <glia/sweep.hpp>
#include <glia/text.hpp>

#include "core/hash.hpp"
#include "dist/agreement.hpp"
#include "study/trials.hpp"

#include <filesystem>

namespace glia {
namespace study {
namespace {

/// A trial is named after its settings, so it keeps its folder whatever other trials come and go.
Trial trial_with(const Config& settings, const std::string& out) {
  const std::string text = to_json(settings);
  const std::string name =
      fmt::format("t{:09x}", hash_bytes(std::as_bytes(std::span(text)), 0) >> 28);
  return {name, std::filesystem::path(out) / "trials" / name, settings};
}

SweepResult run_independently(Trials& trials) {
  std::vector<Trial> all;
  for (const Config& settings : trials.plan.trials) {
    all.push_back(trial_with(settings, trials.options.out));
    if (trials.is_own(all.size() - 1)) trials.run(all.back(), trials.plan.job_with(settings));
  }
  return trials.finish(all);
}

}  // namespace
}  // namespace study

SweepResult run_sweep(const Config& job, const SweepOptions& options) {
  return dist::guarded(options.ranks, [&] {
    if (options.out.empty()) fail<InputError>("run_sweep: it needs a folder in `out`");
    dist::require_same(options.ranks, "jobs", to_string(job));
    const study::Plan plan(job);
    study::Trials trials(plan, options);
    if (job.contains("ensemble") && options.ranks.is_root())
      trials.log("[ensemble] is for `glia train`; each trial is a single model");
    return plan.population ? study::run_population(trials) : study::run_independently(trials);
  });
}

}  // namespace glia
