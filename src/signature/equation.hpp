#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace glia {

/// A number times some variables.
struct Product {
  enum class Total : std::uint8_t { none, sum, mean };
  struct Factor {
    std::string name;
    bool divides = false;
    /// Whether it stands inside the sum or the mean.
    bool is_inside = false;
  };

  double number = 1;
  std::vector<Factor> factors = {};
  Total total = Total::none;
  /// Which sum or mean of the equation it comes from, counted from 1.
  int bracket = 0;
};

/// Multiplies out an equation such as "sum(q * dp) / 9.81 + rain = evaporation", to terms that add
/// up to 0. A name with other characters than letters, digits, '_' and '.' stands in backticks.
std::vector<Product> parse_equation(const std::string& text);

}  // namespace glia
