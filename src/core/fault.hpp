#pragma once

#include <glia/config.hpp>
#include <glia/error.hpp>

#include <exception>
#include <string>

namespace glia {

/// The parts of an error's message, kept apart so that each enclosing module or config can add
/// what it knows: "job.toml:12: module '2.0' (linear): 'out' must be at least 1, not 0".
struct Fault {
  std::string cause;
  /// Of the module, loss, optimizer or schedule.
  std::string type = {};
  /// The option that is wrong.
  std::string key = {};
  std::string origin = {};
  std::string path = {};
  /// Identifies the module from which `path` leads.
  const void* root = nullptr;
  bool is_input_error = true;
  /// An error of a class that the user derived. It is raised as it was, so that it can be caught.
  std::exception_ptr foreign = {};

  /// The fault that `error` was raised from, or else one with its message as the cause.
  static Fault of(const Error& error);
  /// Makes the path lead from one level further out.
  void prepend(const std::string& step);
  [[noreturn]] void raise() const;
};

/// `prefix.name`, or whichever of them is not empty.
std::string join_path(const std::string& prefix, const std::string& name);

}  // namespace glia
