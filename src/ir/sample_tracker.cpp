#include "ir/sample_tracker.hpp"

#include "ir/index_bounds.hpp"
#include "ir/loop.hpp"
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

SampleTracker::SampleTracker(const Tensors& starts, Counts counts)
    : SampleTracker(starts[0].size(0), counts) {
  for (const Tensor& start : starts) axes_[&Value::of(start)] = {0, 1};
}

bool SampleTracker::follow(const Node& node, std::span<const Tensor> inputs) {
  if (node.op == Op::loop) return follow_loop(node);
  const auto is_tracked = [&](const Tensor& x) { return has_samples(x); };
  const Form form = primitive(node.op).form;
  if (form == Form::alias && counts_ == Counts::values) {
    const Tensor* stand_in = stand_in_of(node);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Tensor& source =
          stand_in != nullptr ? *stand_in : base_of(form, node.inputs, i, node.outputs.size());
      if (const SampleAxis* at = find(source)) axes_[&node.outputs[i]] = *at;
    }
    return true;
  }
  const bool keeps_repeats = form == Form::view || form == Form::alias ||
                             (form == Form::elementwise && node.op != Op::copy);
  if (counts_ == Counts::places && !keeps_repeats && !inputs.empty() &&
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

/// Follows one round, and again as long as that brings samples to further parts of the state.
bool SampleTracker::follow_loop(const Node& node) {
  const auto& loop = node.attributes.as<Loop>();
  const Tensors inputs(node.inputs.begin() + 1, node.inputs.end());
  if (has_samples(node.inputs[0])) return false;
  std::vector<std::optional<SampleAxis>> given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::optional<SampleAxis>& at = given.emplace_back();
    if (has_samples(inputs[i])) at = *find(inputs[i]);
    if (at && loop.is_sequence(i) && --at->axis < 0) return false;
  }
  while (true) {
    const Trace trace(/*is_literal=*/true);
    SampleTracker inner(count_, counts_);
    inner.first_serial_ = Node::next_serial();
    Tensors stand_ins;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Layout own = layout_of(inputs[i]), layout = loop.is_sequence(i) ? entry_of(own) : own;
      // Captured indices stay themselves, which tells their bounds.
      if (counts_ != Counts::places && i >= loop.state + loop.sequences &&
          inputs[i].dtype() == DType::int64) {
        stand_ins.push_back(inputs[i]);
      } else {
        stand_ins.push_back(traced_input(
            {inputs[i].dtype(), given[i] ? dense(layout.shape) : layout}, inputs[i].device()));
        Value::of(stand_ins[i]).has_history = is_floating(inputs[i].dtype());
      }
      if (given[i]) inner.axes_[&Value::of(stand_ins[i])] = *given[i];
    }
    const Tensors results = loop.round(stand_ins);
    if (!inner.follow_all(results)) return false;
    bool has_grown = false;
    for (std::size_t i = 0; i < loop.state; ++i) {
      if (!given[i] && inner.has_samples(results[i])) {
        given[i] = *inner.find(results[i]);
        if (!line_up({&inputs[i], 1}, *given[i])) return false;
        has_grown = true;
      }
      if (given[i] && !inner.line_up({&results[i], 1}, *given[i])) return false;
    }
    if (has_grown) continue;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const SampleAxis* at = i >= loop.state ? inner.find(results[i])
                             : given[i]      ? &*given[i]
                                             : nullptr;
      if (at != nullptr)
        axes_[&node.outputs[1 + i]] = {at->axis + (i < loop.state ? 0 : 1), at->run};
    }
    return true;
  }
}

bool SampleTracker::follow_all(const Tensors& results) {
  const auto enters = [&](const Value& value) {
    if (counts_ == Counts::gradients) return value.has_history;
    return value.node == nullptr || value.node->serial >= first_serial_;
  };
  return std::ranges::all_of(nodes_behind(results, enters), [&](const auto& node) {
    if (counts_ != Counts::gradients) return follow(*node, sources_of(*node));
    if (std::ranges::none_of(node->inputs, [&](const Tensor& x) { return has_samples(x); }))
      return true;
    return node->op != Op::custom && follow(*node, node->inputs);
  });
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
    return counts_ != Counts::places || Value::of(x).strides[at.axis] == 0;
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
    case Op::solve:
      return keep_if(at.axis == 0 ? line_up(inputs, at) : is_alone && leader == 1 && at.axis == 2);
    case Op::attention:
      return keep_if(at.axis + 2 < from.size() && line_up(inputs, at));
    case Op::fourier:
      return keep_if(at.axis != 1 && line_up(inputs, at));
    case Op::user_forward:
    case Op::user_backward:
      return keep_if(line_up(inputs, at));
    case Op::put:
      return keep_if(at.axis != 1 && !has_samples(inputs[1]) && line_up(inputs, at));
    case Op::take:
      if (leader == 1) return SampleAxis{1, at.run};
      [[fallthrough]];
    case Op::scatter_add:
      if ((leader == 1 || at.axis == 1) && counts_ != Counts::places)
        return through_indices(node, inputs);
      [[fallthrough]];
    case Op::reduce:
      return keep_if(is_alone && leader == 0 && at.axis != 1);
    default:
      if (node.op == Op::relocate || node.op == Op::check_indices) return at;
      const auto batch = inputs.first(std::min(primitive(node.op).batch_inputs, inputs.size()));
      return keep_if(at.axis == 0 && leader < batch.size() && line_up(batch, at) &&
                     std::ranges::none_of(inputs.subspan(batch.size()),
                                          [&](const Tensor& x) { return has_samples(x); }));
  }
}

/// For a `take` or a `scatter_add` along the samples, whose indices must each point into the sample
/// that they belong to.
auto SampleTracker::through_indices(const Node& node, std::span<const Tensor> inputs) const
    -> std::optional<SampleAxis> {
  const std::optional<IndexBounds> bounds = bounds_of(inputs[1]);
  const std::int64_t rows = node.outputs[0].type.shape[1];
  if (!bounds || count_ == 0 || rows % count_ != 0) return {};
  const SampleAxis *of_values = find(inputs[0]), *of_indices = find(inputs[1]);
  const std::int64_t given_run = (of_values != nullptr ? of_values : of_indices)->run;
  const bool takes = node.op == Op::take;
  for (std::int64_t run = rows / count_; run > 0; --run) {
    const std::int64_t own_run = takes ? run : given_run, target_run = takes ? given_run : run;
    bool holds = rows / count_ % run == 0 && (of_indices == nullptr || of_indices->run == own_run);
    for (std::int64_t i = 0; holds && i < std::ssize(bounds->least); ++i) {
      const std::int64_t block = bounds->least[i] / target_run;
      holds = block == bounds->most[i] / target_run && block % count_ == i / own_run % count_;
    }
    if (holds) return SampleAxis{1, run};
  }
  return {};
}

}  // namespace glia::ir
