#include "memory/turn.hpp"

#include "memory/manager.hpp"

#include <condition_variable>

namespace glia::memory {
namespace {

struct Claims {
  /// Held by the first in line, so that small claims cannot keep a large one waiting.
  std::mutex turnstile;
  std::mutex mutex;
  std::condition_variable has_fallen;
  std::int64_t bytes = 0;
};

Claims& claims_on(Tier tier) {
  static auto* const claims = new std::array<Claims, 2>;  // Outlives a host's static objects.
  return (*claims)[static_cast<std::size_t>(tier)];
}

thread_local bool has_turn = false;

}  // namespace

Turn::Turn(Tier tier, std::int64_t bytes) : tier_(tier) {
  const std::int64_t room = Manager::instance().usable_budget(tier);
  if (room == 0 || std::exchange(has_turn, true)) return;
  claim_ = std::min(bytes, room);
  if (claim_ == 0) return;
  Claims& claims = claims_on(tier);
  const std::scoped_lock first_in_line(claims.turnstile);
  std::unique_lock lock(claims.mutex);
  claims.has_fallen.wait(lock, [&] { return claims.bytes + claim_ <= room; });
  claims.bytes += claim_;
}

Turn::~Turn() {
  if (claim_ >= 0) has_turn = false;
  if (claim_ <= 0) return;
  Claims& claims = claims_on(tier_);
  const std::scoped_lock lock(claims.mutex);
  claims.bytes -= claim_;
  claims.has_fallen.notify_one();
}

bool Turn::is_taken() { return has_turn; }

}  // namespace glia::memory
