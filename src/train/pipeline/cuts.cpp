#include "train/pipeline/cuts.hpp"

#include "dist/agreement.hpp"

#include <cmath>
#include <unordered_map>

namespace glia::dist {
namespace {

using Bounds = std::vector<std::int64_t>;

/// Which runs of a model's layers can be a stage, and what they cost.
class Layers {
 public:
  Layers(const nn::Sequential& model, const std::optional<TensorType>& input)
      : count(std::ssize(model)), obstacles_(count + 1) {
    if (input) measure(model, *input);
    std::unordered_map<const void*, std::int64_t> first_holders;
    for (std::int64_t layer = 0; layer < count; ++layer) {
      const nn::Named<Parameter> parameters = model[layer].named_parameters();
      weighted_before_.push_back(weighted_before_.back() + (parameters.empty() ? 0 : 1));
      for (const auto& [name, parameter] : parameters) {
        const std::int64_t first = first_holders.try_emplace(parameter.id(), layer).first->second;
        for (std::int64_t cut = first + 1; cut <= layer; ++cut) {
          obstacles_[cut] = fmt::format("'{}' of layer {} is tied to layer {}", name, layer, first);
        }
      }
    }
  }

  bool has_parameters(std::int64_t first, std::int64_t end) const {
    return weighted_before_[end] > weighted_before_[first];
  }
  /// Their arithmetic, forward and backward. It needs an input.
  double cost(std::int64_t first, std::int64_t end) const {
    return cost_before_[end] - cost_before_[first];
  }
  /// Why there can be no cut before this layer; empty if there can.
  const std::string& obstacle(std::int64_t layer) const { return obstacles_[layer]; }

  const std::int64_t count;

 private:
  void measure(const nn::Sequential& model, const TensorType& input) {
    std::vector<TensorType> types{input};
    for (std::int64_t layer = 0; layer < count; ++layer) {
      for (const TensorType& type : types) {
        if (!type.shape.empty() && type.shape[0] == input.shape[0]) continue;
        obstacles_[layer] = fmt::format("it takes {}, whose first axis is not the samples'", type);
      }
      const nn::Flops flops = model[layer].flops(types);
      cost_before_.push_back(cost_before_.back() + flops.forward + flops.backward);
      types = model[layer].output_types(types);
    }
  }

  std::vector<int> weighted_before_{0};
  std::vector<double> cost_before_{0};
  std::vector<std::string> obstacles_;
};

Bounds checked(const Layers& layers, int stages, const Bounds& cuts) {
  if (std::ssize(cuts) != stages - 1) {
    fail_together("{} stages need {} cuts, not {}", stages, stages - 1, Shape(cuts));
  }
  Bounds bounds{0};
  for (std::size_t stage = 0; stage <= cuts.size(); ++stage) {
    const std::int64_t first = bounds.back();
    const std::int64_t end = stage < cuts.size() ? cuts[stage] : layers.count;
    if (end <= first || end > layers.count) {
      fail_together("the cuts must rise from 1 to at most {}, unlike {}", layers.count - 1,
                    Shape(cuts));
    }
    if (!layers.has_parameters(first, end)) {
      fail_together("the cuts {} leave stage {} without parameters", Shape(cuts), stage);
    }
    if (!layers.obstacle(end).empty()) {
      fail_together("there can be no cut before layer {}: {}", end, layers.obstacle(end));
    }
    bounds.push_back(end);
  }
  return bounds;
}

/// The bounds that make the dearest stage cheapest.
Bounds balanced(const Layers& layers, int stages) {
  struct Split {
    double dearest = INFINITY;
    Bounds bounds = {};
  };
  // The best split of the layers before each position, into as many stages as rounds have passed.
  std::vector<Split> best(layers.count + 1);
  best[0] = {0, {0}};
  for (int stage = 0; stage < stages; ++stage) {
    std::vector<Split> next(layers.count + 1);
    for (std::int64_t end = 1; end <= layers.count; ++end) {
      for (std::int64_t first = 0; first < end && layers.obstacle(end).empty(); ++first) {
        const double dearest = std::max(best[first].dearest, layers.cost(first, end));
        if (!layers.has_parameters(first, end) || dearest >= next[end].dearest) continue;
        next[end] = {dearest, best[first].bounds};
        next[end].bounds.push_back(end);
      }
    }
    best = std::move(next);
  }
  if (best.back().bounds.empty()) {
    fail_together(
        "the model's {} layers do not make {} stages that each have parameters of their own",
        layers.count, stages);
  }
  return best.back().bounds;
}

}  // namespace

Bounds stage_bounds(const nn::Sequential& model, int stages, const PipelineOptions& options) {
  const Layers layers(model, options.input);
  if (stages == 1 || !options.cuts.empty()) return checked(layers, stages, options.cuts);
  if (!options.input) fail_together("Pipeline: give either `cuts`, or an `input` to find them by");
  return balanced(layers, stages);
}

}  // namespace glia::dist
