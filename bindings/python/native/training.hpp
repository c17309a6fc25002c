#pragma once

#include "boundary.hpp"

#include <glia/train.hpp>

#include <functional>

namespace glia::python {

using Unlocked = nb::call_guard<InLibrary>;

/// A Python function, as one that the library may call on any thread.
template <class Result, class... Arguments>
std::function<Result(const Arguments&...)> callback_of(nb::handle callable) {
  if (callable.is_none()) return {};
  return [function = Reference(callable)](const Arguments&... arguments) -> Result {
    const InPython python;
    const nb::object result = function.get()(arguments...);
    if constexpr (!std::is_void_v<Result>) return nb::cast<Result>(result);
  };
}

/// The history from that step and that epoch on.
nb::dict news_of(const History& history, std::size_t step = 0, std::size_t epoch = 0);

void bind_callbacks(nb::module_& native);
void bind_ranks(nb::module_& native);

}  // namespace glia::python
