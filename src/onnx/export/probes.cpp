#include "onnx/export/probes.hpp"

#include "core/fail.hpp"
#include "ir/views.hpp"
#include "ops/reduce.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace glia::onnx {
namespace {

using AxisSizes = std::map<std::string, Integer>;

constexpr std::size_t probe_count = 16;

/// All that a trace does, but for its sizes.
std::vector<Integer> outline_of(const ir::LiteralTrace& trace) {
  std::unordered_map<const void*, Integer> numbers;
  for (const Tensor& argument : trace.arguments)
    numbers.try_emplace(&ir::Value::of(argument), numbers.size());
  std::vector<Integer> outline;
  for (const auto& use : trace.cells) {
    outline.push_back(reinterpret_cast<std::intptr_t>(use.cell.get()));
    numbers.try_emplace(&ir::Value::of(use.initial), numbers.size());
  }
  const auto add = [&](std::span<const Tensor> values) {
    for (const Tensor& value : values) {
      const auto found = numbers.find(&ir::Value::of(value));
      outline.insert(outline.end(), {found != numbers.end() ? found->second : -1, value.rank(),
                                     static_cast<Integer>(value.dtype())});
    }
  };
  for (const ir::Node* node : trace.nodes) {
    outline.push_back(static_cast<Integer>(node->op));
    add(ir::sources_of(*node));
    for (const ir::Value& output : node->outputs) {
      numbers.try_emplace(&output, numbers.size());
      outline.push_back(std::ssize(output.type.shape));
    }
    if (node->op == ir::Op::slice || node->op == ir::Op::place)
      outline.push_back(node->attributes.as<ir::Pieces>().axis);
    if (node->op == ir::Op::reduce)
      outline.push_back(static_cast<Integer>(node->attributes.as<ir::Reduce>().combine));
    for (const Integer axis : node->op == ir::Op::permute ? node->attributes.as<Shape>() : Shape())
      outline.push_back(axis);
  }
  add(trace.results);
  return outline;
}

/// Sizes to try in place of an example's, the most telling kind first: far apart, and with many
/// remainders; then multiples, as a U-Net needs; then near ones, for a model that has a limit.
std::vector<Shape> candidates_for(Integer example) {
  std::vector<Shape> kinds(3);
  for (Integer i = 0; i < 8; ++i) {
    kinds[0].push_back(example + 16 * ((example / 64 + 1) * (i + 1)) + 3 * i + 1);
    kinds[1].push_back(example * (i + 2));
    kinds[2].push_back(i % 2 == 0 ? example + 1 + i / 2 : example - 1 - i / 2);
  }
  return kinds;
}

class Prober {
 public:
  Prober(const ir::LiteralTrace::Function& function, const std::vector<TensorType>& examples,
         const std::vector<ValueInfo>& inputs)
      : function_(function), examples_(examples), inputs_(inputs) {
    each_named_axis([&](const std::string& name, std::size_t input, std::size_t axis) {
      const Integer size = examples[input].shape[axis],
                    other = usual_.try_emplace(name, size).first->second;
      if (size != other)
        fail("the axis '{}' has the sizes {} and {} in the examples", name, other, size);
    });
    // Operations skip axes of size 1, and work that is empty.
    for (auto& [name, size] : usual_) size = std::max<Integer>(size, 2);
  }

  std::vector<ir::LiteralTrace> run() {
    std::vector<ir::LiteralTrace> traces{trace_at(usual_)};
    outline_ = outline_of(traces[0]);
    std::map<std::string, Shape> choices;
    for (const auto& [name, size] : usual_) choices[name] = sizes_for(name);
    std::mt19937 random;
    // The function may refuse some sizes together that it takes one at a time.
    for (std::size_t round = 0; !choices.empty() && traces.size() <= probe_count; ++round) {
      if (round == 8 * probe_count)
        fail("too few sizes of the dynamic axes go together: {}", refusal_);
      AxisSizes sizes;
      for (auto& [name, all] : choices) {
        if (round % all.size() == 0) std::shuffle(all.begin(), all.end(), random);
        sizes[name] = all[round % all.size()];
      }
      if (auto trace = try_at(sizes)) traces.push_back(std::move(*trace));
    }
    // Far larger and smaller sizes show where a slice is cut short.
    for (const auto& [name, size] : usual_) {
      for (const Integer extreme : {size * (2048 / size + 2), Integer{3}, Integer{2}}) {
        AxisSizes sizes = usual_;
        sizes[name] = extreme;
        if (auto trace = try_at(sizes, /*may_differ=*/extreme < size))
          traces.push_back(std::move(*trace));
      }
    }
    return traces;
  }

 private:
  void each_named_axis(
      const std::function<void(const std::string&, std::size_t, std::size_t)>& visit) const {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      const Names& names = inputs_[input].axis_names;
      for (std::size_t axis = 0; axis < names.size(); ++axis) {
        if (!names[axis].empty()) visit(names[axis], input, axis);
      }
    }
  }

  ir::LiteralTrace trace_at(const AxisSizes& sizes) const {
    std::vector<TensorType> types = examples_;
    each_named_axis([&](const std::string& name, std::size_t input, std::size_t axis) {
      types[input].shape[axis] = sizes.at(name);
    });
    return {function_, types};
  }

  std::optional<ir::LiteralTrace> try_at(const AxisSizes& sizes, bool may_differ = false) {
    std::optional<ir::LiteralTrace> trace;
    try {
      trace = trace_at(sizes);
    } catch (const Error& error) {
      refusal_ = error.what();
      return {};
    }
    if (outline_of(*trace) == outline_) return trace;
    if (may_differ) return {};
    const auto& [name, size] = *std::ranges::mismatch(sizes, usual_).in1;
    fail(
        "the axis '{}' cannot be dynamic: the function does other operations for the size {} than "
        "for {}. A loop over the axis does that, as in a recurrent layer, and so does an example "
        "so small that an axis shrinks to 1",
        name, size, usual_[name]);
  }

  Shape sizes_for(const std::string& name) {
    constexpr std::size_t enough = 6, least = 3;
    AxisSizes sizes = usual_;
    Shape found;
    for (const Shape& kind : candidates_for(usual_[name])) {
      for (const Integer size : found.size() < enough ? kind : Shape()) {
        sizes[name] = size;
        if (size >= 2 && std::ranges::count(found, size) == 0 && try_at(sizes))
          found.push_back(size);
      }
    }
    if (found.size() < least)
      fail("the axis '{}' cannot be dynamic: at other sizes, {}", name, refusal_);
    return found;
  }

  const ir::LiteralTrace::Function& function_;
  const std::vector<TensorType>& examples_;
  const std::vector<ValueInfo>& inputs_;
  AxisSizes usual_;
  std::vector<Integer> outline_;
  /// What the function threw last.
  std::string refusal_;
};

}  // namespace

std::vector<ir::LiteralTrace> probe(const ir::LiteralTrace::Function& function,
                                    const std::vector<TensorType>& examples,
                                    const std::vector<ValueInfo>& inputs) {
  return Prober(function, examples, inputs).run();
}

}  // namespace glia::onnx
