#include "ops/reduce.hpp"

#include "core/arithmetic.hpp"
#include "cuda/kernels/launch.cuh"
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace glia::cuda {
namespace {

/// How the threads share [outer, length, inner].
struct Sharing {
  explicit Sharing(const Shape& shape) {
    constexpr std::int64_t least_per_thread = 4, most_per_thread = 32;
    const auto power_from = [](std::int64_t count) {
      return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(count));
    };
    const std::int64_t side_by_side =
        std::min<std::int64_t>(power_from(shape[2]), device::warp_threads);
    sharers = std::min(device::block_threads / side_by_side,
                       power_from(ceil_divide(shape[1], least_per_thread)));
    blocks = ceil_divide(shape[0] * shape[2], device::block_threads / sharers);
    // A second kernel pays only if few blocks would have long loops.
    if (shape[1] <= sharers * most_per_thread) return;
    wanted_pieces = std::min(ceil_divide(4 * gpu().processors, blocks),
                             ceil_divide(shape[1], 2 * least_per_thread * sharers));
  }

  std::int64_t sharers, blocks, wanted_pieces = 1;
};

void launch_reduce(Steps& steps, const std::string& rule, const Shape& shape, std::int64_t pieces,
                   const Object& source, const Object& out) {
  const Sharing sharing(shape);
  steps.launch(Object::from("reduce", "Reduce", {rule, source.type(), out.type()})
                   .with(shape[0], shape[1], shape[2], pieces, sharing.sharers, source, out),
               sharing.blocks * pieces);
}

}  // namespace

std::string rule_for(ir::Op combine, DType dtype) {
  return fmt::format("{}<{}>",
                     combine == ir::Op::add        ? "Sum"
                     : combine == ir::Op::multiply ? "Product"
                     : combine == ir::Op::minimum  ? "Least"
                                                   : "Greatest",
                     type_name(dtype));
}

DType total_dtype(ir::Op combine, DType dtype) {
  const bool rounds = combine == ir::Op::add || combine == ir::Op::multiply;
  return rounds && is_floating(dtype) ? DType::float64 : dtype;
}

void add_reduction(Steps& steps, ir::Op combine, DType dtype, const Shape& shape,
                   const Object& source, const Object& out) {
  const DType total = total_dtype(combine, dtype);
  const std::string rule = rule_for(combine, total);
  const std::int64_t pieces = Sharing(shape).wanted_pieces, results = shape[0] * shape[2];
  if (pieces == 1) return launch_reduce(steps, rule, shape, 1, source, out);
  const Object partials = operand(steps.reserve(total, dense({pieces, results})));
  launch_reduce(steps, rule, shape, pieces, source, partials);
  launch_reduce(steps, rule, {1, pieces, results}, 1, partials, out);
}

std::unique_ptr<Kernel> prepare_reduce(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const std::int64_t length = spec.head.attributes.as<ir::Reduce>().length;
    for (std::size_t i = 0; i < at.outputs.size(); ++i) {
      ir::Program pass = spec.program;
      pass.reduced = {spec.program.reduced[i]};
      // Only the last pass stores, since a store may overwrite a load.
      if (i + 1 < at.outputs.size()) pass.stores.clear();
      const Array& out = at.outputs[i];
      add_reduction(steps, pass.reduced[0].combine, pass.dtype,
                    {out.shape()[0], length, out.shape()[2]}, program_of(pass, at), operand(out));
    }
  });
}

}  // namespace glia::cuda
