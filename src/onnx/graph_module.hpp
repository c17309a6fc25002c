#pragma once

#include <glia/nn/registry.hpp>

#include "onnx/graph.hpp"

namespace glia::onnx {

/// The cells of a module that runs a graph, as "parameters" and "buffers" in its "graph" list them.
class GraphModule : public nn::Layer<GraphModule> {
 protected:
  explicit GraphModule(const Config& config);

  void members(nn::Members& members) override;

  /// The parameters, and then the buffers.
  const std::vector<ValueInfo>& cells() const { return *cells_; }
  /// The graph follows its first parameter from the first of these real dtypes to the second.
  DType native_dtype() const { return native_; }
  DType working_dtype() const;
  nn::Traits in_working_dtype(nn::Traits traits) const;
  void check(const Graph& graph, const Tensors& inputs) const;

  std::vector<Parameter> parameters_;
  std::vector<Buffer> buffers_;

 private:
  std::shared_ptr<const std::vector<ValueInfo>> cells_;
  DType native_;
};

nn::ModuleType recorded_type();

}  // namespace glia::onnx
