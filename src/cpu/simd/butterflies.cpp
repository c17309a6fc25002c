#include "cpu/butterflies.hpp"

#include "cpu/simd/targets.hpp"
#include "ops/fourier.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/butterflies.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

/// A vector of complex numbers. Unlike `Real`, an array of them costs nothing to make.
template <class T>
struct Complex {
  using Tag = hn::ScalableTag<T>;

  template <class Element>
  HWY_INLINE static Complex load(SplitComplex<Element> from, std::int64_t at) {
    return {hn::LoadU(Tag(), from.real + at), hn::LoadU(Tag(), from.imag + at)};
  }
  HWY_INLINE static Complex all(T real_part, T imag_part) {
    return {hn::Set(Tag(), real_part), hn::Set(Tag(), imag_part)};
  }
  HWY_INLINE void store(SplitComplex<T> to, std::int64_t at) const {
    hn::StoreU(real, Tag(), to.real + at);
    hn::StoreU(imag, Tag(), to.imag + at);
  }

  HWY_INLINE Complex operator+(const Complex& z) const {
    return {hn::Add(real, z.real), hn::Add(imag, z.imag)};
  }
  HWY_INLINE Complex operator-(const Complex& z) const {
    return {hn::Sub(real, z.real), hn::Sub(imag, z.imag)};
  }
  HWY_INLINE Complex operator*(const Complex& z) const {
    return {hn::NegMulAdd(imag, z.imag, hn::Mul(real, z.real)),
            hn::MulAdd(imag, z.real, hn::Mul(real, z.imag))};
  }
  HWY_INLINE Complex operator*(T factor) const {
    return {hn::Mul(real, hn::Set(Tag(), factor)), hn::Mul(imag, hn::Set(Tag(), factor))};
  }
  /// `*this + factor * z`
  HWY_INLINE Complex plus(T factor, const Complex& z) const {
    const auto times = hn::Set(Tag(), factor);
    return {hn::MulAdd(times, z.real, real), hn::MulAdd(times, z.imag, imag)};
  }
  /// `*this + i * z` and `*this - i * z`
  HWY_INLINE Complex plus_i(const Complex& z) const {
    return {hn::Sub(real, z.imag), hn::Add(imag, z.real)};
  }
  HWY_INLINE Complex minus_i(const Complex& z) const {
    return {hn::Add(real, z.imag), hn::Sub(imag, z.real)};
  }

  hn::Vec<Tag> real, imag;
};

/// Where to do the vector that is due at `at`. The last one overlaps the one before. A run that is
/// shorter than a vector spills over, which does no harm while runs are written in order.
template <class T>
HWY_INLINE std::int64_t within_run(std::int64_t at, std::int64_t run) {
  return std::min(at, std::max<std::int64_t>(run - Real<T>::lanes, 0));
}

/// The transform of `Radix` numbers that lie `step` apart, for a power of two.
template <int Radix, class T>
HWY_INLINE void even_butterfly(Complex<T>* y, SplitComplex<T> x, std::int64_t step) {
  if constexpr (Radix == 1) {
    y[0] = Complex<T>::load(x, 0);
  } else {
    constexpr int half = Radix / 2;
    constexpr T diagonal = std::numbers::sqrt2_v<T> / 2;
    even_butterfly<half>(y, x, 2 * step);
    even_butterfly<half>(y + half, x + step, 2 * step);
#pragma GCC unroll 4
    for (int j = 0; j < half; ++j) {
      const int eighths = 8 * j / Radix;
      const Complex<T> even = y[j], plain = y[half + j];
      const Complex<T> odd = eighths % 2 == 0 ? plain : plain.minus_i(plain) * diagonal;
      y[j] = eighths < 2 ? even + odd : even.minus_i(odd);
      y[half + j] = eighths < 2 ? even - odd : even.plus_i(odd);
    }
  }
}

/// The same for an odd radix, by sums that the results `j` and `radix - j` share.
template <int Most, class T>
HWY_INLINE void odd_butterfly(Complex<T>* y, SplitComplex<T> x, std::int64_t step, int radix,
                              const std::complex<T>* roots) {
  Complex<T> sums[Most / 2 + 1], differences[Most / 2 + 1];
  const Complex<T> first = y[0] = Complex<T>::load(x, 0);
#pragma GCC unroll 3
  for (int k = 1; k <= radix / 2; ++k) {
    const auto a = Complex<T>::load(x, k * step), b = Complex<T>::load(x, (radix - k) * step);
    sums[k] = a + b;
    differences[k] = a - b;
    y[0] = y[0] + sums[k];
  }
#pragma GCC unroll 3
  for (int j = 1; j <= radix / 2; ++j) {
    Complex<T> even = first.plus(roots[j].real(), sums[1]), odd = differences[1] * roots[j].imag();
#pragma GCC unroll 2
    for (int k = 2, power = j; k <= radix / 2; ++k) {
      power += power + j < radix ? j : j - radix;
      even = even.plus(roots[power].real(), sums[k]);
      odd = odd.plus(roots[power].imag(), differences[k]);
    }
    y[j] = even.plus_i(odd);
    y[radix - j] = even.minus_i(odd);
  }
}

/// A `Radix` of 0 stands for any odd one.
template <class T, int Radix>
void pass_of(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
             const typename Butterflies<T>::Pass& pass) {
  constexpr int most = Radix > 0 ? Radix : ir::FourierPasses::largest_radix;
  const int radix = Radix > 0 ? Radix : static_cast<int>(pass.radix);
  const std::int64_t groups = pass.groups, stride = pass.stride, run = stride * width;
  const std::complex<T>* const roots = pass.roots;
  const T scale = pass.scale;
  std::complex<T> own_roots[most];
  for (int j = 0; j < radix; ++j) own_roots[j] = roots[j * groups * stride];
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t due = 0; due < run; due += Real<T>::lanes) {
      const std::int64_t at = within_run<T>(due, run);
      Complex<T> y[most];
      if constexpr (most % 2 == 0) {
        even_butterfly<Radix>(y, from + (group * run + at), groups * run);
      } else {
        odd_butterfly<most>(y, from + (group * run + at), groups * run, radix, own_roots);
      }
      const SplitComplex<T> results = to + (group * radix * run + at);
      if (groups == 1) {
#pragma GCC unroll 8
        for (int j = 0; j < radix; ++j) (y[j] * scale).store(results, j * run);
        continue;
      }
      y[0].store(results, 0);
#pragma GCC unroll 8
      for (int j = 1; j < radix; ++j) {
        const std::complex<T>& twiddle = roots[j * group * stride];
        (y[j] * Complex<T>::all(twiddle.real(), twiddle.imag())).store(results, j * run);
      }
    }
  }
}

template <class T>
void any_pass(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
              const typename Butterflies<T>::Pass& pass) {
  constexpr std::array by_radix{pass_of<T, 0>, pass_of<T, 0>, pass_of<T, 2>,
                                pass_of<T, 3>, pass_of<T, 4>, pass_of<T, 5>,
                                pass_of<T, 0>, pass_of<T, 0>, pass_of<T, 8>};
  by_radix[pass.radix < std::ssize(by_radix) ? pass.radix : 0](to, from, width, pass);
}

template <class T>
void multiply_rows(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
                   SplitComplex<const T> factors, std::int64_t rows) {
  std::int64_t row = 0;
  for (; width == 1 && row + Real<T>::lanes <= rows; row += Real<T>::lanes)
    (Complex<T>::load(from, row) * Complex<T>::load(factors, row)).store(to, row);
  for (; row < rows; ++row) {
    const auto factor = Complex<T>::all(factors.real[row], factors.imag[row]);
    for (std::int64_t due = 0; due < width; due += Real<T>::lanes) {
      const std::int64_t at = row * width + within_run<T>(due, width);
      (Complex<T>::load(from, at) * factor).store(to, at);
    }
  }
}

template <class T>
void mirror_rows(SplitComplex<T> to, SplitComplex<T> from, std::int64_t width,
                 const std::complex<T>* roots, std::complex<T> signs, std::int64_t half) {
  for (std::int64_t row = 0; row <= half; ++row) {
    const auto turn =
        Complex<T>::all(signs.real() * roots[row].imag(), signs.imag() * roots[row].real());
    for (std::int64_t due = 0; due < width; due += Real<T>::lanes) {
      const std::int64_t at = within_run<T>(due, width);
      const auto a = Complex<T>::load(from, row * width + at);
      auto b = Complex<T>::load(from, (half - row) * width + at);
      b.imag = hn::Neg(b.imag);
      ((a + b + (a - b) * turn) * T(0.5)).store(to, row * width + at);
    }
  }
}

template <class T>
Butterflies<T> find_butterflies() {
  return {any_pass<T>, multiply_rows<T>, mirror_rows<T>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Butterflies<T> butterflies_for() {
  return GLIA_DISPATCH(find_butterflies<T>)();
}
template Butterflies<float> butterflies_for();
template Butterflies<double> butterflies_for();

}  // namespace glia::cpu
#endif
