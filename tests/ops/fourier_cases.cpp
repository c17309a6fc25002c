#include <glia/fft.hpp>

#include "ops/cases.hpp"

#include <complex>
#include <numbers>

namespace glia::test {
namespace {

/// The plain sums along an axis of one or two parts, as [..., 2] or the real part alone.
Array sums_of_waves(const Arrays& parts, std::int64_t axis, std::int64_t length, std::int64_t kept,
                    double sign, bool from_half = false) {
  Shape shape = parts[0].shape;
  const std::int64_t given = std::min(shape[axis], from_half ? length / 2 + 1 : length);
  shape[axis] = kept;
  if (!from_half) shape.push_back(2);
  return reference::tabulate(shape, [&](Shape index) {
    const bool is_imaginary = !from_half && index.back() == 1;
    index = index.range(0, parts[0].shape.size());
    const std::int64_t k = index[axis];
    std::complex<double> total;
    for (std::int64_t j = 0; j < given; ++j) {
      index[axis] = j;
      const std::complex<double> x(parts[0][index], parts.size() == 2 ? parts[1][index] : 0);
      const double copies = from_half && 2 * j % length != 0 ? 2 : 1;
      total += x * std::polar(copies, sign * 2 * std::numbers::pi * (j * k % length) / length);
    }
    return (is_imaginary ? total.imag() : total.real()) / std::sqrt(length);
  });
}

}  // namespace

Cases fourier_cases() {
  Cases rows;
  const auto add = [&](const Shape& shape, std::int64_t axis, std::int64_t n) {
    const fft::Options options{n, axis, fft::Norm::ortho};
    rows.push_back({"ifft",
                    {{shape}, {shape}},
                    [=](const Tensors& x) {
                      return to_interleaved(fft::ifft(ComplexTensor{x[0], x[1]}, options));
                    },
                    [=](const Arrays& x) { return sums_of_waves(x, axis, n, n, 1); }});
    rows.push_back({"rfft",
                    {{shape}},
                    [=](const Tensors& x) { return to_interleaved(fft::rfft(x[0], options)); },
                    [=](const Arrays& x) { return sums_of_waves(x, axis, n, n / 2 + 1, -1); }});
    rows.push_back({"irfft",
                    {{shape}, {shape}},
                    [=](const Tensors& x) {
                      return fft::irfft(ComplexTensor{x[0], x[1]}, options);
                    },
                    [=](const Arrays& x) { return sums_of_waves(x, axis, n, n, 1, true); }});
  };
  add({3, 21, 5}, 1, 48);  // Padded.
  add({2, 133}, 1, 131);   // Cut, and a convolution.
  return rows;
}

}  // namespace glia::test
