#include "core/fail.hpp"
#include "io/model_archive.hpp"
#include "train/spread_state.hpp"

#include <glia/dist/pipeline.hpp>
#include <glia/model_file.hpp>

#include <algorithm>
#include <ostream>

namespace glia {
namespace {

bool is_best_epoch(const Progress& progress) {
  return progress.history.best_epoch() + 1 == progress.history.epochs.size();
}

}  // namespace

std::size_t History::best_epoch() const {
  return std::ranges::min_element(epochs, {}, &EpochResult::monitored_loss) - epochs.begin();
}

std::string describe_losses(const Progress& progress) {
  const EpochResult& epoch = progress.history.epochs.back();
  const std::string total = std::to_string(progress.total_epochs());
  std::string line = fmt::format("epoch {:{}}/{}  train_loss {:#.4g}", progress.epoch, total.size(),
                                 total, epoch.train_loss);
  if (epoch.val_loss) line += fmt::format("  val_loss {:#.4g}", *epoch.val_loss);
  return line;
}

std::string describe_timing(const Timing& timing) {
  return fmt::format(
      "loading {:.2f} s, compute {:.2f} s ({:.1f} GFLOP/s), communication {:.2f} s, validation "
      "{:.2f} s",
      timing.loading, timing.compute, timing.gflops(), timing.communication, timing.validation);
}

Callback early_stopping(std::int64_t patience, double min_delta) {
  if (patience < 1) fail("early_stopping: patience must be at least 1, not {}", patience);
  if (!(min_delta >= 0)) fail("early_stopping: min_delta must be at least 0, not {}", min_delta);
  // The history is all the state that this needs.
  const auto judge = [=](Progress& progress) {
    const std::vector<EpochResult>& epochs = progress.history.epochs;
    std::size_t last_gain = 0;
    for (std::size_t i = 1; i < epochs.size(); ++i) {
      if (epochs[i].monitored_loss() < epochs[last_gain].monitored_loss() - min_delta)
        last_gain = i;
    }
    if (std::ssize(epochs) - 1 - static_cast<std::int64_t>(last_gain) >= patience) {
      progress.stop = true;
    }
  };
  return {.on_epoch = judge, .on_start = judge};
}

Callback keep_best() {
  static const std::string prefix = "keep_best/";
  const auto best = std::make_shared<TensorMap>();
  const auto note = [best](Progress& progress) {
    if (is_best_epoch(progress)) *best = progress.model.state().tensors;
  };
  const auto restore = [best](Progress& progress) {
    // After a resume, `best` has the weights of all stages of a pipeline.
    const TensorMap weights = std::exchange(*best, {});
    if (!weights.empty()) load_own_weights(progress.model, {weights});
  };
  return {
      .on_epoch = note,
      .on_end = restore,
      .on_save = [best](Archive& archive) { io::add_under(prefix, *best, archive.tensors); },
      .on_resume = [best](const Archive& archive) { *best = io::under(prefix, archive.tensors); }};
}

Callback save_best(std::string path) {
  return {.on_epoch = [path = std::move(path)](Progress& progress) {
    if (!is_best_epoch(progress)) return;
    if (progress.pipeline != nullptr) return save(*progress.pipeline, path);
    if (progress.ranks.is_root()) save(progress.model, path);
  }};
}

Callback log_epochs(std::ostream& out) {
  const auto log_epoch = [&out](Progress& progress) {
    if (!progress.ranks.is_root()) return;
    out << describe_losses(progress);
    for (const auto& [name, value] : progress.history.epochs.back().metrics) {
      out << "  " << name << ' '
          << (value.numel() == 1 ? fmt::format("{:#.4g}", value.item<double>()) : to_string(value));
    }
    out << std::endl;
  };
  return {.on_epoch = log_epoch, .on_end = [&out](Progress& progress) {
            if (progress.ranks.is_root())
              out << describe_timing(progress.history.timing) << std::endl;
          }};
}

}  // namespace glia
