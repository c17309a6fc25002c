#pragma once

#include <glia/config.hpp>

namespace glia::io {

std::string to_json(const Config& config);
/// Every value gets `origin` as its origin.
Config config_from_json(std::string_view text, const std::string& origin);

}  // namespace glia::io
