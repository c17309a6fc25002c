#include "compile/overflow.hpp"

#include "memory/manager.hpp"

namespace glia::ir {

void Overflow::reserve(const Plan& plan) {
  const std::int64_t bytes = plan.report.spill_bytes;
  if (bytes == 0) return;
  if (plan.tier == memory::Tier::device) {
    disk_.reset();
    if (!host_ || host_->bytes() < bytes) host_ = std::make_shared<Storage>(bytes);
    const Pin trial(host_, Use::update);
  } else if (!disk_ || disk_->bytes() < bytes) {
    *this = {};
    disk_ = memory::Manager::instance().spill_space(bytes);
  }
}

void Overflow::carry_out(const Stage::Move& move, std::byte* arena) const {
  using memory::Tier;
  memory::Manager& manager = memory::Manager::instance();
  const auto& [offset, spilled_at, bytes, spills] = move;
  std::byte* const array = arena + offset;
  if (host_) {
    const Pin kept(host_, Use::update, Tier::host, spilled_at);
    return spills ? manager.carry(Tier::host, kept.data(), array, bytes)
                  : manager.carry(Tier::device, array, kept.data(), bytes);
  }
  const std::span contents(array, bytes);
  spills ? disk_->write(spilled_at, contents) : disk_->read(spilled_at, contents);
  manager.log(spills ? Tier::host : Tier::disk, spills ? Tier::disk : Tier::host, bytes);
}

void Overflow::read_ahead(const Stage::Move& move) const {
  if (disk_ && !move.spills) disk_->read_ahead(move.spilled_at, move.bytes);
}

}  // namespace glia::ir
