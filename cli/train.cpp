#include "commands.hpp"
#include "core/fail.hpp"
#include "dist/launched.hpp"
#include "io/text.hpp"
#include "job/job_file.hpp"
#include "job/run_folder.hpp"
#include "job/targets.hpp"
#include "progress_bar.hpp"
#include "train/report.hpp"
#include "train/tensorboard.hpp"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <sstream>
#include <thread>

#include <glia/signals.hpp>

namespace glia::cli {
namespace {

/// EX_TEMPFAIL, which asks for another try.
constexpr int exit_interrupted = 75;
/// More metrics than this would not fit a line; metrics.csv has them all.
constexpr std::size_t max_shown_metrics = 3;

void introduce(const job::Job& job, ProgressBar& bar) {
  const Schema& schema = job.schema;
  bar.print(fmt::format("inputs {}: {}", schema.inputs.shape, quoted_list(schema.inputs.names())));
  bar.print(
      fmt::format("targets {}: {}", schema.targets.shape, quoted_list(schema.targets.names())));
  const Device device = job.model.device();
  const std::string machine =
      device == Device::cpu() ? fmt::format("{} threads ({})", thread_count(), instruction_set())
                              : fmt::format("on {}", device);
  bar.print(fmt::format("{} training and {} validation samples, {} parameters, {}",
                        job.training.size(), job.options.validation.size(), job.parameter_count,
                        machine));
  if (job.dropped_samples > 0) {
    bar.print(fmt::format("{} samples with missing values are dropped", job.dropped_samples));
  }
  if (job.masked_values > 0) {
    bar.print(fmt::format("{} missing values are masked", job.masked_values));
  }
  for (const std::string& line : job.advice) bar.print(line);
  if (const std::optional<Streaming>& streaming = job.training.streaming()) {
    bar.print(fmt::format("the samples are streamed in blocks of {}, and shuffled {} at a time",
                          streaming->block, streaming->window));
  }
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

std::string describe_start(const std::string& checkpoint, const Progress& progress) {
  if (progress.step == 0)
    return fmt::format("nothing to resume: there is no {}; starting afresh", checkpoint);
  return fmt::format("resuming from {} after step {} of {}", checkpoint, progress.step,
                     progress.length.total_steps);
}

History train_into(job::RunFolder& folder, job::Job& job) {
  ProgressBar bar;
  introduce(job, bar);
  const CheckpointOptions& checkpoint = job.options.checkpoint;
  const auto begin = [&](Progress& progress) {
    bar.start(progress);
    if (checkpoint.resume) bar.print(describe_start(checkpoint.path, progress));
  };
  job.options.callbacks.push_back(
      {.on_step = [&](Progress& progress) { bar.update(progress); },
       .on_epoch = [&](Progress& progress) { bar.print(describe_epoch(job, progress)); },
       .on_start = begin});
  job.options.callbacks.push_back(folder.recorder());
  History history = job.train();
  folder.flush();
  bar.print(describe_timing(history.timing));
  bar.print(history.interrupted
                ? fmt::format("stopped by a signal after step {}; --resume goes on from {}",
                              history.batch_losses.size(), checkpoint.path)
                : describe_model(folder));
  return history;
}

/// The part of the rank that prints and writes.
History lead(job::Job& job, const std::string& out) {
  job::RunFolder folder(out, job);
  if (job.logs_to_tensorboard) {
    job.options.callbacks.push_back(log_summaries(
        out, [&](const TensorMap& metrics) { return job::summarize(job.schema, metrics); }));
  }
  History history;
  try {
    history = train_into(folder, job);
  } catch (const Error& error) {
    if (folder.model_epoch() == 0) throw;
    folder.flush();
    fail("{}\n{}", error.what(), describe_model(folder));
  }
  if (!history.interrupted)
    print_result(io::printable(folder.model_metrics(), /*keep_lines=*/true));
  return history;
}

History follow(job::Job& job) {
  const auto hand_in_weights = [&](const Progress& progress) {
    if (job.keeps(progress)) job.gather_state();
  };
  job.options.callbacks.push_back({.on_epoch = hand_in_weights, .on_start = hand_in_weights});
  return job.train();
}

/// A signal that comes now waits for the first step, unless reading the data takes too long.
job::Job prepare_unless_stopped(const TrainArguments& arguments, const dist::Communicator& world,
                                const std::string& out) {
  std::promise<void> done;
  const std::jthread watch([is_done = done.get_future()] {
    constexpr std::chrono::milliseconds glance(100);
    constexpr std::chrono::seconds patience(5);
    while (!SignalWatch::has_signal() && is_done.wait_for(glance) == std::future_status::timeout) {
    }
    if (is_done.wait_for(patience) == std::future_status::ready) return;
    std::fputs("stopped by a signal before the first step; no file has changed\n", stderr);
    std::_Exit(exit_interrupted);
  });
  // Its end, also by an exception, is what the thread waits for.
  const std::promise<void> preparing = std::move(done);
  const Device device = device_named(arguments.device, world);
  return job::prepare(job::read_job_file(arguments.job, arguments.settings), world,
                      job::RunFolder::checkpoint_in(out), arguments.resume, device);
}

}  // namespace

int run_train(const TrainArguments& arguments) {
  const SignalWatch early(SignalWatch::Signals::from_scheduler);
  const dist::Communicator world = dist::launched_ranks();
  const std::filesystem::path usual_folder = "runs" / std::filesystem::path(arguments.job).stem();
  const std::string out = arguments.out.empty() ? usual_folder.string() : arguments.out;
  try {
    job::Job job = prepare_unless_stopped(arguments, world, out);
    const SignalWatch until_files_are_whole(SignalWatch::Signals::all);
    const History history = world.is_root() ? lead(job, out) : follow(job);
    world.barrier();
    return history.interrupted ? exit_interrupted : 0;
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
