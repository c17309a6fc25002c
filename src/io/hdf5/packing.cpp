#include "io/hdf5/packing.hpp"

#include "io/text.hpp"

#include <algorithm>

namespace glia::io {

Attribute parse_attribute(const std::string& text) {
  const std::optional<double> number = parse_number(text.substr(0, text.find('\0')), '.');
  return number ? Attribute{{*number}} : Attribute();
}

Packing::Packing(const Encoding& stored, const std::function<Attribute(const char*)>& find,
                 double default_fill)
    : dtype_(stored.dtype) {
  // An attribute may have another type than the numbers that it stands for.
  const auto as_stored = [&](const char* name) {
    std::vector<double> values = find(name).values;
    for (double& value : values) {
      if (stored.dtype == DType::float32) value = static_cast<float>(value);
      if (stored.npy[0] == 'u' && value < 0) value += std::pow(256.0, stored.size);
    }
    return values;
  };
  const Attribute scale = find("scale_factor"), offset = find("add_offset");
  if (!scale.values.empty()) scale_ = scale.values[0];
  if (!offset.values.empty()) offset_ = offset.values[0];
  // The conventions want limits in stored units, but real ones for packed integers are physical.
  const auto limits = [&](const char* name) {
    Attribute limit = find(name);
    const bool is_packed = !is_floating(stored.dtype) && scale_ > 0 && !scale.values.empty();
    if (!is_packed || !is_floating(limit.dtype)) return as_stored(name);
    for (double& value : limit.values) value = std::round((value - offset_) / scale_);
    return limit.values;
  };
  for (const double least : limits("valid_min")) least_ = least;
  for (const double most : limits("valid_max")) most_ = most;
  if (const std::vector<double> range = limits("valid_range"); range.size() == 2) {
    std::tie(least_, most_) = std::pair(range[0], range[1]);
  }
  fills_ = as_stored("_FillValue");
  const bool has_own_fill = !fills_.empty();
  for (const double fill : as_stored("missing_value")) fills_.push_back(fill);

  if (!fills_.empty() || !is_plain()) {
    const bool fits_float = stored.dtype == DType::float32 || stored.size <= 2;
    const bool asks_for_double = scale.dtype == DType::float64 || offset.dtype == DType::float64;
    dtype_ = fits_float && !asks_for_double ? DType::float32 : DType::float64;
  }
  if (!has_own_fill && is_floating(dtype_)) fills_.push_back(default_fill);
  if (!is_floating(dtype_) && !std::isnan(default_fill)) unwritten_ = default_fill;
  std::erase_if(fills_, [](double fill) { return std::isnan(fill); });
}

template <class T>
Tensor Packing::unpack_as(Tensor values) const {
  const bool is_scaled = scale_ != 1 || offset_ != 0;
  for (T& value : values.write<T>()) {
    if (value < least_ || value > most_ || std::ranges::find(fills_, value) != fills_.end()) {
      value = NAN;
    } else if (is_scaled) {
      value = static_cast<T>(value * scale_ + offset_);
    }
  }
  return values;
}

Tensor Packing::unpack(const Tensor& stored) const {
  if (fills_.empty() && is_plain()) return stored.to(dtype_);
  return dtype_ == DType::float32 ? unpack_as<float>(stored.to(dtype_))
                                  : unpack_as<double>(stored.to(dtype_));
}

bool Packing::is_plain() const {
  return scale_ == 1 && offset_ == 0 && least_ == -INFINITY && most_ == INFINITY;
}

}  // namespace glia::io
