#pragma once

#include <glia/config.hpp>

namespace glia::serve {

/// The "model" of `inspect_file`, from the architecture, signature and ties in its report. Null
/// for an imported graph, and for a module of a type that this program does not know.
Config layer_tree(const Config& report);

}  // namespace glia::serve
