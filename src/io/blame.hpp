#pragma once

#include "core/fail.hpp"

namespace glia::io {

/// Runs `action` on something that the user supplied. What it throws becomes an `InputError` that
/// starts with `origin`, a file or a place in one.
template <class Action>
auto blaming(const std::string& origin, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.starts_with(origin)) throw InputError(error.what());
    fail<InputError>("{}: {}", origin, message);
  }
}

}  // namespace glia::io
