// Sequences of tensors, which are lists while the graph runs or is traced.
#include "onnx/interpreter.hpp"

namespace glia::onnx {
namespace {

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

Operators sequence_operators() {
  return {{"Identity", "", [](const Call& call) { return call.inputs; }},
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
