#include "io/hdf5/packing.hpp"

#include <algorithm>

namespace glia::io {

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
  for (const double least : as_stored("valid_min")) least_ = least;
  for (const double most : as_stored("valid_max")) most_ = most;
  if (const std::vector<double> range = as_stored("valid_range"); range.size() == 2) {
    std::tie(least_, most_) = std::pair(range[0], range[1]);
  }
  fills_ = as_stored("_FillValue");
  const bool has_own_fill = !fills_.empty();
  for (const double fill : as_stored("missing_value")) fills_.push_back(fill);

  if (!fills_.empty() || !is_plain()) {
    const bool fits_float = stored.dtype == DType::float32 || stored.size <= 2;
    dtype_ = fits_float && !scale.is_double && !offset.is_double ? DType::float32 : DType::float64;
  }
  if (!has_own_fill && is_floating(dtype_)) fills_.push_back(default_fill);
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
