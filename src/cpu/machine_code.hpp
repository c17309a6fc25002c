#pragma once

#include "cpu/routines.hpp"

#include <set>
#include <vector>

// Runs of simple elementwise instructions as one loop that keeps their results in registers. It
// comes from the formulas that the interpreter has, and gives the same bits.
namespace glia::cpu {

struct Chain {
  struct Link {
    ir::Op op;
    Arguments arguments;
    int slot;
    /// Whether anything after the chain reads the slot.
    bool is_kept;
  };

  DType dtype;
  std::vector<Link> links = {};
  /// The slots that hold one number. Only their first vector is read.
  std::set<int> uniform = {};
};

bool has_machine_code(ir::Op op, DType dtype);

/// An `Instruction` that ignores its `result` and `arguments`, and lasts as long as the process.
/// Null if the chain needs too many registers, or the system allows no new code.
Instruction machine_code_for(const Chain& chain);

}  // namespace glia::cpu
