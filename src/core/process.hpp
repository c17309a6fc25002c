#pragma once

// What the host does to the process that Glia lives in.
namespace glia {

/// All threads of this process, or 0 if the system does not tell.
int process_thread_count();

/// Rises in both the parent and the child with each `fork`.
int fork_count();

/// Whether this process was forked from one with several threads. OpenMP then still counts on
/// threads that were not copied, and would wait for them for ever.
bool has_lost_threads();

}  // namespace glia
