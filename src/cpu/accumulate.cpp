#include "ops/accumulate.hpp"

#include "cpu/combine.hpp"
#include "cpu/kernels.hpp"

namespace glia::cpu {
namespace {

/// The columns whose totals a part keeps at once.
constexpr std::int64_t accumulated_columns = 512;

/// Runs down `length` rows of `width` columns, which lie `step` elements apart.
template <ir::Op op, class T>
void accumulate_columns(T* out, const T* x, std::int64_t length, std::int64_t step,
                        std::int64_t width) {
  constexpr Combine<op> combine;
  if (width == 1) {
    Total<T> total = combine.template identity<Total<T>>();
    for (std::int64_t row = 0; row < length; ++row)
      out[row * step] = static_cast<T>(total = combine(total, Total<T>{x[row * step]}));
    return;
  }
  Total<T> totals[accumulated_columns];
  std::fill_n(totals, width, combine.template identity<Total<T>>());
  for (std::int64_t row = 0; row < length; ++row) {
#pragma omp simd
    for (std::int64_t i = 0; i < width; ++i) {
      totals[i] = combine(totals[i], Total<T>{x[row * step + i]});
      out[row * step + i] = static_cast<T>(totals[i]);
    }
  }
}

}  // namespace

std::unique_ptr<Kernel> prepare_accumulate(const KernelSpec& spec) {
  const Shape& shape = spec.head.outputs[0].layout.shape;
  const auto& rule = spec.head.attributes.as<ir::Accumulate>();
  const std::int64_t length = shape[1], inner = shape[2];
  const std::int64_t first = rule.is_reversed ? (length - 1) * inner : 0;
  const std::int64_t step = rule.is_reversed ? -inner : inner;
  const std::int64_t blocks = ceil_divide(inner, accumulated_columns);
  return with_compute_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    const auto run = rule.combine == ir::Op::add ? accumulate_columns<ir::Op::add, T>
                                                 : accumulate_columns<ir::Op::multiply, T>;
    return kernel_over(shape[0] * blocks, parts_for(spec, 3 * shape.numel()),
                       [=, head = spec.head](Range items, const Frame& frame) {
                         for (std::int64_t item = items.begin; item < items.end; ++item) {
                           const std::int64_t column = item % blocks * accumulated_columns;
                           const std::int64_t at = item / blocks * length * inner + first + column;
                           run(output<T>(frame, head) + at, input<T>(frame, head, 0) + at, length,
                               step, std::min(accumulated_columns, inner - column));
                         }
                       });
  });
}

}  // namespace glia::cpu
