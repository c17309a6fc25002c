#pragma once

#include <glia/config.hpp>

namespace glia {

/// A line for each of the first few values that differ: "  model.layers.0.out was 8, and is now 9".
/// Empty if none does. The entries under "identity" are shown without that key.
std::string describe_changes(const Config& before, const Config& now);

}  // namespace glia
