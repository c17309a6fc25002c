#pragma once

#include <glia/context.hpp>

#include <string>
#include <vector>

namespace glia {

/// In the order of the enumerators.
const std::vector<std::string>& precision_names();

inline const std::string& name_of(Precision precision) {
  return precision_names().at(static_cast<std::size_t>(precision));
}

}  // namespace glia
