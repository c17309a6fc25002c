#include "train/passes.hpp"

#include "dist/agreement.hpp"
#include "train/preflight.hpp"
#include "train/snapshot.hpp"

#include <algorithm>

namespace glia {

bool needs_several_samples(const Role& role) {
  const auto needs = [](const auto& named) { return named.second.traits().needs_several_samples; };
  return dist::is_true_anywhere(role.stages,
                                std::ranges::any_of(role.model.named_modules(), needs));
}

TrainingScope::TrainingScope(const nn::Module& model, std::optional<Precision> precision)
    : context_(model.context()),
      precision_(precision.value_or(PrecisionScope::current())),
      modes_(model) {
  modes_.train();
}

TrainingScope::~TrainingScope() { modes_.restore(); }

Losses take_step(Passes& passes, const Role& role, const optim::Optimizer& optimizer,
                 const TrainOptions& options, const std::vector<SizedBatch>& batches,
                 const std::function<std::string()>& when) {
  // A plan changes nothing before all that may fail, so only a step of several calls needs a copy.
  const bool updates_piecemeal = !options.compile || optimizer.needs_objective();
  Snapshot before;
  if (updates_piecemeal || options.accumulate > 1 || role.pipeline != nullptr)
    before = snapshot_of_passes(role.model);
  if (updates_piecemeal) {
    for (const Parameter& parameter : optimizer.parameters()) before.add(parameter);
    for (const std::string& name : optimizer.state().names()) before.add(optimizer.cell(name));
  }
  try {
    return passes.step(batches);
  } catch (NotFinite& fault) {
    before.restore();
    before = snapshot_of_passes(role.model);
    fault.cause = passes.explain(batches);
    before.restore();
    dist::fail_together<Error>("{}", fault.describe("loss", when() + ", so the step is undone"));
  } catch (...) {
    before.restore();
    throw;
  }
}

std::unique_ptr<Passes> make_passes(const Role& role, const Criterion& criterion,
                                    const optim::Optimizer& optimizer,
                                    const TrainOptions& options) {
  dist::require_same(
      role.world, "options for training",
      fmt::format("loss {}\nclip_norm {}\nmetrics {}\n", to_string(criterion.describe()),
                  options.clip_norm, criterion.has_metrics()));
  check_optimizer(role, optimizer, options);
  if (role.pipeline != nullptr) return make_stage_passes(role, criterion, optimizer, options);
  return make_model_passes(role, criterion, optimizer, options);
}

}  // namespace glia
