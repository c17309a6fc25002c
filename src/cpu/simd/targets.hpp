#pragma once

// Include this before any of Highway's headers. Three targets keep the build short and the library
// small, and scalable vectors cannot be members of a class.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#include <cstdint>

namespace glia::cpu {

enum class Target : std::uint8_t { avx512, avx2, baseline };

Target current_target();

/// A function is null if the build lacks its target.
template <class Function>
Function choose_version(Function avx512, Function avx2, Function baseline) {
  if (current_target() == Target::avx512 && avx512 != nullptr) return avx512;
  if (current_target() != Target::baseline && avx2 != nullptr) return avx2;
  return baseline;
}

}  // namespace glia::cpu

/// The current target's version of a function. Highway's own switch is shared with the host
/// program.
#define GLIA_DISPATCH(function)                             \
  choose_version<decltype(&HWY_STATIC_DISPATCH(function))>( \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), &HWY_STATIC_DISPATCH(function))
