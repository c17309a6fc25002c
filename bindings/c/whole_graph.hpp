#pragma once

#include <glia/nn/module.hpp>

#include "c/arrays.hpp"
#include "compile/plan_cache.hpp"
#include "nn/onnx/graph.hpp"

namespace glia::c {

/// An ONNX model that runs on the whole of its arrays, with a plan for each set of their sizes.
/// Threads may share it.
class WholeGraph {
 public:
  /// False if a `Model` will do: its samples have one shape, and do not act on each other.
  static bool is_needed_for(const nn::Module& imported);
  explicit WholeGraph(const nn::Module& imported);

  const nn::Module& module() const { return model_; }
  /// Only the variables are set, with `onnx::dynamic` among their sizes.
  const Side& side(glia_role role) const;
  void predict(Arrays inputs, Arrays outputs) const;

 private:
  void trace(detail::Unpacker arguments, detail::Packed& result) const;

  nn::Module model_;
  std::vector<onnx::Port> input_ports_;
  Side inputs_, outputs_;
  mutable detail::PlanCache plans_;
};

}  // namespace glia::c
