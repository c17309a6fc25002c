#pragma once

#include "onnx/export/sizes.hpp"

#include <unordered_map>

namespace glia::onnx {

using Dimensions = std::vector<Series>;

/// A tensor in the graph that is being written.
struct Wire {
  std::string name;
  DType dtype;
  Dimensions shape;
  /// A broadcast waits until it is needed. Until then, the value of that name lacks some leading
  /// axes, and has size 1 on those that repeat.
  std::size_t missing_axes = 0;
  std::vector<bool> repeats = std::vector<bool>(shape.size());
};

/// Changes of shape. Those that undo each other, as around each convolution, leave no nodes.
class Wiring {
 public:
  Wiring(const Names& reserved, std::size_t probes)
      : writer(reserved), sizes(writer, probes), probes_(probes) {}

  Series fixed(Integer value) const { return Series(probes_, value); }
  Wire broadcast(const Wire& x, const Dimensions& shape) const;
  /// With its broadcast done.
  Wire whole(const Wire& x);
  Wire reshape(const Wire& x, const Dimensions& shape);
  Wire permute(const Wire& x, const Shape& order);
  Wire slice(const Wire& x, Integer axis, const Size& start, const Size& count, Integer step = 1);
  /// With zeros.
  Wire pad(const Wire& x, Integer axis, const Size& before, const Size& after);
  /// 0 to `count` - 1, as int64.
  Wire range(const Size& count);
  /// Zeros that have `size` entries along the axis, with entry `i` of `x` added to `indices[i]`.
  /// With "min" or "max", the extreme of those entries takes the place of the zero.
  Wire scatter_add(const Wire& x, Integer axis, const Wire& indices, const Series& size,
                   const char* reduction = "add");
  /// As the writer's. What is learnt of sizes and shapes meanwhile is forgotten again.
  Graph subgraph(const std::function<Graph()>& write);

  Writer writer;
  Sizes sizes;

 private:
  std::size_t probes_;
  std::unordered_map<std::string, Wire> reshaped_from_;
  std::unordered_map<std::string, std::pair<Wire, Shape>> permuted_from_;
};

}  // namespace glia::onnx
