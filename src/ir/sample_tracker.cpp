#include "ir/sample_tracker.hpp"

#include "ir/views.hpp"

#include <algorithm>

namespace glia::ir {

std::optional<SampleAxis> SampleAxis::reshaped(const Shape& from, const Shape& to,
                                               std::int64_t count) const {
  std::int64_t rest = run * from.range(axis + 1, from.size()).numel();
  for (std::int64_t at = std::ssize(to) - 1; at >= 0 && rest > 0 && to[at] > 0; rest /= to[at--]) {
    if (to[at] % (rest * count) == 0) return SampleAxis{at, rest};
    if (rest % to[at] != 0) break;
  }
  return {};
}

SampleTracker::SampleTracker(const Tensors& starts, bool allows_positions)
    : count_(starts[0].size(0)), allows_positions_(allows_positions) {
  for (const Tensor& start : starts) axes_[&Value::of(start)] = {0, 1};
}

bool SampleTracker::follow(const Node& node, std::span<const Tensor> inputs) {
  const auto is_tracked = [&](const Tensor& x) { return has_samples(x); };
  const Form form = primitive(node.op).form;
  const bool keeps_repeats = form == Form::view || form == Form::alias ||
                             (form == Form::elementwise && node.op != Op::copy);
  if (!allows_positions_ && !keeps_repeats && !inputs.empty() &&
      std::ranges::none_of(inputs, is_tracked)) {
    note_if_repeated(inputs[0]);
  }
  const auto leader = std::ranges::find_if(inputs, is_tracked);
  if (leader == inputs.end()) return true;
  const std::optional<SampleAxis> result = through(node, inputs, leader - inputs.begin());
  if (!result) return false;
  for (const Value& output : node.outputs) axes_[&output] = *result;
  return true;
}

bool SampleTracker::has_row_per_sample(const Tensor& x) const {
  return has_samples(x) && *find(x) == SampleAxis{0, 1} && x.size(0) == count_;
}

auto SampleTracker::find(const Tensor& x) const -> const SampleAxis* {
  const auto found = axes_.find(&Value::of(x));
  return found == axes_.end() ? nullptr : &found->second;
}

/// A value that is the same for all samples, such as a first state, is each one's own too.
void SampleTracker::note_if_repeated(const Tensor& x) {
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == count_ && Value::of(x).strides[axis] == 0) {
      axes_.try_emplace(&Value::of(x), SampleAxis{axis, 1});
    }
  }
}

/// Whether each input has its samples there, or has none and is the same for all of them.
bool SampleTracker::line_up(std::span<const Tensor> inputs, const SampleAxis& at) const {
  return std::ranges::all_of(inputs, [&](const Tensor& x) {
    if (has_samples(x)) return *find(x) == at;
    return allows_positions_ || Value::of(x).strides[at.axis] == 0;
  });
}

/// `leader` is the place of the first input that has samples.
auto SampleTracker::through(const Node& node, std::span<const Tensor> inputs,
                            std::size_t leader) const -> std::optional<SampleAxis> {
  const SampleAxis at = *find(inputs[leader]);
  const Shape &from = inputs[leader].shape(), &to = node.outputs[0].type.shape;
  const bool is_alone =
      std::ranges::count_if(inputs, [&](const Tensor& x) { return has_samples(x); }) == 1;
  const auto keep_if = [&](bool holds) { return holds ? std::optional(at) : std::nullopt; };
  const Form form = primitive(node.op).form;
  if (form == Form::elementwise || form == Form::alias) return keep_if(line_up(inputs, at));
  switch (node.op) {
    case Op::reshape:
      return at.reshaped(from, to, count_);
    case Op::permute:
      return SampleAxis{inverse_order(node.attributes.as<Shape>())[at.axis], at.run};
    case Op::broadcast:
      return SampleAxis{at.axis + std::ssize(to) - std::ssize(from), at.run};
    case Op::slice:
      if (node.outputs[0].layout() == layout_of(inputs[0]) && node.outputs.size() == 1) return at;
      [[fallthrough]];
    case Op::place:
      return keep_if(at.axis != node.attributes.as<Pieces>().axis && line_up(inputs, at));
    case Op::matmul:
      if (at.axis + 2 < from.size()) return keep_if(line_up(inputs, at));
      return keep_if(is_alone && at.axis + 2 == from.size() + leader);
    case Op::attention:
      return keep_if(at.axis + 2 < from.size() && line_up(inputs, at));
    case Op::user_forward:
    case Op::user_backward:
      return keep_if(line_up(inputs, at));
    case Op::take:
      if (leader == 1) return SampleAxis{1, at.run};
      [[fallthrough]];
    case Op::reduce:
    case Op::scatter_add:
      return keep_if(is_alone && leader == 0 && at.axis != 1);
    case Op::convolve:
    case Op::patches:
    case Op::fold:
    case Op::max_pool:
    case Op::normalize:
      return keep_if(is_alone && leader == 0 && at.axis == 0);
    default:
      return keep_if(node.op == Op::relocate || node.op == Op::check_indices);
  }
}

}  // namespace glia::ir
