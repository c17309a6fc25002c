// A thread factors one small matrix, or solves for one column. The host does all else.
#include "ops/linalg.hpp"

#include "cuda/primitives.hpp"

namespace glia::cuda {

std::unique_ptr<Kernel> prepare_factor(const KernelSpec& spec) {
  const auto& factor = spec.head.attributes.as<ir::Factor>();
  const Shape& shape = spec.head.inputs[0].layout.shape;
  const std::int64_t n = shape[2];
  if (!factor.is_elimination() || n > elimination::ByHand::most_rows) return on_host(spec);
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    Object each =
        Object::from("linalg", "FactorMatrix")
            .with(static_cast<std::int64_t>(factor.kind), n, factor.noise(n, n), at.inputs[0]);
    for (std::size_t i = 0; i < 4; ++i)
      i < at.outputs.size() ? each.add(at.outputs[i]) : each.add(0);
    steps.for_each(shape[0], each);
  });
}

std::unique_ptr<Kernel> prepare_solve(const KernelSpec& spec) {
  const auto& solve = spec.head.attributes.as<ir::Solve>();
  const Shape& shape = spec.head.outputs[0].layout.shape;
  if (shape[1] > elimination::ByHand::most_rows) return on_host(spec);
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    steps.for_each(shape[0] * shape[2], Object::from("linalg", "SolveColumn")
                                            .with(solve.is_lu, solve.transposed, shape[1], shape[2],
                                                  at.inputs[2], at.inputs[1], at.outputs[0]));
  });
}

}  // namespace glia::cuda
