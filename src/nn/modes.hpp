#pragma once

#include <glia/nn/module.hpp>

namespace glia::nn {

/// Puts a finished model in evaluation mode. Unlike `eval`, this does not hold it there when it is
/// trained as a part of another.
void rest(const Module& model);

/// The modes of a model and its descendants, to go back to.
class Modes {
 public:
  explicit Modes(const Module& model);

  /// Reads the modes of the same modules again, which allocates nothing.
  void update();
  void restore() const;
  /// Sets training mode, except in the parts on which `eval` had been called. If that was the whole
  /// model, no part is held back.
  void train() const;

 private:
  struct Entry {
    Module module;
    bool is_training = true, is_resting = false;
  };
  /// Parents come before their children.
  std::vector<Entry> entries_;
};

}  // namespace glia::nn
