#include "optim/first_order.hpp"

#include <glia/context.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/cell_observer.hpp"
#include "ir/usage.hpp"
#include "ir/views.hpp"
#include "ops/replicas.hpp"
#include "optim/shards.hpp"
#include "optim/uses.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

namespace glia::optim {
namespace {

/// Watches a rule. A checkpoint would miss a cell that it assigns, but for the default generator's,
/// and the weights of several ranks would drift apart even through that.
class NoAssignments final : public ir::CellObserver {
 public:
  NoAssignments(const std::string& type, bool is_on_ranks)
      : type_(type), is_on_ranks_(is_on_ranks) {
    bystander = this;
  }
  ~NoAssignments() override { bystander = outer_; }
  NoAssignments(const NoAssignments&) = delete;
  NoAssignments& operator=(const NoAssignments&) = delete;

 private:
  void on_read(const Cell& cell) override {
    if (outer_ != nullptr) outer_->on_read(cell);
  }
  void on_assign(const Cell& cell) override {
    if (is_on_ranks_) {
      fail(
          "{}: on several ranks a rule may neither draw random numbers nor assign to a cell, as "
          "the "
          "ranks would come to differ",
          type_);
    }
    if (cell.id() != default_generator().state().id()) {
      fail(
          "{}: its rule assigns to a cell or draws from a generator of its own, which a checkpoint "
          "would not hold; keep state in slots, and draw with `randn` or `rand`",
          type_);
    }
    if (outer_ != nullptr) outer_->on_assign(cell);
  }

  const std::string& type_;
  bool is_on_ranks_;
  ir::CellObserver* const outer_ = bystander;
};

class FirstOrder final : public Method {
 public:
  FirstOrder(const std::vector<Parameter>& all, MakeRule make_rule, const Config& options,
             const std::vector<Group<Config>>& groups, Shape inherit_lr)
      : Method(options.type(), all), make_rule_(std::move(make_rule)) {
    Setup setup{{options}, positions_of(groups), std::move(inherit_lr)};
    for (const Group<Config>& group : groups) setup.options.push_back(group.options);
    configure(setup);
  }

  void update(const Tensors& given) override {
    Tensors gradients = given;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!parameters()[i].trainable()) gradients[i] = ir::as_unused(gradients[i]);
    }
    const PrecisionScope working_precision(Precision::full);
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
      return apply(entries_[i], value, gradient, std::move(own), ir::condition_of(gradients[i]));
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
    shards_.emplace(parameters(), ranks, cuts());
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      for (const Buffer& cell : entries_[i].state) cell.reset(ir::copy(shards_->own_part(i, cell)));
    }
  }

  const Shards* shards() const override { return shards_ ? &*shards_ : nullptr; }
  Shape whole_shape(const std::string& name) const override { return whole_shapes_.at(name); }

 private:
  struct Entry {
    std::size_t group;
    std::size_t slot_count = 0;
    /// The rule's slots, and then any master weights.
    std::vector<Buffer> state = {};
  };

  /// The group of each parameter, counted from 1. The rest are in group 0.
  Shape positions_of(const std::vector<Group<Config>>& groups) const {
    std::unordered_map<const void*, std::size_t> position_of;
    for (std::size_t i = 0; i < parameters().size(); ++i) position_of[parameters()[i].id()] = i;
    Shape group_of = Shape::filled(parameters().size(), 0);
    for (std::int64_t group = 1; group <= std::ssize(groups); ++group) {
      for (const Parameter& parameter : groups[group - 1].parameters) {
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

    if (shards_ && shards_->cuts() == Shards::Cuts::anywhere && cuts() != shards_->cuts())
      refuse("its parameters are sharded in pieces, and the rule now needs whole ones");

    // Equal states share their memory until they are first written. So a frozen parameter's takes
    // hardly any, and the whole of a sharded one is never made.
    std::map<std::pair<std::string, double>, Tensor> fresh;
    entries_.clear();
    whole_shapes_.clear();
    for (std::size_t i = 0; i < parameters().size(); ++i) {
      const Parameter& parameter = parameters()[i];
      Entry& entry = entries_.emplace_back(Entry{static_cast<std::size_t>(setup.group_of[i])});
      const DType dtype = working_dtype(parameter.dtype());
      std::vector<Rule::Slot> slots = slots_of(rules_[entry.group], parameter.shape());
      entry.slot_count = slots.size();
      if (dtype != parameter.dtype()) slots.push_back({std::string(master_name)});
      for (const Rule::Slot& slot : slots) {
        const std::string name = fmt::format("{}.{}", i, slot.name);
        const Shape& whole = whole_shapes_[name] = slot.shape.value_or(parameter.shape());
        const TensorType type{shards_ ? shards_->own_shape(i, whole) : whole, dtype,
                              parameter.device()};
        Tensor& value = fresh[{to_string(type), slot.initial}];
        if (!value.defined()) value = full(type.shape, slot.initial, type.dtype, type.device);
        entry.state.push_back(add_cell(name, value));
      }
    }
    return configs;
  }

  Shards::Cuts cuts() const {
    return std::ranges::all_of(rules_, &Rule::is_elementwise) ? Shards::Cuts::anywhere
                                                              : Shards::Cuts::between_parameters;
  }

  std::vector<Rule::Slot> slots_of(const Rule& rule, const Shape& shape) const {
    if (!rule.update) refuse("its rule has no update");
    if (rule.slots_for && !rule.slots.empty()) refuse("its rule has both slots and slots_for");
    std::vector<Rule::Slot> slots = rule.slots_for ? rule.slots_for(shape) : rule.slots;
    std::set<std::string_view> taken{"", master_name};
    for (const Rule::Slot& slot : slots) {
      if (!taken.insert(slot.name).second)
        refuse(fmt::format("the slot name '{}' is empty or taken", slot.name));
      if (std::isnan(slot.initial)) refuse(fmt::format("the slot '{}' starts as NaN", slot.name));
      if (rule.is_elementwise && slot.shape.value_or(shape) != shape) {
        refuse(fmt::format("its rule is elementwise, but the slot '{}' is {} for a parameter of {}",
                           slot.name, slot.shape.value_or(shape), shape));
      }
    }
    return slots;
  }

  NoAssignments watch_rule() const { return {type(), shards_ || ir::replicas()}; }

  /// If they depend on the step, they are vectors with an entry for each parameter, which costs no
  /// more kernels than one number would.
  Tensors factors(std::size_t group, DType dtype) const {
    const Rule& rule = rules_[group];
    Tensor lr = rate(group), t;
    if (rule.counts_steps) {
      lr = broadcast_to(lr, skipped_.shape());
      t = maximum(steps_done(skipped_.shape()) - skipped_.value().to(DType::float64) + 1, 1);
    }
    const NoAssignments watcher = watch_rule();
    Tensors all = rule.factors ? rule.factors(lr, t) : t.defined() ? Tensors{lr, t} : Tensors{lr};
    for (Tensor& factor : all) {
      if (factor.rank() > 0 && factor.shape() != lr.shape())
        refuse("the factors of its rule must be elementwise functions of lr and t");
      factor = factor.to(dtype);
    }
    return all;
  }

  /// Gives a parameter's new value, and assigns its state. `is_used` is undefined if it is certain.
  Tensor apply(const Entry& entry, Tensor value, const Tensor& gradient, Tensors factors,
               const Tensor& is_used) const {
    const auto if_used = [&](const Tensor& next, const Tensor& present) {
      return is_used.defined() ? where(is_used, next, present) : next;
    };
    const Rule& rule = rules_[entry.group];
    const DType dtype = value.dtype();
    const bool has_master = entry.state.size() > entry.slot_count;
    if (has_master) {
      // A weight that was assigned since the last step overrules its master.
      const Tensor master = entry.state.back(), stored = value.to(master.dtype());
      value = where(master.to(dtype).to(master.dtype()) == stored, master, stored);
    }
    Step step{value, gradient.to(value.dtype()),
              Tensors(entry.state.begin(), entry.state.end() - (has_master ? 1 : 0))};
    if (rule.factors) {
      step.factors = std::move(factors);
    } else {
      step.lr = factors[0];
      if (rule.counts_steps) step.t = factors[1];
    }
    value = if_used(checked_update(entry, step), value);
    for (std::size_t i = 0; i < entry.slot_count; ++i) {
      entry.state[i].assign(if_used(step.state[i], entry.state[i]));
    }
    if (has_master) entry.state.back().assign(value);
    return value.to(dtype);
  }

  /// The rule may be a user's.
  Tensor checked_update(const Entry& entry, Step& step) const {
    const auto require = [&](const Tensor& result, const TensorType& wanted, const char* what) {
      if (result.defined() && result.type() == wanted) return;
      refuse(fmt::format("its rule gave {} for {} of {}",
                         result.defined() ? to_string(result.type()) : "nothing", what, wanted));
    };
    const NoAssignments watcher = watch_rule();
    const TensorType wanted = step.value.type();
    Tensor value = rules_[entry.group].update(step);
    require(value, wanted, "a parameter");
    if (step.state.size() != entry.slot_count) {
      refuse(fmt::format("its rule gave {} tensors of state for {} slots", step.state.size(),
                         entry.slot_count));
    }
    for (std::size_t i = 0; i < entry.slot_count; ++i)
      require(step.state[i], entry.state[i].type(), "a slot");
    return value;
  }

  MakeRule make_rule_;
  std::vector<ConfiguredRule> rules_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, Shape> whole_shapes_;
  /// Undefined unless a rule counts steps.
  Buffer skipped_;
  std::optional<Shards> shards_;
};

template <class Options>
std::shared_ptr<Method> first_order(const std::vector<Parameter>& parameters,
                                    const Options& options,
                                    const std::vector<Group<Options>>& groups) {
  const Config own = rule_for(options).config;
  std::vector<Group<Config>> described;
  Shape inherit_lr;
  for (const Group<Options>& group : groups) {
    described.push_back({group.parameters, rule_for(filled(group.options, own)).config});
    if (!group.options.lr.is_given()) inherit_lr.push_back(std::ssize(described));
  }
  return make_first_order(parameters, rule_from<Options>, own, described, inherit_lr);
}

}  // namespace

std::shared_ptr<Method> make_first_order(const std::vector<Parameter>& parameters,
                                         MakeRule make_rule, const Config& options,
                                         const std::vector<Group<Config>>& groups,
                                         Shape inherit_lr) {
  return std::make_shared<FirstOrder>(parameters, std::move(make_rule), options, groups,
                                      std::move(inherit_lr));
}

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

Muon::Muon(const std::vector<Parameter>& parameters, const MuonOptions& options,
           const std::vector<Group<MuonOptions>>& groups)
    : Optimizer(first_order(parameters, options, groups)) {}

}  // namespace glia::optim
