#pragma once

#include "io/elements.hpp"

#include <cmath>

namespace glia::io {

/// An attribute's numbers and its text. There are none if it is absent.
struct Attribute {
  std::vector<double> values = {};
  DType dtype = DType::int64;
  std::string text = {};
};
using Attributes = std::function<Attribute(const char* name)>;

/// With the numbers that it may list, as in `missing_value = "-99.9f"`.
Attribute text_attribute(const std::string& text);

/// The `units` attribute, which some files capitalise.
std::string units_from(const Attributes& find);

/// The way from stored numbers to physical ones, by the CF conventions: `scale_factor` and
/// `add_offset` apply, and what is a fill value or out of the valid range becomes NaN.
class Packing {
 public:
  /// `default_fill` stands in for `_FillValue`, but does not make an array of integers a real one.
  Packing(const Encoding& stored, const Attributes& find, double default_fill = NAN);

  /// The same with a real dtype, so that it can hold NaN.
  Packing with_gaps() const;
  bool has_fills() const { return !fills_.empty(); }
  const Encoding& stored() const { return *stored_; }
  DType dtype() const { return dtype_; }

  /// The array whose stored bytes `fill` supplies.
  Tensor unpack(const std::string& origin, const Shape& shape,
                const std::function<void(std::span<std::byte>)>& fill) const;

 private:
  /// An attribute may have another type than the numbers that it stands for.
  double as_stored(double value) const;
  void read_limits(const Attributes& find);
  bool is_scaled() const { return scale_ != 1 || offset_ != 0; }
  bool is_limited() const { return least_ != -INFINITY || most_ != INFINITY; }
  template <class T>
  Tensor unpack_as(Tensor values) const;

  /// They differ in their sign where `_Unsigned` says so.
  const Encoding *stored_, *meant_;
  DType dtype_;
  double scale_ = 1, offset_ = 0;
  double least_ = -INFINITY, most_ = INFINITY;
  std::vector<double> fills_;
};

}  // namespace glia::io
