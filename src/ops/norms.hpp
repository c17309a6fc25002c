#pragma once

namespace glia::ir {

/// The attributes of `normalize`, which takes row-major x [rows, width], a weight and a bias, and
/// of `normalize_backward`, which takes x, the weight and the result's gradient, and gives all
/// three gradients.
struct Normalize {
  double eps;
  /// Whether each row's mean is taken off first.
  bool centres;

  friend bool operator==(const Normalize&, const Normalize&) = default;
};

}  // namespace glia::ir
