#pragma once

#include <glia/glia.h>
#include <glia/float_mode.hpp>

#include "core/fail.hpp"

// Where C meets C++.
namespace glia::c {

/// Notes the exception that is being handled as this thread's last error.
glia_status note_failure(const char* function) noexcept;

template <class Action>
glia_status guard(const char* function, const Action& action) noexcept {
  const FloatMode without_traps(/*flush_denormals=*/false);
  try {
    action();
    return GLIA_OK;
  } catch (...) {
    return note_failure(function);
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail<InputError>("'{}' is null", name);
  return pointer;
}

DType dtype_for(glia_dtype dtype);
/// Throws for integers, which `what` cannot be.
DType real_dtype_for(glia_dtype dtype, const char* what);

}  // namespace glia::c
