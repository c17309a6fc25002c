#include "ir/body.hpp"

#include <glia/autodiff.hpp>

#include "core/fail.hpp"
#include "ir/loop.hpp"
#include "ir/padding.hpp"
#include "ir/share.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace glia::ir {
namespace {

bool is_number(const Value& value) {
  return value.node == nullptr && value.type.shape.numel() > 0 && is_uniform(value.layout()) &&
         !value.is_borrowed() && !value.cut && !value.padding;
}

using Identity = std::pair<const Value*, const CellState*>;

/// All reads of a parameter with the same contents are one capture, and so get one gradient.
Identity identity_of_capture(const Value& value) {
  if (value.node == nullptr || value.node->op != Op::read_parameter) return {&value, nullptr};
  return {&Value::of(value.node->inputs[0]), parameters_of(*value.node)[0].get()};
}

void add_traits(Body& body, const Node& node) {
  const Primitive& rules = primitive(node.op);
  body.has_custom |= has_custom(node);
  body.may_not_end |= may_not_end(node);
  if (rules.form == Form::view || rules.form == Form::alias) return;
  Operation operation{node.op, node.attributes};
  for (const Tensor& input : node.inputs) operation.inputs.push_back(Value::of(input).access());
  for (const Value& output : node.outputs) {
    operation.outputs.push_back(output.access());
    body.bytes += static_cast<double>(bytes_of(extent(output.layout()), output.type.dtype));
  }
  ++body.operations;
  body.calls_user |= calls_user(node.op, node.attributes);
  if (rules.flops != nullptr) body.flops += rules.flops(operation);
}

}  // namespace

Tensors Body::operator()(const Tensors& given, const Tensors& known) const {
  const GradMode across_devices(true);
  Tensors starts = numbers_;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (!starts[i].defined()) starts[i] = given[places_[i]].to(inputs[places_[i]].device);
  }
  return recipe_.follow(starts, /*repeats=*/false, known);
}

bool Body::operator==(const Body& other) const {
  const auto are_equal = [](const Tensor& a, const Tensor& b) {
    if (!a.defined() || !b.defined()) return a.defined() == b.defined();
    const auto bits_of = [](const Tensor& x) {
      const Pin pin = Value::of(x).pin(Use::read);
      return std::vector(pin.data(), pin.data() + size_of(x.dtype()));
    };
    return a.type() == b.type() && bits_of(a) == bits_of(b);
  };
  return this == &other ||
         (inputs == other.inputs && places_ == other.places_ && recipe_ == other.recipe_ &&
          std::ranges::equal(numbers_, other.numbers_, are_equal));
}

Tensors Closure::operator()(Tensors arguments) const {
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  return (*body)(arguments);
}

bool Closure::operator==(const Closure& other) const {
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return identity_of_capture(Value::of(a)) == identity_of_capture(Value::of(b)) ||
           (!Value::of(a).is_traced() && !Value::of(a).has_history && is_same_start(a, b));
  };
  return *body == *other.body && std::ranges::equal(captured, other.captured, is_same);
}

NestedTrace::NestedTrace(const TensorFunction& function, const Tensors& examples) {
  Trace trace{Trace::Nested()};
  Tensors arguments;
  for (const Tensor& example : examples) {
    const Tensor& stand_in = stand_ins.emplace_back(
        traced_input({example.dtype(), dense(example.shape())}, example.device()));
    Value& value = Value::of(stand_in);
    // A loop's state may gain history in a later round.
    value.has_history = is_floating(example.dtype());
    if (Settings::current().replicas)
      value.share = std::make_shared<const Share>(Share{share_of(example).axis});
    trace.watched.push_back({arguments.size(), stand_in});
    arguments.push_back(with_padding_like(stand_in, example));
  }
  results = function(arguments);
  nodes_ = nodes_behind(results, [&](const Value& x) { return x.node->serial >= first_serial_; });
  for (const Trace::CellUse& use : trace.cells) {
    // A cell that the function has made and dropped starts afresh in each call.
    if (use.cell.use_count() > 1) assigned.push_back(CellState::parameter(use.cell));
  }
  effects = std::move(trace.effects);
  watched_ = std::move(trace.watched);
}

bool NestedTrace::uses(std::size_t argument) const {
  return !effects.empty() || std::ranges::count(nodes_, node_of(stand_ins[argument])) > 0;
}

Closure NestedTrace::close(bool hoists) const {
  std::unordered_set<const Node*> varying, inside;
  for (const Tensor& stand_in : stand_ins) varying.insert(Value::of(stand_in).node);
  for (const auto& node : nodes_) {
    const Form form = primitive(node->op).form;
    const bool varies = std::ranges::any_of(
        node->inputs, [&](const Tensor& x) { return varying.contains(Value::of(x).node); });
    if (varies) varying.insert(node.get());
    // Views stay inside, so that a weight which is transposed for several products is one capture.
    const bool stays = hoists ? form == Form::view || form == Form::alias : form != Form::input;
    if (varies || (stays && node->op != Op::read_parameter)) inside.insert(node.get());
  }
  Tensors starts, captured;
  Body body(Recipe(
      results, [&](const Value& value) { return !inside.contains(value.node); }, starts));
  for (const auto& node : nodes_) {
    if (inside.contains(node.get())) add_traits(body, *node);
  }
  for (const Tensor& result : results) body.results.push_back(result.type());

  std::map<Identity, std::size_t> places;
  for (const Tensor& stand_in : stand_ins) {
    places.emplace(identity_of_capture(Value::of(stand_in)), body.inputs.size());
    body.inputs.push_back(stand_in.type());
  }
  for (const Tensor& start : starts) {
    const Value& value = Value::of(start);
    body.numbers_.push_back(is_number(value) ? start : Tensor());
    if (!is_number(value) && places.emplace(identity_of_capture(value), places.size()).second) {
      captured.push_back(start);
      body.inputs.push_back(start.type());
    }
    body.places_.push_back(is_number(value) ? 0 : places[identity_of_capture(value)]);
  }
  for (const bool by_history : {false, true}) {
    for (const std::vector<bool>& by_start : body.recipe_.sources(starts.size(), by_history)) {
      std::vector<bool>& by_input = body.sources_[by_history].emplace_back(places.size());
      for (std::size_t i = 0; i < starts.size(); ++i) {
        if (by_start[i] && !body.numbers_[i].defined()) by_input[body.places_[i]] = true;
      }
    }
  }
  return {std::make_shared<const Body>(std::move(body)), std::move(captured)};
}

SharedCut NestedTrace::cut_outside(const Tensor& result, const Tensors& given) const {
  const SharedCut& inner = Value::of(result).cut;
  SharedCut cut = inner;
  for (std::size_t i = 0; inner && i < stand_ins.size(); ++i) {
    if (const auto found = inner->find(Value::handle(stand_ins[i])); found != inner->end())
      cut = joined(cut, cut_of(given[i], found->second));
  }
  return cut;
}

void NestedTrace::refuse_partial_derivatives(std::string_view operation, std::size_t argument,
                                             const Tensors& values) const {
  const Ancestors& targets = watched_[argument].targets;
  const auto is_target = [&](const auto& ancestor) { return targets.contains(ancestor); };
  for (const auto& node : targets.empty() ? Nodes() : history_of(values)) {
    const bool is_outside = node->serial < first_serial_;
    if ((is_outside && is_target(node)) || std::ranges::any_of(parameters_of(*node), is_target)) {
      fail(
          "{}: the function takes a derivative by something that its argument of {} was computed "
          "from, and cannot follow it there. Take the derivative outside, or `detach` the argument",
          operation, stand_ins[argument].type());
    }
  }
}

}  // namespace glia::ir
