// The kernels in which each thread finds an element of the result by itself.
#include "cuda/primitives.hpp"
#include "ir/views.hpp"

namespace glia::cuda {
namespace {

/// A primitive that hands its result to the program.
std::unique_ptr<Kernel> prepare_by_points(const KernelSpec& spec, const char* name) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    Object source = over_windows(name, spec.head.attributes.as<ir::Windows>(), at.inputs[0]);
    for (const Array& more : std::span(at.inputs).subspan(1)) source.add(more);
    steps.for_each(spec.program.count, program_of(spec.program, at, &source));
  });
}

}  // namespace

std::unique_ptr<Kernel> prepare_elementwise(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    steps.for_each(spec.program.count, program_of(spec.program, at));
  });
}

std::unique_ptr<Kernel> prepare_place(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const auto& cut = spec.head.attributes.as<ir::Pieces>();
    const Array& whole = at.outputs[0];
    std::int64_t covered = 0;
    for (const ir::Piece& piece : cut.pieces) covered += piece.count;
    if (covered < cut.size) {
      steps.fill(whole.viewed(dense({whole.shape().numel()})),
                 Object::from("for_each", "Constant").with(0));
    }
    for (std::size_t i = 0; i < cut.pieces.size(); ++i) {
      steps.copy(at.inputs[i], whole.viewed(cut.layout_of(cut.pieces[i], whole.layout)));
    }
  });
}

Object uniform_source(DType dtype, const Array& stream, const Shape& shape) {
  const std::int64_t per_sample = shape.empty() ? 0 : shape.range(1, shape.size()).numel();
  return Object::from("random", "Uniform", {type_name(dtype)}).with(stream, per_sample);
}

std::unique_ptr<Kernel> prepare_uniform(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const auto& [dtype, layout] = spec.head.attributes.as<Access>();
    const Object source = uniform_source(dtype, at.inputs[0], layout.shape);
    steps.for_each(spec.program.count, program_of(spec.program, at, &source));
  });
}

Array row_major(Steps& steps, const Array& array) {
  if (is_dense(array.layout)) return array;
  Array copy = steps.reserve(array.dtype, dense(array.shape()));
  steps.copy(array, copy);
  return copy;
}

Object over_windows(const char* name, const ir::Windows& windows, const Array& x) {
  Object object = Object::from("windows", name, {type_name(x.dtype)});
  std::vector<ir::Slide> axes = windows.axes;
  axes.insert(axes.begin(), 3 - axes.size(), {1, 1, 1, 1, 0, 1});
  for (const auto& [size, taps, stride, dilation, before, places] : axes) {
    object = std::move(object).with(size, taps, stride, dilation, before, places);
  }
  return std::move(object).with(x.shape().back(), x);
}

std::unique_ptr<Kernel> prepare_patches(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    steps.fill(at.outputs[0],
               over_windows("Patches", spec.head.attributes.as<ir::Windows>(), at.inputs[0]));
  });
}

std::unique_ptr<Kernel> prepare_max_pool(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    steps.for_each(at.outputs[0].shape().numel(),
                   over_windows("MaxPool", spec.head.attributes.as<ir::Windows>(), at.inputs[0])
                       .with(at.outputs[0], at.outputs[1]));
  });
}

std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const auto& [windows, is_adjoint] = spec.head.attributes.as<ir::Depthwise>();
    const Array x = row_major(steps, at.inputs[0]), w = row_major(steps, at.inputs[1]);
    const Object source = over_windows("Depthwise", windows, x).with(w, std::int64_t{is_adjoint});
    steps.for_each(spec.program.count, program_of(spec.program, at, &source));
  });
}

std::unique_ptr<Kernel> prepare_depthwise_weights(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const Array gradient = row_major(steps, at.inputs[0]), x = row_major(steps, at.inputs[1]);
    const Object terms =
        over_windows("WeightedPatches", spec.head.attributes.as<ir::Depthwise>().windows, x)
            .with(gradient);
    const std::int64_t count = spec.program.count;
    const Object sums = operand(steps.reserve(x.dtype, dense({count})));
    add_reduction(steps, ir::Op::add, x.dtype, {1, x.shape()[0] * gradient.shape()[1], count},
                  terms, sums);
    steps.for_each(count, program_of(spec.program, at, &sums));
  });
}

std::unique_ptr<Kernel> prepare_fold(const KernelSpec& spec) {
  return prepare_by_points(spec, "Fold");
}
std::unique_ptr<Kernel> prepare_unpool(const KernelSpec& spec) {
  return prepare_by_points(spec, "Unpool");
}

}  // namespace glia::cuda
