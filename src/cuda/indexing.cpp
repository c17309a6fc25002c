#include "cuda/kernels/launch.cuh"
#include "cuda/primitives.hpp"

#include <atomic>

namespace glia::cuda {

std::unique_ptr<Kernel> prepare_check_indices(const KernelSpec& spec) {
  static std::atomic<std::int64_t> checks = 0;
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const auto& [serial, range] =
        steps.check.emplace(Steps::Check{++checks, spec.head.attributes.as<ir::IndexRange>()});
    const Array& indices = at.inputs[0];
    const std::int64_t count = indices.shape().numel();
    const Place fault{Place::fault};
    steps.local_bytes = sizeof(device::Fault);
    steps.for_each(count, Object::from("indexing", "CheckIndex")
                              .with(indices, at.outputs[0], count, range.first, range.end, fault));
    steps.for_each(1, Object::from("indexing", "ReportIndex").with(indices, count, serial, fault));
  });
}

std::unique_ptr<Kernel> prepare_take(const KernelSpec& spec) {
  return steps_for(spec, [](Steps& steps, const Operands& at) {
    const Array &values = at.inputs[0], &out = at.outputs[0];
    steps.fill(out,
               Object::from("indexing", "Take", {type_name(out.dtype)})
                   .with(values, at.inputs[1], values.shape()[1], out.shape()[1], out.shape()[2]));
  });
}

std::unique_ptr<Kernel> prepare_put(const KernelSpec& spec) {
  return steps_for(spec, [](Steps& steps, const Operands& at) {
    const Array &values = at.inputs[2], &out = at.outputs[0];
    const Shape& shape = out.shape();
    steps.for_each(
        shape.numel(),
        Object::from("indexing", "Keep", {type_name(out.dtype)}).with(at.inputs[0], out));
    steps.for_each(shape[0] * shape[2],
                   Object::from("indexing", "Put", {type_name(out.dtype)})
                       .with(values, at.inputs[1], out, shape[1], values.shape()[1], shape[2]));
  });
}

std::unique_ptr<Kernel> prepare_scatter_add(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const Array &values = at.inputs[0], &out = at.outputs[0];
    const std::int64_t count = values.shape()[1];
    const Object keys = add_sort(steps, Object::from("indexing", "Keys").with(at.inputs[1], count),
                                 {"Index", sizeof(std::int64_t)}, 1, count);
    const std::string rule = rule_for(spec.head.attributes.as<ir::Scatter>().combine, out.dtype);
    steps.fill(out, Object::from("indexing", "Scatter", {rule})
                        .with(values, keys, out.shape()[1], count, out.shape()[2]));
  });
}

}  // namespace glia::cuda
