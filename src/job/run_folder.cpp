#include "job/run_folder.hpp"

#include "core/output_file.hpp"
#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "job/job_file.hpp"
#include "job/loss_plot.hpp"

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

/// Syncing the files takes longer than a small network's epoch.
constexpr std::chrono::seconds write_interval(2);

[[noreturn]] void fail_taken(const std::string& folder, const char* file) {
  fail<InputError>(
      "{} already holds a run's {}; go on with --resume, give another folder with --out, or remove "
      "it",
      folder, file);
}

}  // namespace

RunFolder::RunFolder(std::string folder, const Job& job, const Results& results)
    : folder_(std::move(folder)), job_(job), results_(results) {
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

Callback RunFolder::writer() {
  const auto after_epoch = [this](Progress& progress) {
    if (std::chrono::steady_clock::now() < next_write_) return;
    flush();
    progress.checkpoint |= job_.checkpoints_with_results;
  };
  return {.on_epoch = after_epoch, .on_save = [this](Archive& /*archive*/) { write_job(); }};
}

void RunFolder::flush() {
  if (written_epochs_ == results_.epochs().size() || results_.epoch() == 0) return;
  write_job();
  save(io::model_archive(job_.architecture(), results_.weights()), model_path());
  const std::vector<std::string_view> lines(results_.lines().begin(), results_.lines().end());
  io::write_file(path(metrics_file), lines);

  std::vector<Curve> curves{{"training", {}}, {"validation", {}}};
  for (const EpochResult& epoch : results_.epochs()) {
    curves[0].losses.push_back(epoch.train_loss);
    if (epoch.val_loss) curves[1].losses.push_back(*epoch.val_loss);
  }
  if (curves[1].losses.empty()) curves.pop_back();
  const Config* loss = job_.resolved["train"].find("loss");
  const bool is_one = loss != nullptr && loss->contains("type") && !job_.options.objective &&
                      (*loss)["type"].kind() == Config::Kind::text;
  io::write_file(path(plot_file), {plot_losses(curves, is_one ? loss->type() : "total")});
  written_epochs_ = results_.epochs().size();
  next_write_ = std::chrono::steady_clock::now() + write_interval;
}

std::string RunFolder::path(std::string_view file) const { return fs::path(folder_) / file; }
std::string RunFolder::checkpoint_in(const std::string& folder) {
  return fs::path(folder) / checkpoint_file;
}
std::string RunFolder::model_path() const { return path(model_file); }

}  // namespace glia::job
