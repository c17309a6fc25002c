// Follows the axis of the samples through a trace, to see that nothing acts along it.
#include <glia/ops.hpp>

#include "compile/literal_trace.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// Entry `i` of the axis belongs to the sample `i / run % count`.
struct SampleAxis {
  std::int64_t axis, run;

  friend bool operator==(const SampleAxis&, const SampleAxis&) = default;
};

class SampleTracker {
 public:
  explicit SampleTracker(const LiteralTrace& trace) : count_(trace.arguments[0].size(0)) {
    for (const Tensor& argument : trace.arguments) axes_[&Value::of(argument)] = {0, 1};
  }

  /// False if the node may mix samples, or treat them by their position.
  bool follow(const Node& node) {
    const std::span<const Tensor> inputs = sources_of(node);
    const auto has_samples = [&](const Tensor& x) { return find(x) != nullptr; };
    const Form form = primitive(node.op).form;
    const bool keeps_repeats = form == Form::view || form == Form::alias ||
                               (form == Form::elementwise && node.op != Op::copy);
    if (!keeps_repeats && std::ranges::none_of(inputs, has_samples)) note_if_repeated(inputs[0]);
    const auto leader = std::ranges::find_if(inputs, has_samples);
    if (leader == inputs.end()) return true;
    const std::optional<SampleAxis> result = through(node, *find(*leader), leader - inputs.begin());
    if (!result) return false;
    for (const Value& output : node.outputs) axes_[&output] = *result;
    return true;
  }

  bool has_row_per_sample(const Tensor& x) const {
    return find(x) != nullptr && *find(x) == SampleAxis{0, 1} && x.size(0) == count_;
  }

 private:
  const SampleAxis* find(const Tensor& x) const {
    const auto found = axes_.find(&Value::of(x));
    return found == axes_.end() ? nullptr : &found->second;
  }

  /// A value that is the same for all samples, such as a first state, is each one's own too.
  void note_if_repeated(const Tensor& x) {
    for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis) == count_ && Value::of(x).strides[axis] == 0) {
        axes_.try_emplace(&Value::of(x), SampleAxis{axis, 1});
      }
    }
  }

  /// Whether each input has its samples there, or is the same for all of them.
  bool line_up(std::span<const Tensor> inputs, const SampleAxis& at) const {
    return std::ranges::all_of(inputs, [&](const Tensor& x) {
      return Value::of(x).strides[at.axis] == 0 || (find(x) != nullptr && *find(x) == at);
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
  std::optional<SampleAxis> through(const Node& node, SampleAxis at, std::size_t input) const {
    const std::span<const Tensor> inputs = sources_of(node);
    const Shape &from = inputs[input].shape(), &to = node.outputs[0].type.shape;
    const bool is_alone =
        std::ranges::count_if(inputs, [&](const Tensor& x) { return find(x) != nullptr; }) == 1;
    const auto keep_if = [&](bool holds) { return holds ? std::optional(at) : std::nullopt; };
    const Form form = primitive(node.op).form;
    if (form == Form::elementwise || form == Form::alias) return keep_if(line_up(inputs, at));
    switch (node.op) {
      case Op::reshape:
        return through_reshape(from, to, at);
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
  std::unordered_map<const Value*, SampleAxis> axes_;
};

bool follows_samples(const LiteralTrace& trace) {
  SampleTracker tracker(trace);
  return std::ranges::all_of(trace.nodes,
                             [&](const Node* node) { return tracker.follow(*node); }) &&
         std::ranges::all_of(trace.results,
                             [&](const Tensor& y) { return tracker.has_row_per_sample(y); });
}

/// The least and the greatest entry of each constant that meets the data or a cell.
std::vector<double> constants_in(const LiteralTrace& trace) {
  std::vector<double> ends;
  for (const Node* node : trace.nodes) {
    for (Tensor x : node->outputs[0].is_traced() ? sources_of(*node) : std::span<const Tensor>()) {
      if (Value::of(x).is_traced() || x.numel() == 0) continue;
      for (std::int64_t axis = x.rank() - 1; axis >= 0; --axis) {
        if (Value::of(x).strides[axis] == 0) x = select(x, axis, 0);
      }
      ends.insert(ends.end(), {min(x).item<double>(), max(x).item<double>()});
    }
  }
  return ends;
}

}  // namespace

bool keeps_samples_apart(const LiteralTrace::Function& function,
                         const std::vector<TensorType>& samples, std::int64_t only_count) {
  const auto trace_of = [&](std::int64_t count) {
    std::vector<TensorType> types = samples;
    for (TensorType& type : types) type.shape.insert(0, count);
    return LiteralTrace(function, types);
  };
  try {
    if (only_count > 0) return follows_samples(trace_of(only_count));
    // Primes, which are unlikely to be any other size of the model.
    const LiteralTrace trace = trace_of(101);
    return follows_samples(trace) && constants_in(trace) == constants_in(trace_of(103));
  } catch (const Error&) {
    return false;  // It takes no such sizes, or needs to see its data.
  }
}

}  // namespace glia::ir
