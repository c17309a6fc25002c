#pragma once

#include <glia/archive.hpp>

namespace glia::models {

/// A folder of a model's files from Hugging Face, as one of Glia's model files.
Archive read_hugging_face(const std::string& folder);

}  // namespace glia::models
