#pragma once

#include "cpu/butterflies.hpp"
#include "ops/fourier.hpp"

#include <algorithm>
#include <compare>
#include <memory>
#include <utility>
#include <vector>

namespace glia::cpu {

/// Some signals in scratch, in the rows of "cpu/butterflies.hpp", and as much room again.
template <class T>
struct Signals {
  /// After a loop has written to `spare`.
  void move_on() { std::swap(data, spare); }
  void swap_parts() { data = data.swapped(), spare = spare.swapped(); }
  SplitComplex<T> row(std::int64_t number) const { return data + number * width; }
  void clear(std::int64_t first_row, std::int64_t end) const {
    for (T* part : {data.real, data.imag})
      std::fill(part + first_row * width, part + end * width, 0);
  }

  SplitComplex<T> data, spare;
  std::int64_t width;
};

/// The complex transform of one length in scratch, with the tables that it needs.
template <class T>
class Fft {
 public:
  struct Sizes {
    std::int64_t length, given, kept;
    /// Whether it is half as long as a real transform that it serves.
    bool is_half = false;

    // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that the compiler writes.
    friend auto operator<=>(const Sizes&, const Sizes&) = default;
  };

  explicit Fft(const Sizes& sizes);
  /// Tables take longer to make than a transform does, so a thread's kernels share them.
  static std::shared_ptr<const Fft> shared(const Sizes& sizes);

  /// The rows that it works on.
  std::int64_t size() const { return passes_.size; }
  /// From the first `given` rows to the first `kept`.
  void run(Signals<T>& signals, bool is_inverse, T scale) const;

  // A real signal of twice the length is a complex one, with its even points as the real part. The
  // spectra of the two follow from each other. That of the real signal has one more row.
  void to_real_spectrum(Signals<T>& signals, bool is_inverse) const;
  /// Gives what `run` turns into the real part of the spectrum's transform.
  void from_real_spectrum(Signals<T>& signals, bool is_inverse) const;

 private:
  void prepare_convolution();
  void run_passes(Signals<T>& signals, T scale) const;
  void multiply(Signals<T>& signals, const std::vector<T>& factors, std::int64_t rows) const;

  Sizes sizes_;
  ir::FourierPasses passes_;
  Butterflies<T> loops_ = butterflies_for<T>();
  std::vector<std::complex<T>> roots_, half_roots_;
  /// For a convolution. Each has its real parts, and then its imaginary ones.
  std::vector<T> chirp_, filter_;
};

extern template class Fft<float>;
extern template class Fft<double>;

}  // namespace glia::cpu
