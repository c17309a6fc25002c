#include "ops/fourier.hpp"

#include "cpu/fft.hpp"
#include "cpu/kernels.hpp"

namespace glia::cpu {
namespace {

/// Copies blocks of signals to scratch, transforms them there, and copies them out.
template <class T>
class FourierKernel final : public Kernel {
 public:
  explicit FourierKernel(const KernelSpec& spec)
      : head_(spec.head),
        settings_(head_.attributes.as<ir::Fourier>()),
        given_(head_.inputs[0].layout.shape[1]),
        inner_(head_.inputs[0].layout.shape[2]),
        count_(head_.inputs[0].layout.shape[0] * inner_),
        method_(choose_method()) {
    const std::int64_t length = settings_.length, half = length / 2;
    fft_ = method_ == Method::complex ? Fft<T>::shared({length, given_, settings_.kept})
                                      : Fft<T>::shared({half, half, half, /*is_half=*/true});
    const std::int64_t rows = fft_->size() + 1;
    parts = static_cast<int>(std::min<std::int64_t>(parts_for(spec, 16 * rows * count_), count_));
    width_ = std::min(width_for(rows), ceil_divide(count_, parts));
    room_ = padded_row<T>(rows * width_ + memory_alignment);
    local_bytes = 4 * room_ * sizeof(T);
  }

  void run(int /*phase*/, int part, const Frame& frame) const override {
    T* const scratch = reinterpret_cast<T*>(frame.local);
    const Range mine = share(count_, part, parts);
    for (std::int64_t first = mine.begin; first < mine.end; first += width_) {
      const Range block{first, std::min(first + width_, mine.end)};
      Signals<T> signals{
          {scratch, scratch + room_}, {scratch + 2 * room_, scratch + 3 * room_}, block.size()};
      transform(signals, block, frame);
    }
  }

 private:
  /// A real signal of even length needs a transform of only half that.
  enum class Method : std::uint8_t { complex, from_real, to_real };

  Method choose_method() const {
    const std::int64_t spectrum = settings_.length / 2 + 1;
    if (settings_.length % 2 != 0) return Method::complex;
    if (head_.inputs.size() == 1 && settings_.kept <= spectrum) return Method::from_real;
    return settings_.gives_real && given_ <= spectrum ? Method::to_real : Method::complex;
  }

  /// Whole vectors of signals, or cache lines of them where they lie side by side, and more while
  /// they fit the first-level cache. Fewer fill vectors only from the second pass on.
  std::int64_t width_for(std::int64_t rows) const {
    constexpr std::int64_t cached_bytes = 24 << 10, most_bytes = 16 << 20;
    const std::int64_t bytes = 4 * rows * sizeof(T);
    const std::int64_t least =
        inner_ == 1 ? lanes_for(dtype_of<T>()) : memory_alignment / sizeof(T);
    if (least * bytes > most_bytes) return std::max<std::int64_t>(most_bytes / bytes, 1);
    return std::max(std::min<std::int64_t>(cached_bytes / bytes, 64) / least * least, least);
  }

  void transform(Signals<T>& signals, Range block, const Frame& frame) const {
    const std::int64_t width = signals.width, half = settings_.length / 2;
    const bool is_inverse = settings_.is_inverse;
    const auto scale = static_cast<T>(settings_.scale);
    if (method_ == Method::from_real) {
      T* const points = whole_of(signals.spare);
      load(points, 0, block, frame);
      std::fill(points + given_ * width, points + 2 * half * width, 0);
      copy({signals.data.real, width}, {points, 2 * width}, half, width);
      copy({signals.data.imag, width}, {points + width, 2 * width}, half, width);
      fft_->run(signals, is_inverse, scale);
      fft_->to_real_spectrum(signals, is_inverse);
    } else {
      load(signals.data.real, 0, block, frame);
      load(signals.data.imag, 1, block, frame);
      if (settings_.gives_real) std::fill_n(signals.data.imag, width, 0);
      if (method_ == Method::to_real) {
        signals.clear(given_, half + 1);
        fft_->from_real_spectrum(signals, is_inverse);
      }
      fft_->run(signals, is_inverse, scale);
    }
    if (method_ == Method::to_real) {
      T* const points = whole_of(signals.spare);
      copy({points, 2 * width}, {signals.data.real, width}, half, width);
      copy({points + width, 2 * width}, {signals.data.imag, width}, half, width);
      return store(points, 0, block, frame);
    }
    store(signals.data.real, 0, block, frame);
    if (!settings_.gives_real) store(signals.data.imag, 1, block, frame);
  }

  /// The room of both parts, which adjoin.
  static T* whole_of(SplitComplex<T> array) { return std::min(array.real, array.imag); }

  void copy(Matrix<T> to, Matrix<T> from, std::int64_t rows, std::int64_t columns) const {
    transfer_(to.untyped(), from.untyped(), rows, columns);
  }

  /// Calls `visit(in_scratch, in_operand, signals)` for each stretch of evenly spaced signals.
  template <class Visit>
  void each_stretch(T* rows, T* operand, const Shape& strides, Range block, Visit visit) const {
    const Matrix<T> scratch{rows, block.size()};
    if (inner_ == 1)
      return visit(scratch, {operand + block.begin * strides[0], strides[1], strides[0]},
                   block.size());
    for (std::int64_t signal = block.begin, count = 0; signal < block.end; signal += count) {
      const Matrix<T> item{operand + signal / inner_ * strides[0], strides[1], strides[2]};
      count = std::min(inner_ - signal % inner_, block.end - signal);
      visit(scratch.from(0, signal - block.begin), item.from(0, signal % inner_), count);
    }
  }

  /// A part that the signals lack is zero.
  void load(T* rows, std::size_t part, Range block, const Frame& frame) const {
    if (part == head_.inputs.size() || given_ == 0)
      return std::fill(rows, rows + given_ * block.size(), 0);
    const Access& access = head_.inputs[part];
    each_stretch(rows, elements<T>(frame, part, access), access.layout.strides, block,
                 [&](Matrix<T> scratch, Matrix<T> operand, std::int64_t count) {
                   copy(scratch, operand, given_, count);
                 });
  }

  void store(T* rows, std::size_t part, Range block, const Frame& frame) const {
    each_stretch(rows, output<T>(frame, head_, part), head_.outputs[part].layout.strides, block,
                 [&](Matrix<T> scratch, Matrix<T> operand, std::int64_t count) {
                   copy(operand, scratch, settings_.kept, count);
                 });
  }

  ir::Operation head_;
  ir::Fourier settings_;
  std::int64_t given_, inner_;
  /// Of all signals, and of those in a block.
  std::int64_t count_, width_ = 0;
  Method method_;
  std::shared_ptr<const Fft<T>> fft_;
  /// The elements in each of the four arrays in scratch.
  std::int64_t room_ = 0;
  Transfer transfer_ = transfer_for(dtype_of<T>(), dtype_of<T>());
};

}  // namespace

std::unique_ptr<Kernel> prepare_fourier(const KernelSpec& spec) {
  return with_real_type(spec.head.inputs[0].dtype,
                        [&]<class T>(T) { return std::make_unique<FourierKernel<T>>(spec); });
}

}  // namespace glia::cpu
