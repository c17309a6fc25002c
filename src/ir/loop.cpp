#include "ir/loop.hpp"

#include <algorithm>
#include <tuple>

namespace glia::ir {

Tensors Loop::round(const Tensors& inputs, const Tensors& known) const {
  Tensors all = (*body)(inputs, known);
  for (const std::size_t i : kept) all.push_back(Tensor(i < state ? inputs[i] : all[i - state]));
  return all;
}

const TensorType& Loop::type_of(std::size_t result) const {
  if (result < body->results.size()) return body->results[result];
  const std::size_t i = kept[result - body->results.size()];
  return body->results[i < state ? i : i - state];
}

bool Loop::comes_from(std::size_t result, std::size_t input, bool by_history) const {
  if (result < body->results.size()) return body->comes_from(result, input, by_history);
  const std::size_t i = kept[result - body->results.size()];
  return i < state ? i == input : body->comes_from(i - state, input, by_history);
}

void Loop::spread(std::vector<bool>& inputs, bool by_history) const {
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (std::size_t part = 0; part < state; ++part) {
      for (std::size_t i = 0; i < inputs.size() && !inputs[part]; ++i) {
        if (inputs[i] && comes_from(part, i, by_history)) inputs[part] = has_grown = true;
      }
    }
  }
}

bool Loop::extends(const Loop& other) const {
  const auto settings_of = [](const Loop& loop) {
    return std::tie(loop.state, loop.sequences, loop.length, loop.is_fixed, loop.is_reversed,
                    loop.has_condition);
  };
  // Two operators of a user's may differ in ways that their settings do not show.
  const bool has_same_body = body == other.body || (!body->calls_user && *body == *other.body);
  return settings_of(*this) == settings_of(other) && has_same_body &&
         std::ranges::mismatch(kept, other.kept).in2 == other.kept.end();
}

bool calls_user(Op op, const Attributes& attributes) {
  return op == Op::user_forward || op == Op::user_backward ||
         (op == Op::loop && attributes.as<Loop>().body->calls_user);
}

bool has_custom(const Node& node) {
  return node.op == Op::loop ? node.attributes.as<Loop>().body->has_custom : node.op == Op::custom;
}

bool may_not_end(const Node& node) {
  if (node.op != Op::loop) return false;
  const Loop& loop = node.attributes.as<Loop>();
  return loop.has_condition || loop.body->may_not_end;
}

Layout entry_of(const Layout& sequence) {
  const std::size_t rank = sequence.shape.size();
  return {sequence.shape.range(1, rank), sequence.strides.range(1, rank), sequence.offset};
}

}  // namespace glia::ir
