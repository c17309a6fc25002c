#pragma once

#include <glia/nn/module.hpp>

namespace glia::io {

Config without_keys(const Config& table, const std::vector<std::string>& keys);

/// It can be described and traced, and draws nothing.
nn::Module make_without_weights(const Config& architecture);

/// The first reason why a model would evaluate differently from a stored architecture, given the
/// same weights and signatures. Empty if there is none, or if a user's own module hides it.
std::string find_difference(Config stored, const Config& own);

}  // namespace glia::io
