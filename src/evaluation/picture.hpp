#pragma once

#include "job/chart.hpp"

namespace glia::evaluation {

/// Colours values that go row by row from the top, and leaves those grey that are not finite. If
/// they `are_signed`, 0 is white. The caller says where the picture lies.
job::Picture paint(const std::vector<double>& values, std::size_t width, bool are_signed);

}  // namespace glia::evaluation
