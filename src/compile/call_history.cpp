#include "compile/call_history.hpp"

#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/ops/creation.hpp>

#include "autodiff/backward.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/padding.hpp"
#include "ir/recipe.hpp"
#include "ir/usage.hpp"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

namespace glia::ir {
namespace {

constexpr const char* cut_by_step =
    "a compiled training step lies on the way, and keeps nothing for a further gradient. Take the "
    "gradient inside that function, or `detach` its result";

/// Whether the function overwrites a parameter that it uses, or stores something of a gradient.
bool is_step(const Trace& trace, const Ancestors& used) {
  Tensors assigned;
  for (const Trace::CellUse& use : trace.cells) {
    if (!use.assigned.defined()) continue;
    if (used.contains(use.cell)) return true;
    assigned.push_back(use.assigned);
  }
  std::unordered_set<const Node*> gradients;
  for (const Tensor& gradient : trace.gradients) {
    if (gradient.defined()) gradients.insert(Value::of(gradient).node);
  }
  return !gradients.empty() &&
         std::ranges::any_of(nodes_behind(assigned, &Value::is_traced),
                             [&](const auto& node) { return gradients.contains(node.get()); });
}

/// Host calls run once. So do collectives, unless a gradient has to pass through them.
bool starts_backward_pass(const Value& value) {
  const Op op = value.node->op;
  return !value.is_traced() || op == Op::input || op == Op::read_parameter ||
         (primitive(op).has_effects() && !value.has_history);
}

/// From the values behind a call's node, the gradients of its results and the node's `needs`.
using BackwardPass = Compiled<Tensors(Tensors, const Tensors&, const std::vector<bool>&)>;

/// `starts` has the recipe's constants. `places` says which value each of its other entries takes.
BackwardPass backward_pass(Recipe recipe, Tensors starts, std::vector<std::size_t> places) {
  return compile(
      [recipe = std::move(recipe), starts = std::move(starts), places = std::move(places)](
          Tensors values, const Tensors& cotangents, const std::vector<bool>& needs) {
        const auto follow = [&](const Tensors& watched) {
          Tensors given = starts;
          for (std::size_t i = 0; i < given.size(); ++i) {
            if (!given[i].defined()) given[i] = watched[places[i]];
          }
          return recipe.follow(given, /*repeats=*/false);
        };
        // A first target, so that the pass joins its collectives even if nothing is needed here.
        return propagate_through(follow, std::move(values), needs, cotangents,
                                 Targets{watch(scalar(0))});
      });
}

/// A node does not hold its parameters' contents, or no update could overwrite them in place.
Tensors values_behind(const Backward& at) {
  Tensors values = at.inputs;
  std::fill(values.end() - std::ssize(at.outputs), values.end(), Tensor());
  const Node& node = *Value::of(at.outputs[0]).node;
  for (const ParameterRead& parameter : parameters_of(node)) {
    if (parameter->changed_at > node.serial) {
      fail(
          "grad: a parameter of {} has changed since a compiled function used it. Take the "
          "gradient before the update, or `detach` the function's result",
          parameter->type);
    }
    values.push_back(
        start_history(Op::read_parameter, parameter->contents, Attributes::of(parameter)));
  }
  return values;
}

}  // namespace

/// Nodes return here when their last tensor is dropped.
class CallHistory::NodePool : public std::enable_shared_from_this<NodePool> {
 public:
  NodePool(Attributes attributes, std::vector<Value> outputs)
      : attributes_(std::move(attributes)), outputs_(std::move(outputs)) {
    idle_.reserve(capacity);
  }

  std::shared_ptr<Node> take() {
    // Never destroyed: a host's static objects may hold tensors.
    static auto* const counts = new std::pmr::synchronized_pool_resource;
    return {idle_node().release(), [pool = shared_from_this()](Node* node) { pool->keep(node); },
            std::pmr::polymorphic_allocator(counts)};
  }

 private:
  static constexpr std::size_t capacity = 16;

  std::unique_ptr<Node> idle_node() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Node>(Op::custom, attributes_, Tensors(), outputs_);
    std::unique_ptr<Node> node = std::move(idle_.back());
    idle_.pop_back();
    node->renew();
    return node;
  }

  void keep(Node* dropped) {
    std::unique_ptr<Node> node(dropped);
    node->drop_inputs();
    for (Value& output : node->outputs) {
      output.storage = nullptr;
      output.is_variable = false;
    }
    const std::lock_guard lock(mutex_);
    if (idle_.size() < capacity) idle_.push_back(std::move(node));
  }

  Attributes attributes_;
  std::vector<Value> outputs_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Node>> idle_;
};

CallHistory::CallHistory(const Trace& trace, const Tensors& stand_ins, const Tensors& arguments,
                         Tensors& results)
    : cuts_(results.size()), watched_(trace.watched), is_recording_(GradMode::recording()) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    cuts_[i] = Value::of(results[i]).cut;
    if (has_history(results[i]) && !is_unused(results[i])) places_.push_back(i);
  }
  if (const Ancestors used = ancestors_of(results); !used.empty() && is_step(trace, used)) {
    // One for all results, so that joining them later costs nothing.
    Cut lost;
    for (const auto& ancestor : used) lost.emplace(ancestor, cut_by_step);
    SharedCut whole = pruned(std::move(lost));
    for (const SharedCut& cut : cuts_) whole = joined(whole, cut);
    for (const std::size_t i : std::exchange(places_, {})) cuts_[i] = whole;
  }
  for (const Trace::WatchedArgument& argument : watched_) {
    for (const SharedCut& cut : cuts_) {
      if (!cut || !cut->contains(Value::handle(argument.stand_in))) continue;
      cut_arguments_.emplace_back(argument.index, cut->at(Value::handle(argument.stand_in)));
      break;
    }
  }
  if (!places_.empty()) plan_backward(trace, stand_ins, arguments, results);
}

void CallHistory::plan_backward(const Trace& trace, const Tensors& stand_ins,
                                const Tensors& arguments, Tensors& results) {
  Tensors ys;
  std::vector<Value> outputs;
  for (const std::size_t place : places_) {
    const Tensor& y = ys.emplace_back(results[place]);
    outputs.emplace_back(Access{y.dtype(), dense(y.shape())}, y.device()).has_history = true;
  }
  Tensors starts;
  Recipe recipe(ys, starts_backward_pass, starts);
  CustomGradient gradient{.outputs = ys.size(), .leads_on = recipe.results_lead_on()};
  for (const auto& effect : trace.effects) gradient.is_always_live |= is_always_live(*effect);
  if (!gradient.is_always_live && std::ranges::none_of(starts, has_history)) return;

  // What outlasts the call is held as it is. The plan makes copies of the rest.
  std::unordered_map<const Value*, Source> lasting;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].defined() && !Value::of(arguments[i]).is_borrowed()) {
      lasting[&Value::of(stand_ins[i])] = {Source::Kind::argument, i};
    }
  }
  for (const auto& [cell, initial, assigned, has_history] : trace.cells) {
    if (!assigned.defined() && !Value::of(cell->contents).is_borrowed()) {
      lasting[&Value::of(initial)] = {.kind = Source::Kind::cell, .cell = cell};
    }
  }

  std::vector<std::size_t> places(starts.size());
  std::unordered_map<ParameterRead, std::vector<std::size_t>> reads;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Value& value = Value::of(starts[i]);
    if (!value.is_traced() && !value.has_history) {
      starts[i] = without_padding(starts[i]);  // Its masks may belong to this trace.
      continue;
    }
    const Tensor start = std::exchange(starts[i], {});
    places[i] = sources_.size();
    if (!value.is_traced()) {
      sources_.push_back({.kind = Source::Kind::captured, .captured = start});
    } else if (const auto found = lasting.find(&value); found != lasting.end()) {
      sources_.push_back(found->second);
    } else if (value.node->op == Op::read_parameter &&
               lasting.contains(&Value::of(value.node->inputs[0]))) {
      const ParameterRead& parameter = parameters_of(*value.node)[0];
      if (!reads.contains(parameter)) gradient.parameters.push_back(parameter);
      reads[parameter].push_back(i);
    } else {
      copies_strided_ |= !is_dense(value.layout());
      sources_.push_back({Source::Kind::result, results.size()});
      results.push_back(start);
    }
  }
  for (std::size_t i = 0; i < gradient.parameters.size(); ++i) {
    for (const std::size_t start : reads[gradient.parameters[i]]) {
      places[start] = sources_.size() + ys.size() + i;
    }
  }
  gradient.rule = [pass = backward_pass(std::move(recipe), std::move(starts), std::move(places))](
                      const Backward& at) {
    return pass(values_behind(at), at.gradients, at.needs);
  };
  nodes_ = std::make_shared<NodePool>(Attributes::of(std::move(gradient)), std::move(outputs));
}

void CallHistory::prune() {
  std::map<SharedCut, SharedCut> smaller;
  for (SharedCut& cut : cuts_) {
    if (cut && !smaller.contains(cut)) smaller[cut] = pruned(*cut);
    cut = smaller[cut];
  }
  for (Trace::WatchedArgument& argument : watched_) {
    argument.targets.erase(Value::handle(argument.stand_in));
    std::erase_if(argument.targets, [](const auto& target) { return target.expired(); });
  }
}

bool CallHistory::fits(const Tensors& arguments) const {
  return std::ranges::none_of(sources_, [&](const Source& source) {
    return source.kind == Source::Kind::argument &&
           Value::of(arguments[source.index]).is_borrowed();
  });
}

void CallHistory::check(const Tensors& arguments) const {
  for (const auto& [index, stand_in, traced_targets] : watched_) {
    if (traced_targets.empty()) continue;
    Ancestors targets = traced_targets;
    for (const Trace::WatchedArgument& other : watched_) {
      if (targets.contains(Value::handle(other.stand_in))) {
        targets.insert(identity_of(arguments[other.index]));
      }
    }
    for (const auto& ancestor : ancestors_of({arguments[index]})) {
      if (!targets.contains(ancestor)) continue;
      fail(
          "compile: the function takes a gradient by something that its argument of {} was "
          "computed from, and cannot follow it there. Compute the argument inside the function, "
          "or `detach` it",
          stand_in.type());
    }
  }
}

SharedCut CallHistory::inherited(const Tensors& arguments) const {
  SharedCut cut;
  for (const Tensor& argument : arguments) {
    if (is_recording_ && argument.defined()) cut = joined(cut, Value::of(argument).cut);
  }
  for (const auto& [index, cause] : cut_arguments_) {
    cut = joined(cut, cut_of(arguments[index], cause));
  }
  return cut;
}

void CallHistory::attach(const Tensors& arguments, Tensors& results) const {
  const SharedCut cut = inherited(arguments);
  for (std::size_t i = 0; i < cuts_.size(); ++i) {
    if (results[i].defined() && is_floating(results[i].dtype())) {
      Value::of(results[i]).cut = joined(cuts_[i], cut);
    }
  }
  if (!nodes_) return;
  const std::shared_ptr<Node> node = nodes_->take();
  for (const auto& [kind, index, cell, captured] : sources_) {
    node->inputs.push_back(kind == Source::Kind::argument ? arguments[index]
                           : kind == Source::Kind::result ? results[index]
                           : kind == Source::Kind::cell   ? cell->contents
                                                          : captured);
  }
  for (std::size_t i = 0; i < places_.size(); ++i) {
    Value& output = node->outputs[i];
    Tensor& result = results[places_[i]];
    output.storage = Value::of(result).storage;
    output.cut = Value::of(result).cut;
    node->inputs.push_back(std::exchange(result, Value::tensor({node, &output})));
  }
  results.resize(cuts_.size());
}

}  // namespace glia::ir
