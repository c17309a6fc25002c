#include <glia/context.hpp>

#include "core/backend.hpp"
#include "core/fail.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <utility>

namespace glia {
namespace {

std::atomic<int> process_threads = 0;
thread_local int scoped_threads = 0;
thread_local Precision scoped_precision = Precision::full;

/// The processors that the affinity mask and a container's CPU quota leave to this process.
int usable_processors() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  const int processors = omp_get_num_procs();
  if (quota <= 0 || period <= 0) return processors;
  return std::min(processors, static_cast<int>(std::ceil(quota / period)));
}

int checked_threads(int threads) {
  constexpr int most = 4096;
  if (threads < 0 || threads > most) {
    fail<InputError>("the thread count must be from 1 to {}, or 0 for the default, not {}", most,
                     threads);
  }
  return threads;
}

}  // namespace

int thread_count() {
  if (omp_in_parallel() != 0) return 1;
  if (scoped_threads > 0) return scoped_threads;
  if (const int threads = process_threads; threads > 0) return threads;
  static const int processors = usable_processors();
  return std::min(processors, omp_get_max_threads());
}

void set_thread_count(int threads) { process_threads = checked_threads(threads); }

void Context::synchronize() const { backend_for(device).synchronize(); }

ContextScope::ContextScope(const Context& context) : outer_threads_(scoped_threads) {
  if (checked_threads(context.threads) > 0) scoped_threads = context.threads;
}

ContextScope::~ContextScope() { scoped_threads = outer_threads_; }

PrecisionScope::PrecisionScope(Precision precision)
    : outer_(std::exchange(scoped_precision, precision)) {}

PrecisionScope::~PrecisionScope() { scoped_precision = outer_; }

Precision PrecisionScope::current() { return scoped_precision; }

}  // namespace glia
