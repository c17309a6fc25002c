#pragma once

#include <glia/cell.hpp>
#include <glia/tensor_map.hpp>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::optim {

struct AverageOptions {
  /// Each update counts this much as the one after it. 1 gives the plain mean.
  double decay = 0.999;
  /// How many of the first updates are left out.
  std::int64_t start = 0;
};

/// Running means of weights, in float64. The weights from before the first update have no part in
/// them. Copies share all state, which is in cells, so `update` can be compiled.
class WeightAverage {
 public:
  using NamedCells = std::vector<std::pair<std::string, Cell>>;

  explicit WeightAverage(NamedCells weights, const AverageOptions& options = {});
  template <class Module>
  requires requires(const Module& model) { model.named_buffers(); }
  explicit WeightAverage(const Module& model, const AverageOptions& options = {})
      : WeightAverage(weights_of(model), options) {}

  /// A module's parameters, and the running statistics of its batch norms.
  template <class Module>
  static NamedCells weights_of(const Module& model) {
    NamedCells weights;
    for (const auto& named : model.named_parameters()) weights.emplace_back(named);
    for (const auto& [name, buffer] : model.named_buffers()) {
      if (name.ends_with("running_mean") || name.ends_with("running_var"))
        weights.emplace_back(name, buffer);
    }
    return weights;
  }

  const NamedCells& weights() const { return weights_; }

  /// Takes in the weights' present values.
  void update() const;
  /// Assigns the means to the weights. Before the first update it does nothing.
  void apply() const;
  /// The same for as long as `action` runs.
  void with_means(const std::function<void()>& action) const;

  /// "updates", and each weight's mean under its name: "mean.0.bias".
  TensorMap state() const;
  /// If any name is missing, extra or misshapen, it throws an `InputError` and changes nothing.
  void load_state(const TensorMap& state) const;

 private:
  NamedCells weights_;
  AverageOptions options_;
  Buffer updates_;
  /// In the order of `weights_`, under their names in the state.
  NamedCells means_;
};

}  // namespace glia::optim

#pragma GCC visibility pop
