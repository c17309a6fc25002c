#include "c/boundary.hpp"

#include <glia/detail/per_thread.hpp>

namespace glia::c {
namespace {

/// The message, unless there was no memory for it.
thread_local const char* last_error = "";

glia_status note(glia_status status, const char* function, const char* cause) noexcept {
  try {
    auto& last_message = detail::per_thread<std::string>();
    last_message = fmt::format("{}: {}", function, cause);
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

}  // namespace

glia_status note_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return note(GLIA_BAD_INPUT, function, error.what());
  } catch (const std::bad_alloc&) {
    return note(GLIA_FAILED, function, "out of memory");
  } catch (const std::exception& error) {
    return note(GLIA_FAILED, function, error.what());
  } catch (...) {
    return note(GLIA_FAILED, function, "an exception of unknown type");
  }
}

}  // namespace glia::c

const char* glia_last_error() { return glia::c::last_error; }
