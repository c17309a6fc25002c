#include "train/job/run_folder.hpp"

#include "io/config_json.hpp"
#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "train/job/job_file.hpp"
#include "train/job/loss_plot.hpp"
#include "train/job/targets.hpp"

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
constexpr const char* metrics_file = "metrics.csv";
constexpr const char* plot_file = "loss.svg";

/// Syncing the files takes longer than a small network's epoch.
constexpr std::chrono::seconds write_interval(2);

[[noreturn]] void fail_taken(const std::string& folder, const char* file) {
  fail<InputError>("{} already holds a run's {}; give another folder with --out, or remove it",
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

void require_unused(const std::string& folder) {
  for (const char* file : {model_file, metrics_file, plot_file, job_file}) {
    std::error_code error;
    if (fs::exists(fs::path(folder) / file, error)) fail_taken(folder, file);
  }
}

}  // namespace

RunFolder::RunFolder(std::string folder, const Job& job) : folder_(std::move(folder)), job_(job) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail<InputError>("{}: cannot create the folder: {}", folder_, error.message());
  require_unused(folder_);
  if (access(folder_.c_str(), W_OK) != 0) {
    fail("{}: cannot write to the folder: {}", folder_, std::strerror(errno));
  }
  lock_ = open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail<InputError>("another run is using {}; give another folder with --out", folder_);
  }
}

RunFolder::~RunFolder() {
  std::error_code error;
  if (has_written_job_ && !fs::exists(model_path(), error)) std::remove(path(job_file).c_str());
  close(lock_);
}

/// Some clusters' file systems have no locks. Even there, only one run can create this file.
void RunFolder::write_job() {
  std::FILE* claim = std::fopen(path(job_file).c_str(), "wx");
  if (claim == nullptr && errno == EEXIST) fail_taken(folder_, job_file);
  if (claim == nullptr) fail("{}: cannot write to the folder: {}", folder_, std::strerror(errno));
  std::fclose(claim);
  has_written_job_ = true;
  io::write_file(path(job_file), {to_toml(job_.resolved)});
}

void RunFolder::record(const Progress& progress) {
  if (job_.keeps(progress)) {
    nn::State state = job_.gather_state();
    require_finite_weights(state, progress);
    weights_ = std::move(state);
    model_epoch_ = progress.epoch;
  }
  const EpochResult& epoch = progress.history.epochs.back();
  train_losses_.push_back(epoch.train_loss);
  header_ = "epoch,train_loss,val_loss";
  std::string row = fmt::format("{},{},", progress.epoch, epoch.train_loss);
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
  if (std::chrono::steady_clock::now() >= next_write_) flush();
}

void RunFolder::flush() {
  if (written_rows_ == rows_.size()) return;
  if (!has_written_job_) write_job();
  Archive archive = io::model_archive(job_.architecture(), weights_);
  archive.set_text(Schema::key, io::to_json(job_.schema.to_config()));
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
std::string RunFolder::model_path() const { return path(model_file); }
std::string RunFolder::model_metrics() const { return header_ + rows_.at(model_epoch_ - 1); }

}  // namespace glia::job
