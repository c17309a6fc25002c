#pragma once

#include "compile/loop_kernel.hpp"

namespace glia::cpu {

/// Runs all launches in one parallel region, or without OpenMP if one thread is enough.
void run_on_team(const ir::Sequence& sequence);

/// For a loop of one part.
void run_loop_alone(const ir::LoopKernel& loop, const ir::Frame& frame);

}  // namespace glia::cpu
