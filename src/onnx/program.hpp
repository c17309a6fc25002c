#pragma once

#include "onnx/interpreter.hpp"

namespace glia::onnx {

/// All of an imported module but the values of its cells.
struct Program {
  explicit Program(const Config& config);

  /// `stored` has the values of the cells. The graph follows the first to another real dtype.
  Tensors run_with(const Tensors& stored, const Tensors& inputs,
                   const Scope::Observer& observer = {}) const;
  /// Runs `batch` samples at a time. The last run is filled up with copies of the last sample.
  Tensors run_in_batches(const Tensors& stored, const Tensors& inputs) const;
  /// The graph on cells without elements, for tracing.
  Tensors run_blank(const Tensors& inputs, const Scope::Observer& observer = {}) const;

  Integer opset;
  Graph graph;
  /// The parameters, and then the buffers.
  std::vector<ValueInfo> cells;
  std::size_t parameter_count;
  Names merged;
  Integer batch;
};

}  // namespace glia::onnx
