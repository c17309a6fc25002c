#pragma once

#include "io/array_file.hpp"
#include "io/formats.hpp"

namespace glia::io {

/// An NPY, IDX or safetensors file that is not compressed, so that any part can be read.
std::shared_ptr<ArrayFile> open_plain_file(InputFile& source, Format format);

}  // namespace glia::io
