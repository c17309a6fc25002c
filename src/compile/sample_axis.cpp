// Tells whether a batch may be cut into parts.
#include <glia/ops.hpp>

#include "compile/literal_trace.hpp"
#include "ir/sample_tracker.hpp"

#include <algorithm>
#include <cmath>

namespace glia::ir {
namespace {

bool follows_samples(const LiteralTrace& trace) {
  SampleTracker tracker(trace.arguments, SampleTracker::Counts::places);
  return std::ranges::all_of(
             trace.nodes,
             [&](const Node* node) { return tracker.follow(*node, sources_of(*node)); }) &&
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
  for (const auto& [loop, body] : trace.bodies)
    std::ranges::copy(constants_in(body), std::back_inserter(ends));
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
    const auto are_same = [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    };
    return follows_samples(trace) &&
           std::ranges::equal(constants_in(trace), constants_in(trace_of(103)), are_same);
  } catch (const Error&) {
    return false;  // It takes no such sizes, or needs to see its data.
  }
}

}  // namespace glia::ir
