#pragma once

#include "io/elements.hpp"

#include <cmath>

namespace glia::io {

/// An attribute's numbers. There are none if it is absent.
struct Attribute {
  std::vector<double> values = {};
  DType dtype = DType::int64;
};

/// For a number that was stored as text, such as `missing_value = "-9999"`.
Attribute parse_attribute(const std::string& text);

/// The `units` attribute, which some files capitalise. `text` reads an attribute.
inline std::string units_from(const std::function<std::string(const char* name)>& text) {
  for (const char* name : {"units", "Units", "UNITS"}) {
    if (std::string units = text(name); !units.empty()) return units;
  }
  return "";
}

/// The way from stored numbers to physical ones, by the CF conventions: `scale_factor` and
/// `add_offset` apply, and what is a fill value or out of the valid range becomes NaN.
class Packing {
 public:
  /// `default_fill` stands in for `_FillValue`, but does not make an array of integers a real one.
  Packing(const Encoding& stored, const std::function<Attribute(const char* name)>& find,
          double default_fill = NAN);

  DType dtype() const { return dtype_; }
  /// The `default_fill` of an array that stays one of integers.
  std::optional<double> unwritten() const { return unwritten_; }
  Tensor unpack(const Tensor& stored) const;

 private:
  /// Fill values aside.
  bool is_plain() const;
  template <class T>
  Tensor unpack_as(Tensor values) const;

  DType dtype_;
  double scale_ = 1, offset_ = 0;
  double least_ = -INFINITY, most_ = INFINITY;
  std::vector<double> fills_;
  std::optional<double> unwritten_;
};

}  // namespace glia::io
