#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace glia {

/// While one lives, signals that ask a run to stop are only noted. Then the handlers of before are
/// back. A scheduler and a launcher may each send SIGTERM, so only a second SIGINT ends the
/// process.
class SignalWatch {
 public:
  enum class Signals : std::uint8_t {
    /// SIGTERM and SIGUSR1.
    from_scheduler,
    /// SIGINT as well.
    all
  };

  explicit SignalWatch(Signals signals);
  ~SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

  /// Whether one has come since the oldest living watch began.
  static bool has_signal();

 private:
  std::size_t watched_;
};

}  // namespace glia

#pragma GCC visibility pop
