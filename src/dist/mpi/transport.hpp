#pragma once

#include "core/transport.hpp"

#include <mpi.h>

namespace glia::mpi {

struct TransportOptions {
  bool abort_on_failure = false;
  /// MPI counts in an int, so longer transfers go in pieces.
  std::int64_t piece_bytes = std::int64_t{1} << 30;
};

/// On a duplicate of `ranks`.
GLIA_PRIVATE_API std::shared_ptr<ir::Transport> make_transport(MPI_Comm ranks,
                                                               const TransportOptions& options);

/// Whether all ranks of a transport from `make_transport` exit as this one does with `status`.
bool leave_together(ir::Transport& transport, int status);

}  // namespace glia::mpi
