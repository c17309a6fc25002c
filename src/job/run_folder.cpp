#include "job/run_folder.hpp"

#include "core/output_file.hpp"
#include "data/chunks.hpp"
#include "io/config_json.hpp"
#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "job/job_file.hpp"
#include "job/loss_plot.hpp"
#include "job/targets.hpp"

#include <glia/ops.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>

namespace glia::job {
namespace {

namespace fs = std::filesystem;

constexpr const char* job_file = "job.toml";
constexpr const char* model_file = "model.safetensors";
constexpr const char* checkpoint_file = "checkpoint.safetensors";
constexpr const char* metrics_file = "metrics.csv";
constexpr const char* plot_file = "loss.svg";
constexpr const char* all_files[] = {model_file, checkpoint_file, metrics_file, plot_file,
                                     job_file};
constexpr std::string_view best_prefix = "best/";

/// Syncing the files takes longer than a small network's epoch.
constexpr std::chrono::seconds write_interval(2);

[[noreturn]] void fail_taken(const std::string& folder, const char* file) {
  fail<InputError>(
      "{} already holds a run's {}; go on with --resume, give another folder with --out, or remove "
      "it",
      folder, file);
}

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

RunFolder::RunFolder(std::string folder, const Job& job) : folder_(std::move(folder)), job_(job) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail<InputError>("{}: cannot create the folder: {}", folder_, error.message());
  require_free();
  if (access(folder_.c_str(), W_OK) != 0) {
    fail("{}: cannot write to the folder: {}", folder_, std::strerror(errno));
  }
  lock_ = open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail<InputError>("another run is using {}; give another folder with --out", folder_);
  }
  if (!job.options.checkpoint.resume) return;
  for (const char* file : all_files) io::remove_leftovers(path(file));
}

RunFolder::~RunFolder() {
  std::error_code error;
  const bool has_result =
      fs::exists(model_path(), error) || fs::exists(path(checkpoint_file), error);
  if (has_written_job_ && !has_result) std::remove(path(job_file).c_str());
  close(lock_);
}

void RunFolder::require_free() {
  const auto has = [&](const char* file) {
    std::error_code error;
    return fs::exists(path(file), error);
  };
  if (!job_.options.checkpoint.resume) {
    for (const char* file : all_files) {
      if (has(file)) fail_taken(folder_, file);
    }
    return;
  }
  replaces_job_ = has(job_file);
  if (has(checkpoint_file) || !has(model_file)) return;
  // The same job, killed before its first checkpoint, makes the same model again.
  if (replaces_job_ && io::InputFile(path(job_file)).read_rest() == to_toml(job_.resolved)) return;
  fail<InputError>(
      "{} holds the model of another job, and no checkpoint; give another folder with --out, or "
      "remove it",
      folder_);
}

void RunFolder::write_job() {
  if (has_written_job_) return;
  if (!replaces_job_) {
    // Some clusters' file systems have no locks. Even there, only one run can create this file.
    std::FILE* claim = std::fopen(path(job_file).c_str(), "wx");
    if (claim == nullptr && errno == EEXIST) fail_taken(folder_, job_file);
    if (claim == nullptr) fail("{}: cannot write to the folder: {}", folder_, std::strerror(errno));
    std::fclose(claim);
  }
  has_written_job_ = true;
  io::write_file(path(job_file), {to_toml(job_.resolved)});
}

Callback RunFolder::recorder() {
  const auto after_epoch = [this](Progress& progress) {
    record(progress);
    if (std::chrono::steady_clock::now() < next_write_) return;
    flush();
    progress.checkpoint |= job_.checkpoints_with_results;
  };
  const auto load_state = [this](const Archive& archive) {
    weights_ = {io::under(best_prefix, archive.tensors),
                io::stored_ties(archive, path(checkpoint_file))};
  };
  return {.on_epoch = after_epoch,
          .on_start = [this](Progress& progress) { record(progress); },
          .on_save = [this](Archive& archive) { save_state(archive); },
          .on_resume = load_state};
}

void RunFolder::save_state(Archive& archive) {
  write_job();
  // With this, the checkpoint predicts as a model file does.
  archive.set_text(io::schema_key, io::to_json(job_.schema.to_config()));
  if (job_.keeps_best) io::add_under(best_prefix, weights_.tensors, archive.tensors);
}

void RunFolder::record(const Progress& progress) {
  const std::vector<EpochResult>& epochs = progress.history.epochs;
  if (job_.keeps(progress)) {
    nn::State state = job_.gather_state();
    // So that they can be saved whatever becomes of the device.
    state.tensors = on_device(state.tensors, Device::cpu());
    require_finite_weights(state, progress);
    weights_ = std::move(state);
    model_epoch_ = progress.epoch;
  } else if (job_.keeps_best && !epochs.empty()) {
    model_epoch_ = static_cast<std::int64_t>(progress.history.best_epoch()) + 1;
  }
  for (const EpochResult& epoch : std::span(epochs).subspan(rows_.size())) {
    train_losses_.push_back(epoch.train_loss);
    header_ = "epoch,train_loss,val_loss";
    std::string row = fmt::format("{},{},", rows_.size() + 1, epoch.train_loss);
    if (epoch.val_loss) {
      val_losses_.push_back(*epoch.val_loss);
      row += fmt::format("{}", *epoch.val_loss);
    }
    for (const auto& [name, value] : summarize(job_.schema, epoch.metrics)) {
      header_ += ',' + io::csv_field(name);
      row += fmt::format(",{}", value);
    }
    header_ += '\n';
    rows_.push_back(row + '\n');
  }
}

void RunFolder::flush() {
  if (written_rows_ == rows_.size() || model_epoch_ == 0) return;
  write_job();
  Archive archive = io::model_archive(job_.architecture(), weights_);
  archive.set_text(io::schema_key, io::to_json(job_.schema.to_config()));
  save(archive, model_path());

  std::vector<std::string_view> lines{header_};
  lines.insert(lines.end(), rows_.begin(), rows_.end());
  io::write_file(path(metrics_file), lines);

  std::vector<Curve> curves{{"training", train_losses_}};
  if (!val_losses_.empty()) curves.push_back({"validation", val_losses_});
  io::write_file(path(plot_file), {plot_losses(curves, job_.options.loss.type())});
  written_rows_ = rows_.size();
  next_write_ = std::chrono::steady_clock::now() + write_interval;
}

std::string RunFolder::path(std::string_view file) const { return fs::path(folder_) / file; }
std::string RunFolder::checkpoint_in(const std::string& folder) {
  return fs::path(folder) / checkpoint_file;
}
std::string RunFolder::model_path() const { return path(model_file); }
std::string RunFolder::model_metrics() const { return header_ + rows_.at(model_epoch_ - 1); }

}  // namespace glia::job
