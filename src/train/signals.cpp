
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <span>

#include <glia/signals.hpp>

namespace glia {
namespace {

struct WatchedSignal {
  int number;
  /// Several threads may train at once, and end in any order.
  int watches = 0;
  struct sigaction before = {};
};

std::mutex watch_mutex;
std::array<WatchedSignal, 3> watched_signals{{{SIGTERM}, {SIGUSR1}, {SIGINT}}};
/// Any thread may take the signal.
std::atomic<bool> signal_has_come = false;

}  // namespace

SignalWatch::SignalWatch(Signals signals) : watched_(signals == Signals::all ? 3 : 2) {
  const std::scoped_lock lock(watch_mutex);
  if (watched_signals[0].watches == 0) signal_has_come = false;
  for (WatchedSignal& each : std::span(watched_signals).first(watched_)) {
    if (each.watches++ > 0) continue;
    sigaction(each.number, nullptr, &each.before);
    // A shell starts background jobs with SIGINT ignored, and means it.
    if (each.before.sa_handler == SIG_IGN) continue;
    struct sigaction action {};
    action.sa_handler = [](int) { signal_has_come = true; };
    action.sa_flags = SA_RESTART | (each.number == SIGINT ? SA_RESETHAND : 0);
    sigaction(each.number, &action, nullptr);
  }
}

SignalWatch::~SignalWatch() {
  const std::scoped_lock lock(watch_mutex);
  for (WatchedSignal& each : std::span(watched_signals).first(watched_)) {
    if (--each.watches == 0) sigaction(each.number, &each.before, nullptr);
  }
}

bool SignalWatch::has_signal() { return signal_has_come; }

}  // namespace glia
