#pragma once

#include "core/backend.hpp"

#include <string_view>
#include <vector>

namespace glia::cpu {

const Backend& backend();

/// Those that both this build and this processor have, best first.
std::vector<std::string_view> supported_instruction_sets();
/// Makes kernels that are prepared from now on use one of them, so that tests can reach each.
void use_instruction_set(std::string_view name);

}  // namespace glia::cpu
