#include "commands.hpp"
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
int run_train(const TrainArguments& arguments) {
  const SignalWatch early(SignalWatch::Signals::from_scheduler);
  const dist::Communicator world = launched_ranks();
  try {
    const JobResult result = train_with_bar(arguments, world);
    if (result.history.interrupted) return exit_interrupted;
    if (world.is_root()) print_result(printable(result.scores_csv, /*keep_lines=*/true));
    return 0;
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

}  // namespace

void add_train(CLI::App& app, int& status) {
  auto& arguments = arguments_of<TrainArguments>();
  CLI::App& command = *app.add_subcommand("train", "Train the model that a job file describes");
  command.add_option("job", arguments.job, "The job file")->required()->type_name("JOB.toml");
  command.add_option("--out", arguments.out, "Default: runs/<job name>")->type_name("DIR");
  command.add_option("--set", arguments.settings, "Change a setting, as in train.epochs=5")
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE");
  command.add_flag("--resume", arguments.resume, "Go on from the checkpoint, if there is one");
  add_machine_options(command, arguments.device);
  command.callback([&] { status = run_train(arguments); });
}

}  // namespace glia::cli
