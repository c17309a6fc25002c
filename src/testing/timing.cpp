#include <glia/testing.hpp>

#include "core/spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <ostream>

namespace glia::check {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Timer::Timer(Clock clock) : clock_(std::move(clock)), started_(clock_()) {}

void Timer::pause() {
  earlier_ = seconds();
  running_ = false;
}

void Timer::resume() {
  if (running_) return;
  started_ = clock_();
  running_ = true;
}

void Timer::restart() { *this = Timer(clock_); }

double Timer::seconds() const { return running_ ? earlier_ + (clock_() - started_) : earlier_; }

BenchmarkResult benchmark(const std::function<void()>& function, const BenchmarkOptions& options) {
  Spec("benchmark").at_least("warmup", options.warmup, 0).at_least("repeats", options.repeats);
  for (std::int64_t i = 0; i < options.warmup; ++i) function();
  std::vector<double> times(options.repeats);
  for (double& time : times) {
    const Timer timer(options.clock);
    function();
    time = timer.seconds();
  }
  std::sort(times.begin(), times.end());
  const auto count = static_cast<double>(times.size());
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / count;
  double squares = 0;
  for (const double time : times) squares += (time - mean) * (time - mean);
  return {.mean = mean,
          .deviation = count > 1 ? std::sqrt(squares / (count - 1)) : 0,
          .median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
          .min = times.front()};
}

std::ostream& operator<<(std::ostream& out, const BenchmarkResult& timing) {
  return out << fmt::format(
             "mean {:.4g} ms, deviation {:.2g} ms, median {:.4g} ms, least {:.4g} ms",
             1e3 * timing.mean, 1e3 * timing.deviation, 1e3 * timing.median, 1e3 * timing.min);
}

}  // namespace glia::check
