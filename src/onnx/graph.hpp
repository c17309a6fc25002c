#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <string>
#include <vector>

// ONNX's graphs, free of protobuf. As a config, one is the architecture of a module.
namespace glia::onnx {

using Integer = std::int64_t;
using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;

/// The size of an axis that may change from call to call.
constexpr Integer dynamic = -1;

/// An input, an output or a stored tensor.
struct ValueInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape = {};
  /// For each axis, or for none. Only dynamic axes have a name, and they need not.
  Names axis_names = {};
  /// Without it, `shape` is empty and says nothing.
  bool has_rank = true;

  bool takes(const Shape& given) const;
  /// Whether it has a first axis, and the others have fixed sizes.
  bool has_fixed_samples() const;
  /// "[batch, 3, ?]"
  std::string describe_shape() const;
};

struct Node;

struct Graph {
  std::vector<ValueInfo> inputs, outputs;
  std::vector<Node> nodes;
};

struct Node {
  std::string op;
  /// An empty name stands for one that is left out.
  Names inputs = {}, outputs = {};
  /// Those that are numbers, texts or lists of them.
  Config attributes = Config::table();
  /// The attribute "value", which is the only one that holds a tensor.
  Tensor value = {};
  /// The attributes that are graphs, and their names.
  std::vector<Graph> bodies = {};
  Names body_names = {};
};

Names names_from(const Config& list);
Config to_config(const std::vector<ValueInfo>& infos);
std::vector<ValueInfo> infos_from(const Config& list);
/// A table of "inputs", "outputs" and "nodes".
Config to_config(const Graph& graph);
Graph graph_from(const Config& table);

}  // namespace glia::onnx
