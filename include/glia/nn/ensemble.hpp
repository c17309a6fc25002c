#pragma once

#include <glia/nn/module.hpp>

#include <memory>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {
class Codec;
}

namespace glia::nn {

/// Trained models as one, whose signature has their fields. It gives the mean of each output, and
/// its standard deviation as "<name>_spread". Classifiers give their mean probabilities. It holds
/// clones of the models, and throws unless there are two or more with the same fields.
Module make_ensemble(const std::vector<Module>& models);

/// The network of such a model. Its `children()` are the members, each with its own signature.
class Ensemble : public Layer<Ensemble> {
 public:
  explicit Ensemble(std::vector<Module> models);

 protected:
  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;
  void members(Members& members) override;
  void describe(Config& config) const override;

 private:
  friend Module make_ensemble(const std::vector<Module>& models);

  std::vector<Module> models_;
  /// How the fields lie in its own inputs and outputs.
  std::shared_ptr<const Codec> codec_;
};

}  // namespace glia::nn

#pragma GCC visibility pop
