// Branches and loops, which are followed while the graph runs or is traced, and sequences.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>

#include "core/arithmetic.hpp"
#include "ir/value.hpp"
#include "onnx/interpreter.hpp"

namespace glia::onnx {
namespace {

/// Runs a branch whose results count only if `is_taken`. Otherwise its gradients may be NaN, so
/// they are cut off at every value that it reads.
Values run_in_case(const Graph& body, const Scope& outer, const Tensor& is_taken) {
  const auto gate = [&](Tensor& x) {
    if (x.defined() && has_history(x)) x = where(is_taken.to(x.device()), x, detach(x));
  };
  Scope scope = outer.inner();
  for (const std::string_view name : names_read_by(body)) {
    if (scope.values.contains(name) || outer.find(name) == nullptr) continue;
    Value& value = scope.values[name] = *outer.find(name);
    gate(value.tensor);
    if (value.sequence) std::ranges::for_each(*value.sequence, gate);
  }
  return run(body, {}, std::move(scope));
}

Values branch(const Call& call) {
  const Graph &first = call.body("then_branch"), &second = call.body("else_branch");
  if (!ir::Value::of(call[0]).is_traced())
    return run(call.only_integer(0) != 0 ? first : second, {}, call.scope.inner());
  const Tensor condition = reshape(call[0], {});
  Values results = run_in_case(first, call.scope, condition);
  const Values others = run_in_case(second, call.scope, logical_not(condition));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (others.size() != results.size() || results[i].tensor.type() != others[i].tensor.type()) {
      fail("branches of different shapes on the data are not supported in a compiled call");
    }
    results[i] = where(condition, results[i].tensor, others[i].tensor);
  }
  return results;
}

/// The rounds of a loop or a scan.
class Rounds {
 public:
  Rounds(const Call& call, Values first) : state(std::move(first)), call_(call) {}

  /// The body takes the state between these, and gives the next one and then its entries.
  void run_one(Values before, const Values& after) {
    before.insert(before.end(), state.begin(), state.end());
    before.insert(before.end(), after.begin(), after.end());
    const Values results = run(call_.body("body"), before, call_.scope.inner());
    if (results.size() < state.size()) fail("its body gives too few outputs");
    std::copy_n(results.begin(), state.size(), state.begin());
    entries_.resize(results.size() - state.size());
    for (std::size_t i = 0; i < entries_.size(); ++i)
      entries_[i].push_back(results[state.size() + i].tensor);
  }

  /// Without a round, the entries have no rows. A `trial` round then shows their types.
  Tensors stacked_entries(const std::function<void(Rounds&)>& trial) const {
    Tensors stacks;
    for (const Tensors& each : entries_) stacks.push_back(stack(each));
    if (!stacks.empty() || call_.body("body").outputs.size() == state.size()) return stacks;
    Rounds other = *this;
    trial(other);
    for (const Tensors& each : other.entries_) {
      Shape shape = each[0].shape();
      shape.insert(0, 0);
      stacks.push_back(zeros(shape, each[0].dtype(), each[0].device()));
    }
    return stacks;
  }

  Values state;

 private:
  const Call& call_;
  std::vector<Tensors> entries_;
};

Values loop(const Call& call) {
  if (call.inputs.size() < 2 || (!call.has(0) && !call.has(1)))
    fail("a loop without an end is not supported");
  const Integer limit = call.has(0) ? call.only_integer(0) : INT64_MAX;
  // The condition is the first part of the state.
  Rounds rounds(call, {call.inputs.begin() + 1, call.inputs.end()});
  if (!call.has(1)) rounds.state[0] = scalar(true, DType::boolean);
  const auto goes_on = [&] {
    return !call.has(1) || Call{call.node, call.scope, {{}, rounds.state[0]}}.only_integer(1) != 0;
  };
  for (Integer i = 0; i < limit && goes_on(); ++i) rounds.run_one({scalar(i, DType::int64)}, {});
  Values results(rounds.state.begin() + 1, rounds.state.end());
  const auto trial = [](Rounds& other) {
    try {
      other.run_one({scalar(0, DType::int64)}, {});
    } catch (const Error&) {  // It looks up an entry that is not there.
      other.run_one({placeholder({{}, DType::int64})}, {});
    }
  };
  std::ranges::copy(rounds.stacked_entries(trial), std::back_inserter(results));
  return results;
}

Values scan(const Call& call) {
  if (call.opset() < 9) fail("it is not supported before opset 9");
  const Integer scanned = call.integer("num_scan_inputs"),
                carried = std::ssize(call.inputs) - scanned;
  if (scanned < 1 || carried < 0) fail("it cannot scan {} inputs", scanned);
  const auto setting = [&](const char* key, std::size_t i) {
    const Shape values = call.node.attributes.get<Axes>(key, {});
    return i < values.size() ? values[i] : 0;
  };
  Tensors sequences;
  for (Integer i = 0; i < scanned; ++i) {
    const Tensor x = move_axis(call[carried + i], setting("scan_input_axes", i), 0);
    if (i > 0 && x.size(0) != sequences[0].size(0)) fail("its inputs differ in length");
    sequences.push_back(setting("scan_input_directions", i) != 0 ? flip(x, 0) : x);
  }
  Rounds rounds(call, {call.inputs.begin(), call.inputs.begin() + carried});
  const auto entries_at = [&](Integer time) {
    Values entries;
    for (const Tensor& x : sequences)
      entries.emplace_back(x.size(0) > 0 ? x[time] : pad(x, 0, 0, 1)[time]);
    return entries;
  };
  for (Integer time = 0; time < sequences[0].size(0); ++time) rounds.run_one({}, entries_at(time));
  Values results = rounds.state;
  const Tensors stacks =
      rounds.stacked_entries([&](Rounds& other) { other.run_one({}, entries_at(0)); });
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Tensor y = setting("scan_output_directions", i) != 0 ? flip(stacks[i], 0) : stacks[i];
    results.emplace_back(move_axis(y, 0, setting("scan_output_axes", i)));
  }
  return results;
}

/// The position that an input names among `count`, or else the last.
Integer position_in(const Call& call, std::size_t input, Integer count) {
  const Integer given = call.has(input) ? call.only_integer(input) : count - 1;
  const Integer position = given < 0 ? given + std::ssize(call.sequence(0)) : given;
  if (position < 0 || position >= count) fail("the sequence has no position {}", given);
  return position;
}

Values with_entry(const Call& call) {
  Tensors entries = call.sequence(0);
  entries.insert(entries.begin() + position_in(call, 2, std::ssize(entries) + 1), call[1]);
  return {Value(entries)};
}

Values without_entry(const Call& call) {
  Tensors entries = call.sequence(0);
  entries.erase(entries.begin() + position_in(call, 1, std::ssize(entries)));
  return {Value(entries)};
}

Values split_to_sequence(const Call& call) {
  const Integer axis = call.axis(0), size = call[0].size(axis);
  if (call.has(1) && call[1].rank() > 0) return {Value(split(call[0], call.integers(1), axis))};
  if (!call.has(1) && !call.flag("keepdims", true)) return {Value(unbind(call[0], axis))};
  const Integer step = call.has(1) ? call.only_integer(1) : 1;
  if (step < 1) fail("pieces cannot have the size {}", step);
  Shape sizes = Shape::filled(size / step, step);
  if (size % step != 0) sizes.push_back(size % step);
  return {Value(split(call[0], sizes, axis))};
}

}  // namespace

Operators control_operators() {
  return {{"Identity", "", [](const Call& call) { return call.inputs; }},
          {"If", "", branch},
          {"Loop", "", loop},
          {"Scan",
           "num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
           "scan_output_directions",
           scan},
          {"SequenceEmpty", "dtype", [](const Call&) { return Values{Value(Tensors())}; }},
          {"SequenceConstruct", "", [](const Call& call) { return Values{Value(call.all())}; }},
          {"SplitToSequence", "axis keepdims", split_to_sequence, 1},
          {"SequenceInsert", "", with_entry, 2},
          {"SequenceErase", "", without_entry, 1},
          {"SequenceAt", "",
           [](const Call& call) {
             return call.sequence(0)[position_in(call, 1, std::ssize(call.sequence(0)))];
           },
           1},
          {"SequenceLength", "",
           [](const Call& call) { return scalar(call.sequence(0).size(), DType::int64); }},
          {"ConcatFromSequence", "axis new_axis", [](const Call& call) {
             return (call.flag("new_axis") ? stack : concat)(call.sequence(0),
                                                             call.integer("axis"));
           }}};
}

}  // namespace glia::onnx
