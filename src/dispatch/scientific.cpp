// Complex numbers, Fourier transforms and linear algebra.
#include <glia/fft.hpp>
#include <glia/linalg.hpp>

#include "dispatch/rows.hpp"

namespace glia::dispatch {
namespace {

template <auto Transform, class Signal>
auto over_axes(const Signal& x, const Shape& lengths, const Axes& axes, const Given& norm) {
  return Transform(x, {lengths, axes, norm.among<fft::Norm>({"backward", "forward", "ortho"})});
}

}  // namespace

Operations scientific_operations() {
  using namespace linalg;
  using Complex = const ComplexTensor&;
  return {
      GLIA_ROW(polar),
      GLIA_ROW(to_interleaved),
      GLIA_ROW(from_interleaved),
      row("complex_multiply", detail::complex_multiply),
      row("complex_divide", detail::complex_divide),
      row(
          "complex_abs", +[](Complex z) { return abs(z); }),
      row(
          "complex_angle", +[](Complex z) { return angle(z); }),
      row(
          "complex_exp", +[](Complex z) { return exp(z); }),

      // The transforms of one and of two axes are cases of these.
      row("fftn", over_axes<fft::fftn, ComplexOperand>),
      row("ifftn", over_axes<fft::ifftn, ComplexOperand>),
      row("rfftn", over_axes<fft::rfftn, Tensor>),
      row("irfftn", over_axes<fft::irfftn, ComplexOperand>),
      row(
          "fftfreq", +[](Integer length, double spacing,
                         DType dtype) { return fft::fftfreq(length, spacing, dtype); }),
      row(
          "rfftfreq", +[](Integer length, double spacing,
                          DType dtype) { return fft::rfftfreq(length, spacing, dtype); }),
      row(
          "fftshift", +[](const Tensor& x, const Axes& axes) { return fft::fftshift(x, axes); }),
      row(
          "ifftshift", +[](const Tensor& x, const Axes& axes) { return fft::ifftshift(x, axes); }),

      // clang-format off
      GLIA_ROW(solve), GLIA_ROW(lstsq), GLIA_ROW(cholesky), GLIA_ROW(cholesky_solve), GLIA_ROW(inv),
      GLIA_ROW(det), GLIA_ROW(eigvalsh), GLIA_ROW(svdvals),
      // clang-format on
      row(
          "solve_triangular",
          +[](const Tensor& a, const Tensor& b, bool upper, bool left, bool unitriangular) {
            return solve_triangular(a, b, {upper, left, unitriangular});
          }),
      row(
          "slogdet",
          +[](const Tensor& a) {
            const SignedLog result = slogdet(a);
            return Tensors{result.sign, result.logabsdet};
          }),
      row(
          "qr",
          +[](const Tensor& a, bool complete) {
            const QR factors = qr(a, complete);
            return Tensors{factors.q, factors.r};
          }),
      row(
          "eigh",
          +[](const Tensor& a) {
            const Eigenpairs pairs = eigh(a);
            return Tensors{pairs.eigenvalues, pairs.eigenvectors};
          }),
      row(
          "svd",
          +[](const Tensor& a, bool full_matrices) {
            const SVD factors = svd(a, full_matrices);
            return Tensors{factors.u, factors.s, factors.vh};
          }),
  };
}

}  // namespace glia::dispatch
