#include "commands.hpp"
#include "core/fail.hpp"
#include "dist/launched.hpp"
#include "interruption.hpp"
#include "io/text.hpp"
#include "progress_bar.hpp"
#include "train/job/job_file.hpp"
#include "train/job/run_folder.hpp"
#include "train/job/targets.hpp"
#include "train/report.hpp"

#include <filesystem>
#include <sstream>
#include <thread>

namespace glia::cli {
namespace {

/// More metrics than this would not fit a line; metrics.csv has them all.
constexpr std::size_t max_shown_metrics = 3;

void introduce(const job::Job& job, ProgressBar& bar) {
  const Schema& schema = job.schema;
  bar.print(fmt::format("inputs {}: {}", schema.inputs.shape, quoted_list(schema.inputs.names())));
  bar.print(
      fmt::format("targets {}: {}", schema.targets.shape, quoted_list(schema.targets.names())));
  bar.print(fmt::format("{} training and {} validation samples, {} parameters, {} threads ({})",
                        job.training.size(), job.options.validation.size(), job.parameter_count,
                        thread_count(), instruction_set()));
  if (job.grid.world().size() == 1) return;
  std::stringstream layout;
  layout << job.grid;
  for (std::string line; std::getline(layout, line);) bar.print(line);
  if (job.grid.pipeline().size() == 1) return;
  bar.print(fmt::format("the stages are cut before the layers {}", Shape(job.pipeline->cuts())));
}

std::string describe_epoch(const job::Job& job, const Progress& progress) {
  std::string line = describe_losses(progress);
  nn::Named<double> metrics = job::summarize(job.schema, progress.history.epochs.back().metrics);
  metrics.resize(std::min(metrics.size(), max_shown_metrics));
  for (const auto& [name, value] : metrics) line += fmt::format("  {} {:#.4g}", name, value);
  return line;
}

std::string describe_model(const job::RunFolder& folder) {
  return fmt::format("{} holds the weights of epoch {}", folder.model_path(), folder.model_epoch());
}

void stop_if_interrupted(const Progress& progress) {
  if (interrupted()) fail("interrupted at step {}, in epoch {}", progress.step, progress.epoch);
}

void train_into(job::RunFolder& folder, job::Job& job) {
  ProgressBar bar;
  introduce(job, bar);
  const auto after_step = [&](Progress& progress) {
    stop_if_interrupted(progress);
    bar.update(progress);
  };
  const auto after_epoch = [&](Progress& progress) {
    bar.print(describe_epoch(job, progress));
    folder.record(progress);
  };
  job.options.callbacks.push_back({.on_step = after_step, .on_epoch = after_epoch});
  const History history = job.train();
  folder.flush();
  bar.print(describe_timing(history.timing));
  bar.print(describe_model(folder));
}

/// The part of the rank that prints and writes.
void lead(job::Job& job, const TrainArguments& arguments) {
  namespace fs = std::filesystem;
  const fs::path usual_folder = "runs" / fs::path(arguments.job).stem();
  job::RunFolder folder(arguments.out.empty() ? usual_folder.string() : arguments.out, job);
  try {
    train_into(folder, job);
  } catch (const Error& error) {
    if (folder.model_epoch() == 0) throw;
    folder.flush();
    fail("{}\n{}", error.what(), describe_model(folder));
  }
  print_result(io::printable(folder.model_metrics(), /*keep_lines=*/true));
}

void follow(job::Job& job) {
  const auto hand_in_weights = [&](const Progress& progress) {
    if (job.keeps(progress)) job.gather_state();
  };
  job.options.callbacks.push_back({.on_step = stop_if_interrupted, .on_epoch = hand_in_weights});
  job.train();
}

}  // namespace

void run_train(const TrainArguments& arguments) {
  const dist::Communicator world = dist::launched_ranks();
  try {
    job::Job job = job::prepare(job::read_job_file(arguments.job, arguments.settings), world);
    defer_interruptions();
    world.is_root() ? lead(job, arguments) : follow(job);
    world.barrier();
  } catch (const std::exception& error) {
    if (world.is_root()) throw;
    // The root saves what it can, reports the cause once, and ends all ranks. Only if it never
    // hears of this does the error go on from here.
    world.announce_failure(error);
    constexpr std::chrono::seconds patience(20);
    std::this_thread::sleep_for(patience);
    throw;
  }
}

}  // namespace glia::cli
