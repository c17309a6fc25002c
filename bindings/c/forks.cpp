#include "c/forks.hpp"

#include <glia/error.hpp>

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace glia::c {
namespace {

using namespace std::chrono_literals;

/// A call may be waiting for a rank that waits for the thread that forks.
constexpr auto longest_wait = 10s;

/// Threads count their calls in separate cache lines, so that they do not slow each other.
struct alignas(64) Count {
  std::atomic<int> threads = 0;
};
std::array<Count, 64> counts;
std::atomic<unsigned> callers = 0;
std::atomic<int> forks_under_way = 0;
bool is_spoilt = false;

struct Caller {
  std::atomic<int>& count = counts[callers++ % counts.size()].threads;
  /// A module of the host's own may make calls within a call.
  int depth = 0;
  bool has_given_up = false;
};
thread_local Caller caller;

bool is_another_inside() {
  int inside = 0;
  for (const Count& count : counts) inside += count.threads;
  return inside > std::min(caller.depth, 1);
}

void hold_calls() {
  ++forks_under_way;
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  while ((caller.has_given_up = is_another_inside()) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(50us);
}

void resume_in_parent() { --forks_under_way; }

void resume_in_child() {
  is_spoilt |= caller.has_given_up;
  for (Count& count : counts) count.threads = 0;
  caller.count = std::min(caller.depth, 1);
  forks_under_way = 0;
}

[[maybe_unused]] const int has_fork_handlers =
    pthread_atfork(hold_calls, resume_in_parent, resume_in_child);

}  // namespace

Inside::Inside() {
  if (is_spoilt) {
    throw Error(
        "this process was forked while another thread was in a long call of Glia's, so it cannot "
        "use Glia");
  }
  Caller& own = caller;
  if (own.depth++ > 0) return;
  for (++own.count; forks_under_way > 0; ++own.count) {
    --own.count;
    while (forks_under_way > 0) std::this_thread::sleep_for(50us);
  }
}

Inside::~Inside() {
  if (Caller& own = caller; --own.depth == 0) --own.count;
}

}  // namespace glia::c
