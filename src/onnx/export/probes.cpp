#include "onnx/export/probes.hpp"

#include "core/fail.hpp"
#include "ir/views.hpp"
#include "memory/tally.hpp"
#include "ops/fourier.hpp"
#include "ops/indexing.hpp"
#include "ops/linalg.hpp"
#include "ops/reduce.hpp"
#include "ops/sorting.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace glia::onnx {
namespace {

using AxisSizes = std::map<std::string, Integer>;

constexpr std::size_t probe_count = 16;
/// What a trace may allocate without need.
constexpr double cheap_bytes = 1 << 24;
/// A bound of a slice from here on stands for the end of the axis.
constexpr Integer longest_axis = 1 << 29;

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
    if (node->op == ir::Op::factor)
      outline.push_back(static_cast<Integer>(node->attributes.as<ir::Factor>().kind));
    if (node->op == ir::Op::scatter_add)
      outline.push_back(static_cast<Integer>(node->attributes.as<ir::Scatter>().combine));
    if (node->op == ir::Op::sort) outline.push_back(node->attributes.as<ir::Sort>().is_descending);
    if (node->op == ir::Op::fourier)
      outline.push_back(node->attributes.as<ir::Fourier>().is_inverse);
    for (const Integer axis : node->op == ir::Op::permute ? node->attributes.as<Shape>() : Shape())
      outline.push_back(axis);
  }
  add(trace.results);
  for (const auto& [loop, body] : trace.bodies)
    std::ranges::copy(outline_of(body), std::back_inserter(outline));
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

/// The elements of a trace's largest value.
double most_elements(const ir::LiteralTrace& trace) {
  double most = 0;
  for (const ir::Node* node : trace.nodes) {
    for (const Tensor& x : node->inputs) most = std::max<double>(most, x.numel());
  }
  for (const auto& [loop, body] : trace.bodies) most = std::max(most, most_elements(body));
  return most;
}

/// What a trace takes.
struct Bulk {
  /// All that the function has allocated, also for constants that its results do not need.
  double bytes;
  double elements;
};

/// How many times longer the axes that grew from `usual` must get, for each slice to be cut short.
double growth_to_bounds(const ir::LiteralTrace& usual, const ir::LiteralTrace& grown) {
  double growth = 1;
  for (std::size_t i = 0; i < usual.nodes.size(); ++i) {
    if (usual.nodes[i]->op != ir::Op::slice) continue;
    const auto &before = usual.nodes[i]->attributes.as<ir::Pieces>(),
               &after = grown.nodes[i]->attributes.as<ir::Pieces>();
    for (std::size_t end = 0; end < after.bounds.size() && after.size > before.size; ++end) {
      const double reach = std::abs(static_cast<double>(after.bounds[end]));
      if (after.bounds[end] == before.bounds[end] && reach < longest_axis)
        growth = std::max(growth, (reach + 2) / after.size);
    }
  }
  return growth;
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
    given_ = usual_;
    // Operations skip axes of size 1, and work that is empty.
    for (auto& [name, size] : usual_) size = std::max<Integer>(size, 2);
  }

  Probes run() && {
    std::vector<ir::LiteralTrace>& traces = probes_.traces = {trace_at(usual_)};
    outline_ = outline_of(traces[0]);
    // The first trace may have set up what later ones find ready.
    if (!usual_.empty()) trace_at(usual_);
    usual_bulk_ = latest_;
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
      if (auto trace = try_at(made_cheap(sizes, round))) traces.push_back(std::move(*trace));
    }
    for (const auto& [name, size] : usual_) probe_shorter(name);
    for (const auto& [name, size] : usual_) probe_longer(name);
    return std::move(probes_);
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

  ir::LiteralTrace trace_at(const AxisSizes& sizes) {
    std::vector<TensorType> types = examples_;
    each_named_axis([&](const std::string& name, std::size_t input, std::size_t axis) {
      types[input].shape[axis] = sizes.at(name);
    });
    const std::uint64_t before = memory::bytes_made;
    ir::LiteralTrace trace(function_, types);
    latest_ = {static_cast<double>(memory::bytes_made - before), most_elements(trace)};
    return trace;
  }

  /// Empty if the function refuses the sizes.
  std::optional<ir::LiteralTrace> trace_if_taken(const AxisSizes& sizes) {
    try {
      return trace_at(sizes);
    } catch (const Error& error) {
      refusal_ = error.what();
      return {};
    }
  }

  AxisSizes usual_but(const std::string& name, Integer size) const {
    AxisSizes sizes = usual_;
    sizes[name] = size;
    return sizes;
  }

  /// Constants may grow with the product of several axes. While they may get large, axes take turns
  /// to keep their usual size, but two always change together.
  AxisSizes made_cheap(AxisSizes sizes, std::size_t round) const {
    double bytes = usual_bulk_.bytes;
    for (const auto& [name, size] : sizes) bytes *= growths_.at({name, size});
    for (std::size_t i = 0; i + 2 < sizes.size() && bytes > cheap_bytes; ++i) {
      auto& [name, size] = *std::next(sizes.begin(), (round + i) % sizes.size());
      bytes /= growths_.at({name, size});
      size = usual_.at(name);
    }
    return sizes;
  }

  /// Whether the function takes the size. The trace is then among the probes or the odd sizes.
  bool try_odd(const std::string& name, Integer size, Integer next) {
    std::optional<ir::LiteralTrace> trace = trace_if_taken(usual_but(name, size));
    if (!trace) return false;
    if (size > 1 && outline_of(*trace) == outline_) {
      probes_.traces.push_back(std::move(*trace));
    } else {
      probes_.odd_sizes.push_back({name, size, size < given_[name] ? next : 0, std::move(*trace)});
    }
    return true;
  }

  /// Limits and remainders meet on short axes, where a formula that fits some sizes may miss those
  /// between them. So each of those is tried.
  void probe_shorter(const std::string& name) {
    constexpr Integer short_axis = 24;
    const Integer usual = usual_[name];
    for (Integer size = std::max(usual, short_axis + 1), next = usual; size > 1;) {
      size = size > short_axis ? std::max(size / 2, short_axis) : size - 1;
      if (size == usual || try_odd(name, size, next)) next = size;
    }
  }

  /// Looks for limits, at multiples of the example's size. Values in a trace have no elements, so
  /// it can go far, unless constants such as a mask grow with the axis.
  void probe_longer(const std::string& name) {
    constexpr double stride = 11, most_bytes = 1 << 30;
    const Integer usual = usual_[name];
    const Bulk first = usual_bulk_;
    Bulk last = first;
    double taken = 1, power = 2, needed = 2048.0 / usual + 1;
    while (true) {
      const auto bytes_at = [&](double factor) {
        return (last.bytes - first.bytes) * std::pow(factor / taken, power);
      };
      double factor = taken * stride;
      if (bytes_at(factor) > cheap_bytes || factor * usual > longest_axis ||
          last.elements > 0x1p40) {
        if (taken >= needed) return;
        factor = std::min(factor, std::ceil(needed));
      }
      if (bytes_at(factor) > most_bytes) {
        fail(
            "the axis '{}' cannot be dynamic: its constants get too large to trace it at the size "
            "{}; a slice that runs to the end should stop at INT64_MAX",
            name, factor * usual);
      }
      std::optional<ir::LiteralTrace> trace = try_at(usual_but(name, factor * usual));
      if (!trace) return probe_up_to_limit(name, taken, factor);
      const Bulk bulk = latest_;
      if (const double grown = last.bytes - first.bytes; grown > 0 && bulk.bytes > last.bytes)
        power =
            std::max(std::log((bulk.bytes - first.bytes) / grown) / std::log(factor / taken), 1.0);
      if (const double growth = growth_to_bounds(probes_.traces[0], *trace); growth > 1)
        needed = std::max(needed, factor * growth);
      std::tie(last, taken) = std::pair(bulk, factor);
      probes_.traces.push_back(std::move(*trace));
    }
  }

  /// The function takes the first multiple of the example's size, and refuses the second.
  void probe_up_to_limit(const std::string& name, Integer taken, Integer refused) {
    for (int round = 0; round < 6 && refused - taken > 1; ++round) {
      const Integer middle = (taken + refused) / 2;
      (try_odd(name, middle * usual_[name], 0) ? taken : refused) = middle;
    }
  }

  std::optional<ir::LiteralTrace> try_at(const AxisSizes& sizes) {
    std::optional<ir::LiteralTrace> trace = trace_if_taken(sizes);
    if (!trace || outline_of(*trace) == outline_) return trace;
    const auto& [name, size] = *std::ranges::mismatch(sizes, usual_).in1;
    fail(
        "the axis '{}' cannot be dynamic: the function does other operations for the size {} than "
        "for {}. The cause is one of Glia's operations that need a fixed axis (see the limits of "
        "exporting in docs/onnx.md), a C++ loop over the axis in place of `scan`, or an example so "
        "small that an axis shrinks to 1",
        name, size, usual_[name]);
  }

  Shape sizes_for(const std::string& name) {
    constexpr std::size_t enough = 6, least = 3;
    Shape found;
    for (const Shape& kind : candidates_for(usual_[name])) {
      for (const Integer size : found.size() < enough ? kind : Shape()) {
        if (size < 2 || std::ranges::count(found, size) > 0 || !try_at(usual_but(name, size)))
          continue;
        found.push_back(size);
        growths_[{name, size}] = (latest_.bytes + 1) / (usual_bulk_.bytes + 1);
      }
    }
    if (found.size() < least)
      fail("the axis '{}' cannot be dynamic: at other sizes, {}", name, refusal_);
    return found;
  }

  const ir::LiteralTrace::Function& function_;
  const std::vector<TensorType>& examples_;
  const std::vector<ValueInfo>& inputs_;
  AxisSizes given_, usual_;
  Probes probes_;
  std::vector<Integer> outline_;
  /// Of the trace at the usual sizes, and of the last one that was made.
  Bulk usual_bulk_{}, latest_{};
  /// How many times the usual bytes a trace takes, if one axis has another size.
  std::map<std::pair<std::string, Integer>, double> growths_;
  /// What the function threw last.
  std::string refusal_;
};

}  // namespace

Probes probe(const ir::LiteralTrace::Function& function, const std::vector<TensorType>& examples,
             const std::vector<ValueInfo>& inputs) {
  return Prober(function, examples, inputs).run();
}

}  // namespace glia::onnx
