#pragma once

#include <glia/nn/module.hpp>

#include <functional>

namespace glia::test {

/// A module without weights, for a function of any number of tensors.
struct Formula : nn::Layer<Formula> {
  using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  explicit Formula(Function given) : Layer("formula"), function(std::move(given)) {}

  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override {
    return function(inputs);
  }

  Function function;
};

inline nn::Module formula(const std::function<Tensor(const Tensor&)>& function) {
  return Formula([function](const std::vector<Tensor>& x) { return std::vector{function(x[0])}; });
}

}  // namespace glia::test
