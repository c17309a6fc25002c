#include "compile/traced_call.hpp"

#include <glia/autodiff.hpp>
#include <glia/context.hpp>

#include "ir/share.hpp"
#include "ir/usage.hpp"
#include "memory/manager.hpp"
#include "ops/constants.hpp"

#include <algorithm>

namespace glia::detail {

using ir::Value;

namespace {

std::uint32_t rebindings_of(const ir::Plan& plan) {
  std::uint32_t count = 0;
  for (const auto& use : plan.cells) count += use.cell->rebindings;
  return count;
}

}  // namespace

TracedCall::TracedCall(const PackedFunction& function, const Packed& arguments, bool keeps_history,
                       bool keeps_outline)
    : options_{.keeps_history = keeps_history}, settings_(Settings::plan_key()) {
  for (bool is_planned = false; !is_planned;) {
    Tracing tracing(function, arguments, options_);
    is_planned = adopt(tracing, arguments, keeps_outline);
  }
  if (history_) history_->prune();
  for (const auto& use : plan_.cells) {
    changes_state_ |= use.is_written;
    if (use.cell->mutex) mutexes_.push_back(&*use.cell->mutex);
  }
  std::ranges::sort(mutexes_);
}

bool TracedCall::adopt(Tracing& tracing, const Packed& arguments, bool keeps_outline) {
  ir::Trace& trace = tracing.trace;
  const ir::Tensors& results = tracing.result.tensors;
  ir::Tensors outputs = results;
  if (options_.keeps_history) {
    history_.emplace(trace, tracing.stand_ins.tensors, arguments.tensors, outputs);
    if (history_->copies_strided_memory() && !std::exchange(options_.copies_borrowed, true)) {
      return false;
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined() || !ir::is_unused(results[i])) continue;
      const Tensor zeros = ir::constant(0, results[i].type());
      unused_.emplace_back(i, ir::as_unused(has_history(results[i]) ? watch(zeros) : zeros));
    }
  }
  for (std::size_t i = 0; settings_.replicas && i < results.size(); ++i) {
    shares_.push_back(
        results[i].defined() ? ir::share_outside(results[i], tracing.stand_ins.tensors) : nullptr);
  }
  if (keeps_outline) outline_.emplace(tracing);
  plan_ = ir::make_plan(trace, tracing.stand_ins.tensors, outputs, settings_.threads);
  plan_.report.outputs.resize(std::ranges::count_if(results, &Tensor::defined));
  arguments_ = tracing.stand_ins;
  result_ = {{}, tracing.result.integers, tracing.result.names};
  flags_.assign(trace.flags.begin(), trace.flags.end());
  assumptions_ = std::move(trace.assumptions);
  rebindings_ = rebindings_of(plan_);
  return true;
}

bool TracedCall::fits(const Packed& arguments) const {
  const auto is_alike = [&](const Tensor& a, const Tensor& b) {
    if (!a.defined() || !b.defined()) return a.defined() == b.defined();
    const Value &given = Value::of(a), &traced = Value::of(b);
    return given.type == traced.type && given.strides == traced.strides &&
           given.used_if.defined() == traced.used_if.defined() &&
           (!history_ || given.has_history == traced.has_history);
  };
  return arguments.integers == arguments_.integers && arguments.names == arguments_.names &&
         std::equal(arguments.tensors.begin(), arguments.tensors.end(), arguments_.tensors.begin(),
                    arguments_.tensors.end(), is_alike) &&
         (!history_ || history_->fits(arguments.tensors)) && !is_outdated() &&
         settings_ == Settings::plan_key() &&
         plan_.budget == memory::Manager::instance().plan_budget(plan_.tier) &&
         std::all_of(flags_.begin(), flags_.end(),
                     [](const auto& use) { return !use.read || *use.read == use.flag->value; }) &&
         std::all_of(plan_.cells.begin(), plan_.cells.end(),
                     [](const auto& use) { return use.cell->type == use.type; });
}

bool TracedCall::is_outdated() const {
  return rebindings_of(plan_) != rebindings_ ||
         !std::ranges::all_of(assumptions_, [](const auto& holds) { return holds(); });
}

bool TracedCall::still_holds(const PackedFunction& function, const Packed& arguments) const {
  return !outline_ || *outline_ == Outline(Tracing(function, arguments, options_));
}

void TracedCall::check(const Packed& arguments) const {
  if (history_) history_->check(arguments.tensors);
}

void TracedCall::lock() const {
  for (std::recursive_mutex* mutex : mutexes_) mutex->lock();
}

void TracedCall::unlock() const {
  for (std::recursive_mutex* mutex : mutexes_) mutex->unlock();
}

void TracedCall::finish(const Packed& arguments, Packed& result) const {
  for (std::size_t i = 0; changes_state_ && i < plan_.cells.size(); ++i) {
    if (plan_.cells[i].is_written) plan_.cells[i].cell->changed_at = ir::Node::next_serial();
  }
  if (history_) history_->attach(arguments.tensors, result.tensors);
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    if (shares_[i]) Value::of(result.tensors[i]).share = shares_[i];
  }
  for (const auto& [place, zeros] : unused_) result.tensors[place] = zeros;
  for (const auto& use : flags_) {
    if (use.written && use.written != use.read) use.flag->value = *use.written;
  }
  result.integers = result_.integers;
  result.names = result_.names;
}

}  // namespace glia::detail
