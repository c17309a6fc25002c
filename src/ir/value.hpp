#pragma once

#include <glia/tensor.hpp>

#include "core/private_api.hpp"
#include "ir/primitive.hpp"
#include "memory/storage.hpp"

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace glia::ir {

struct Cut;
struct Node;
struct Padding;
struct Share;
using SharedPaddings = std::shared_ptr<const std::vector<Padding>>;

/// What a `Tensor` points to. A traced value has a layout but no storage.
struct GLIA_PRIVATE_API Value {
  Value(const Access& access, Device device, std::shared_ptr<Storage> buffer = nullptr);

  static Value& of(const Tensor& tensor);
  static const std::shared_ptr<Value>& handle(const Tensor& tensor) { return tensor.value_; }
  static Tensor tensor(std::shared_ptr<Value> value);

  Layout layout() const { return {type.shape, strides, offset}; }
  Access access() const { return {type.dtype, layout()}; }
  bool is_traced() const { return storage == nullptr; }
  bool is_borrowed() const { return storage && storage->is_borrowed(); }
  /// The storage. Throws if the value is traced.
  const std::shared_ptr<Storage>& elements() const;
  /// Points at the first element.
  Pin pin(Use use, memory::Tier tier = memory::Tier::host) const;

  TensorType type;
  Shape strides;
  std::int64_t offset = 0;
  std::shared_ptr<Storage> storage;
  /// The node that made and holds this value, if it is traced or has history.
  Node* node = nullptr;
  /// Whether gradients flow through it.
  bool has_history = false;
  /// Whether a derivative by it has been taken.
  bool is_variable = false;
  /// The history that it has lost: see "ir/history.hpp".
  std::shared_ptr<const Cut> cut;
  /// Marks the gradient of a parameter that may be unused: see "ir/usage.hpp".
  Tensor used_if;
  /// The rows that count in nothing: see "ir/padding.hpp".
  SharedPaddings padding;
  /// What it has of this rank's samples: see "ir/share.hpp".
  std::shared_ptr<const Share> share;
  /// The views that are open for writing, and where.
  int writers = 0;
  memory::Tier written_on = memory::Tier::host;
};

/// A recorded use of a primitive. Tensors that point to its outputs share its ownership.
struct Node {
  Node(Op primitive, Attributes settings, Tensors arguments, std::vector<Value> results);
  ~Node() { drop_inputs(); }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// No node that is made from now on has a lower one.
  static std::uint64_t next_serial();
  /// Tells later changes of cells from earlier ones, even if no node is made in between.
  static void skip_serial();
  /// Makes it the newest node.
  void renew();
  /// Frees the chain behind it in a loop, since it may be deeper than the stack.
  void drop_inputs();

  Op op;
  Attributes attributes;
  Tensors inputs;
  std::vector<Value> outputs;
  /// Rises with time, so it orders any graph.
  std::uint64_t serial;
  /// Whether it does an earlier node's work on purpose, so that the two must not be merged.
  bool is_repeat = false;
};

using Nodes = std::vector<std::shared_ptr<Node>>;

/// The nodes that `roots` come from by way of values that pass `enters`, oldest first. A root may
/// be undefined.
Nodes nodes_behind(const Tensors& roots, const std::function<bool(const Value&)>& enters);
/// The inputs that a node's values come from, without those that only route its gradients.
std::span<const Tensor> sources_of(const Node& node);

std::shared_ptr<Node> node_of(const Tensor& tensor);
Tensors outputs_of(const std::shared_ptr<Node>& node);
/// Its place among its node's outputs.
std::size_t output_index(const Value& value);
/// The input whose buffer an output of a view or alias shares.
const Tensor& base_of(Form form, const Tensors& inputs, std::size_t output, std::size_t outputs);

inline Layout layout_of(const Tensor& tensor) { return Value::of(tensor).layout(); }
/// A row-major tensor whose elements are yet to be written.
Tensor uninitialized(const TensorType& type);
/// A tensor without elements, which stands for an argument or a cell in a trace.
Tensor traced_input(const Access& access, Device device);
/// Throws if there is no such device.
memory::Tier tier_of(Device device);

/// Whether nothing else can see the tensor's elements, so that they may be overwritten.
bool is_exclusive(const Tensor& tensor);

}  // namespace glia::ir
