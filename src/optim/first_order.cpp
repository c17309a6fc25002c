#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/views.hpp"
#include "ops/updates.hpp"
#include "optim/method.hpp"
#include "optim/shards.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

// The methods that update each parameter from its own gradient and state.
namespace glia::optim {
namespace {

using Cells = std::vector<Buffer>;

/// One method with one group's options.
struct Rule {
  struct Slot {
    const char* name;
    double initial = 0;
  };
  /// Gives a parameter's new value, and assigns its state.
  using Update = std::function<Tensor(const Tensor& value, const Tensor& gradient, const Cells&)>;

  Config config;
  /// The state of each parameter.
  std::vector<Slot> slots;
  /// Does a step's scalar arithmetic, once for all parameters of a dtype. It gets the rate and the
  /// step's number, from 1, in float64.
  std::function<Update(const Tensor& lr, const Tensor& t, DType)> prepare;
};

Tensor store(const Buffer& cell, Tensor value) {
  cell.assign(value);
  return value;
}

Tensor with_decay(const Tensor& gradient, const Tensor& value, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * value;
}

Rule rule_for(const SGDOptions& o) {
  Rule rule{Spec("sgd")
                .non_negative("lr", o.lr)
                .non_negative("momentum", o.momentum)
                .fraction("dampening", o.dampening)
                .non_negative("weight_decay", o.weight_decay)
                .set("nesterov", o.nesterov)
                .require(!o.nesterov || (o.momentum > 0 && o.dampening == 0), "nesterov",
                         "needs a momentum, and no dampening")};
  if (o.momentum > 0) rule.slots.push_back({"momentum_buffer"});
  rule.prepare = [o](const Tensor& lr, const Tensor& t, DType dtype) {
    // The first gradient enters the momentum undamped.
    const Tensor share = o.dampening > 0 ? where(t == 1, t, 1 - o.dampening).to(dtype) : Tensor();
    return [o, share, rate = lr.to(dtype)](const Tensor& value, const Tensor& gradient,
                                           const Cells& state) {
      Tensor direction = with_decay(gradient, value, o.weight_decay);
      if (o.momentum > 0) {
        const Tensor added = share.defined() ? share * direction : direction;
        const Tensor velocity = store(state[0], o.momentum * state[0] + added);
        direction = o.nesterov ? direction + o.momentum * velocity : velocity;
      }
      return value - rate * direction;
    };
  };
  return rule;
}

template <class Options>
Rule adam_rule(const Options& o, bool decoupled) {
  Spec spec(decoupled ? "adamw" : "adam");
  spec.non_negative("lr", o.lr)
      .set("betas", Config::list({o.betas.first, o.betas.second}))
      .non_negative("eps", o.eps)
      .non_negative("weight_decay", o.weight_decay);
  for (const double beta : {o.betas.first, o.betas.second}) {
    spec.require(beta >= 0 && beta < 1, "betas",
                 fmt::format("must be at least 0 and below 1, not {}", beta));
  }
  Rule rule{spec, {{"exp_avg"}, {"exp_avg_sq"}}};
  rule.prepare = [o, decoupled](const Tensor& lr, const Tensor& t, DType dtype) {
    // Both bias corrections are folded into the rate and epsilon.
    const Tensor root = sqrt(1 - pow(o.betas.second, t));
    const Tensor rate = (lr * root / (1 - pow(o.betas.first, t))).to(dtype);
    const Tensor eps = (o.eps * root).to(dtype);
    const Tensor keep =
        decoupled && o.weight_decay > 0 ? (1 - lr * o.weight_decay).to(dtype) : Tensor();
    return [=](const Tensor& value, const Tensor& gradient, const Cells& state) {
      const Tensor g = decoupled ? gradient : with_decay(gradient, value, o.weight_decay);
      const Tensor first = store(state[0], lerp(state[0], g, 1 - o.betas.first));
      const Tensor second = store(state[1], ir::lerp_square(state[1], g, 1 - o.betas.second));
      return ir::adaptive_step(keep.defined() ? value * keep : value, first, second, rate, eps);
    };
  };
  return rule;
}

Rule rule_for(const AdamOptions& options) { return adam_rule(options, false); }
Rule rule_for(const AdamWOptions& options) { return adam_rule(options, true); }

Rule rule_for(const RMSpropOptions& o) {
  Rule rule{Spec("rmsprop")
                .non_negative("lr", o.lr)
                .fraction("alpha", o.alpha)
                .non_negative("eps", o.eps)
                .non_negative("weight_decay", o.weight_decay)
                .non_negative("momentum", o.momentum)
                .set("centered", o.centered),
            {{"square_avg"}}};
  if (o.centered) rule.slots.push_back({"grad_avg"});
  if (o.momentum > 0) rule.slots.push_back({"momentum_buffer"});
  rule.prepare = [o](const Tensor& lr, const Tensor& /*t*/, DType dtype) {
    return
        [o, rate = lr.to(dtype)](const Tensor& value, const Tensor& gradient, const Cells& state) {
          const Tensor g = with_decay(gradient, value, o.weight_decay);
          Tensor spread = store(state[0], ir::lerp_square(state[0], g, 1 - o.alpha));
          if (o.centered) {
            // Rounding can take the difference below 0 when the gradient is steady.
            spread = relu(spread - square(store(state[1], lerp(state[1], g, 1 - o.alpha))));
          }
          if (o.momentum == 0) return ir::adaptive_step(value, g, spread, rate, o.eps);
          const Buffer& velocity = state.back();
          return value - rate * store(velocity, o.momentum * velocity + g / (sqrt(spread) + o.eps));
        };
  };
  return rule;
}

Rule rule_for(const AdagradOptions& o) {
  Rule rule{Spec("adagrad")
                .non_negative("lr", o.lr)
                .non_negative("lr_decay", o.lr_decay)
                .non_negative("weight_decay", o.weight_decay)
                .non_negative("initial_accumulator_value", o.initial_accumulator_value)
                .non_negative("eps", o.eps),
            {{"sum", o.initial_accumulator_value}}};
  rule.prepare = [o](const Tensor& lr, const Tensor& t, DType dtype) {
    const Tensor rate = (lr / (1 + (t - 1) * o.lr_decay)).to(dtype);
    return [o, rate](const Tensor& value, const Tensor& gradient, const Cells& state) {
      const Tensor g = with_decay(gradient, value, o.weight_decay);
      return ir::adaptive_step(value, g, store(state[0], state[0] + square(g)), rate, o.eps);
    };
  };
  return rule;
}

std::vector<double> rates_of(const std::vector<Rule>& rules) {
  std::vector<double> rates(rules.size());
  std::transform(rules.begin(), rules.end(), rates.begin(),
                 [](const Rule& rule) { return rule.config.get<double>("lr"); });
  return rates;
}

class FirstOrder : public Method {
 public:
  /// `groups` holds the parameters of each rule but the first, which has the rest.
  FirstOrder(const std::vector<Parameter>& all, std::vector<Rule> rules,
             const std::vector<std::vector<Parameter>>& groups)
      : Method(rules[0].config, all, rates_of(rules)), rules_(std::move(rules)) {
    std::unordered_map<const void*, std::size_t> group_of;
    for (const Parameter& parameter : all) group_of[parameter.id()] = 0;
    for (std::size_t group = 1; group < rules_.size(); ++group) {
      for (const Parameter& parameter : groups[group - 1]) {
        const auto found = group_of.find(parameter.id());
        if (found == group_of.end() || found->second != 0) {
          refuse(
              fmt::format("group {} has a parameter that is {}", group,
                          found == group_of.end() ? "not the optimizer's" : "in a group already"));
        }
        found->second = group;
      }
    }
    for (const Parameter& parameter : all) {
      Entry entry{group_of[parameter.id()], {}};
      for (const auto& [name, initial] : rules_[entry.group].slots) {
        entry.state.push_back(
            add_cell(fmt::format("{}.{}", entries_.size(), name), full_like(parameter, initial)));
      }
      entries_.push_back(std::move(entry));
    }
  }

  void update(const std::vector<Tensor>& gradients) override {
    const Tensor t = steps_done() + 1;
    std::map<std::pair<std::size_t, DType>, Rule::Update> updates;
    const auto updated = [&](std::size_t i, const Tensor& value, const Tensor& gradient) {
      const auto& [group, state] = entries_[i];
      Rule::Update& apply = updates[{group, value.dtype()}];
      if (!apply) apply = rules_[group].prepare(rate(group), t, value.dtype());
      return apply(value, gradient, state);
    };
    if (shards_) return shards_->update(gradients, updated);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const Parameter& parameter = parameters()[i];
      if (parameter.trainable()) parameter.assign(updated(i, parameter, gradients[i]));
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

  std::optional<dist::Communicator> shard_ranks() const override {
    return shards_ ? std::optional(shards_->ranks()) : std::nullopt;
  }

 private:
  struct Entry {
    std::size_t group;
    Cells state;
  };

  std::vector<Rule> rules_;
  std::vector<Entry> entries_;
  std::optional<Shards> shards_;
};

template <class Options>
std::shared_ptr<Method> first_order(const std::vector<Parameter>& parameters,
                                    const Options& options,
                                    const std::vector<Group<Options>>& groups) {
  std::vector<Rule> rules{rule_for(options)};
  std::vector<std::vector<Parameter>> members;
  for (const Group<Options>& group : groups) {
    rules.push_back(rule_for(group.options));
    members.push_back(group.parameters);
  }
  return std::make_shared<FirstOrder>(parameters, std::move(rules), members);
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
