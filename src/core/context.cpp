#include <glia/context.hpp>
#include <glia/detail/per_thread.hpp>

#include "core/backend.hpp"
#include "core/fail.hpp"
#include "core/launch.hpp"
#include "core/precision.hpp"
#include "core/process.hpp"
#include "core/settings.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <utility>

namespace glia {
namespace {

std::atomic<int> process_threads = 0;
thread_local ir::Overlap* overlap = nullptr;

std::atomic<int> processor_sharers = 1;
std::atomic<int> node_sharers = 1;

/// A container's CPU quota, in processors.
int read_quota() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::numeric_limits<int>::max();
  return static_cast<int>(std::ceil(quota / period));
}

/// What the affinity mask, the quota and the other ranks leave to this process.
int usable_processors() {
  static const int in_mask = omp_get_num_procs();
  static const int quota = read_quota();
  return std::max(std::min(in_mask / processor_sharers, quota / node_sharers), 1);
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

Settings& Settings::current() { return detail::per_thread<Settings>(); }

Settings Settings::plan_key() {
  Settings key = current();
  key.threads = thread_count();
  key.stream = nullptr;
  key.building.reset();
  return key;
}

int thread_count() {
  if (omp_in_parallel() != 0 || has_lost_threads()) return 1;
  if (const int threads = Settings::current().threads; threads > 0) return threads;
  if (const int threads = process_threads; threads > 0) return threads;
  return std::min(usable_processors(), omp_get_max_threads());
}

bool is_thread_count_chosen() { return Settings::current().threads > 0 || process_threads > 0; }

bool is_launched_as_rank() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return std::ranges::any_of(
      std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PALS_RANKID"}, is_set);
}

void share_processors(int ranks_on_processors, int ranks_on_node) {
  // A later communicator may span only some of the node's ranks.
  processor_sharers = std::max<int>(processor_sharers, ranks_on_processors);
  node_sharers = std::max<int>(node_sharers, ranks_on_node);
}

void set_thread_count(int threads) { process_threads = checked_threads(threads); }

void Context::synchronize() const {
  const ContextScope scope({.stream = stream});
  backend_for(device).synchronize();
}

ContextScope::ContextScope(const Context& context)
    : outer_threads_(Settings::current().threads), outer_stream_(Settings::current().stream) {
  if (checked_threads(context.threads) > 0) Settings::current().threads = context.threads;
  if (context.stream != nullptr) Settings::current().stream = context.stream;
}

ContextScope::~ContextScope() {
  Settings::current().threads = outer_threads_;
  Settings::current().stream = outer_stream_;
}

ir::Overlap::Overlap(std::function<void()> work)
    : work_(std::move(work)), outer_(std::exchange(overlap, this)) {}

ir::Overlap::~Overlap() { overlap = outer_; }

void ir::Overlap::catch_up() {
  if (overlap != nullptr && overlap->work_) std::exchange(overlap->work_, nullptr)();
}

const std::vector<std::string>& precision_names() {
  static const std::vector<std::string> names{"full", "bfloat16", "tf32"};
  return names;
}

PrecisionScope::PrecisionScope(Precision precision)
    : outer_(std::exchange(Settings::current().precision, precision)) {}

PrecisionScope::~PrecisionScope() { Settings::current().precision = outer_; }

Precision PrecisionScope::current() { return Settings::current().precision; }

}  // namespace glia
