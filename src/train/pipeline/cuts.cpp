#include "train/pipeline/cuts.hpp"

#include "dist/agreement.hpp"

#include <cmath>
#include <unordered_map>

namespace glia::dist {
namespace {

using Bounds = std::vector<std::int64_t>;

/// Which runs of a model's layers can be a stage.
class Layers {
 public:
  explicit Layers(const nn::Sequential& model) : count(std::ssize(model)), ties_(count + 1) {
    std::unordered_map<const void*, std::int64_t> first_holders;
    for (std::int64_t layer = 0; layer < count; ++layer) {
      const nn::Named<Parameter> parameters = model[layer].named_parameters();
      weighted_before_.push_back(weighted_before_.back() + (parameters.empty() ? 0 : 1));
      for (const auto& [name, parameter] : parameters) {
        const std::int64_t first = first_holders.try_emplace(parameter.id(), layer).first->second;
        for (std::int64_t cut = first + 1; cut <= layer; ++cut) {
          ties_[cut] = fmt::format("'{}' of layer {} is tied to layer {}", name, layer, first);
        }
      }
    }
  }

  bool has_parameters(std::int64_t first, std::int64_t end) const {
    return weighted_before_[end] > weighted_before_[first];
  }
  /// Empty unless a cut before this layer would separate a tie.
  const std::string& tie_across(std::int64_t layer) const { return ties_[layer]; }

  const std::int64_t count;

 private:
  std::vector<int> weighted_before_{0};
  std::vector<std::string> ties_;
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
    if (!layers.tie_across(end).empty()) {
      fail_together("stages cannot share parameters, and {}", layers.tie_across(end));
    }
    bounds.push_back(end);
  }
  return bounds;
}

/// The arithmetic of all layers before each one, forward and backward.
std::vector<double> running_costs(const nn::Sequential& model, const TensorType& input) {
  std::vector<double> totals{0};
  std::vector<TensorType> types{input};
  for (const nn::Module& layer : model) {
    const nn::Flops flops = layer.flops(types);
    totals.push_back(totals.back() + flops.forward + flops.backward);
    types = layer.output_types(types);
  }
  return totals;
}

/// The bounds that make the dearest stage cheapest.
Bounds balanced(const Layers& layers, int stages, const std::vector<double>& costs) {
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
      for (std::int64_t first = 0; first < end && layers.tie_across(end).empty(); ++first) {
        const double dearest = std::max(best[first].dearest, costs[end] - costs[first]);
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
  const Layers layers(model);
  if (stages == 1 || !options.cuts.empty()) return checked(layers, stages, options.cuts);
  if (!options.input) fail_together("Pipeline: give either `cuts`, or an `input` to find them by");
  return balanced(layers, stages, running_costs(model, *options.input));
}

}  // namespace glia::dist
