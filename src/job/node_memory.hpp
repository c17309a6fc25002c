#pragma once

#include "job/column.hpp"

// The memory that the ranks of a node have between them.
namespace glia::job {

/// In bytes: the machine's, or less if a cgroup or Slurm says so.
double node_memory();

/// Makes any of a stored column's samples quick to read. Several ranks read them from their files
/// if that is cheap, and else from one unpacked copy on each node. All ranks must call this.
void unpack(Column& column);

}  // namespace glia::job
