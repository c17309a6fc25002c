#pragma once

#include <glia/dist/communicator.hpp>

#pragma GCC visibility push(default)

// Communicators on MPI for programs that do not link it, and so start on machines without it. These
// load Glia's MPI part on first use. They throw if it is missing, or if the process uses another
// MPI than the one that it was built for.
namespace glia::dist {

/// As `mpi::world`: all ranks, or this process alone if no launcher started it.
Communicator world();

/// As `mpi::communicator`, for a handle from Fortran, `MPI_Comm_c2f` or mpi4py's `py2f`.
Communicator from_mpi_handle(int handle);

}  // namespace glia::dist

#pragma GCC visibility pop
