#include "core/fail.hpp"
#include "io/architecture.hpp"
#include "io/model_archive.hpp"
#include "optim/method.hpp"
#include "train/fingerprint.hpp"
#include "train/passes.hpp"
#include "train/preflight.hpp"
#include "train/spread_state.hpp"

#include <glia/dist/pipeline.hpp>
#include <glia/text.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <mutex>
#include <ostream>

namespace glia {
namespace {

bool is_best_epoch(const Progress& progress) {
  return progress.history.best_epoch() + 1 == progress.history.epochs.size();
}

/// Where a file of `save_best` has its loss, and what that was measured by.
constexpr std::string_view best_key = "glia.best";

/// Empty unless `save_best` wrote the file, and it is whole.
Archive earlier_best(const std::string& path) try {
  if (!std::filesystem::is_regular_file(path)) return {};
  Archive archive = io::read_model_archive(path);
  return archive.find_text(best_key) != nullptr ? archive : Archive();
} catch (const InputError&) {
  return {};
}

Config architecture_of(const Progress& progress) {
  return progress.pipeline != nullptr ? progress.pipeline->config() : progress.model.config();
}

const Dataset& judged_data(const Progress& progress) {
  return progress.options->validation.size() > 0 ? progress.options->validation : *progress.data;
}

/// Whether a description of the losses leaves open what they compute.
bool is_code(const Config& loss) {
  if (loss.kind() != Config::Kind::table) return loss == "an objective" || loss == "custom";
  return std::ranges::any_of(loss.items(), is_code);
}

/// What this run's loss would be with the weights of a file.
double loss_with(const Archive& weights, const std::string& path, const Progress& progress) {
  const Role role(progress.model, {});
  TrainOptions options = *progress.options;
  options.metrics = {};
  const Criterion criterion(role, options);
  const auto passes = make_passes(role, criterion, *progress.optimizer, options);
  Batches batches(judged_data(progress), {},
                  {options.batch_size, false, 1, true, role.model.device()});
  const Setting evaluating(&Settings::evaluates, true);
  const GeneratorScope own_draws{Generator()};

  const nn::State own = role.model.state();
  const TensorMap outside = io::values_of(io::outside_parameters(role.model, *progress.optimizer));
  const auto put_back = [&] {
    role.model.load_state(own);
    io::load_outside_parameters(role.model, *progress.optimizer, outside);
  };
  try {
    io::load_weights(role.model, weights, path);
    io::load_outside_parameters(role.model, *progress.optimizer, weights.tensors);
    batches.start({});
    const Scores scores = passes->evaluate(
        [&] { return batches.done() ? std::nullopt : std::optional(batches.next()); });
    put_back();
    return scores.loss.total();
  } catch (...) {
    put_back();
    throw;
  }
}

/// The record that this run's models have to beat.
Config best_so_far(const std::string& path, const Progress& progress) {
  Config own{{"data", fingerprint(judged_data(progress))},
             {"measure", optim::Method::of(*progress.optimizer).usage.settings["loss"]}};
  Archive archive = earlier_best(path);
  const Config earlier = io::stored_config(archive, best_key, path);
  if (earlier == Config()) return own;
  // A checkpoint has vouched for its run.
  if (progress.step > 0) return own.set("loss", earlier["loss"]);

  const auto refuse = [&](std::string_view cause) {
    fail<InputError>(
        "save_best: {} holds the best model {}, so the two runs cannot be compared; give another "
        "path, or remove it",
        path, cause);
  };
  if (earlier["measure"] != own["measure"] || changed_variable(earlier["data"], own["data"]))
    refuse("by other data or another loss");
  const Config architecture = architecture_of(progress);
  if (io::stored_config(archive, io::architecture_key, path) !=
      io::without_keys(architecture, {"signature"})) {
    refuse("of another architecture");
  }
  const Config* signature = architecture.find("signature");
  if (!have_same_transforms(io::stored_signature(archive, path).value_or(Signature()),
                            signature ? Signature::from_config(*signature) : Signature())) {
    refuse("under another normalisation");
  }
  if (!is_code(own["measure"])) return own.set("loss", earlier["loss"]);
  if (progress.ranks.size() > 1 || progress.pipeline != nullptr)
    refuse("by a loss that is code and may have changed");
  const double loss = loss_with(archive, path, progress);
  if (!std::isfinite(loss)) refuse("by another loss");
  // For a resume of this run.
  archive.set_text(best_key, to_json(own.set("loss", loss)));
  save(archive, path);
  return own;
}

/// The weights, and the optimizer's other parameters.
TensorMap with_outside_parameters(TensorMap weights, const Progress& progress) {
  if (progress.optimizer == nullptr) return weights;
  io::add_under("", io::values_of(io::outside_parameters(progress.model, *progress.optimizer)),
                weights);
  return weights;
}

}  // namespace

std::size_t History::best_epoch() const {
  const bool is_noted = compared.count <= epochs.size();
  std::size_t best = is_noted ? compared.best : 0;
  for (std::size_t i = is_noted ? compared.count : 0; i < epochs.size(); ++i) {
    if (epochs[i].monitored_loss() < epochs[best].monitored_loss()) best = i;
  }
  return best;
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
  // The history is all the state that this needs. The scan only saves going through it again, and
  // runs on several threads may share it.
  struct Scan {
    std::mutex mutex;
    const History* history = nullptr;
    std::size_t seen = 0;
    std::size_t last_gain = 0;
  };
  const auto judge = [=, scan = std::make_shared<Scan>()](Progress& progress, bool goes_on) {
    const std::lock_guard lock(scan->mutex);
    const std::vector<EpochResult>& epochs = progress.history.epochs;
    std::size_t &seen = scan->seen, &last_gain = scan->last_gain;
    const bool is_same_run = std::exchange(scan->history, &progress.history) == &progress.history;
    if (!goes_on || !is_same_run || seen >= epochs.size()) seen = last_gain = 0;
    for (; seen < epochs.size(); ++seen) {
      if (epochs[seen].monitored_loss() < epochs[last_gain].monitored_loss() - min_delta)
        last_gain = seen;
    }
    progress.stop |= std::cmp_greater(seen - last_gain, patience);
  };
  return {.on_epoch = [judge](Progress& progress) { judge(progress, true); },
          .on_start = [judge](Progress& progress) { judge(progress, false); },
          .is_passive = true};
}

Callback keep_best() {
  static const std::string prefix = "keep_best/";
  const auto best = std::make_shared<TensorMap>();
  const auto note = [best](Progress& progress) {
    if (is_best_epoch(progress))
      *best = with_outside_parameters(progress.model.state().tensors, progress);
  };
  const auto restore = [best](Progress& progress) {
    // After a resume, `best` has the weights of all stages of a pipeline.
    const TensorMap weights = std::exchange(*best, {});
    if (weights.empty()) return;
    load_own_weights(progress.model, {weights});
    if (progress.optimizer != nullptr)
      io::load_outside_parameters(progress.model, *progress.optimizer, weights);
  };
  return {
      .on_epoch = note,
      .on_end = restore,
      .on_save = [best](Archive& archive) { io::add_under(prefix, *best, archive.tensors); },
      .on_resume = [best](const Archive& archive) { *best = io::under(prefix, archive.tensors); },
      .is_passive = true};
}

Callback save_best(std::string path) {
  // Only the root has one.
  const auto record = std::make_shared<Config>();
  const auto start = [record, path](Progress& progress) {
    if (!progress.ranks.is_root()) return;
    require_folder_of(path);
    const auto place = [](const std::string& file) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(file));
    };
    const std::string& checkpoint = progress.options->checkpoint.path;
    if (!checkpoint.empty() && place(checkpoint) == place(path))
      fail<InputError>("save_best: {} is the checkpoint too; give each a path of its own", path);
    *record = best_so_far(path, progress);
  };
  const auto save_it = [record, path = std::move(path)](Progress& progress) {
    if (!is_best_epoch(progress)) return;
    const dist::Pipeline* pipeline = progress.pipeline;
    const nn::State state = pipeline != nullptr ? pipeline->gather_state() : progress.model.state();
    const double loss = progress.history.epochs.back().monitored_loss();
    if (!progress.ranks.is_root() || loss > record->get("loss", loss)) return;
    Archive archive = io::model_archive(architecture_of(progress), state);
    archive.tensors = with_outside_parameters(std::move(archive.tensors), progress);
    archive.set_text(best_key, to_json(record->set("loss", loss)));
    save(archive, path);
  };
  return {.on_epoch = save_it, .on_start = start, .is_passive = true};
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
  const auto log_timing = [&out](Progress& progress) {
    if (progress.ranks.is_root()) out << describe_timing(progress.history.timing) << std::endl;
  };
  return {.on_epoch = log_epoch, .on_end = log_timing, .is_passive = true};
}

}  // namespace glia
