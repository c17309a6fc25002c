#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace glia {

/// The type of a tensor's elements. Operations never mix types silently: convert with `to`.
enum class DType : std::uint8_t { float32, float64, bfloat16, int64, int32, uint8, boolean };

/// The upper half of a float32. Conversion rounds to nearest even and keeps NaN.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;

  std::uint16_t bits = 0;
};

/// "float32", "int64", "bool" and so on.
std::string_view to_string(DType dtype);
/// The inverse of `to_string`; throws `InputError` on any other name.
DType parse_dtype(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// Bytes per element.
std::size_t size_of(DType dtype);

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::bfloat16;
}
constexpr bool is_integer(DType dtype) { return !is_floating(dtype) && dtype != DType::boolean; }

/// The dtype whose elements are the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  constexpr bool is_signed_integer = std::is_integral_v<U> && std::is_signed_v<U>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (is_signed_integer && sizeof(U) == sizeof(std::int64_t)) {
    return DType::int64;
  } else if constexpr (is_signed_integer && sizeof(U) == sizeof(std::int32_t)) {
    return DType::int32;
  } else if constexpr (std::is_same_v<U, std::uint8_t>) {
    return DType::uint8;
  } else {
    static_assert(std::is_same_v<U, bool>, "no Glia dtype has this element type");
    return DType::boolean;
  }
}

}  // namespace glia

#pragma GCC visibility pop
