#pragma once

#include "core/backend.hpp"

namespace glia::cpu {

/// Runs all launches in one parallel region, or without OpenMP if one thread is enough.
void run_on_team(const ir::Sequence& sequence);

}  // namespace glia::cpu
