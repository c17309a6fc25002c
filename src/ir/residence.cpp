// The public functions that move a tensor among the tiers of memory.

#include <glia/memory.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"
#include "memory/manager.hpp"

namespace glia::memory {

using ir::tier_of;
using ir::Value;

void pin(const Tensor& x, Device where) {
  const Value& value = Value::of(x);
  if (value.is_borrowed() && x.device() != where) fail("wrapped memory stays on {}", x.device());
  const Pin present = value.pin(Use::read, tier_of(where));
  Manager::instance().hold(*value.storage, tier_of(where));
}

void unpin(const Tensor& x, Device where) {
  Manager::instance().let_go(*Value::of(x).elements(), tier_of(where));
}

void evict(const Tensor& x, Device from) {
  Manager::instance().force_out(*Value::of(x).elements(), tier_of(from));
}

bool is_resident(const Tensor& x, Tier tier) {
  return Manager::instance().is_current(*Value::of(x).elements(), tier);
}

}  // namespace glia::memory
