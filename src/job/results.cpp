#include "job/results.hpp"

#include <glia/nn/registry.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "data/chunks.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "nn/modes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace glia::job {
namespace {

constexpr std::string_view best_prefix = "best/";

/// The last step of an epoch can spoil the weights without any loss showing it.
void require_finite_weights(const nn::State& state, const Progress& progress) {
  for (const auto& [name, values] : state.tensors) {
    if (!is_floating(values.dtype()) || values.numel() == 0) continue;
    if (min(isfinite(values)).item<bool>()) continue;
    fail(
        "'{}' is NaN or infinite after step {}, in epoch {}; a lower learning rate or clip_norm "
        "may help",
        name, progress.step, progress.epoch);
  }
}

}  // namespace

double score_named(const nn::Named<double>& scores, std::string_view name) {
  const auto found = std::ranges::find(scores, name, &std::pair<std::string, double>::first);
  return found != scores.end() ? found->second : NAN;
}

Callback Results::recorder() {
  const auto catch_up = [this](const Progress& progress) { record(progress); };
  const auto save_best = [this](Archive& archive) {
    if (job_.keeps_best && job_.grid.world().is_root())
      io::add_under(best_prefix, weights_.tensors, archive.tensors);
  };
  const auto load_best = [this](const Archive& archive) {
    if (!has_whole_model()) return;
    const std::string& path = job_.options.checkpoint.path;
    weights_ = {io::under(best_prefix, archive.tensors), io::stored_ties(archive, path),
                io::child_signatures(archive, path)};
  };
  return {.on_epoch = catch_up,
          .on_start = catch_up,
          .on_save = save_best,
          .on_resume = load_best,
          .is_passive = true};
}

void Results::record(const Progress& progress) {
  const std::vector<EpochResult>& epochs = progress.history.epochs;
  if (epochs.empty()) return;
  const std::int64_t kept = job_.keeps_best
                                ? static_cast<std::int64_t>(progress.history.best_epoch()) + 1
                                : std::ssize(epochs);
  if (kept == progress.epoch) {
    nn::State state = job_.gather_state();
    // So that they can be saved whatever becomes of the device.
    state.tensors = on_device(state.tensors, Device::cpu());
    require_finite_weights(state, progress);
    weights_ = std::move(state);
  }
  if (kept == progress.epoch || job_.keeps_best) epoch_ = kept;
  // Epochs from a checkpoint have their metrics in another order, and terms may come and go.
  std::vector<std::string> columns;
  for (const auto& [name, value] : job_.scores(epochs.back().metrics)) columns.push_back(name);
  const std::set<std::string> newest(columns.begin(), columns.end());
  std::ranges::copy_if(columns_, std::back_inserter(columns),
                       [&](const std::string& name) { return !newest.contains(name); });
  if (std::exchange(columns_, columns) != columns) epochs_.clear();
  lines_.resize(epochs_.size() + 1);
  lines_[0] = first_columns;
  for (const std::string& name : columns) lines_[0] += ',' + io::csv_field(name);
  lines_[0] += '\n';
  for (const EpochResult& epoch : std::span(epochs).subspan(epochs_.size())) {
    epochs_.push_back({epoch.train_loss, epoch.val_loss});
    std::string row = fmt::format("{},{},", epochs_.size(), epoch.train_loss);
    if (epoch.val_loss) row += fmt::format("{}", *epoch.val_loss);
    const nn::Named<double> listed = job_.scores(epoch.metrics);
    const std::map<std::string, double> scores(listed.begin(), listed.end());
    for (const std::string& name : columns)
      row += scores.contains(name) ? fmt::format(",{}", scores.at(name)) : ",";
    lines_.push_back(row + '\n');
  }
}

JobResult Results::finish(History history) const {
  JobResult result{job_.pipeline ? nn::Module() : job_.model, std::move(history), job_.resolved,
                   epoch_};
  if (epoch_ > 0) {
    const EpochResult& kept = result.history.epochs[epoch_ - 1];
    result.scores = {{"train_loss", kept.train_loss}};
    if (kept.val_loss) result.scores.emplace_back("val_loss", *kept.val_loss);
    std::ranges::move(job_.scores(kept.metrics), std::back_inserter(result.scores));
    result.scores_csv = lines_[0] + lines_[epoch_];
    if (!job_.pipeline) {
      result.model.load_state(weights_);
    } else if (has_whole_model()) {
      result.model = nn::restore_module(job_.architecture(), weights_);
    }
  }
  if (result.model.defined()) nn::rest(result.model);
  return result;
}

}  // namespace glia::job
