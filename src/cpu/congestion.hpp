#pragma once

#include <algorithm>
#include <chrono>

namespace glia::cpu {

/// Tells when one thread is faster than a team. While other programs hold the cores, each meeting
/// of threads can cost a time slice, which is a hundred small steps.
class Congestion {
 public:
  using Clock = std::chrono::steady_clock;

  bool lasts(Clock::time_point now) const { return now < end_; }

  /// A team took `lost` longer than one thread would have.
  void note(Clock::time_point now, Clock::duration lost) {
    using namespace std::chrono_literals;
    if (lost < 1ms) return;  // Waking a thread may take that long.
    // A lone delay may be noise. One that comes again as soon as the team is back is not.
    const bool recurs = now - end_ < 4 * lost;
    pause_ = std::min<Clock::duration>(recurs ? 2 * std::max(pause_, lost) : lost, 500ms);
    end_ = now + pause_;
  }

 private:
  Clock::time_point end_;
  Clock::duration pause_{};
};

}  // namespace glia::cpu
