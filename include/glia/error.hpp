#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)

namespace glia {

/// What Glia throws. The message gives the operation, the broken rule and the real values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in a file or a setting that the user supplied.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace glia

#pragma GCC visibility pop
