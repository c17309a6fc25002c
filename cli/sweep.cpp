#include "commands.hpp"
#include "job_command.hpp"

#include <glia/error.hpp>
#include <glia/sweep.hpp>
#include <glia/text.hpp>

#include <cstdio>
#include <filesystem>

namespace glia::cli {
namespace {

struct SweepArguments {
  std::string job;
  std::string out;
  std::vector<std::string> settings;
  bool is_alone = false;
  std::string device = "cpu";
};

void print_line(const std::string& line) {
  std::fputs((printable(line, /*keep_lines=*/true) + '\n').c_str(), stderr);
}

int sweep_on(const dist::Communicator& world, const SweepArguments& arguments) {
  const std::filesystem::path usual_folder = "sweeps" / std::filesystem::path(arguments.job).stem();
  const SweepOptions options{.out = arguments.out.empty() ? usual_folder.string() : arguments.out,
                             .device = device_named(arguments.device, world),
                             .on_signal = true,
                             .ranks = world,
                             .follows_slurm_array = !arguments.is_alone,
                             .log = print_line};
  const SweepResult result = run_sweep(read_job(arguments.job, arguments.settings), options);
  if (result.interrupted) {
    if (world.is_root()) print_line("stopped by a signal; the same command goes on from here");
    return exit_interrupted;
  }
  if (!world.is_root()) return 0;
  print_result(result.table);
  const Trial& best = result.trials[0];
  if (best.state == Trial::State::failed) throw Error("all trials have failed: " + best.error);
  if (best.state == Trial::State::finished) print_line(best.folder + " holds the best trial");
  return 0;
}

}  // namespace

void add_sweep(CLI::App& app, int& status) {
  auto& arguments = arguments_of<SweepArguments>();
  CLI::App& command = *app.add_subcommand("sweep", "Train a job with many settings, and rank them");
  add_job(command, arguments.job, arguments.settings);
  command.add_option("--out", arguments.out, "Default: sweeps/<job name>")->type_name("DIR");
  command.add_flag("--resume")->description("Changes nothing, as a sweep always goes on");
  command.add_flag("--alone", arguments.is_alone, "Run all trials, even in a Slurm array");
  add_machine_options(command, arguments.device);
  command.callback([&] {
    status = run_on_ranks([&](const auto& world) { return sweep_on(world, arguments); });
  });
}

}  // namespace glia::cli
