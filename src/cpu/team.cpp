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

  /// `round` counts this thread's calls, from 1. Gives the time of the wait, if it was long.
  Clock::duration wait(std::int64_t round, int thread, int threads) {
    if (threads == 1) return {};
    const std::int64_t everyone = round * threads;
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

/// What the threads of one sequence share.
struct Team {
  /// `counters` are two for each thread, and start at 0. A thread that is alone needs none.
  Team(const ir::Sequence& work, std::span<Counter> counters)
      : sequence(work),
        claims(counters.first(counters.size() / 2)),
        barrier(counters.last(counters.size() / 2)) {}

  void pass_on_fault() const {
    if (fault) std::rethrow_exception(fault);
  }

  static constexpr std::int64_t never = INT64_MAX;

  const ir::Sequence& sequence;
  std::span<Counter> claims;
  /// The barriers that a thread had passed when its kernel failed.
  std::atomic<std::int64_t> failed_after = never;
  std::exception_ptr fault;
  Barrier barrier;
};

/// One thread of a team. There may be fewer threads than the sequence was planned for.
class Member final : public ir::Crew {
 public:
  Member(Team& team, int thread, int threads)
      : team_(team),
        thread_(thread),
        threads_(threads),
        local_(team.sequence.local + thread * team.sequence.local_bytes) {}

  /// Gives the time in long waits.
  Clock::duration work() {
    const ir::Sequence& sequence = team_.sequence;
    const FloatMode mode(sequence.flush_denormals);
    double* seconds = sequence.seconds;
    for (const ir::Launch& launch : sequence.launches) {
      if (launch.waits || seconds != nullptr) meet();
      const auto start = seconds != nullptr ? Clock::now() : Clock::time_point();
      run_launch(launch, sequence.buffers);
      if (seconds == nullptr) continue;
      meet();
      if (thread_ == 0) *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
    return idle_;
  }

  void run_loop(const ir::LoopKernel& loop, const ir::Frame& frame) {
    loop.run_rounds(frame, *this, reinterpret_cast<std::byte**>(local_ + loop.body_local_bytes));
  }

 private:
  bool run(std::span<const ir::Launch> launches, std::byte* const* buffers) override {
    for (const ir::Launch& launch : launches) {
      if (launch.waits) meet();
      run_launch(launch, buffers);
    }
    meet();
    // All threads must give the same answer, so a failure since the barrier does not count yet.
    return team_.failed_after.load(std::memory_order_relaxed) >= barriers_;
  }
  void fetch(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    std::copy_n(from, bytes, to);
  }
  void store(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    copy(to, from, bytes);
  }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    if (thread_ == 0) std::copy_n(from, bytes, to);
  }
  void clear(std::byte* to, std::int64_t bytes) override {
    if (thread_ == 0) std::fill_n(to, bytes, std::byte{0});
  }

  void meet() { idle_ += team_.barrier.wait(++barriers_, thread_, threads_); }

  void run_launch(const ir::Launch& launch, std::byte* const* table) {
    std::byte* const* buffers = table + launch.first_buffer;
    const ir::Frame frame{buffers + 1, buffers[0], local_};
    const int parts = launch.kernel->parts;
    if (launch.kernel->needs_team) {
      run_loop(static_cast<const ir::LoopKernel&>(*launch.kernel), frame);
    } else if (threads_ == 1) {
      for (int part = 0; part < parts; ++part) run_part(launch, part, frame);
    } else if (parts > team_.sequence.threads) {
      for (int i = 0; i < threads_; ++i) claim_and_run(launch, frame, (thread_ + i) % threads_);
      first_ticket_ += parts;
    } else {
      const int first_part = (thread_ + threads_ - launch.thread % threads_) % threads_;
      for (int part = first_part; part < parts; part += threads_) run_part(launch, part, frame);
    }
    if (thread_ == 0) ir::keep_transfers_moving();
  }

  /// Runs those of a thread's parts that are still free. Tickets count the parts of all launches,
  /// so no counter is ever reset.
  void claim_and_run(const ir::Launch& launch, const ir::Frame& frame, int owner) {
    const Range own = share(launch.kernel->parts, owner, threads_);
    std::atomic<std::int64_t>& next = team_.claims[owner].value;
    for (std::int64_t seen = next.load(std::memory_order_relaxed);;) {
      const std::int64_t part = std::max(seen - first_ticket_, own.begin);
      if (part >= own.end) return;
      if (!next.compare_exchange_weak(seen, first_ticket_ + part + 1, std::memory_order_relaxed))
        continue;
      run_part(launch, static_cast<int>(part), frame);
      seen = next.load(std::memory_order_relaxed);
    }
  }

  void run_part(const ir::Launch& launch, int part, const ir::Frame& frame) {
    if (team_.failed_after.load(std::memory_order_relaxed) != Team::never) return;
    try {
      launch.kernel->run(launch.phase, part, frame);
    } catch (...) {
      if (team_.failed_after.exchange(barriers_) == Team::never)
        team_.fault = std::current_exception();
    }
  }

  Team& team_;
  int thread_, threads_;
  std::byte* local_;
  std::int64_t barriers_ = 0, first_ticket_ = 0;
  Clock::duration idle_{};
};

void run_in_parallel(Team& team, int wanted) {
  thread_local Congestion congestion;
  const auto start = Clock::now();
  if (congestion.lasts(start) && !is_thread_count_chosen()) {
    const ContextScope as_in_a_region({.threads = 1});
    Member(team, 0, 1).work();
    return;
  }
  std::atomic<Clock::rep> busy = 0;
  const FloatMode for_new_threads = FloatMode::of_host();
#pragma omp parallel num_threads(region_size(wanted))
  {
    const int threads = std::min(wanted, omp_get_num_threads());
    if (omp_get_thread_num() < threads) {
      const auto arrival = Clock::now();
      const auto idle = Member(team, omp_get_thread_num(), threads).work();
      busy.fetch_add((Clock::now() - arrival - idle).count(), std::memory_order_relaxed);
    }
  }
  const auto end = Clock::now();
  congestion.note(end, end - start - Clock::duration(busy));
}

}  // namespace

void run_loop_alone(const ir::LoopKernel& loop, const ir::Frame& frame) {
  const ir::Sequence rounds{.local = frame.local};
  Team alone(rounds, {});
  Member(alone, 0, 1).run_loop(loop, frame);
  alone.pass_on_fault();
}

void run_on_team(const ir::Sequence& sequence) {
  if (sequence.threads == 1 || omp_in_parallel() != 0 || has_lost_threads()) {
    Team alone(sequence, {});
    Member(alone, 0, 1).work();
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
