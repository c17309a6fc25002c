// Runs a user's `ElementwiseOperator` on stretches of its operands.
#include "cpu/kernels.hpp"
#include "ir/custom.hpp"
#include "memory/turn.hpp"

#include <cstring>

namespace glia::cpu {
namespace {

/// `call` gets the operator, the inputs' pointers and dtypes, and the outputs.
template <class Call>
std::unique_ptr<Kernel> prepare_user(const KernelSpec& spec, Call call) {
  std::vector<Access> operands = spec.head.inputs;
  operands.insert(operands.end(), spec.head.outputs.begin(), spec.head.outputs.end());
  std::vector<DType> dtypes;
  dtypes.reserve(operands.size());
  for (const Access& operand : operands) dtypes.push_back(operand.dtype);
  const std::int64_t count = operands[0].layout.shape.numel();
  const std::size_t inputs = spec.head.inputs.size();
  const auto instance = spec.head.attributes.as<ir::UserOperator>().instance;
  constexpr std::int64_t work_per_element = 16;  // A guess: a scalar loop.
  auto kernel = kernel_over(
      count, parts_for(spec, count * work_per_element), [=](Range range, const Frame& frame) {
        const std::span pointers(reinterpret_cast<void**>(frame.local), operands.size());
        for (std::size_t i = 0; i < operands.size(); ++i) {
          pointers[i] =
              elements<std::byte>(frame, i, operands[i]) + bytes_of(range.begin, dtypes[i]);
        }
        const std::span types(dtypes);
        // So that the user's code never waits for its caller.
        const memory::Turn callers_own(memory::Tier::host, 0);
        call(*instance, std::span<const void* const>(pointers.data(), inputs), types.first(inputs),
             pointers.subspan(inputs), types.subspan(inputs), range.size());
      });
  kernel->local_bytes = static_cast<std::int64_t>(operands.size() * sizeof(void*));
  return kernel;
}

}  // namespace

std::unique_ptr<Kernel> prepare_user_forward(const KernelSpec& spec) {
  return prepare_user(spec, [](const ElementwiseOperator& user, auto inputs, auto input_dtypes,
                               auto outputs, auto output_dtypes, std::size_t length) {
    user.forward({inputs, input_dtypes, length}, {outputs, output_dtypes, length});
  });
}

std::unique_ptr<Kernel> prepare_user_backward(const KernelSpec& spec) {
  return prepare_user(spec, [](const ElementwiseOperator& user, auto inputs, auto input_dtypes,
                               auto gradients, auto dtypes, std::size_t length) {
    const std::size_t count = gradients.size();
    for (std::size_t i = 0; i < count; ++i)
      std::memset(gradients[i], 0, bytes_of(length, dtypes[i]));
    user.backward({inputs.first(count), dtypes, length},
                  {inputs.subspan(count), input_dtypes.subspan(count), length},
                  {gradients, dtypes, length});
  });
}

}  // namespace glia::cpu
