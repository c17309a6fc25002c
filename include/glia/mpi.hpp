#pragma once

#include <glia/dist/communicator.hpp>

#include <mpi.h>

#pragma GCC visibility push(default)

// Communicators on MPI. Link with `glia::mpi`.
namespace glia::mpi {

/// All ranks, or this process alone if no launcher started it. Every rank must call it.
///
/// Unless the program has initialised MPI, this does. Glia then also ends MPI when the program
/// exits: with `MPI_Abort` after a failure, so that no rank is left waiting.
dist::Communicator world();

struct Options {
  /// A failure prints its cause and calls `MPI_Abort`, instead of throwing on every rank.
  bool abort_on_failure = false;
};

/// The ranks of one of the program's communicators, which must all call this. Glia works on a
/// duplicate, so its messages never meet the program's.
dist::Communicator communicator(MPI_Comm ranks, const Options& options = {});

}  // namespace glia::mpi

#pragma GCC visibility pop
