#pragma once

#include "io/file.hpp"

// Formats that Glia knows but does not read. These throw with the name and a way to convert it.
namespace glia::io {

void refuse_foreign_file(Source& source);
/// By the name of a file that it holds.
void refuse_foreign_member(const std::string& path, const std::string& member);
void refuse_foreign_folder(const std::string& path);

}  // namespace glia::io
