#pragma once

#include <glia/optim/optimizers.hpp>

// Each of these takes from the config the options that were not given.
namespace glia::optim {

SGDOptions filled(SGDOptions o, const Config& c);
AdamOptions filled(AdamOptions o, const Config& c);
AdamWOptions filled(AdamWOptions o, const Config& c);
RMSpropOptions filled(RMSpropOptions o, const Config& c);
AdagradOptions filled(AdagradOptions o, const Config& c);
/// L-BFGS has no groups, so here the config has the last word.
LBFGSOptions filled(LBFGSOptions o, const Config& c);

}  // namespace glia::optim
