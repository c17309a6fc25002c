#include "ops/indexing.hpp"

#include "core/elements.hpp"
#include "cpu/combine.hpp"
#include "cpu/kernels.hpp"

namespace glia::cpu {
namespace {

/// Combines row `i` of `terms` with row `indices[i]` of `totals`, if that is among `own`.
template <ir::Op op, class T>
void combine_own_rows(T* totals, Range own, const T* terms, std::span<const std::int64_t> indices,
                      std::int64_t width) {
  if constexpr (op != ir::Op::add) {
    for (const std::int64_t index : indices) {
      if (index >= own.begin && index < own.end)
        std::fill_n(totals + index * width, width, Combine<op>::template identity<T>());
    }
  }
  // Rows are picked ahead and without a branch, which random indices would mispredict.
  constexpr std::int64_t chunk = 256, lead = 8;
  std::array<std::int64_t, chunk> picked{};
  for (std::int64_t first = 0; first < std::ssize(indices); first += chunk) {
    std::int64_t count = 0;
    for (std::int64_t i = first; i < std::min(first + chunk, std::ssize(indices)); ++i) {
      picked[count] = i;
      count += int{indices[i] >= own.begin} & int{indices[i] < own.end};
    }
    for (std::int64_t n = 0; n < count; ++n) {
      const T* const upcoming = terms + picked[std::min(n + lead, count - 1)] * width;
      for (std::int64_t j = 0; j < width; j += memory_alignment / sizeof(T))
        __builtin_prefetch(upcoming + j);
      T* const total = totals + indices[picked[n]] * width;
      const T* const term = terms + picked[n] * width;
#pragma omp simd
      for (std::int64_t j = 0; j < width; ++j) total[j] = Combine<op>()(total[j], term[j]);
    }
  }
}

}  // namespace

std::unique_ptr<Kernel> prepare_check_indices(const KernelSpec& spec) {
  // One part, so that the error always names the first bad index.
  return kernel_over(spec.head.inputs[0].layout.shape.numel(), 1,
                     [head = spec.head](Range range, const Frame& frame) {
                       const auto& allowed = head.attributes.as<ir::IndexRange>();
                       const auto* indices = input<std::int64_t>(frame, head, 0);
                       auto* checked = output<std::int64_t>(frame, head);
                       for (std::int64_t i = range.begin; i < range.end; ++i) {
                         if (indices[i] < allowed.first || indices[i] >= allowed.end)
                           allowed.refuse(indices[i], i, head.inputs[0].layout.shape);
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

std::unique_ptr<Kernel> prepare_put(const KernelSpec& spec) {
  const Access& whole = spec.head.outputs[0];
  const std::int64_t size = whole.layout.shape[1];
  const std::int64_t count = spec.head.inputs[1].layout.shape.numel();
  const std::int64_t row_bytes = bytes_of(whole.layout.shape[2], whole.dtype);
  const Access& changed = spec.writes_cell ? spec.head.inputs[2] : whole;
  return kernel_over(whole.layout.shape[0], parts_for(spec, changed.layout.shape.numel()),
                     [=, head = spec.head](Range outers, const Frame& frame) {
                       const auto* old = input<std::byte>(frame, head, 0);
                       const auto* indices = input<std::int64_t>(frame, head, 1);
                       const auto* values = input<std::byte>(frame, head, 2);
                       auto* out = output<std::byte>(frame, head);
                       for (std::int64_t outer = outers.begin; outer < outers.end; ++outer) {
                         const std::int64_t start = outer * size * row_bytes;
                         if (out != old) std::copy_n(old + start, size * row_bytes, out + start);
                         for (std::int64_t i = 0; i < count; ++i) {
                           std::copy_n(values + (outer * count + i) * row_bytes, row_bytes,
                                       out + start + indices[i] * row_bytes);
                         }
                       }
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
  const ir::Op op = spec.head.attributes.as<ir::Scatter>().combine;
  return with_compute_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    const auto combine = op == ir::Op::add       ? combine_own_rows<ir::Op::add, T>
                         : op == ir::Op::minimum ? combine_own_rows<ir::Op::minimum, T>
                                                 : combine_own_rows<ir::Op::maximum, T>;
    return kernel_over(
        shape[0] * size, parts, [=, head = spec.head](Range rows, const Frame& frame) {
          const T* values = input<T>(frame, head, 0);
          const auto* indices = input<std::int64_t>(frame, head, 1);
          T* out = output<T>(frame, head);
          std::fill(out + rows.begin * inner, out + rows.end * inner, T{});
          for (std::int64_t outer = rows.begin / size; outer * size < rows.end; ++outer) {
            const Range own{rows.begin - outer * size, rows.end - outer * size};
            combine(out + outer * size * inner, own, values + outer * count * inner,
                    {indices, static_cast<std::size_t>(count)}, inner);
          }
        });
  });
}

}  // namespace glia::cpu
