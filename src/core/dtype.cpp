#include <glia/dtype.hpp>

#include "core/elements.hpp"
#include "core/fail.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ostream>

namespace glia {
namespace {

constexpr std::array<std::string_view, 7> dtype_names{"float32", "float64", "bfloat16", "int64",
                                                      "int32",   "uint8",   "bool"};

}  // namespace

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t quiet_nan = (wide >> 16) | 0x40;
  const std::uint32_t nearest_even = (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  bits = static_cast<std::uint16_t>(std::isnan(value) ? quiet_nan : nearest_even);
}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::string_view to_string(DType dtype) { return dtype_names.at(static_cast<std::size_t>(dtype)); }

DType parse_dtype(std::string_view name) {
  const auto* found = std::find(dtype_names.begin(), dtype_names.end(), name);
  if (found == dtype_names.end()) {
    fail<InputError>(
        "unknown dtype '{}'; {}", name,
        suggest(name, std::vector<std::string>(dtype_names.begin(), dtype_names.end())));
  }
  return static_cast<DType>(found - dtype_names.begin());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

std::size_t size_of(DType dtype) {
  return with_element_type(dtype, [](auto element) { return sizeof element; });
}

}  // namespace glia
