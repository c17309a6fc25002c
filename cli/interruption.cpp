#include "interruption.hpp"

#include <atomic>
#include <csignal>

namespace glia::cli {
namespace {

/// Any thread may take the signal.
std::atomic<bool> has_come = false;

}  // namespace

void defer_interruptions() {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    // A shell starts background jobs with SIGINT ignored, and means it.
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int) { has_come = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

bool interrupted() { return has_come; }

}  // namespace glia::cli
