#pragma once

#include <glia/dist/communicator.hpp>

#include "core/private_api.hpp"

namespace glia::dist {

/// What libglia_mpi gives libglia when it is loaded as a plug-in.
struct MpiModule {
  Communicator (*world)();
  Communicator (*from_handle)(int handle);
};

/// For a process that finds itself alone, as each does under a launcher that its MPI does not
/// understand. Throws if a launcher has started several.
GLIA_PRIVATE_API void require_lone_launch();

}  // namespace glia::dist
