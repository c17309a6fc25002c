#pragma once

#include <glia/nn/module.hpp>

#include <string_view>
#include <vector>

namespace glia::nn {

/// A loss on the mean would teach the members to make up for each other, and spoil the spread.
constexpr std::string_view untrainable_ensemble =
    "an ensemble cannot be trained as a whole. Give [ensemble] to a job whose 'from' is the "
    "ensemble's run folder, or train each of its `children()` and call `make_ensemble` again";

/// What an ensemble of these members takes and gives, in raw units. Its outputs are theirs, and
/// then the spreads that they lack. Throws unless their fields are the same.
Signature ensemble_signature(const std::vector<Module>& members);

}  // namespace glia::nn
