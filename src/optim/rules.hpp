#pragma once

#include <glia/optim/optimizers.hpp>
#include <glia/optim/rule.hpp>

#include <string>
#include <vector>

namespace glia::optim {

using Tensors = std::vector<Tensor>;

struct ConfiguredRule : Rule {
  /// The type and all options that the rule was made with.
  Config config;
};

/// These throw for impossible options.
ConfiguredRule rule_for(const SGDOptions& o);
ConfiguredRule rule_for(const AdamOptions& o);
ConfiguredRule rule_for(const AdamWOptions& o);
ConfiguredRule rule_for(const RMSpropOptions& o);
ConfiguredRule rule_for(const AdagradOptions& o);
ConfiguredRule rule_for(const MuonOptions& o);

/// In the order of `AdjustLr`.
inline std::vector<std::string> adjust_lr_names() {
  return {"original", "match_rms_adamw", "spectral_unclamped"};
}

}  // namespace glia::optim
