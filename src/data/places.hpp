#pragma once

#include "data/sample_array.hpp"

// Telling the user where a value is.
namespace glia::io {

/// A date if the field has dates, the name of a class, or the number.
std::string spelled(double value, const Field& field);

/// The file and the position of a sample among all that `files` have: "run-2.nc: 'T': sample 9
/// (counting from 0), at time 2000-01-03, level 850,". `element` counts within the field's sample.
std::string place_of(const std::vector<FileCount>& files, const Field& field, std::int64_t sample,
                     std::optional<std::int64_t> element = {});

}  // namespace glia::io
