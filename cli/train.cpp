#include "commands.hpp"
#include "job_command.hpp"
#include "progress_bar.hpp"

#include <glia/context.hpp>
#include <glia/error.hpp>
#include <glia/job.hpp>
#include <glia/signals.hpp>
#include <glia/text.hpp>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

namespace glia::cli {
namespace {

struct TrainArguments {
  std::string job;
  std::string out;
  std::vector<std::string> settings;
  bool resume = false;
  std::string device = "cpu";
};

/// A signal that comes before the first step waits for it, unless reading the data takes too long.
void exit_if_stopped_before(const std::future<void>& first_step) {
  constexpr std::chrono::milliseconds glance(100);
  constexpr std::chrono::seconds patience(5);
  while (!SignalWatch::has_signal() && first_step.wait_for(glance) == std::future_status::timeout) {
  }
  if (first_step.wait_for(patience) == std::future_status::ready) return;
  std::fputs("stopped by a signal before the first step; no file has changed\n", stderr);
  std::_Exit(exit_interrupted);
}

JobResult train_with_bar(const TrainArguments& arguments, const dist::Communicator& world) {
  std::promise<void> started;
  const std::jthread watch(exit_if_stopped_before, started.get_future());
  // Its end, also by an exception, is what the thread waits for.
  std::optional<std::promise<void>> preparing = std::move(started);
  ProgressBar bar;
  const auto start = [&](const Progress& progress) {
    preparing.reset();
    bar.start(progress);
  };
  const auto update = [&](const Progress& progress) {
    if (world.is_root()) bar.update(progress);
  };
  const std::filesystem::path usual_folder = "runs" / std::filesystem::path(arguments.job).stem();
  const JobOptions options{
      .out = arguments.out.empty() ? usual_folder.string() : arguments.out,
      .resume = arguments.resume,
      .device = device_named(arguments.device, world),
      .ranks = world,
      .callbacks = {{.on_step = update, .on_start = start, .is_passive = true}},
      .log = [&](const std::string& line) { bar.print(line); },
      .on_signal = true};
  return run_job(read_job(arguments.job, arguments.settings), options);
}

/// Returns the exit status, which is not 0 if a signal has stopped it.
int train_on(const dist::Communicator& world, const TrainArguments& arguments) {
  const JobResult result = train_with_bar(arguments, world);
  if (result.history.interrupted) return exit_interrupted;
  if (world.is_root()) print_result(printable(result.scores_csv, /*keep_lines=*/true));
  return 0;
}

}  // namespace

void add_train(CLI::App& app, int& status) {
  auto& arguments = arguments_of<TrainArguments>();
  CLI::App& command = *app.add_subcommand("train", "Train the model that a job file describes");
  add_job(command, arguments.job, arguments.settings);
  command.add_option("--out", arguments.out, "Default: runs/<job name>")->type_name("DIR");
  command.add_flag("--resume", arguments.resume, "Go on from the checkpoint, if there is one");
  add_machine_options(command, arguments.device);
  command.callback([&] {
    status = run_on_ranks([&](const auto& world) { return train_on(world, arguments); });
  });
}

}  // namespace glia::cli
