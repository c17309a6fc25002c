#pragma once

#include <glia/optim/optimizers.hpp>

// Each of these takes from the config the options that were not given.
namespace glia::optim {

SGDOptions filled(SGDOptions o, const Config& c);
AdamOptions filled(AdamOptions o, const Config& c);
AdamWOptions filled(AdamWOptions o, const Config& c);
RMSpropOptions filled(RMSpropOptions o, const Config& c);
AdagradOptions filled(AdagradOptions o, const Config& c);
MuonOptions filled(MuonOptions o, const Config& c);
/// These two have no groups, so here the config has the last word.
LBFGSOptions filled(LBFGSOptions o, const Config& c);
BroydenOptions filled(BroydenOptions o, const Config& c);

}  // namespace glia::optim
