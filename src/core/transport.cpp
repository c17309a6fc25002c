#include "core/transport.hpp"

#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

namespace glia::ir {
namespace {

thread_local void (*poll_transfers)() = nullptr;
thread_local double seconds_waited = 0;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Transport::wait(Ticket ticket) {
  for (Waiting waiting; !is_done(ticket);) waiting.relax();
}

Waiting::Waiting() : start_(now()) {}

Waiting::~Waiting() { seconds_waited += now() - start_; }

void Waiting::relax() {
  constexpr int patience = 100;
  if (polls_ < patience) {
    ++polls_;
  } else {
    std::this_thread::yield();
  }
}

double Waiting::total_seconds() { return seconds_waited; }

void keep_transfers_moving() {
  if (poll_transfers != nullptr) poll_transfers();
}

void move_transfers_with(void (*poll)()) { poll_transfers = poll; }

void keep_forever(std::shared_ptr<const void> memory) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::shared_ptr<const void>>;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(memory));
}

}  // namespace glia::ir
