#pragma once

#include <glia/nn/module.hpp>

namespace glia {

/// Puts a model in a mode, and later each of its modules back in the one that it had. A model that
/// is training already stays as it is, so that parts of it can be held in evaluation mode.
class ModeScope {
 public:
  ModeScope(const nn::Module& model, nn::Mode mode) {
    bool any_training = false;
    for (const auto& [path, module] : model.named_modules()) {
      modes_.emplace_back(module, module.training());
      any_training = any_training || module.training();
    }
    if (mode == nn::Mode::training && !model.training()) model.train();
    if (mode == nn::Mode::inference && any_training) model.eval();
  }

  ~ModeScope() {
    for (const auto& [module, training] : modes_) {
      if (module.training() != training) module.train(training);
    }
  }

  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  /// Parents come before their children.
  std::vector<std::pair<nn::Module, bool>> modes_;
};

}  // namespace glia
