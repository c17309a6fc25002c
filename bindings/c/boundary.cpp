#include "c/boundary.hpp"

namespace glia::c {
namespace {

thread_local std::string last_message;
/// The message, unless there was no memory for it.
thread_local const char* last_error = "";

glia_status note(glia_status status, const char* function, const char* cause) noexcept {
  try {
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

DType dtype_for(glia_dtype dtype) {
  constexpr DType dtypes[] = {DType::float32, DType::float64, DType::int32, DType::int64};
  if (dtype < GLIA_FLOAT32 || dtype > GLIA_INT64) {
    fail<InputError>(
        "the dtype {} is none of GLIA_FLOAT32, GLIA_FLOAT64, GLIA_INT32 and GLIA_INT64", dtype);
  }
  return dtypes[dtype - GLIA_FLOAT32];
}

DType real_dtype_for(glia_dtype dtype, const char* what) {
  if (!is_floating(dtype_for(dtype)))
    fail<InputError>("{} must be real numbers, not {}", what, dtype_for(dtype));
  return dtype_for(dtype);
}

}  // namespace glia::c

const char* glia_last_error() { return glia::c::last_error; }
