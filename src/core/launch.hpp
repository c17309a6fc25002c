#pragma once

#include <glia/context.hpp>

#include "core/private_api.hpp"

// How this process was started.
namespace glia {

/// Whether the program has set the thread count, instead of leaving it to Glia.
bool is_thread_count_chosen();

/// Lowers the default thread count: so many ranks have this one's processors, and its node.
GLIA_PRIVATE_API void share_processors(int ranks_on_processors, int ranks_on_node);

}  // namespace glia
