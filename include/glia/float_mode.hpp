#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

#pragma GCC visibility push(default)

namespace glia {

/// Switches floating-point traps off on this thread while it lives, since vector code computes on
/// lanes that it then drops. It puts back the host's settings and flags.
#ifdef __SSE2__
class FloatMode {
 public:
  explicit FloatMode(bool flush_denormals) {
    _mm_setcsr(_MM_MASK_MASK | (flush_denormals ? _MM_FLUSH_ZERO_ON : 0));
  }
  ~FloatMode() { _mm_setcsr(outer_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  unsigned outer_ = _mm_getcsr();
};
#else
class FloatMode {
 public:
  explicit FloatMode(bool /*flush_denormals*/) {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~FloatMode() { std::fesetenv(&outer_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  std::fenv_t outer_{};
};
#endif

}  // namespace glia

#pragma GCC visibility pop
