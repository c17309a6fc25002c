#include "cpu/pool.hpp"

#include "core/process.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace glia::cpu {
namespace {

/// Makes the pool this large, and gives the number of threads that it already had.
int resize_pool(int size) {
  const int before = process_thread_count();
  int kept = 0;
#pragma omp parallel num_threads(size)
#pragma omp masked
  kept = omp_get_num_threads() - std::max(process_thread_count() - before, 0);
  return kept;
}

/// OpenMP does not tell the size of its pool, which a `num_threads` clause may have set to
/// anything. But a region of `most` threads starts exactly those that the pool lacks.
int measure_pool(int most, int wanted) {
  using namespace std::chrono_literals;
  const int size = std::max(resize_pool(most), wanted);
  // The surplus must be gone before threads are counted again.
  const int settled = process_thread_count() - (most - size);
  resize_pool(size);
  const auto deadline = std::chrono::steady_clock::now() + 50ms;
  while (process_thread_count() > settled && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
  return size;
}

/// A measurement would move threads that are bound to cores, and two callers would mislead each
/// other. The runtimes of LLVM and Intel keep spare threads and their data, so they need none.
bool can_measure_pool() {
  return omp_get_proc_bind() == omp_proc_bind_false && gettid() == getpid() &&
         dlsym(RTLD_DEFAULT, "kmp_get_blocktime") == nullptr;
}

}  // namespace

int region_size(int wanted) {
  thread_local int pool = 1;
  thread_local int known_threads = 1;
  int threads = process_thread_count();
  // The pool can have grown only by threads that are new to the process.
  if (const int most = pool + threads - known_threads; most > std::max(pool, wanted)) {
    pool = can_measure_pool() ? measure_pool(most, wanted)
                              : std::max(pool, std::min(most, omp_get_max_threads()));
    threads = process_thread_count();
  }
  known_threads = threads;
  pool = std::max(std::min(pool, threads), wanted);
  return pool;
}

}  // namespace glia::cpu
