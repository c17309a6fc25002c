// Follows the axis of the samples through a trace, to see that nothing acts along it.
#include "nn/onnx/literal_trace.hpp"
#include "ops/views.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

using ir::Op;

/// Entry `i` of the axis belongs to the sample `i / run % count`.
struct SampleAxis {
  std::int64_t axis, run;

  friend bool operator==(const SampleAxis&, const SampleAxis&) = default;
};

class SampleTracker {
 public:
  explicit SampleTracker(const LiteralTrace& trace) : count_(trace.arguments[0].size(0)) {
    for (const Tensor& argument : trace.arguments) axes_[&ir::Value::of(argument)] = {0, 1};
  }

  /// False if the node may mix samples, or treat them by their position or their number.
  bool follow(const ir::Node& node) {
    const std::span<const Tensor> inputs = sources_of(node);
    for (const Tensor& x : inputs) note_if_repeated(x);
    if (std::ranges::any_of(inputs, [&](const Tensor& x) { return tells_count(x); }) &&
        std::ranges::any_of(inputs, [&](const Tensor& x) { return find(x) != nullptr; })) {
      return false;
    }
    const auto leader =
        std::ranges::find_if(inputs, [&](const Tensor& x) { return find(x) != nullptr; });
    if (leader == inputs.end()) return true;
    const std::optional<SampleAxis> result = through(node, *find(*leader), leader - inputs.begin());
    if (!result) return false;
    for (const ir::Value& output : node.outputs) axes_[&output] = *result;
    return true;
  }

  bool has_row_per_sample(const Tensor& x) const {
    return find(x) != nullptr && *find(x) == SampleAxis{0, 1} && x.size(0) == count_;
  }

 private:
  const SampleAxis* find(const Tensor& x) const {
    const auto found = axes_.find(&ir::Value::of(x));
    return found == axes_.end() ? nullptr : &found->second;
  }

  /// A value that is the same for all samples, such as a first state, is each one's own too.
  void note_if_repeated(const Tensor& x) {
    const auto axis = std::ranges::find(x.shape(), telling_batch) - x.shape().begin();
    if (count_ == telling_batch && axis < x.rank() && ir::Value::of(x).strides[axis] == 0) {
      axes_.try_emplace(&ir::Value::of(x), SampleAxis{axis, 1});
    }
  }

  bool tells_count(const Tensor& x) const {
    const double value = ir::constant_value(x).value_or(0);
    return count_ == telling_batch && (value == count_ || std::abs(value * count_ - 1) < 1e-6);
  }

  /// Whether each input has its samples there, or is the same for all of them.
  bool line_up(std::span<const Tensor> inputs, const SampleAxis& at) const {
    return std::ranges::all_of(inputs, [&](const Tensor& x) {
      return find(x) != nullptr ? *find(x) == at : ir::Value::of(x).strides[at.axis] == 0;
    });
  }

  std::optional<SampleAxis> through_reshape(const Shape& from, const Shape& to,
                                            const SampleAxis& at) const {
    std::int64_t run = at.run * from.range(at.axis + 1, from.size()).numel();
    for (std::int64_t axis = std::ssize(to) - 1; axis >= 0 && run > 0 && to[axis] > 0;
         run /= to[axis--]) {
      if (to[axis] % (run * count_) == 0) return SampleAxis{axis, run};
      if (run % to[axis] != 0) break;
    }
    return {};
  }

  /// `at` is that of the first input that has samples, which is number `input`.
  std::optional<SampleAxis> through(const ir::Node& node, SampleAxis at, std::size_t input) const {
    const std::span<const Tensor> inputs = sources_of(node);
    const Shape &from = inputs[input].shape(), &to = node.outputs[0].type.shape;
    const bool is_alone =
        std::ranges::count_if(inputs, [&](const Tensor& x) { return find(x) != nullptr; }) == 1;
    const auto keep_if = [&](bool holds) { return holds ? std::optional(at) : std::nullopt; };
    const ir::Form form = ir::primitive(node.op).form;
    if (form == ir::Form::elementwise || form == ir::Form::alias)
      return keep_if(line_up(inputs, at));
    switch (node.op) {
      case Op::reshape:
        return through_reshape(from, to, at);
      case Op::permute:
        return SampleAxis{inverse_order(node.attributes.as<Shape>())[at.axis], at.run};
      case Op::broadcast:
        return SampleAxis{at.axis + std::ssize(to) - std::ssize(from), at.run};
      case Op::slice:
        if (node.outputs[0].layout() == ir::layout_of(inputs[0]) && node.outputs.size() == 1)
          return at;
        [[fallthrough]];
      case Op::place:
        return keep_if(at.axis != node.attributes.as<ir::Pieces>().axis && line_up(inputs, at));
      case Op::matmul:
        if (at.axis + 2 < from.size()) return keep_if(line_up(inputs, at));
        return keep_if(is_alone && at.axis + 2 == from.size() + input);
      case Op::take:
        if (input == 1) return SampleAxis{1, at.run};
        [[fallthrough]];
      case Op::reduce:
      case Op::scatter_add:
        return keep_if(is_alone && input == 0 && at.axis != 1);
      case Op::convolve:
      case Op::patches:
      case Op::fold:
      case Op::max_pool:
        return keep_if(is_alone && input == 0 && at.axis == 0);
      default:
        return keep_if(node.op == Op::relocate || node.op == Op::check_indices);
    }
  }

  std::int64_t count_;
  std::unordered_map<const ir::Value*, SampleAxis> axes_;
};

}  // namespace

bool keeps_samples_apart(const LiteralTrace::Function& function,
                         const std::vector<TensorType>& types) {
  try {
    const LiteralTrace trace(function, types);
    SampleTracker tracker(trace);
    return std::ranges::all_of(trace.nodes,
                               [&](const ir::Node* node) { return tracker.follow(*node); }) &&
           std::ranges::all_of(trace.results,
                               [&](const Tensor& y) { return tracker.has_row_per_sample(y); });
  } catch (const Error&) {
    return false;  // It takes no such sizes, or needs to see its data.
  }
}

}  // namespace glia::onnx
