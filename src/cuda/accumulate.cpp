#include "ops/accumulate.hpp"

#include "core/arithmetic.hpp"
#include "cuda/primitives.hpp"

namespace glia::cuda {
namespace {

/// `out` may be `x`.
void add_accumulation(Steps& steps, const ir::Accumulate& how, const Array& x, const Array& out) {
  constexpr std::int64_t stretch = 64;
  const Shape& shape = x.shape();
  const std::int64_t count = ceil_divide(shape[1], stretch);
  const DType total = total_dtype(how.combine, x.dtype);
  const std::string rule = rule_for(how.combine, total);
  const Object stretches = Object::from("accumulate", "Stretches", {rule, type_name(x.dtype)})
                               .with(x, shape[1], shape[2], stretch, count, how.is_reversed);
  const Array totals = steps.reserve(total, dense({shape[0], count > 1 ? count : 0, shape[2]}));
  if (count > 1) {
    steps.fill(totals, stretches);
    add_accumulation(steps, {how.combine}, totals, totals);
  }
  steps.for_each(shape[0] * count * shape[2],
                 Object::from("accumulate", "Accumulate", {rule, type_name(x.dtype)})
                     .with(stretches, totals, out));
}

}  // namespace

std::unique_ptr<Kernel> prepare_accumulate(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    add_accumulation(steps, spec.head.attributes.as<ir::Accumulate>(), at.inputs[0], at.outputs[0]);
  });
}

}  // namespace glia::cuda
