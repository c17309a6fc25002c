#pragma once

#include "optim/method.hpp"
#include "optim/options.hpp"
#include "optim/rules.hpp"

// The methods that update each parameter from its own gradient and state.
namespace glia::optim {

/// Options that are left out get their defaults.
using MakeRule = std::function<ConfiguredRule(const Config& options)>;

template <class Options>
ConfiguredRule rule_from(const Config& options) {
  return rule_for(filled(Options(), options));
}

/// All options are filled in. `inherit_lr` lists the groups that were given no rate, from 1.
std::shared_ptr<Method> make_first_order(const std::vector<Parameter>& parameters,
                                         MakeRule make_rule, const Config& options,
                                         const std::vector<Group<Config>>& groups,
                                         Shape inherit_lr);

}  // namespace glia::optim
