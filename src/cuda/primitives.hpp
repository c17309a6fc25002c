#pragma once

#include "cuda/steps.hpp"
#include "ir/primitive.hpp"
#include "ops/windows.hpp"

#include <memory>

// What every kernel of this back end is made with.
namespace glia::cuda {

using ir::Kernel;
using ir::KernelSpec;

std::unique_ptr<Kernel> prepare_elementwise(const KernelSpec& spec);
#define GLIA_PREPARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
GLIA_STRUCTURED_PRIMITIVES(GLIA_PREPARE)
#undef GLIA_PREPARE

/// The steps that `add(steps, operands)` makes.
template <class Add>
std::unique_ptr<Kernel> steps_for(const KernelSpec& spec, Add add) {
  auto steps = std::make_unique<Steps>(spec);
  add(*steps, steps->operands);
  return steps;
}

/// The CPU's kernel, on copies of row-major operands. It must have one phase and no shared scratch.
std::unique_ptr<Kernel> on_host(const KernelSpec& spec);

/// Runs the program on a position, and gives the slot that is reduced, if any. `product` is the
/// source of the slot for one.
Object program_of(const ir::Program& program, const Operands& operands,
                  const Object* product = nullptr);

/// The struct of kernels/reduce.cuh that combines values of this dtype.
std::string rule_for(ir::Op combine, DType dtype);
/// What to keep the totals of this compute dtype in. Long sums of float32 would lose terms.
DType total_dtype(ir::Op combine, DType dtype);

/// Folds a source of [outer, length, inner], whose values are of this compute dtype, into an
/// operand.
void add_reduction(Steps& steps, ir::Op combine, DType dtype, const Shape& shape,
                   const Object& source, const Object& out);

/// A type of the kernels that has `<`.
struct KeyType {
  std::string name;
  std::int64_t bytes;
};

/// Sorts each row of a source of [rows, length] keys, which differ within a row. Gives the operand
/// that holds them then.
Object add_sort(Steps& steps, Object keys, const KeyType& key, std::int64_t rows,
                std::int64_t length);

/// The source of the numbers that a random stream gives a tensor of this shape.
Object uniform_source(DType dtype, const Array& stream, const Shape& shape);

/// The array, or a copy of it if it has other strides.
Array row_major(Steps& steps, const Array& array);

/// A struct of kernels/windows.cuh for `x`, whose channels are last. It needs its later members.
Object over_windows(const char* name, const ir::Windows& windows, const Array& x);

}  // namespace glia::cuda
