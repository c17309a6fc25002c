#pragma once

#include <glia/config.hpp>
#include <glia/data.hpp>

namespace glia {

/// Two numbers for each variable, which tell these samples from others but allow for another
/// processor's rounding. Tensors in memory count whole, and of a loader's samples a few hundred do.
/// It is empty if the loader gives other samples each time. The `ranks` each have their own data.
Config fingerprint(const Dataset& data, const dist::Communicator& ranks = {});

/// The first variable in which two fingerprints differ. None if either is empty.
std::optional<std::string> changed_variable(const Config& before, const Config& now);

}  // namespace glia
