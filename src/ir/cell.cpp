#include <glia/autodiff.hpp>
#include <glia/cell.hpp>

#include "ir/cell_observer.hpp"
#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/share.hpp"
#include "ir/views.hpp"

namespace glia {

using ir::CellState;
using ir::Trace;
using ir::Value;

namespace {

/// `value` as a cell keeps it.
Tensor to_contents(std::string_view operation, const Tensor& value) {
  if (Value::of(value).is_traced() && (!ir::is_deferring() || Trace::current() != nullptr)) {
    fail("{}: the {} tensor is traced and has no elements; make cells outside a compiled function",
         operation, value.type());
  }
  return ir::owned(ir::contiguous(Trace::as_of_now(detach(value))));
}

}  // namespace

void ir::fail_deferred() {
  fail(
      "the module was made under `nn::Deferred`, and has no weights yet; load or materialize them");
}

const std::shared_ptr<CellState>& CellState::of(const Cell& cell) {
  if (!cell.defined()) fail("an undefined parameter or buffer was used where a value is needed");
  return cell.state_;
}

Parameter CellState::parameter(std::shared_ptr<CellState> state) {
  Parameter parameter;
  parameter.state_ = std::move(state);
  return parameter;
}

Cell::Cell(const Tensor& initial, bool trainable) {
  if (trainable) ir::check_floating("Parameter", initial);
  state_ = std::make_shared<CellState>();
  state_->is_parameter = trainable;
  state_->contents = to_contents(trainable ? "Parameter" : "Buffer", initial);
  state_->type = initial.type();
  state_->trainable = Flag(trainable);
}

Cell& Cell::operator=(const Cell& other) {
  if (this == &other || state_ == other.state_) return *this;
  if (const auto tell = ir::on_rebinding.load()) tell(*this, other);
  if (was_traced_.exchange(false) && Trace::current() == nullptr) ++state_->rebindings;
  state_ = other.state_;
  return *this;
}

const TensorType& Cell::type() const {
  const auto& state = CellState::of(*this);
  if (Trace* trace = Trace::holder_of(*state)) trace->use(state);
  return state->type;
}

Tensor Cell::value() const {
  const auto& state = CellState::of(*this);
  if (ir::CellObserver* observer = ir::CellObserver::current) observer->on_read(*this);
  if (ir::CellObserver* observer = ir::CellObserver::bystander) observer->on_read(*this);
  const auto lock = state->lock();
  Tensor contents = state->contents;
  Trace* const trace = Trace::holder_of(*state);
  if (trace != nullptr) {
    was_traced_ = true;
    const Trace::CellUse& use = trace->use(state);
    contents = use.assigned.defined() ? use.assigned : use.initial;
  } else if (Value::of(contents).is_traced()) {
    if (!ir::is_deferring()) ir::fail_deferred();
    return contents;
  }
  if (!GradMode::recording() || !state->trainable.get()) {
    const bool is_replicated = state->is_parameter && Settings::current().replicas;
    return is_replicated ? ir::with_share(contents, {ir::Share::no_samples}) : contents;
  }
  if (trace != nullptr) trace->use(state).has_history = true;
  return ir::start_history(ir::Op::read_parameter, contents,
                           ir::Attributes::of<ir::ParameterRead>(state));
}

void Cell::assign(const Tensor& value) const {
  if (value.shape() != shape() || value.dtype() != dtype()) {
    fail("assign: a cell of {} cannot take {}", type(), value.type());
  }
  if (value.device() != device()) return assign(value.to(device()));
  if (ir::CellObserver* observer = ir::CellObserver::current) observer->on_assign(*this);
  if (ir::CellObserver* observer = ir::CellObserver::bystander) observer->on_assign(*this);
  if (Trace* trace = Trace::current()) {
    was_traced_ = true;
    trace->use(state_).assigned = ir::owned(detach(value));
  } else {
    const auto lock = state_->lock();
    state_->contents = to_contents("assign", value);
    state_->changed_at = ir::Node::next_serial();
  }
}

void Cell::reset(const Tensor& value) const {
  if (Trace::current() != nullptr) {
    fail("reset: a compiled function cannot change a cell's type; use `assign`");
  }
  const auto& state = CellState::of(*this);
  if (state->trainable.get()) ir::check_floating("reset", value);
  state->contents = to_contents("reset", value);
  state->type = state->contents.type();
  state->changed_at = ir::Node::next_serial();
}

bool Parameter::trainable() const { return CellState::of(*this)->trainable.get(); }

void Parameter::set_trainable(bool trainable) const {
  CellState::of(*this)->trainable.set(trainable);
}

Flag::Flag(bool initial) : state_(std::make_shared<ir::FlagState>()) { state_->value = initial; }

bool Flag::get() const {
  Trace* trace = Trace::enclosing();
  if (trace == nullptr) return state_->value;
  Trace::FlagUse& use = trace->use(state_);
  if (use.written) return *use.written;
  if (!use.read) use.read = state_->value;
  return *use.read;
}

void Flag::set(bool value) const {
  if (Trace* trace = Trace::enclosing()) {
    trace->use(state_).written = value;
  } else {
    state_->value = value;
  }
}

}  // namespace glia
