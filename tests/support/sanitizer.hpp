#pragma once

// A test is the same object file in every build, so it asks for the sanitizer when it runs.
extern "C" {
[[gnu::weak]] void __lsan_disable();
[[gnu::weak]] void __lsan_enable();
}

namespace glia::test {

/// Whether the library has AddressSanitizer, and so gives each value of a plan memory of its own.
inline bool is_sanitized() { return &__lsan_disable != nullptr; }

/// What this thread allocates while it lives is not reported as a leak.
struct LeaksAllowed {
  LeaksAllowed() {
    if (is_sanitized()) __lsan_disable();
  }
  ~LeaksAllowed() {
    if (is_sanitized()) __lsan_enable();
  }
};

}  // namespace glia::test
