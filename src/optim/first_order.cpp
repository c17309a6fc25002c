// The methods that update each parameter from its own gradient and state.
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/usage.hpp"
#include "ir/views.hpp"
#include "optim/method.hpp"
#include "optim/options.hpp"
#include "optim/rules.hpp"
#include "optim/shards.hpp"
#include "optim/uses.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace glia::optim {
namespace {

class FirstOrder final : public Method {
 public:
  using MakeRule = Rule (*)(const Config& options);

  FirstOrder(const std::vector<Parameter>& all, MakeRule make_rule, std::vector<Config> options,
             const std::vector<std::vector<Parameter>>& groups, Shape inherit_lr)
      : Method(options[0].type(), all), make_rule_(make_rule) {
    configure({std::move(options), positions_of(groups), std::move(inherit_lr)});
  }

  void update(const Tensors& given) override {
    Tensors gradients = given;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!parameters()[i].trainable()) gradients[i] = ir::as_unused(gradients[i]);
    }
    std::map<std::pair<std::size_t, DType>, Tensors> known_factors;
    const auto updated = [&](std::size_t i, const Tensor& value, const Tensor& gradient) {
      if (ir::is_unused(gradients[i])) return value;
      const DType dtype = working_dtype(value.dtype());
      Tensors& of_group = known_factors[{entries_[i].group, dtype}];
      if (of_group.empty()) of_group = factors(entries_[i].group, dtype);
      Tensors own = of_group;
      for (Tensor& factor : own) {
        if (factor.rank() == 1) factor = factor[static_cast<std::int64_t>(i)];
      }
      return apply(entries_[i], value, gradient, own, ir::condition_of(gradients[i]));
    };
    if (shards_) shards_->update(gradients, updated);
    for (std::size_t i = 0; i < gradients.size() && !shards_; ++i) {
      const Parameter& parameter = parameters()[i];
      if (!ir::is_unused(gradients[i])) parameter.assign(updated(i, parameter, gradients[i]));
    }
    if (skipped_.defined() && std::ranges::any_of(gradients, may_be_unused)) {
      skipped_.assign(skipped_ + (1 - count_uses(gradients, skipped_.device())));
    }
  }

  void shard(const dist::Communicator& ranks) override {
    if (shards_) refuse("its state is sharded already");
    const auto has_state = [](const Entry& entry) { return !entry.state.empty(); };
    if (ranks.size() == 1 || std::ranges::none_of(entries_, has_state)) return;
    shards_.emplace(parameters(), ranks);
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      for (const Buffer& cell : entries_[i].state) cell.reset(ir::copy(shards_->own_part(i, cell)));
    }
  }

  const Shards* shards() const override { return shards_ ? &*shards_ : nullptr; }

 private:
  struct Entry {
    std::size_t group;
    /// The rule's slots, and then any master weights.
    std::vector<Buffer> state = {};
  };

  /// The group of each parameter, counted from 1. The rest are in group 0.
  Shape positions_of(const std::vector<std::vector<Parameter>>& groups) const {
    std::unordered_map<const void*, std::size_t> position_of;
    for (std::size_t i = 0; i < parameters().size(); ++i) position_of[parameters()[i].id()] = i;
    Shape group_of = Shape::filled(parameters().size(), 0);
    for (std::int64_t group = 1; group <= std::ssize(groups); ++group) {
      for (const Parameter& parameter : groups[group - 1]) {
        const auto found = position_of.find(parameter.id());
        if (found == position_of.end() || group_of[found->second] != 0) {
          refuse(fmt::format(
              "group {} has a parameter that is {}", group,
              found == position_of.end() ? "not the optimizer's" : "in a group already"));
        }
        group_of[found->second] = group;
      }
    }
    return group_of;
  }

  std::vector<Config> build(const Setup& setup) override {
    std::vector<Config> configs;
    rules_.clear();
    for (const Config& options : setup.options) {
      configs.push_back(rules_.emplace_back(make_rule_(options)).config);
    }
    skipped_ = {};
    if (std::ranges::any_of(rules_, &Rule::counts_steps)) {
      skipped_ = add_cell(std::string(skipped_name), zeros({std::ssize(parameters())}, DType::int64,
                                                           parameters()[0].device()));
    }

    // Equal states share their memory until they are first written. So a frozen parameter's takes
    // hardly any, and the whole of a sharded one is never made.
    std::map<std::pair<std::string, double>, Tensor> fresh;
    entries_.clear();
    for (std::size_t i = 0; i < parameters().size(); ++i) {
      const Parameter& parameter = parameters()[i];
      Entry& entry = entries_.emplace_back(Entry{static_cast<std::size_t>(setup.group_of[i])});
      const TensorType type{shards_ ? Shape{shards_->own_size(i)} : parameter.shape(),
                            working_dtype(parameter.dtype()), parameter.device()};
      std::vector<Rule::Slot> slots = rules_[entry.group].slots;
      if (type.dtype != parameter.dtype()) slots.push_back({master_name});
      for (const auto& [name, initial] : slots) {
        Tensor& value = fresh[{to_string(type), initial}];
        if (!value.defined()) value = full(type.shape, initial, type.dtype, type.device);
        entry.state.push_back(add_cell(fmt::format("{}.{}", i, name), value));
      }
    }
    return configs;
  }

  /// If they depend on the step, they are vectors with an entry for each parameter, which costs no
  /// more kernels than one number would.
  Tensors factors(std::size_t group, DType dtype) const {
    const Rule& rule = rules_[group];
    Tensor lr = rate(group), t;
    if (rule.counts_steps) {
      lr = broadcast_to(lr, skipped_.shape());
      t = maximum(steps_done(skipped_.shape()) - skipped_.value().to(DType::float64) + 1, 1);
    }
    Tensors all = rule.factors(lr, t);
    for (Tensor& factor : all) factor = factor.to(dtype);
    return all;
  }

  /// Gives a parameter's new value, and assigns its state. `is_used` is undefined if it is certain.
  Tensor apply(const Entry& entry, Tensor value, const Tensor& gradient, const Tensors& factors,
               const Tensor& is_used) const {
    const auto if_used = [&](const Tensor& next, const Tensor& present) {
      return is_used.defined() ? where(is_used, next, present) : next;
    };
    const Rule& rule = rules_[entry.group];
    const DType dtype = value.dtype();
    const bool has_master = entry.state.size() > rule.slots.size();
    if (has_master) {
      // A weight that was assigned since the last step overrules its master.
      const Tensor master = entry.state.back(), stored = value.to(master.dtype());
      value = where(master.to(dtype).to(master.dtype()) == stored, master, stored);
    }
    Tensors state(entry.state.begin(), entry.state.begin() + std::ssize(rule.slots));
    value = if_used(rule.update(value, gradient.to(value.dtype()), factors, state), value);
    for (std::size_t i = 0; i < state.size(); ++i) {
      entry.state[i].assign(if_used(state[i], entry.state[i]));
    }
    if (has_master) entry.state.back().assign(value);
    return value.to(dtype);
  }

  MakeRule make_rule_;
  std::vector<Rule> rules_;
  std::vector<Entry> entries_;
  /// Undefined unless a rule counts steps.
  Buffer skipped_;
  std::optional<Shards> shards_;
};

template <class Options>
std::shared_ptr<Method> first_order(const std::vector<Parameter>& parameters,
                                    const Options& options,
                                    const std::vector<Group<Options>>& groups) {
  std::vector<Config> configs{rule_for(options).config};
  std::vector<std::vector<Parameter>> members;
  Shape inherit_lr;
  for (const Group<Options>& group : groups) {
    if (!group.options.lr.is_given()) inherit_lr.push_back(std::ssize(configs));
    configs.push_back(rule_for(filled(group.options, configs[0])).config);
    members.push_back(group.parameters);
  }
  const auto make_rule = [](const Config& config) { return rule_for(filled(Options(), config)); };
  return std::make_shared<FirstOrder>(parameters, +make_rule, std::move(configs), members,
                                      inherit_lr);
}

}  // namespace

SGD::SGD(const std::vector<Parameter>& parameters, const SGDOptions& options,
         const std::vector<Group<SGDOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

Adam::Adam(const std::vector<Parameter>& parameters, const AdamOptions& options,
           const std::vector<Group<AdamOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

AdamW::AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options,
             const std::vector<Group<AdamWOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

RMSprop::RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options,
                 const std::vector<Group<RMSpropOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

Adagrad::Adagrad(const std::vector<Parameter>& parameters, const AdagradOptions& options,
                 const std::vector<Group<AdagradOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

}  // namespace glia::optim
