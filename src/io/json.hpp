#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace glia::io {

using Json = nlohmann::json;

/// Throws an `InputError` that starts with `origin` if `text` is not JSON or nests too deeply.
Json parse_json(std::string_view text, const std::string& origin);

}  // namespace glia::io
