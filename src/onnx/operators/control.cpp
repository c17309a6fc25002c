// Branches and loops, which are followed while the graph runs or is traced, and sequences.
#include "core/arithmetic.hpp"
#include "ir/value.hpp"
#include "onnx/interpreter.hpp"

namespace glia::onnx {
namespace {

Values branch(const Call& call) {
  if (!ir::Value::of(call[0]).is_traced()) {
    return call.run_body(call.only_integer(0) != 0 ? "then_branch" : "else_branch", {});
  }
  Values results = call.run_body("then_branch", {});
  const Values others = call.run_body("else_branch", {});
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (others.size() != results.size() || results[i].tensor.type() != others[i].tensor.type()) {
      fail("branches of different shapes on the data are not supported in a compiled call");
    }
    results[i] = where(reshape(call[0], {}), results[i].tensor, others[i].tensor);
  }
  return results;
}

/// Takes the entries after the carried state off a body's results.
void collect(Values& results, std::size_t carried, std::vector<Tensors>& collected) {
  if (results.size() < carried) fail("its body gives too few outputs");
  collected.resize(results.size() - carried);
  for (std::size_t i = 0; i < collected.size(); ++i)
    collected[i].push_back(results[carried + i].tensor);
  results.resize(carried);
}

Values loop(const Call& call) {
  if (call.inputs.size() < 2 || (!call.has(0) && !call.has(1)))
    fail("a loop without an end is not supported");
  const Integer limit = call.has(0) ? call.only_integer(0) : INT64_MAX;
  // The condition, and then the state.
  Call round{call.node, call.scope, {call.inputs.begin() + 1, call.inputs.end()}};
  if (!call.has(1)) round.inputs[0] = scalar(true, DType::boolean);
  const std::size_t carried = round.inputs.size();
  std::vector<Tensors> collected;
  for (Integer i = 0; i < limit && (!call.has(1) || round.only_integer(0) != 0); ++i) {
    round.inputs.insert(round.inputs.begin(), scalar(i, DType::int64));
    round.inputs = call.run_body("body", round.inputs);
    collect(round.inputs, carried, collected);
  }
  Values results(round.inputs.begin() + 1, round.inputs.end());
  for (const Tensors& entries : collected) results.emplace_back(stack(entries));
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
    sequences.push_back(setting("scan_input_directions", i) != 0 ? flip(x, 0) : x);
  }
  Values state(call.inputs.begin(), call.inputs.begin() + carried);
  std::vector<Tensors> collected;
  for (Integer time = 0; time < sequences[0].size(0); ++time) {
    for (const Tensor& sequence : sequences) state.emplace_back(sequence[time]);
    state = call.run_body("body", state);
    collect(state, carried, collected);
  }
  for (std::size_t i = 0; i < collected.size(); ++i) {
    const Tensor y = stack(collected[i]);
    state.emplace_back(move_axis(setting("scan_output_directions", i) != 0 ? flip(y, 0) : y, 0,
                                 setting("scan_output_axes", i)));
  }
  return state;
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
