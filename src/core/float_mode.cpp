#include <glia/float_mode.hpp>

#include <utility>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace glia {
namespace {

thread_local const FloatMode* innermost_mode = nullptr;

#ifdef __SSE2__
unsigned float_state() { return _mm_getcsr(); }
void set_float_state(unsigned state) { _mm_setcsr(state); }
void mask_traps(bool flush) { _mm_setcsr(_MM_MASK_MASK | (flush ? _MM_FLUSH_ZERO_ON : 0)); }
#else
std::fenv_t float_state() {
  std::fenv_t state;
  std::fegetenv(&state);
  return state;
}
void set_float_state(const std::fenv_t& state) { std::fesetenv(&state); }
void mask_traps(bool /*flush*/) { std::fesetenv(FE_DFL_ENV); }
#endif

}  // namespace

FloatMode::FloatMode(bool flush_denormals)
    : outer_(float_state()), enclosing_(std::exchange(innermost_mode, this)) {
  mask_traps(flush_denormals);
}

FloatMode::FloatMode() : outer_(float_state()), enclosing_(std::exchange(innermost_mode, this)) {
  const FloatMode* outermost = this;
  while (outermost->enclosing_ != nullptr) outermost = outermost->enclosing_;
  set_float_state(outermost->outer_);
}

FloatMode::~FloatMode() {
  set_float_state(outer_);
  innermost_mode = enclosing_;
}

FloatMode FloatMode::of_host() { return {}; }

}  // namespace glia
