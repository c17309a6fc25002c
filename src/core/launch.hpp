#pragma once

// How this process was started.
namespace glia {

/// Whether `mpirun`, `srun` or their like started it as a rank.
bool is_launched_as_rank();

/// Whether the program has set the thread count, instead of leaving it to Glia.
bool is_thread_count_chosen();

/// Lowers the default thread count: so many ranks have this one's processors, and its node.
void share_processors(int ranks_on_processors, int ranks_on_node);

}  // namespace glia
