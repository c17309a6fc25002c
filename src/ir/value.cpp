#include "ir/value.hpp"

#include "core/backend.hpp"
#include "core/fail.hpp"
#include "ir/checks.hpp"
#include "memory/manager.hpp"

#include <algorithm>
#include <atomic>
#include <queue>

namespace glia::ir {
namespace {

std::atomic<std::uint64_t> nodes_made = 0;

/// Borrowed memory may change at any time, so another tier gets a new copy for each use.
Pin pin_copy(const Value& borrowed, memory::Tier tier) {
  const auto& [shape, dtype, device] = borrowed.type;
  std::int64_t before = 0, after = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t reach = (shape[axis] - 1) * borrowed.strides[axis];
    (reach < 0 ? before : after) += std::abs(reach);
  }
  const std::int64_t bytes = bytes_of(before + after, dtype), lead = bytes_of(before, dtype);
  Pin copy(std::make_shared<Storage>(bytes), Use::write, tier, lead);
  memory::Manager::instance().carry(tier, copy.data() - lead,
                                    borrowed.pin(Use::read, tier_of(device)).data() - lead, bytes);
  return copy;
}

}  // namespace

Value::Value(const Access& access, Device device, std::shared_ptr<Storage> buffer)
    : type{access.layout.shape, access.dtype, device}, storage(std::move(buffer)) {
  Layout layout = canonical(access.layout);
  strides = std::move(layout.strides);
  offset = layout.offset;
}

Value& Value::of(const Tensor& tensor) {
  if (!tensor.defined()) fail("an undefined tensor was used where a value is needed");
  return *tensor.value_;
}

Tensor Value::tensor(std::shared_ptr<Value> value) {
  Tensor result;
  result.value_ = std::move(value);
  return result;
}

const std::shared_ptr<Storage>& Value::elements() const {
  if (is_traced()) {
    fail(
        "cannot read a traced tensor of {}: it has no elements while a function is compiled, and "
        "a branch on them would be frozen. Use `where`, or return it and read the result",
        type);
  }
  return storage;
}

Pin Value::pin(Use use, memory::Tier tier) const {
  if (writers > 0 && tier != written_on) {
    fail("a tensor of {} is needed on the {} while a view writes to it on the {}", type,
         memory::name_of(tier), memory::name_of(written_on));
  }
  if (is_borrowed() && !storage->is_current(tier)) return pin_copy(*this, tier);
  return {elements(), use, tier, bytes_of(offset, type.dtype)};
}

memory::Tier tier_of(Device device) {
  if (device == Device::cpu()) return memory::Tier::host;
  if (!memory::Manager::instance().has_device()) backend_for(device);
  return memory::Tier::device;
}

std::uint64_t Node::next_serial() { return nodes_made.load(std::memory_order_relaxed); }

void Node::skip_serial() { ++nodes_made; }

Node::Node(Op primitive, Attributes settings, Tensors arguments, std::vector<Value> results)
    : op(primitive),
      attributes(std::move(settings)),
      inputs(std::move(arguments)),
      outputs(std::move(results)) {
  renew();
  for (Value& output : outputs) output.node = this;
}

void Node::renew() { serial = nodes_made.fetch_add(1, std::memory_order_relaxed); }

void Node::drop_inputs() {
  thread_local Tensors* pending = nullptr;
  if (pending != nullptr) {
    for (Tensor& input : inputs) pending->push_back(std::move(input));
    return inputs.clear();
  }
  pending = &inputs;
  while (!inputs.empty()) {
    const Tensor last = std::move(inputs.back());
    inputs.pop_back();
  }
  pending = nullptr;
}

Nodes nodes_behind(const Tensors& roots, const std::function<bool(const Value&)>& enters) {
  // Taken newest first, all ways to a node come up in a row. So there is no set of the nodes seen,
  // which would outgrow the caches in a long graph.
  std::priority_queue<std::pair<std::uint64_t, const Tensor*>> open;
  const auto reach = [&](const Tensors& tensors) {
    for (const Tensor& tensor : tensors) {
      const Node* node = tensor.defined() ? Value::of(tensor).node : nullptr;
      if (node != nullptr && enters(Value::of(tensor))) open.emplace(node->serial, &tensor);
    }
  };
  Nodes nodes;
  for (reach(roots); !open.empty();) {
    const auto [serial, tensor] = open.top();
    open.pop();
    if (nodes.empty() || nodes.back()->serial != serial)
      reach(nodes.emplace_back(node_of(*tensor))->inputs);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::span<const Tensor> sources_of(const Node& node) {
  const std::span inputs(node.inputs);
  return primitive(node.op).form == Form::alias ? inputs.last(node.outputs.size()) : inputs;
}

std::shared_ptr<Node> node_of(const Tensor& tensor) {
  return {Value::handle(tensor), Value::of(tensor).node};
}

Tensors outputs_of(const std::shared_ptr<Node>& node) {
  Tensors outputs;
  outputs.reserve(node->outputs.size());
  for (Value& output : node->outputs) outputs.push_back(Value::tensor({node, &output}));
  return outputs;
}

std::size_t output_index(const Value& value) { return &value - value.node->outputs.data(); }

const Tensor& base_of(Form form, const Tensors& inputs, std::size_t output, std::size_t outputs) {
  return inputs[form == Form::view ? 0 : inputs.size() - outputs + output];
}

Tensor uninitialized(const TensorType& type) {
  check_shape("tensor", type.shape);
  backend_for(type.device);
  auto storage = std::make_shared<Storage>(bytes_of(type.shape.numel(), type.dtype));
  return Value::tensor(
      std::make_shared<Value>(Access{type.dtype, dense(type.shape)}, type.device, storage));
}

Tensor traced_input(const Access& access, Device device) {
  const std::vector<Value> outputs{Value(access, device)};
  return outputs_of(std::make_shared<Node>(Op::input, Attributes(), Tensors(), outputs))[0];
}

bool is_exclusive(const Tensor& tensor) {
  const Value& value = Value::of(tensor);
  const bool alone = Value::handle(tensor).use_count() == 1 && value.node == nullptr &&
                     value.storage.use_count() == 1 && !value.is_borrowed() &&
                     !value.used_if.defined();
  // Another thread may just have read the elements and dropped its copy.
  std::atomic_thread_fence(std::memory_order_acquire);
  return alone;
}

Primitive describe_input() { return {.form = Form::input}; }

}  // namespace glia::ir
