#pragma once

#include <glia/config.hpp>

namespace glia::io {

Config without_keys(const Config& table, const std::vector<std::string>& keys);

/// The first reason why a model would evaluate differently from a stored architecture, given the
/// same weights. Empty if there is none, or if a user's own module hides it.
std::string find_difference(const Config& stored, const Config& own);

}  // namespace glia::io
