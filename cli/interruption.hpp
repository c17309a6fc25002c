#pragma once

namespace glia::cli {

/// From now on the first SIGINT or SIGTERM is only noted, so that a run can end between two steps
/// with its files whole. A second one ends the program at once.
void defer_interruptions();

/// Whether such a signal has come.
bool interrupted();

}  // namespace glia::cli
