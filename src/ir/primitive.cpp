#include "ir/primitive.hpp"

namespace glia::ir {
namespace {

std::vector<Primitive> make_table() {
  std::vector<Primitive> table = describe_elementwise();
#define GLIA_ROW(op) table.emplace_back(describe_##op()).name = #op;
  GLIA_KERNEL_FREE_PRIMITIVES(GLIA_ROW)
  GLIA_STRUCTURED_PRIMITIVES(GLIA_ROW)
#undef GLIA_ROW
  table.push_back({.name = "pack"});
  return table;
}

}  // namespace

const Primitive& primitive(Op op) {
  // Never destroyed: the destructors of a host's static objects may still run operations.
  static const auto* const table = new std::vector(make_table());
  return (*table)[static_cast<std::size_t>(op)];
}

Tensor Batch::operator[](std::size_t input) const {
  if (is_batched[input]) return inputs[input];
  Shape shape = inputs[input].shape();
  shape.insert(0, size);
  return perform(Op::broadcast, {inputs[input]}, Attributes::of(shape));
}

double one_per_input_element(const Operation& operation) {
  return static_cast<double>(operation.inputs[0].layout.shape.numel());
}

}  // namespace glia::ir
