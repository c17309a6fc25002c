#include "cpu/team.hpp"

#include <glia/context.hpp>
#include <glia/detail/per_thread.hpp>
#include <glia/float_mode.hpp>

#include "core/arithmetic.hpp"
#include "core/launch.hpp"
#include "core/process.hpp"
#include "core/transport.hpp"
#include "cpu/congestion.hpp"
#include "cpu/hardware.hpp"
#include "cpu/kernels.hpp"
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

struct alignas(memory_alignment) Counter {
  std::atomic<std::int64_t> value = 0;
};

/// Spins, since kernels often take less time than waking a thread does. Neighbours meet first, and
/// the last of them tells the rest, so that few updates have to cross the machine.
class Barrier {
 public:
  explicit Barrier(std::span<Counter> groups)
      : groups_(groups), neighbours_(groups.size() > 4 ? hardware().neighbours : 4) {}

  /// `round` counts this thread's calls. Gives the time of the wait, if it was long.
  Clock::duration wait(std::int64_t& round, int thread, int threads) {
    if (threads == 1) return {};
    const std::int64_t everyone = ++round * threads;
    const auto have_all_come = [&] {
      return arrivals_.value.load(std::memory_order_acquire) >= everyone;
    };
    arrive(round, thread, threads);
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
  void arrive(std::int64_t round, int thread, int threads) {
    int count = 1;
    if (threads > neighbours_) {
      const int group = thread / neighbours_;
      count = std::min(neighbours_, threads - group * neighbours_);
      if (groups_[group].value.fetch_add(1, std::memory_order_acq_rel) + 1 < round * count) return;
    }
    arrivals_.value.fetch_add(count, std::memory_order_acq_rel);
  }

  std::span<Counter> groups_;
  int neighbours_;
  Counter arrivals_;
};

class Team {
 public:
  /// `counters` are two for each thread, and start at 0. A thread that is alone needs none.
  Team(const ir::Sequence& sequence, std::span<Counter> counters)
      : sequence_(sequence),
        claims_(counters.first(counters.size() / 2)),
        barrier_(counters.last(counters.size() / 2)) {}

  /// There may be fewer threads than the sequence was planned for. Gives the time in long waits.
  Clock::duration work(int thread, int threads) {
    const FloatMode mode(sequence_.flush_denormals);
    std::byte* const local = sequence_.local + thread * sequence_.local_bytes;
    double* seconds = sequence_.seconds;
    std::int64_t round = 0, first_ticket = 0;
    Clock::duration idle{};
    for (const ir::Launch& launch : sequence_.launches) {
      if (launch.waits || seconds != nullptr) idle += barrier_.wait(round, thread, threads);
      const auto start = seconds != nullptr ? Clock::now() : Clock::time_point();
      std::byte* const* buffers = sequence_.buffers + launch.first_buffer;
      const ir::Frame frame{buffers + 1, buffers[0], local};
      const int parts = launch.kernel->parts;
      if (threads == 1) {
        for (int part = 0; part < parts; ++part) run(launch, part, frame);
      } else if (parts > sequence_.threads) {
        for (int i = 0; i < threads; ++i)
          claim_and_run(launch, frame, (thread + i) % threads, threads, first_ticket);
        first_ticket += parts;
      } else {
        const int first_part = (thread + threads - launch.thread % threads) % threads;
        for (int part = first_part; part < parts; part += threads) run(launch, part, frame);
      }
      if (thread == 0) ir::keep_transfers_moving();
      if (seconds == nullptr) continue;
      idle += barrier_.wait(round, thread, threads);
      if (thread == 0) *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
    return idle;
  }

  void pass_on_fault() const {
    if (fault_) std::rethrow_exception(fault_);
  }

 private:
  /// Runs those of a thread's parts that are still free. Tickets count the parts of all launches,
  /// so no counter is ever reset.
  void claim_and_run(const ir::Launch& launch, const ir::Frame& frame, int owner, int threads,
                     std::int64_t first_ticket) {
    const Range own = share(launch.kernel->parts, owner, threads);
    std::atomic<std::int64_t>& next = claims_[owner].value;
    for (std::int64_t seen = next.load(std::memory_order_relaxed);;) {
      const std::int64_t part = std::max(seen - first_ticket, own.begin);
      if (part >= own.end) return;
      if (!next.compare_exchange_weak(seen, first_ticket + part + 1, std::memory_order_relaxed))
        continue;
      run(launch, static_cast<int>(part), frame);
      seen = next.load(std::memory_order_relaxed);
    }
  }

  void run(const ir::Launch& launch, int part, const ir::Frame& frame) {
    if (has_failed_.load(std::memory_order_relaxed)) return;
    try {
      launch.kernel->run(launch.phase, part, frame);
    } catch (...) {
      if (!has_failed_.exchange(true)) fault_ = std::current_exception();
    }
  }

  const ir::Sequence& sequence_;
  std::span<Counter> claims_;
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
  if (sequence.threads == 1 || omp_in_parallel() != 0 || has_lost_threads()) {
    Team alone(sequence, {});
    alone.work(0, 1);
    return alone.pass_on_fault();
  }
  auto& counters = detail::per_thread<std::vector<Counter>>();
  const std::size_t count = 2 * static_cast<std::size_t>(sequence.threads);
  if (counters.size() < count) counters = std::vector<Counter>(count);
  const std::span used = std::span(counters).first(count);
  for (Counter& counter : used) counter.value.store(0, std::memory_order_relaxed);
  Team team(sequence, used);
  run_in_parallel(team, sequence.threads);
  team.pass_on_fault();
}

}  // namespace glia::cpu
