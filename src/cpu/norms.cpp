#include "ops/norms.hpp"

#include "cpu/kernels.hpp"

namespace glia::cpu {
namespace {

template <class T>
typename Norms<T>::Row row_of(const ir::Operation& head, const Frame& frame, std::int64_t row) {
  const auto& [eps, centres] = head.attributes.as<ir::Normalize>();
  const std::int64_t width = head.inputs[0].layout.shape[1];
  return {input<T>(frame, head, 0) + row * width, input<T>(frame, head, 1), width,
          static_cast<T>(eps), centres};
}

/// Each part sums the weight's and the bias's gradients over its rows, and a second phase adds the
/// parts' totals in order.
template <class T>
class NormalizeBackward final : public Kernel {
 public:
  explicit NormalizeBackward(const KernelSpec& spec)
      : head_(spec.head),
        rows_(head_.inputs[0].layout.shape[0]),
        width_(head_.inputs[0].layout.shape[1]),
        stride_(round_up(2 * width_, memory_alignment)) {
    phases = 2;
    parts = static_cast<int>(std::min<std::int64_t>(parts_for(spec, 8 * rows_ * width_), rows_));
    shared_bytes = parts * stride_ * sizeof(Total<T>);
    local_bytes = stride_ * sizeof(T);
  }

  void run(int phase, int part, const Frame& frame) const override {
    auto* const totals = reinterpret_cast<Total<T>*>(frame.shared);
    if (phase == 0) return add_rows(share(rows_, part, parts), totals + part * stride_, frame);
    const Range mine = share(2 * width_, part, parts, memory_alignment);
    for (std::int64_t i = mine.begin; i < mine.end; ++i) {
      Total<T> total = 0;
      for (int other = 0; other < parts; ++other) total += totals[other * stride_ + i];
      const bool is_bias = i >= width_;
      output<T>(frame, head_, 1 + is_bias)[i - is_bias * width_] = static_cast<T>(total);
    }
  }

 private:
  void add_rows(Range rows, Total<T>* totals, const Frame& frame) const {
    constexpr std::int64_t band = 32;  // So few terms are summed well enough in `T`.
    T* const sums = reinterpret_cast<T*>(frame.local);
    std::fill_n(totals, 2 * width_, 0);
    for (std::int64_t first = rows.begin; first < rows.end; first += band) {
      std::fill_n(sums, 2 * width_, 0);
      for (std::int64_t row = first; row < std::min(first + band, rows.end); ++row) {
        norms_.backward(row_of<T>(head_, frame, row), input<T>(frame, head_, 2) + row * width_,
                        output<T>(frame, head_) + row * width_, sums, sums + width_);
      }
      folds_.into_columns(totals, {sums}, 1, 2 * width_);
    }
  }

  ir::Operation head_;
  std::int64_t rows_;
  std::int64_t width_;
  std::int64_t stride_;
  Norms<T> norms_ = norms_for<T>();
  Folds<T> folds_ = folds_for<T>(ir::Op::add);
};

}  // namespace

std::unique_ptr<Kernel> prepare_normalize(const KernelSpec& spec) {
  const Shape& shape = spec.head.inputs[0].layout.shape;
  return with_real_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(shape[0], parts_for(spec, 4 * shape.numel()),
                       [head = spec.head, norms = norms_for<T>()](Range rows, const Frame& frame) {
                         auto row = row_of<T>(head, frame, rows.begin);
                         const T* const bias = input<T>(frame, head, 2);
                         T* const y = output<T>(frame, head);
                         for (std::int64_t i = rows.begin; i < rows.end; ++i, row.x += row.width) {
                           norms.forward(row, bias, y + i * row.width);
                         }
                       });
  });
}

std::unique_ptr<Kernel> prepare_normalize_backward(const KernelSpec& spec) {
  return with_real_type(spec.head.inputs[0].dtype,
                        [&]<class T>(T) { return std::make_unique<NormalizeBackward<T>>(spec); });
}

}  // namespace glia::cpu
