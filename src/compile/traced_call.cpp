#include "compile/traced_call.hpp"

#include <glia/autodiff.hpp>
#include <glia/context.hpp>

#include "memory/manager.hpp"

#include <algorithm>

namespace glia::detail {

using ir::Value;

TracedCall::TracedCall(const PackedFunction& function, const Packed& arguments)
    : arguments_(arguments), settings_(Settings::plan_key()) {
  for (Tensor& argument : arguments_.tensors) {
    if (!argument.defined()) continue;
    Access access = Value::of(argument).access();
    access.layout.offset = 0;
    argument = ir::traced_input(access, argument.device());
  }
  ir::Trace trace;
  function(Unpacker(arguments_), result_);
  plan_ = ir::make_plan(trace, arguments_.tensors, std::exchange(result_.tensors, {}),
                        settings_.threads);
  flags_.assign(trace.flags.begin(), trace.flags.end());
  for (const auto& use : plan_.cells) {
    changes_state_ |= use.is_written;
    if (use.cell->mutex) mutexes_.push_back(&*use.cell->mutex);
  }
  std::ranges::sort(mutexes_);
}

bool TracedCall::fits(const Packed& arguments) const {
  const auto same_layout = [](const Tensor& a, const Tensor& b) {
    if (!a.defined() || !b.defined()) return a.defined() == b.defined();
    return a.type() == b.type() && Value::of(a).strides == Value::of(b).strides;
  };
  return arguments.integers == arguments_.integers && arguments.names == arguments_.names &&
         std::equal(arguments.tensors.begin(), arguments.tensors.end(), arguments_.tensors.begin(),
                    arguments_.tensors.end(), same_layout) &&
         settings_ == Settings::plan_key() &&
         plan_.budget == memory::Manager::instance().plan_budget(plan_.tier) &&
         std::all_of(flags_.begin(), flags_.end(),
                     [](const auto& use) { return !use.read || *use.read == use.flag->value; }) &&
         std::all_of(plan_.cells.begin(), plan_.cells.end(),
                     [](const auto& use) { return use.cell->type == use.type; });
}

void TracedCall::lock() const {
  for (std::recursive_mutex* mutex : mutexes_) mutex->lock();
}

void TracedCall::unlock() const {
  for (std::recursive_mutex* mutex : mutexes_) mutex->unlock();
}

void TracedCall::finish(Packed& result) const {
  for (const auto& use : flags_) {
    if (use.written && use.written != use.read) use.flag->value = *use.written;
  }
  result.integers = result_.integers;
  result.names = result_.names;
}

}  // namespace glia::detail
