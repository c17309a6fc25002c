#pragma once

#include <glia/context.hpp>

#include "core/private_api.hpp"

#include <string>
#include <vector>

namespace glia {

/// In the order of the enumerators.
GLIA_PRIVATE_API const std::vector<std::string>& precision_names();

inline const std::string& name_of(Precision precision) {
  return precision_names().at(static_cast<std::size_t>(precision));
}

}  // namespace glia
