#include "core/fault.hpp"

#include <fmt/format.h>

#include <typeinfo>

namespace glia {
namespace {

std::string message_of(const Fault& fault) {
  std::string place = fault.type;
  if (!fault.path.empty()) {
    place = fmt::format(fmt::runtime(place.empty() ? "module '{}'" : "module '{}' ({})"),
                        fault.path, fault.type);
  }
  std::string message;
  if (!fault.origin.empty()) message += fault.origin + ": ";
  if (!place.empty()) message += place + ": ";
  // A layer often fails in the operation of the same name, which need not be said twice.
  const std::string repeated = fault.type + ": ";
  return message + fault.cause.substr(fault.cause.starts_with(repeated) ? repeated.size() : 0);
}

struct Carrier {
  Fault fault;
};

template <class Kind>
struct Raised : Kind, Carrier {
  explicit Raised(const Fault& raised) : Kind(message_of(raised)), Carrier{raised} {}
};

}  // namespace

Fault Fault::of(const Error& error) {
  if (const auto* carrier = dynamic_cast<const Carrier*>(&error)) return carrier->fault;
  const bool is_own = typeid(error) == typeid(Error) || typeid(error) == typeid(InputError);
  return {.cause = error.what(),
          .is_input_error = dynamic_cast<const InputError*>(&error) != nullptr,
          .foreign = is_own ? nullptr : std::current_exception()};
}

void Fault::prepend(const std::string& step) { path = join_path(step, path); }

void Fault::raise() const {
  if (foreign) std::rethrow_exception(foreign);
  if (is_input_error) throw Raised<InputError>(*this);
  throw Raised<Error>(*this);
}

std::string join_path(const std::string& prefix, const std::string& name) {
  return prefix.empty() || name.empty() ? prefix + name : prefix + '.' + name;
}

}  // namespace glia
