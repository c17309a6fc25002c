#pragma once

#include <glia/dist/communicator.hpp>

#include "core/fail.hpp"
#include "core/launch.hpp"

#ifdef GLIA_WITH_MPI
#include <glia/mpi.hpp>
#endif

namespace glia::dist {

/// The ranks of one of Glia's own programs, which may have been built without MPI.
inline Communicator launched_ranks() {
#ifdef GLIA_WITH_MPI
  return mpi::world();
#else
  if (is_launched_as_rank()) {
    fail<InputError>("this Glia cannot run as several ranks; build it with -DGLIA_WITH_MPI=ON");
  }
  return {};
#endif
}

}  // namespace glia::dist
