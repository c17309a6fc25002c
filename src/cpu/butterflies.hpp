#pragma once

#include <complex>
#include <cstdint>

// The inner loops of Fourier transforms. They work on rows of `width` numbers: a row for each
// point, and a column for each signal. So no signal meets another, and any width serves. Each loop
// reads one array and writes another, and may overrun both by a vector.
namespace glia::cpu {

/// Complex numbers, as two arrays.
template <class T>
struct SplitComplex {
  T* real;
  T* imag;

  SplitComplex operator+(std::int64_t offset) const { return {real + offset, imag + offset}; }
  /// A transform of the swapped numbers gives the swapped inverse transform.
  SplitComplex swapped() const { return {imag, real}; }
};

template <class T>
struct Butterflies {
  /// One pass of Stockham's algorithm over `groups * radix * stride` rows, where `stride` is the
  /// product of the earlier radices.
  struct Pass {
    std::int64_t groups, radix, stride;
    /// `exp(-2 pi i j / rows)` for each row.
    const std::complex<T>* roots;
    /// Only the last pass applies it.
    T scale;
  };

  void (*pass)(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width, const Pass& pass);
  /// Each row times its factor.
  void (*multiply)(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
                   SplitComplex<const T> factors, std::int64_t rows);
  /// With `a` as row `j` and `b` as the conjugate of row `half - j`, gives the rows 0 to `half` of
  /// `(a + b + (a - b) * t) / 2`. `t` is `roots[j]` with its parts swapped, and times `signs`.
  void (*mirror)(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
                 const std::complex<T>* roots, std::complex<T> signs, std::int64_t half);
};
template <class T>
Butterflies<T> butterflies_for();

}  // namespace glia::cpu
