#pragma once

#include <cfenv>

#pragma GCC visibility push(default)

namespace glia {

/// Switches floating-point traps off on this thread while it lives, since vector code computes on
/// lanes that it then drops. It puts back the host's settings and flags.
class FloatMode {
 public:
  explicit FloatMode(bool flush_denormals);
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  /// The mode that the thread had outside all others. A new thread inherits the mode for good, so
  /// threads that the host will use too are started under this one.
  static FloatMode of_host();

 private:
#ifdef __SSE2__
  using State = unsigned;
#else
  using State = std::fenv_t;
#endif

  FloatMode();

  State outer_;
  const FloatMode* enclosing_;
};

}  // namespace glia

#pragma GCC visibility pop
