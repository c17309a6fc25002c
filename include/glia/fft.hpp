#pragma once

#include <glia/complex.hpp>

#include <optional>

#pragma GCC visibility push(default)

// Discrete Fourier transforms of any length, with the names and conventions of `torch.fft`.
namespace glia::fft {

/// Which direction is divided by the length. With `ortho`, each is divided by its square root.
enum class Norm : std::uint8_t { backward, forward, ortho };

struct Options {
  /// The signal is cut or padded with zeros to this length. For `irfft`, that of the result.
  std::optional<std::int64_t> length = {};
  AxisIndex axis = -1;
  Norm norm = Norm::backward;
};

struct AxesOptions {
  /// One for each axis, where -1 is the usual one.
  Shape lengths = {};
  /// By default the last ones, as many as there are lengths, and without lengths all or two.
  Axes axes = {};
  Norm norm = Norm::backward;
};

/// Of a real or a complex tensor.
ComplexTensor fft(const ComplexOperand& x, const Options& options = {});
ComplexTensor ifft(const ComplexOperand& x, const Options& options = {});
/// The `length / 2 + 1` frequencies that are not negative.
ComplexTensor rfft(const Tensor& x, const Options& options = {});
/// The real signal of such a spectrum. Its length is even unless it is given.
Tensor irfft(const ComplexOperand& x, const Options& options = {});

// The same over several axes. The real transforms halve the one that is named last.
ComplexTensor fftn(const ComplexOperand& x, const AxesOptions& options = {});
ComplexTensor ifftn(const ComplexOperand& x, const AxesOptions& options = {});
ComplexTensor rfftn(const Tensor& x, const AxesOptions& options = {});
Tensor irfftn(const ComplexOperand& x, const AxesOptions& options = {});
ComplexTensor fft2(const ComplexOperand& x, const AxesOptions& options = {});
ComplexTensor ifft2(const ComplexOperand& x, const AxesOptions& options = {});
ComplexTensor rfft2(const Tensor& x, const AxesOptions& options = {});
Tensor irfft2(const ComplexOperand& x, const AxesOptions& options = {});

/// The frequency of each entry of `fft`, or of `rfft`, in cycles for each unit of `spacing`.
Tensor fftfreq(std::int64_t length, double spacing = 1, DType dtype = DType::float32,
               Device device = {});
Tensor rfftfreq(std::int64_t length, double spacing = 1, DType dtype = DType::float32,
                Device device = {});

/// Moves the frequency 0 to the middle of these axes, by default of all, and back.
Tensor fftshift(const Tensor& x, const Axes& axes = {});
Tensor ifftshift(const Tensor& x, const Axes& axes = {});
ComplexTensor fftshift(const ComplexTensor& x, const Axes& axes = {});
ComplexTensor ifftshift(const ComplexTensor& x, const Axes& axes = {});

}  // namespace glia::fft

#pragma GCC visibility pop
