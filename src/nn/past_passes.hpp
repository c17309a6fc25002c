#pragma once

#include <glia/nn/module.hpp>

#include "core/layout.hpp"

#include <deque>
#include <mutex>

namespace glia::nn {

using CellValues = std::vector<std::pair<Cell, Tensor>>;

/// Where a module's latest forward passes started from. A backward pass runs the forward one again
/// from there, so it has the same random numbers, and running statistics move once.
class PastPasses {
 public:
  /// `before` has the cells that the pass may have changed.
  void add(const Module& module, const std::vector<Tensor>& inputs, CellValues before,
           bool is_built);
  /// Calls `action` with the cells as the pass for these inputs found them, and then puts them
  /// back. Without such a pass it only calls `action`.
  void repeat(const Module& module, const std::vector<Tensor>& inputs,
              const std::function<void()>& action);

 private:
  /// Tells a tensor again, without keeping its elements.
  struct Input {
    explicit Input(const Tensor& x);
    bool is(const Input& other) const;

    std::weak_ptr<const void> elements;
    Layout layout;
  };
  struct Pass {
    std::vector<Input> inputs;
    CellValues before;
    /// Differs once a parameter has been assigned, or the mode has changed.
    std::uint64_t version;
    bool is_built;
    bool is_repeated = false;
  };

  CellValues take(const Module& module, const std::vector<Tensor>& inputs);

  std::mutex mutex_;
  /// The latest first.
  std::deque<Pass> passes_;
};

}  // namespace glia::nn
