#pragma once

#include <glia/config.hpp>

#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace glia {

/// One line of JSON, with the keys in their order.
std::string to_json(const Config& config);
/// Every value gets `origin` as its origin, and so does the `InputError` for bad JSON.
Config config_from_json(std::string_view text, const std::string& origin);

/// `text` with its control characters spelled out, so that a terminal shows them and obeys none.
std::string printable(std::string_view text, bool keep_lines = false);

}  // namespace glia

#pragma GCC visibility pop
