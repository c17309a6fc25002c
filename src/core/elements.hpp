#pragma once

#include <glia/dtype.hpp>

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace glia {

/// Calls `action` with a value of the C++ type that holds elements of `dtype`.
template <class Action>
decltype(auto) with_element_type(DType dtype, Action&& action) {
  switch (dtype) {
    case DType::float32:
      return action(float{});
    case DType::float64:
      return action(double{});
    case DType::bfloat16:
      return action(BFloat16{});
    case DType::int64:
      return action(std::int64_t{});
    case DType::int32:
      return action(std::int32_t{});
    case DType::uint8:
      return action(std::uint8_t{});
    case DType::boolean:
      break;
  }
  return action(bool{});
}

/// As `static_cast`, but defined for every value: a real number beyond int64 saturates, NaN gives
/// 0, and narrower integers wrap.
template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<std::int64_t>;
    if (std::abs(value) < 0x1p63) return static_cast<To>(static_cast<std::int64_t>(value));
    return static_cast<To>(std::isnan(value) ? 0 : value > 0 ? Limits::max() : Limits::min());
  } else {
    return static_cast<To>(value);
  }
}

/// The dtype in which kernels compute on elements of `dtype`: float32, float64 or int64.
constexpr DType compute_dtype(DType dtype) {
  if (is_integer(dtype)) return DType::int64;
  return dtype == DType::float64 ? dtype : DType::float32;
}

}  // namespace glia
