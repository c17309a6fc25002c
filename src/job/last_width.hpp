#pragma once

#include "signature/fields.hpp"

namespace glia::job {

/// The network's description with the "out" that the targets need in each last layer that has none.
/// `inputs` are what the network gets.
Config with_last_widths(const Config& network, const std::vector<TensorType>& inputs,
                        const Signature& signature);
/// The same with a width of 1, for a look at the network before its inputs are known.
Config with_any_widths(Config network);

}  // namespace glia::job
