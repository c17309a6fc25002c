#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/ops.hpp>

#include "autodiff/joint.hpp"
#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/named_cells.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "optim/method.hpp"
#include "optim/shards.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia::optim {

namespace {

bool is_cosine_at_its_end(const Schedule& schedule, const Optimizer& optimizer) {
  if (schedule.config() == Config() || schedule.config().type() != "cosine") return false;
  constexpr double any_rate = 1e3;
  constexpr std::int64_t never = 1LL << 50;
  return schedule(any_rate, optimizer.step_count()) == schedule(any_rate, never);
}

Schedule absent_schedule() {
  return Schedule([](const Tensor& /*lr*/, const Tensor& /*t*/) -> Tensor {
    fail(
        "the loaded optimizer had a schedule that was code, which a file cannot hold; give it to "
        "`set_schedule` again");
  });
}

/// `fit_signature` asks, since a new normalisation would spoil what they have learnt.
void mark_as_trained(const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) ir::CellState::of(parameter)->is_trained = true;
}

}  // namespace

Config options_in(const Config& description) {
  Config options;
  for (const std::string& key : description.keys()) {
    if (key != "groups" && key != "group_of" && key != "inherit_lr" && key != "schedule")
      options.set(key, description[key]);
  }
  return options;
}

Method::Method(std::string type, std::vector<Parameter> parameters)
    : type_(std::move(type)), parameters_(std::move(parameters)) {
  if (parameters_.empty()) refuse("there are no parameters to optimize");
  std::unordered_set<const void*> seen;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.defined()) refuse(fmt::format("parameter {} is undefined", types_.size()));
    if (!seen.insert(parameter.id()).second) {
      refuse(fmt::format("parameter {} was listed before", types_.size()));
    }
    types_.push_back(parameter.type());
  }
}

void Method::configure(const Setup& setup) {
  const auto is_group = [&](std::int64_t group) {
    return group >= 0 && group < std::ssize(setup.options);
  };
  if (setup.group_of.size() != parameters_.size() ||
      !std::ranges::all_of(setup.group_of, is_group) ||
      !std::ranges::all_of(setup.inherit_lr, is_group)) {
    fail<InputError>("the groups do not fit the optimizer's {} parameters", parameters_.size());
  }
  earlier_cells_ = {cells_.begin(), cells_.end()};
  cells_.clear();
  rates_.clear();
  const Device device = types_[0].device;
  step_ = add_cell("step", scalar(0, DType::int64, device));
  for (const Config& options : setup.options) {
    const std::string name = rates_.empty() ? "lr" : fmt::format("lr.{}", rates_.size());
    rates_.push_back(add_cell(name, scalar(options.get<double>("lr"), DType::float64, device)));
  }
  setup_ = {build(setup), setup.group_of, setup.inherit_lr};
  earlier_cells_.clear();
}

Buffer Method::add_cell(std::string name, const Tensor& initial) {
  const auto earlier = earlier_cells_.find(name);
  const Buffer cell = earlier != earlier_cells_.end() ? earlier->second : Buffer(initial);
  return cells_.emplace_back(std::move(name), cell).second;
}

void Method::retire_plans() { std::exchange(is_outdated_, Flag()).set(true); }

void Method::set_schedule(const std::optional<Schedule>& schedule) {
  schedule_ = schedule;
  is_schedule_spent_ = false;
  retire_plans();
}

Config Method::describe() const {
  Config description = setup_.options[0];
  if (setup_.options.size() > 1) {
    description.set("groups", Config::list({setup_.options.begin() + 1, setup_.options.end()}));
    description.set("group_of", setup_.group_of);
    if (!setup_.inherit_lr.empty()) description.set("inherit_lr", setup_.inherit_lr);
  }
  if (schedule_) {
    description.set("schedule",
                    schedule_->config() == Config() ? code_schedule : schedule_->config());
  }
  return description;
}

void Method::restore(const Config& description, const TensorMap& state) {
  if (description.type() != type_) {
    fail<InputError>("the file holds the state of {}, not of {}", description.type(), type_);
  }
  Setup setup = setup_;
  setup.options[0] = options_in(description);
  if (const Config* groups = description.find("groups")) {
    setup.options.resize(1);
    std::ranges::copy(groups->items(), std::back_inserter(setup.options));
    setup.inherit_lr = description.get<Axes>("inherit_lr", {});
    if (description.contains("group_of")) {
      setup.group_of = description.get<Axes>("group_of");
    } else if (setup.options.size() != setup_.options.size()) {
      fail<InputError>(
          "the stored optimizer had {} groups, whose members the file does not list; "
          "load it into an optimizer with those groups",
          groups->items().size());
    }
  }
  std::optional<Schedule> schedule = schedule_;
  if (const Config* stored = description.find("schedule")) {
    schedule = *stored == code_schedule ? schedule.value_or(absent_schedule())
                                        : Schedule::from_config(*stored);
  }

  const Setup setup_before = setup_;
  const Cells cells_before = cells_;
  try {
    if (setup != setup_) configure(setup);
    load_state(state);
  } catch (...) {
    cells_ = cells_before;
    configure(setup_before);
    throw;
  }
  set_schedule(schedule);
}

void Method::load_state(const TensorMap& state) const {
  // Older states have neither, and float32 weights need no master. Zeros stand for "none yet".
  const auto is_optional = [](const std::string& name) {
    return name == skipped_name || name.ends_with(fmt::format(".{}", master_name));
  };
  TensorMap fitted;
  for (const auto& [name, value] : state) {
    if (!is_optional(name)) fitted.set(name, value);
  }
  for (const auto& [name, cell] : cells_) {
    if (is_optional(name)) fitted.set(name, state.contains(name) ? state[name] : zeros_like(cell));
  }
  assign_all({cells_.begin(), cells_.end()}, fitted, "optimizer");
}

const Buffer& Method::base_rate(std::size_t group) const {
  if (group >= rates_.size()) {
    refuse(fmt::format("there is no group {}; the last is {}", group, rates_.size() - 1));
  }
  return rates_[group];
}

Tensor Method::rate(std::size_t group) const {
  const Tensor base = base_rate(group);
  return !is_outdated_.get() && schedule_ ? (*schedule_)(base, steps_done()) : base;
}

Tensor Method::steps_done(const Shape& shape) const {
  // A row-major result is part of the kernel that reads it, where a repeated one is not.
  return ir::perform(ir::Op::copy, {broadcast_to(step_, shape)},
                     ir::Attributes::of(ir::Copy{DType::float64, true}));
}

void Method::check(const std::vector<Tensor>& gradients) const {
  if (is_schedule_spent_) {
    refuse(
        "the cosine had ended when it was set, since its time counts all steps of the optimizer; "
        "set `schedule.starting_at(optimizer.step_count())` to start it from here");
  }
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

std::optional<dist::Communicator> Method::shard_ranks() const {
  return shards() != nullptr ? std::optional(shards()->ranks()) : std::nullopt;
}

void Method::refuse(const std::string& reason) const {
  Fault{.cause = reason, .type = type_, .is_input_error = false}.raise();
}

Optimizer::Optimizer(std::shared_ptr<Method> method)
    : method_(std::move(method)), steps_(method_->step_) {}

std::string Optimizer::type() const { return config().type(); }
const Config& Optimizer::config() const { return method_->setup_.options[0]; }
const std::vector<Parameter>& Optimizer::parameters() const { return method_->parameters(); }
bool Optimizer::needs_objective() const { return method_->needs_objective(); }

void Optimizer::step(const std::vector<Tensor>& gradients) const {
  const NoGrad no_grad;
  method_->check(gradients);
  method_->update(gradients);
  mark_as_trained(parameters());
  steps_.assign(steps_ + 1);
}

Tensor Optimizer::step(const Objective& objective) const {
  const NoGrad no_grad;
  Tensor loss = method_->descend(objective);
  mark_as_trained(parameters());
  steps_.assign(steps_ + 1);
  return loss;
}

Tensor Optimizer::minimize(const std::function<Tensor()>& loss) const {
  return step([&] {
    const Tensor value = ir::joint_value(loss());
    return std::pair(value, grad(value, parameters()));
  });
}

std::int64_t Optimizer::step_count() const { return steps_.value().item<std::int64_t>(); }

double Optimizer::lr(std::size_t group) const { return method_->rate(group).item<double>(); }

void Optimizer::set_lr(double lr) const {
  const Tensor before = method_->base_rate(0);
  set_lr(lr, 0);
  // One that has been given a rate of its own since keeps that.
  for (const std::int64_t group : method_->setup_.inherit_lr) {
    const Buffer& rate = method_->base_rate(group);
    rate.assign(where(rate.value() == before, method_->base_rate(0).value(), rate.value()));
  }
}

void Optimizer::scale_lr(double factor) const {
  Spec(type()).non_negative("factor", factor);
  for (const Buffer& rate : method_->rates_) rate.assign(rate * factor);
}

void Optimizer::set_lr(double lr, std::size_t group) const {
  Spec(type()).non_negative("lr", lr);
  const Buffer& rate = method_->base_rate(group);
  rate.assign(full_like(rate, lr));
}

std::optional<Schedule> Optimizer::schedule() const { return method_->schedule_; }

void Optimizer::set_schedule(const std::optional<Schedule>& schedule) const {
  const std::optional<Schedule>& present = method_->schedule_;
  if (!schedule && !present) return;
  const bool is_same = schedule && present && present->config() == schedule->config();
  const bool is_spent = is_same
                            ? method_->is_schedule_spent_
                            : schedule && !is_tracing() && is_cosine_at_its_end(*schedule, *this);
  method_->set_schedule(schedule);
  method_->is_schedule_spent_ = is_spent;
}

TensorMap Optimizer::state() const {
  TensorMap state;
  for (const auto& [name, cell] : method_->cells_) state.set(name, cell);
  return state;
}

void Optimizer::load_state(const TensorMap& state) const { method_->load_state(state); }

Buffer Optimizer::cell(std::string_view name) const {
  return find_named(method_->cells_, name, "optimizer state");
}

void Optimizer::shard(const dist::Communicator& ranks) const { method_->shard(ranks); }

}  // namespace glia::optim
