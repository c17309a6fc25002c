#pragma once

#include <glia/ops/creation.hpp>

#include "onnx/file.hpp"

#include <functional>
#include <set>

namespace glia::onnx {

constexpr Integer written_opset = 18;

/// Runtimes have few operators for bfloat16.
inline DType written_dtype(DType dtype) {
  return dtype == DType::bfloat16 ? DType::float32 : dtype;
}

/// Puts a graph together. Its methods give the names of new values. Equal nodes are made once, and
/// unused ones are dropped, so callers need not mind either.
class Writer {
 public:
  /// Keeps new values from getting these names.
  explicit Writer(const Names& reserved) : taken_(reserved.begin(), reserved.end()) {}

  std::string emit(const std::string& op, const Names& inputs,
                   const Config& attributes = Config::table());
  /// Zeros in the shape of the int64 `faults`, which are 0 or 1. ONNX has no assertion, so it is a
  /// lookup that fails for a 1. Runtimes name the node then, and its name is the complaint.
  std::string check(const std::string& faults, const std::string& complaint);
  /// For a node with bodies, or with several outputs.
  Names emit(Node node, std::size_t outputs);
  /// The graph that `write` gives, with the nodes that it makes meanwhile. Its outputs are named as
  /// the values that they stand for. Later nodes cannot use those that are made here.
  Graph subgraph(const std::function<Graph()>& write);
  std::string unused_name(const std::string& stem);
  std::string constant(const Tensor& values);
  std::string number(Scalar value, DType dtype) {
    return constant(scalar(value, written_dtype(dtype)));
  }
  std::string integers(const Shape& values);
  std::string cast(const std::string& x, DType from, DType to);
  std::string weight(const std::string& name, const Tensor& values);

  /// `results` are the values of the outputs.
  File finish(std::vector<ValueInfo> inputs, std::vector<ValueInfo> outputs,
              const Names& results) &&;

 private:
  /// Moves the nodes that the outputs need into the graph, and gives the names that those read.
  std::set<std::string> complete(Graph& graph, const Names& results);
  std::string add(const std::string& key, Node node, const std::string& stem = {});

  std::set<std::string> taken_;
  std::map<std::string, std::string> known_;
  std::vector<Node> nodes_;
  std::vector<Initializer> weights_;
};

}  // namespace glia::onnx
