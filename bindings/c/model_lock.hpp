#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace glia::c {

/// A shared mutex whose readers count themselves in separate cache lines. In the one count of
/// `std::shared_mutex`, threads that predict with a small model would slow each other.
class ModelLock {
 public:
  void lock_shared() {
    ++own_count();
    if (!is_changing_) return;
    --own_count();
    const std::scoped_lock between_changes(changing_);
    ++own_count();
  }
  void unlock_shared() { --own_count(); }

  void lock() {
    changing_.lock();
    is_changing_ = true;
    for (const Count& count : counts_) {
      while (count.readers > 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
  void unlock() {
    is_changing_ = false;
    changing_.unlock();
  }

 private:
  struct alignas(64) Count {
    std::atomic<int> readers = 0;
  };

  std::atomic<int>& own_count() {
    static std::atomic<unsigned> threads = 0;
    thread_local const unsigned own = threads++;
    return counts_[own % counts_.size()].readers;
  }

  std::array<Count, 64> counts_;
  std::atomic<bool> is_changing_ = false;
  std::mutex changing_;
};

}  // namespace glia::c
