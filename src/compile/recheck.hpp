#pragma once

#include "compile/plan_cache.hpp"
#include "ir/padding.hpp"

// Finding out that something which a compiled function captured has changed.
namespace glia::detail {

struct Internals {
  template <class Signature>
  static PlanCache& cache_of(const Compiled<Signature>& function) {
    return *function.cache_;
  }
};

}  // namespace glia::detail

namespace glia::ir {

/// Makes the plans that are traced from now on keep what `still_holds` needs.
template <class Signature>
void keep_outlines(const Compiled<Signature>& function) {
  detail::Internals::cache_of(function).keeps_outlines = true;
}

/// False if a plan is kept for these arguments, and a new trace differs from that plan's. It plans
/// nothing and changes nothing.
template <class Result, class... Arguments>
bool still_holds(const Compiled<Result(Arguments...)>& function,
                 const std::decay_t<Arguments>&... arguments) {
  detail::Packed packed;
  (packed.put(arguments), ...);
  pack_padding(packed);
  return detail::Internals::cache_of(function).still_holds(packed);
}

}  // namespace glia::ir
