#include "ops/norms.hpp"

#include "core/arithmetic.hpp"
#include "cuda/kernels/launch.cuh"
#include "cuda/primitives.hpp"

namespace glia::cuda {
namespace {

/// A job of kernels/norms.cuh, with its members after the rows.
template <class... Members>
void launch_by_rows(Steps& steps, const KernelSpec& spec, const char* job,
                    const Members&... members) {
  const auto& [eps, centres] = spec.head.attributes.as<ir::Normalize>();
  const Array &x = steps.operands.inputs[0], &weight = steps.operands.inputs[1];
  steps.launch(Object::from("norms", job, {type_name(x.dtype)})
                   .with(x, weight, x.shape()[0], x.shape()[1], eps, centres, members...),
               ceil_divide(x.shape()[0], device::block_threads / device::warp_threads));
}

}  // namespace

std::unique_ptr<Kernel> prepare_normalize(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    launch_by_rows(steps, spec, "Normalize", at.inputs[2], at.outputs[0]);
  });
}

std::unique_ptr<Kernel> prepare_normalize_backward(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const Array &x = at.inputs[0], &gradient = at.inputs[2];
    const std::int64_t rows = x.shape()[0], width = x.shape()[1];
    const std::string_view real = type_name(x.dtype);
    const Array units = steps.reserve(x.dtype, dense({rows, 3}));
    launch_by_rows(steps, spec, "NormalizeBackward", gradient, at.outputs[0], units);
    add_reduction(
        steps, ir::Op::add, x.dtype, {1, rows, 2 * width},
        Object::from("norms", "NormTerms", {real}).with(x, gradient, units, width),
        Object::from("norms", "Joined", {real}).with(at.outputs[1], at.outputs[2], width));
  });
}

}  // namespace glia::cuda
