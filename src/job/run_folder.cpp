#include "job/run_folder.hpp"

#include <glia/model_file.hpp>

#include "core/output_file.hpp"
#include "io/array_file.hpp"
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
constexpr const char* all_files[] = {job_file, model_file, checkpoint_file, metrics_file,
                                     plot_file};

constexpr const char* other_folder = "give another folder with --out";

/// Syncing the files takes longer than a small network's epoch.
constexpr std::chrono::seconds write_interval(2);

[[noreturn]] void fail_taken(const std::string& folder, const char* file) {
  fail<InputError>(
      "{} already holds a run's {}; go on with --resume, give another folder with --out, or remove "
      "it",
      folder, file);
}

/// A run spells out what people leave to the defaults. It may be killed when it has just created
/// the file.
bool is_job_of_run(const std::string& text) {
  const auto has = [&](const char* line) { return text.find(line) != text.npos; };
  return text.empty() || (text.starts_with("version = 1\n") && has("\noptimizer = {") &&
                          has("\nlr = ") && has("\nbatch = ") && has("\nseed = "));
}

/// A run's model has no optimizer, unlike one that a solver has trained further. A damaged one may
/// be replaced.
bool has_optimizer(const std::string& model) {
  try {
    return io::open_array_file(model)->metadata().find_text(io::optimizer_key) != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

void write_loss_plot(const std::string& path, const std::vector<EpochResult>& epochs,
                     const Config* loss) {
  std::vector<Curve> curves{{"training", {}}, {"validation", {}}};
  for (const EpochResult& epoch : epochs) {
    curves[0].losses.push_back(epoch.train_loss);
    if (epoch.val_loss) curves[1].losses.push_back(*epoch.val_loss);
  }
  if (curves[1].losses.empty()) curves.pop_back();
  const bool is_one =
      loss != nullptr && loss->contains("type") && (*loss)["type"].kind() == Config::Kind::text;
  io::write_file(path, {plot_losses(curves, is_one ? loss->type() : "total")});
}

}  // namespace

const std::string& create_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail<InputError>("{}: cannot create the folder: {}", folder, error.message());
  return folder;
}

RunFolder::RunFolder(std::string folder, const Job& job, const Results& results)
    : folder_(std::move(folder)), job_(job), results_(results) {
  create_folder(folder_);
  require_free();
  if (access(folder_.c_str(), W_OK) != 0) {
    fail("{}: cannot write to the folder: {}", folder_, std::strerror(errno));
  }
  claim_.emplace(path(".lock"), folder_, other_folder);
  // Runs of release 0.1 lock the folder itself.
  lock_ = open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail<InputError>("another run is using {}; {}", folder_, other_folder);
  }
  if (!job.options.checkpoint.resume) return;
  for (const char* file : all_files) io::remove_leftovers(path(file));
}

RunFolder::~RunFolder() {
  std::error_code error;
  const bool has_result =
      fs::exists(model_path(), error) || fs::exists(path(checkpoint_file), error);
  if (has_written_job_ && !has_result && claim_->is_held()) std::remove(path(job_file).c_str());
  close(lock_);
}

void RunFolder::require_free() {
  const auto has = [&](const char* file) {
    std::error_code error;
    return fs::exists(path(file), error);
  };
  const auto text_of = [&](const char* file) { return io::InputFile(path(file)).read_rest(); };
  const auto is_of_run = [&](std::string_view file) {
    if (file == job_file) return is_job_of_run(text_of(job_file));
    if (file == metrics_file && !text_of(metrics_file).starts_with(Results::first_columns))
      return false;
    if (file == model_file && has_optimizer(model_path())) return false;
    return has(job_file) || has(checkpoint_file);
  };
  for (const char* file : all_files) {
    if (!has(file) || is_of_run(file)) continue;
    fail<InputError>("{} holds a {} that no run wrote; give another folder with --out, or move it",
                     folder_, file);
  }
  if (!job_.options.checkpoint.resume) {
    for (const char* file : all_files) {
      if (has(file)) fail_taken(folder_, file);
    }
    return;
  }
  replaces_job_ = has(job_file);
  if (has(checkpoint_file) || !replaces_job_) return;
  // The same job, killed before its first checkpoint, makes the same files again.
  if (const std::string text = text_of(job_file); text.empty() || text == to_toml(job_.resolved))
    return;
  fail<InputError>(
      "{} holds the {} of another job, and no checkpoint; give another folder with --out, or "
      "remove it",
      folder_, has(model_file) ? "model" : job_file);
}

void RunFolder::write_job() {
  claim_->renew();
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
  return {.on_epoch = after_epoch,
          .on_save = [this](Archive& /*archive*/) { write_job(); },
          .is_passive = true};
}

void RunFolder::flush() {
  if (written_epochs_ == results_.epochs().size() || results_.epoch() == 0) return;
  write_job();
  save(io::model_archive(job_.architecture(), results_.weights()), model_path());
  const std::vector<std::string_view> lines(results_.lines().begin(), results_.lines().end());
  io::write_file(path(metrics_file), lines);

  write_loss_plot(path(plot_file), results_.epochs(),
                  job_.options.objective ? nullptr : job_.resolved["train"].find("loss"));
  written_epochs_ = results_.epochs().size();
  next_write_ = std::chrono::steady_clock::now() + write_interval;
}

std::string RunFolder::path(std::string_view file) const { return fs::path(folder_) / file; }
std::string RunFolder::checkpoint_in(const std::string& folder) {
  return fs::path(folder) / checkpoint_file;
}
std::string RunFolder::model_path() const { return path(model_file); }

void RunFolder::remove_weights(const std::string& folder) {
  for (const char* file : {model_file, checkpoint_file})
    std::remove((fs::path(folder) / file).c_str());
}

EnsembleFolder::EnsembleFolder(const std::string& folder, bool resumes,
                               const std::string& first_member)
    : folder_(create_folder(folder)), claim_(fs::path(folder) / ".lock", folder, other_folder) {
  std::error_code error;
  const bool is_ensemble = fs::exists(RunFolder::checkpoint_in(first_member), error);
  for (const std::string_view file : all_files) {
    const std::string path = fs::path(folder) / file;
    if (!fs::exists(path, error)) continue;
    if (!is_ensemble || file == checkpoint_file || (file == model_file && has_optimizer(path)))
      fail<InputError>("{} holds a {} that no ensemble's run wrote; {}", folder, file,
                       other_folder);
    if (!resumes) fail_taken(folder, file.data());
  }
}

std::string EnsembleFolder::write(const JobResult& result) {
  claim_.renew();
  const fs::path folder = folder_;
  io::write_file(folder / job_file, {to_toml(result.job)});
  save(result.model, folder / model_file);
  std::string rows = std::string(Results::first_columns) + '\n';
  std::size_t count = 0;
  for (const EpochResult& epoch : result.history.epochs) {
    rows += fmt::format("{},{},{}\n", ++count, epoch.train_loss,
                        epoch.val_loss ? fmt::format("{}", *epoch.val_loss) : "");
  }
  io::write_file(folder / metrics_file, {rows});
  if (count > 0)
    write_loss_plot(folder / plot_file, result.history.epochs, result.job["train"].find("loss"));
  return folder / model_file;
}

}  // namespace glia::job
