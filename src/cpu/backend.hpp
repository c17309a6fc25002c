#pragma once

#include "core/backend.hpp"
#include "core/private_api.hpp"

#include <string_view>
#include <vector>

namespace glia::cpu {

GLIA_PRIVATE_API const Backend& backend();

/// Those that both this build and this processor have, best first.
GLIA_PRIVATE_API std::vector<std::string_view> supported_instruction_sets();
/// Makes kernels that are prepared from now on use one of them, so that tests can reach each.
GLIA_PRIVATE_API void use_instruction_set(std::string_view name);

}  // namespace glia::cpu
