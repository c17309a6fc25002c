#pragma once

#include <glia/text.hpp>

namespace glia::io {

using glia::config_from_json;
using glia::to_json;

}  // namespace glia::io
