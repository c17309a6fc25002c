#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/named_cells.hpp"
#include "optim/method.hpp"

#include <unordered_set>

namespace glia::optim {

Method::Method(Config config, std::vector<Parameter> parameters, const std::vector<double>& rates)
    : config_(std::move(config)), parameters_(std::move(parameters)) {
  if (parameters_.empty()) refuse("there are no parameters to optimize");
  std::unordered_set<const void*> seen;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.defined()) refuse(fmt::format("parameter {} is undefined", types_.size()));
    if (!seen.insert(parameter.id()).second) {
      refuse(fmt::format("parameter {} was listed before", types_.size()));
    }
    types_.push_back(parameter.type());
  }
  const Device device = types_[0].device;
  step_ = add_cell("step", scalar(0, DType::int64, device));
  for (const double rate : rates) {
    const std::string name = rates_.empty() ? "lr" : fmt::format("lr.{}", rates_.size());
    rates_.push_back(add_cell(name, scalar(rate, DType::float64, device)));
  }
}

Buffer Method::add_cell(std::string name, const Tensor& initial) {
  return cells_.emplace_back(std::move(name), Buffer(initial)).second;
}

const Buffer& Method::base_rate(std::size_t group) const {
  if (group >= rates_.size()) {
    refuse(fmt::format("there is no group {}; the last is {}", group, rates_.size() - 1));
  }
  return rates_[group];
}

Tensor Method::rate(std::size_t group) const {
  const Tensor base = base_rate(group);
  return !schedule_replaced_.get() && schedule_ ? (*schedule_)(base, steps_done()) : base;
}

Tensor Method::steps_done() const { return step_.value().to(DType::float64); }

void Method::check(const std::vector<Tensor>& gradients) const {
  if (gradients.size() != parameters_.size()) {
    refuse(fmt::format("got {} gradients for {} parameters", gradients.size(), parameters_.size()));
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (parameters_[i].type() != types_[i]) {
      refuse(
          fmt::format("parameter {} has changed from {} to {}; convert or move a model before "
                      "making its optimizer",
                      i, types_[i], parameters_[i].type()));
    }
    if (!gradients[i].defined()) refuse(fmt::format("gradient {} is undefined", i));
    if (gradients[i].type() != types_[i]) {
      refuse(fmt::format("gradient {} is {}, and its parameter is {}", i, gradients[i].type(),
                         types_[i]));
    }
  }
}

std::pair<Tensor, std::vector<Tensor>> Method::evaluate(const Objective& objective) const {
  const GradMode recording(true);
  auto result = objective();
  check(result.second);
  result.first = detach(result.first);
  return result;
}

Tensor Method::descend(const Objective& objective) {
  const auto [loss, gradients] = evaluate(objective);
  update(gradients);
  return loss;
}

void Method::shard(const dist::Communicator& /*ranks*/) { refuse("its state cannot be sharded"); }

void Method::refuse(const std::string& reason) const {
  Fault{.cause = reason, .type = config_.type(), .is_input_error = false}.raise();
}

std::string Optimizer::type() const { return config().type(); }
const Config& Optimizer::config() const { return method_->config_; }
const std::vector<Parameter>& Optimizer::parameters() const { return method_->parameters(); }
bool Optimizer::needs_objective() const { return method_->needs_objective(); }

void Optimizer::step(const std::vector<Tensor>& gradients) const {
  const NoGrad no_grad;
  method_->check(gradients);
  method_->update(gradients);
  method_->step_.assign(method_->step_ + 1);
}

Tensor Optimizer::step(const Objective& objective) const {
  const NoGrad no_grad;
  Tensor loss = method_->descend(objective);
  method_->step_.assign(method_->step_ + 1);
  return loss;
}

Tensor Optimizer::minimize(const std::function<Tensor()>& loss) const {
  return step([&] {
    const Tensor value = loss();
    return std::pair(value, grad(value, parameters()));
  });
}

std::int64_t Optimizer::step_count() const { return method_->step_.value().item<std::int64_t>(); }

double Optimizer::lr(std::size_t group) const { return method_->rate(group).item<double>(); }

void Optimizer::set_lr(double lr, std::size_t group) const {
  Spec(type()).non_negative("lr", lr);
  const Buffer& rate = method_->base_rate(group);
  rate.assign(full_like(rate, lr));
}

void Optimizer::set_schedule(const Schedule& schedule) const {
  std::exchange(method_->schedule_replaced_, Flag()).set(true);
  method_->schedule_ = schedule;
}

TensorMap Optimizer::state() const {
  TensorMap state;
  for (const auto& [name, cell] : method_->cells_) state.set(name, cell);
  return state;
}

void Optimizer::load_state(const TensorMap& state) const {
  assign_all({method_->cells_.begin(), method_->cells_.end()}, state, "optimizer");
}

Buffer Optimizer::cell(std::string_view name) const {
  return find_named(method_->cells_, name, "optimizer state");
}

void Optimizer::shard(const dist::Communicator& ranks) const { method_->shard(ranks); }

}  // namespace glia::optim
