#include "job_command.hpp"

#include <glia/dist/world.hpp>
#include <glia/signals.hpp>

#include <chrono>
#include <thread>

namespace glia::cli {

void add_job(CLI::App& command, std::string& job, std::vector<std::string>& settings) {
  command.add_option("job", job, "The job file")->required()->type_name("JOB.toml");
  command.add_option("--set", settings, "Change a setting, as in train.epochs=5")
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE");
}

int run_on_ranks(const std::function<int(const dist::Communicator& world)>& action) {
  const SignalWatch early(SignalWatch::Signals::from_scheduler);
  const dist::Communicator world = dist::world();
  try {
    return action(world);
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
