#pragma once

#include "signature/fields.hpp"

namespace glia {

/// `Field::transform`, read and checked. A logarithm or a power comes before the normalisation. The
/// others turn each value into several features, which need none.
class Transform {
 public:
  enum class Type : std::uint8_t { none, log, power, cycle, categories };

  explicit Transform(const Field& field);

  bool is_monotonic() const { return type == Type::log || type == Type::power; }
  bool has_features() const { return type == Type::cycle || type == Type::categories; }
  /// Whether there are numbers that it does not take.
  bool has_domain() const { return type == Type::log || type == Type::categories; }

  /// It takes NaN, which is a missing value.
  bool takes(double value) const;
  /// Why it does not take a value, as the end of a sentence.
  std::string domain() const;
  /// What all results of `invert` lie above.
  double least() const;

  /// These leave the values as they are unless it is monotonic.
  Tensor apply(const Tensor& values) const;
  Tensor invert(const Tensor& transformed) const;

  /// How many features a value has.
  std::int64_t width() const;
  /// Has that many times the entries along `axis`. An unknown category gives NaN.
  Tensor features(const Tensor& values, std::int64_t axis) const;
  /// Of categories: the position of each value among them, or -1.
  Tensor positions(const Tensor& values) const;

  Type type = Type::none;

 private:
  void read_periods(const Field& field, const Config& options);
  void read_codes(const Field& field, const Config& options);

  /// Added before a logarithm, or before the division by a period.
  double offset_ = 0;
  double exponent_ = 1;
  std::vector<double> periods_;
  /// In rising order.
  std::vector<double> codes_;
};

inline bool has_domain(const Field& field) { return Transform(field).has_domain(); }

}  // namespace glia
