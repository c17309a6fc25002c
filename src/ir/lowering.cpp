#include "ir/lowering.hpp"

#include "core/elements.hpp"
#include "ir/primitive.hpp"

#include <algorithm>
#include <numeric>

namespace glia::ir {

Operation flattened(Operation operation) {
  const Form form = primitive(operation.op).form;
  if (form == Form::product) {
    const Shape& shape = operation.outputs[0].layout.shape;
    // Random numbers come in any order, so their program may cut them as it likes.
    operation.outputs[0].layout =
        operation.op == Op::uniform
            ? dense({shape.numel()})
            : dense({shape.range(0, shape.size() - 1).numel(), shape.back()});
  }
  if (form == Form::reduction) operation.inputs[0].layout = coalesced(operation.inputs[0].layout);
  if (form != Form::elementwise) return operation;

  // Where the result repeats, so do all inputs, and one entry is computed.
  const Layout& result = operation.outputs[0].layout;
  Shape computed = result.shape;
  for (std::size_t axis = 0; axis < computed.size(); ++axis) {
    if (result.strides[axis] == 0) computed[axis] = std::min<std::int64_t>(computed[axis], 1);
  }
  const Shape order = memory_order(result);
  for (auto* operands : {&operation.inputs, &operation.outputs}) {
    for (Access& operand : *operands) {
      operand.layout.shape = computed;
      operand.layout = coalesced(permuted(operand.layout, order));
    }
  }
  return operation;
}

std::optional<DType> working_dtype(const Operation& operation) {
  const DType result = operation.outputs[0].dtype;
  const DType dtype = result == DType::boolean ? operation.inputs.back().dtype : result;
  if (dtype == DType::boolean) return std::nullopt;
  return compute_dtype(dtype);
}

KernelSpec kernel_for(Operation operation, int threads) {
  const Form form = primitive(operation.op).form;
  if (form == Form::opaque || form == Form::host) return {std::move(operation), {}, threads};

  Program program{.dtype = working_dtype(operation).value_or(DType::float32)};
  if (form == Form::product) {
    program.has_product = true;
  } else {
    program.loads = std::exchange(operation.inputs, {});
  }
  if (form == Form::reduction) {
    program.count = program.loads[0].layout.shape.numel();
    program.reduced = {{0, operation.attributes.as<Reduce>().combine}};
  } else {
    program.count = operation.outputs[0].layout.shape.numel();
    program.stores.push_back({static_cast<int>(program.loads.size()), operation.outputs[0]});
    operation.outputs.clear();
  }
  if (form == Form::elementwise) {
    program.code.push_back({operation.op});
    std::iota(program.code[0].arguments.begin(),
              program.code[0].arguments.begin() + program.loads.size(), 0);
  }
  return {std::move(operation), std::move(program), threads};
}

bool is_void(const Operation& operation) {
  return std::all_of(operation.outputs.begin(), operation.outputs.end(),
                     [](const Access& output) { return output.layout.shape.numel() == 0; });
}

}  // namespace glia::ir
