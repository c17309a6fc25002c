#pragma once

#include "core/private_api.hpp"

#include <string>
#include <vector>

namespace glia::job {

struct Curve {
  std::string label;
  /// One for each epoch, all finite.
  std::vector<double> losses;
};

/// An SVG chart of one or two curves, on a logarithmic axis if they span more than a decade.
GLIA_PRIVATE_API std::string plot_losses(const std::vector<Curve>& curves,
                                         const std::string& loss_name);

}  // namespace glia::job
