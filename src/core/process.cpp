#include "core/process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace glia {
namespace {

/// Kept open, since a replay asks each time and finding the folder costs ten times as much.
std::atomic<int> task_folder = -1;
std::atomic<int> forks = 0;
std::atomic<bool> had_threads = false;
bool lost_threads = false;

void before_fork() {
  ++forks;
  had_threads = process_thread_count() != 1;
}

void in_child() {
  lost_threads |= had_threads;
  task_folder = -1;
}

/// From the moment of loading, since the host's own threads are lost too.
[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, nullptr, in_child);

}  // namespace

int process_thread_count() {
  if (task_folder < 0) task_folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // A folder has two links, and one more for each folder in it.
  struct stat status {};
  return fstat(task_folder, &status) == 0 ? std::max(static_cast<int>(status.st_nlink) - 2, 0) : 0;
}

int fork_count() { return forks; }

bool has_lost_threads() { return lost_threads; }

}  // namespace glia
