#pragma once

#include "compile/plan.hpp"
#include "memory/spill.hpp"

namespace glia::ir {

/// Holds the arrays that leave a plan's arena for a while: on disk, or for a device on the host.
class Overflow {
 public:
  /// Throws if there is no room for this plan's.
  void reserve(const Plan& plan);
  void carry_out(const Stage::Move& move, std::byte* arena) const;
  void read_ahead(const Stage::Move& move) const;

 private:
  /// At most one is set.
  std::unique_ptr<memory::SpillSpace> disk_;
  std::shared_ptr<Storage> host_;
};

}  // namespace glia::ir
