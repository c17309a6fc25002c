#include "ops/indexing.hpp"

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "cpu/combine.hpp"
#include "cpu/kernels.hpp"

namespace glia::cpu {

std::unique_ptr<Kernel> prepare_check_indices(const KernelSpec& spec) {
  // One part, so that the error always names the first bad index.
  return kernel_over(spec.head.inputs[0].layout.shape.numel(), 1,
                     [head = spec.head](Range range, const Frame& frame) {
                       const auto& [operation, size] = head.attributes.as<ir::IndexRange>();
                       const auto* indices = input<std::int64_t>(frame, head, 0);
                       auto* checked = output<std::int64_t>(frame, head);
                       for (std::int64_t i = range.begin; i < range.end; ++i) {
                         if (indices[i] < 0 || indices[i] >= size) {
                           fail("{}: index {} is out of range [0, {})", operation, indices[i],
                                size);
                         }
                         checked[i] = indices[i];
                       }
                     });
}

std::unique_ptr<Kernel> prepare_take(const KernelSpec& spec) {
  const Shape& shape = spec.head.outputs[0].layout.shape;
  const std::int64_t size = spec.head.inputs[0].layout.shape[1];
  const std::int64_t count = shape[1];
  const std::int64_t inner = shape[2];
  const int parts = parts_for(spec, 2 * shape.numel());
  return with_element_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(
        shape[0] * count, parts, [=, head = spec.head](Range rows, const Frame& frame) {
          const T* source = input<T>(frame, head, 0) + rows.begin / count * size * inner;
          const auto* indices = input<std::int64_t>(frame, head, 1);
          T* out = output<T>(frame, head);
          for (std::int64_t row = rows.begin, i = row % count; row < rows.end; ++row) {
            if (inner == 1) {
              out[row] = source[indices[i]];
            } else {
              std::copy_n(source + indices[i] * inner, inner, out + row * inner);
            }
            if (++i < count) continue;
            i = 0;
            source += size * inner;
          }
        });
  });
}

/// Each part owns some rows of the result, and so sums in the same order at any thread count.
std::unique_ptr<Kernel> prepare_scatter_add(const KernelSpec& spec) {
  const Shape& shape = spec.head.outputs[0].layout.shape;
  const Shape& given = spec.head.inputs[0].layout.shape;
  const std::int64_t size = shape[1];
  const std::int64_t count = given[1];
  const std::int64_t inner = shape[2];
  const int parts = parts_for(spec, shape.numel() + 2 * given.numel());
  return with_compute_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(
        shape[0] * size, parts, [=, head = spec.head](Range rows, const Frame& frame) {
          const T* values = input<T>(frame, head, 0);
          const auto* indices = input<std::int64_t>(frame, head, 1);
          T* out = output<T>(frame, head);
          std::fill(out + rows.begin * inner, out + rows.end * inner, T{});
          for (std::int64_t outer = rows.begin / size; outer * size < rows.end; ++outer) {
            for (std::int64_t i = 0; i < count; ++i) {
              const std::int64_t row = outer * size + indices[i];
              if (row < rows.begin || row >= rows.end) continue;
              T* const total = out + row * inner;
              const T* const term = values + (outer * count + i) * inner;
#pragma omp simd
              for (std::int64_t j = 0; j < inner; ++j)
                total[j] = Combine<ir::Op::add>()(total[j], term[j]);
            }
          }
        });
  });
}

}  // namespace glia::cpu
