#pragma once

#include <glia/glia.h>

#include <glia/float_mode.hpp>
#include <glia/predictor.hpp>
#include <glia/trainer.hpp>

#include "c/forks.hpp"
#include "c/model_lock.hpp"

#include <fmt/format.h>

#include <mutex>
#include <shared_mutex>

// Where C meets C++.

/// A model that predicts and trains, and the lock that keeps the two apart.
struct glia_model {
  explicit glia_model(glia::Trainer given) : trainer(std::move(given)) {}

  auto lock() const { return std::shared_lock(lock_); }
  auto lock() { return std::unique_lock(lock_); }

  glia::Trainer trainer;
  const glia::Predictor predictor{trainer.model()};
  /// The first one, whose names and shapes callers may point to while training replaces it.
  const std::shared_ptr<const glia::Signature> signature = predictor.signature();

 private:
  mutable glia::c::ModelLock lock_;
};

namespace glia::c {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw InputError(fmt::format(message, std::forward<Arguments>(arguments)...));
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) refuse("'{}' is null", name);
  return pointer;
}

/// Notes the exception that is being handled as this thread's last error. It is exported for the
/// MPI library.
[[gnu::visibility("default")]] glia_status note_failure(const char* function) noexcept;

template <class Action>
glia_status guard(const char* function, const Action& action) noexcept {
  const FloatMode without_traps(/*flush_denormals=*/false);
  try {
    const Inside call;
    action();
    return GLIA_OK;
  } catch (...) {
    return note_failure(function);
  }
}

/// Calls on a const model run side by side, and any other has the model alone.
template <class Model, class Action>
glia_status guard(const char* function, Model* model, const Action& action) noexcept {
  return guard(function, [&] {
    const auto lock = not_null(model, "model")->lock();
    action();
  });
}

}  // namespace glia::c
