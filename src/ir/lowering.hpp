#pragma once

#include "core/kernel.hpp"

#include <optional>

// From operations to kernels: the part that eager and compiled execution share.
namespace glia::ir {

/// The attributes of `reduce`, which takes [outer, length, inner] to [outer, 1, inner].
struct Reduce {
  /// `add`, `multiply`, `minimum` or `maximum`.
  Op combine;
  std::int64_t length;

  friend bool operator==(const Reduce&, const Reduce&) = default;
};

/// Gives the elementwise side of an operation as walks over its positions, which follow the result
/// through memory: all operands of an elementwise primitive, a reduction's input, and as rows a
/// product's output.
Operation flattened(Operation operation);

/// The dtype that the elementwise side computes in; none if it has only bools, which suit any.
std::optional<DType> working_dtype(const Operation& operation);

/// The kernel that runs one flattened operation by itself.
KernelSpec kernel_for(Operation operation, int threads);

/// Whether the outputs have no elements, so that there is nothing to run.
bool is_void(const Operation& operation);

}  // namespace glia::ir
