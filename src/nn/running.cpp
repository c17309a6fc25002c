#include "nn/running.hpp"

#include <glia/autodiff.hpp>
#include <glia/nn/functions.hpp>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "ir/trace.hpp"
#include "nn/walk.hpp"

#include <algorithm>

namespace glia::nn {
namespace {

using Walk = Module::Walk;

bool is_lambda(const Module& module) {
  return dynamic_cast<const Lambda*>(&Walk::object(module)) != nullptr;
}

[[noreturn]] void fail_unlisted(const Module& holder, const std::string& what,
                                std::string_view harm) {
  if (holder.type() == "python") {
    fail(
        "the model uses {} that it does not list, and that would not be {}; make it an attribute "
        "before the model goes to `train` or a `Predictor`",
        what, harm);
  }
  fail("'{}' uses {} that it does not list, and that would not be {}; {}", holder.type(), what,
       harm,
       is_lambda(holder) ? "make it a member of an nn::Layer, in place of capturing it"
                         : "add it in `members`");
}

}  // namespace

std::string running_module() {
  const Running* call = Running::innermost();
  if (call == nullptr) return {};
  const Module& module = call->module_;
  for (const auto& [path, each] : call->outermost_.module_.named_modules()) {
    if (!path.empty() && &Walk::shared(each) == &Walk::shared(module))
      return fmt::format("module '{}' ({})", path, module.type());
  }
  return fmt::format("the module {}", module.type());
}

Running::Running(const Module& module)
    : module_(module),
      outer_(innermost()),
      outermost_(outer_ != nullptr ? outer_->outermost_ : *this) {
  current = this;
}

Running::~Running() {
  current = outer_;
  if (records_for_itself) Settings::current().records_history = false;
}

bool Running::is_listed(const void* id) {
  if (outermost_.listed_.empty()) Walk::collect_ids(outermost_.module_, outermost_.listed_);
  return outermost_.listed_.contains(id);
}

const Running& Running::holder() {
  const Running* call = this;
  while (call->outer_ != nullptr && !is_listed(&Walk::shared(call->module_))) call = call->outer_;
  return *call;
}

void Running::on_creation(const Module& module) {
  Running* call = innermost();
  if (call != nullptr && !call->is_listed(&Walk::shared(module)))
    call->outermost_.listed_.insert(&Walk::shared(module));
}

// A lambda is a function. What it captures is among its constants, unless that is meant to learn.
void Running::on_mode_read(const Module& module, bool training) {
  Running* call = innermost();
  if (call == nullptr || &Walk::shared(call->module_) != &Walk::shared(module) ||
      call->is_listed(&Walk::shared(module))) {
    return;
  }
  const Running& owner = call->holder();
  if (is_lambda(owner.module_) && (!training || owner.outer_ == nullptr)) return;
  fail_unlisted(owner.module_, fmt::format("a child ({})", module.type()),
                "saved or put in evaluation mode");
}

void Running::on_read(const Cell& cell) {
  const ir::CellState& state = *ir::CellState::of(cell);
  const bool is_generator = state.mutex.has_value();
  if (is_generator || is_listed(cell.id())) return;
  const Running& owner = holder();
  const bool learns = state.trainable.get();
  if (is_lambda(owner.module_)) {
    if (!learns || !GradMode::recording() || owner.outer_ == nullptr) return;
  } else if (!learns && &owner == this) {
    // A buffer from outside, such as a cache, is an argument.
    bool is_member = false;
    for (const Running* call = this; call != nullptr; call = call->outer_)
      is_member |=
          Walk::holds(Walk::object(call->module_), reinterpret_cast<std::uintptr_t>(&cell));
    if (!is_member) return;
  }
  fail_unlisted(owner.module_,
                &owner != this
                    ? fmt::format("a child ({})", module_.type())
                    : fmt::format("{} of {}", learns ? "a parameter" : "state", state.type),
                "trained or saved");
}

// A force that is the gradient of an energy is a prediction like any other.
void Running::on_watch() {
  if (!caller_records_) Settings::current().records_history = records_for_itself = true;
}

void Running::on_assign(const Cell& cell) {
  CellValues& all = outermost_.assigned;
  if (std::ranges::none_of(all, [&](const auto& each) { return each.first.id() == cell.id(); }))
    all.emplace_back(cell, detach(cell.value()));
}

}  // namespace glia::nn
