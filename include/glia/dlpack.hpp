#pragma once

#include <glia/tensor.hpp>

struct DLManagedTensor;

#pragma GCC visibility push(default)

// Tensors to and from PyTorch, NumPy, JAX and others, on the CPU or a GPU.
namespace glia {

struct ComplexTensor;

/// Uses the memory in place, as `wrap` does, and calls the deleter once no tensor needs it. If this
/// throws, the tensor is still the caller's.
Tensor from_dlpack(DLManagedTensor* tensor);

/// The receiver may write to the elements, and must call the deleter. So they are copied, unless
/// they are row-major and `tensor` is the last to refer to them: move it in.
DLManagedTensor* to_dlpack(Tensor tensor);

/// The same for complex64 and complex128. Going out always copies, and widens bfloat16.
ComplexTensor complex_from_dlpack(DLManagedTensor* tensor);
DLManagedTensor* complex_to_dlpack(const ComplexTensor& tensor);

}  // namespace glia

#pragma GCC visibility pop
