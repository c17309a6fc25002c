#include "cpu/team.hpp"

#include <glia/context.hpp>
#include <glia/float_mode.hpp>

#include "core/arithmetic.hpp"
#include "core/launch.hpp"
#include "core/process.hpp"
#include "core/transport.hpp"
#include "cpu/congestion.hpp"
#include "cpu/pool.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace glia::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// Spins, since kernels often take less time than waking a thread does.
class Barrier {
 public:
  /// `round` counts this thread's calls. Gives the time of the wait, if it was long.
  Clock::duration wait(std::int64_t& round, int threads) {
    if (threads == 1) return {};
    const std::int64_t everyone = ++round * threads;
    const auto have_all_come = [&] {
      return arrivals_.load(std::memory_order_acquire) >= everyone;
    };
    arrivals_.fetch_add(1, std::memory_order_acq_rel);
    constexpr int patience = 1000;
    for (int spins = 0; spins < patience; ++spins) {
      if (have_all_come()) return {};
#ifdef __SSE2__
      _mm_pause();
#endif
    }
    // After tens of microseconds the missing thread may be waiting for this very core.
    const auto start = Clock::now();
    while (!have_all_come()) std::this_thread::yield();
    return Clock::now() - start;
  }

 private:
  alignas(memory_alignment) std::atomic<std::int64_t> arrivals_ = 0;
};

class Team {
 public:
  explicit Team(const ir::Sequence& sequence) : sequence_(sequence) {}

  /// There may be fewer threads than the sequence was planned for. Gives the time in long waits.
  Clock::duration work(int thread, int threads) {
    const FloatMode mode(sequence_.flush_denormals);
    std::byte* const local = sequence_.local + thread * sequence_.local_bytes;
    double* seconds = sequence_.seconds;
    std::int64_t round = 0;
    Clock::duration idle{};
    for (const ir::Launch& launch : sequence_.launches) {
      if (launch.waits || seconds != nullptr) idle += barrier_.wait(round, threads);
      const auto start = seconds != nullptr ? Clock::now() : Clock::time_point();
      std::byte* const* buffers = sequence_.buffers + launch.first_buffer;
      const int first_part = (thread + threads - launch.thread % threads) % threads;
      for (int part = first_part; part < launch.kernel->parts; part += threads) {
        run(launch, part, {buffers + 1, buffers[0], local});
      }
      if (thread == 0) ir::keep_transfers_moving();
      if (seconds == nullptr) continue;
      idle += barrier_.wait(round, threads);
      if (thread == 0) *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
    return idle;
  }

  void pass_on_fault() const {
    if (fault_) std::rethrow_exception(fault_);
  }

 private:
  void run(const ir::Launch& launch, int part, const ir::Frame& frame) {
    if (has_failed_.load(std::memory_order_relaxed)) return;
    try {
      launch.kernel->run(launch.phase, part, frame);
    } catch (...) {
      if (!has_failed_.exchange(true)) fault_ = std::current_exception();
    }
  }

  const ir::Sequence& sequence_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr fault_;
  Barrier barrier_;
};

void run_in_parallel(Team& team, int wanted) {
  thread_local Congestion congestion;
  const auto start = Clock::now();
  if (congestion.lasts(start) && !is_thread_count_chosen()) {
    const ContextScope as_in_a_region({.threads = 1});
    team.work(0, 1);
    return;
  }
  std::atomic<Clock::rep> busy = 0;
  const FloatMode for_new_threads = FloatMode::of_host();
#pragma omp parallel num_threads(region_size(wanted))
  {
    const int threads = std::min(wanted, omp_get_num_threads());
    if (omp_get_thread_num() < threads) {
      const auto arrival = Clock::now();
      const auto idle = team.work(omp_get_thread_num(), threads);
      busy.fetch_add((Clock::now() - arrival - idle).count(), std::memory_order_relaxed);
    }
  }
  const auto end = Clock::now();
  congestion.note(end, end - start - Clock::duration(busy));
}

}  // namespace

void run_on_team(const ir::Sequence& sequence) {
  Team team(sequence);
  if (sequence.threads == 1 || omp_in_parallel() != 0 || has_lost_threads()) {
    team.work(0, 1);
  } else {
    run_in_parallel(team, sequence.threads);
  }
  team.pass_on_fault();
}

}  // namespace glia::cpu
