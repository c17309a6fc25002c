#pragma once

namespace glia::c {

/// Lives as long as a call. A `fork` waits until no other thread is inside one, since the child
/// would inherit that thread's locks and half-changed weights, but not the thread. It is exported
/// for the MPI library.
class __attribute__((visibility("default"))) Inside {
 public:
  /// Throws in the child of a `fork` that gave up waiting.
  Inside();
  ~Inside();
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
};

}  // namespace glia::c
