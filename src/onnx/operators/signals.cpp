// Fourier transforms and their windows.
#include <glia/fft.hpp>

#include "onnx/interpreter.hpp"

#include <numbers>

namespace glia::onnx {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// The last axis has the real part, and the imaginary one if there is any.
Tensor fourier(const Tensor& x, Integer axis, Integer length, bool is_inverse, bool is_one_sided) {
  if (length < 1 || axis == x.rank() - 1 || x.size(-1) < 1 || x.size(-1) > 2)
    fail("axis {} of {} is no signal of length {}", axis, x.shape(), length);
  // ONNX's own cases ask for more digits than a transform in float32 has.
  const Tensor wide = x.to(DType::float64);
  const auto signal = x.size(-1) == 1 ? ComplexOperand(squeeze(wide, -1)) : from_interleaved(wide);
  const fft::Options options{length, axis};
  if (is_inverse && is_one_sided) return unsqueeze(fft::irfft(signal, options), -1).to(x.dtype());
  const Tensor y = to_interleaved((is_inverse ? fft::ifft : fft::fft)(signal, options));
  return (is_one_sided ? slice(y, axis, 0, length / 2 + 1) : y).to(x.dtype());
}

Tensor transformed(const Call& call) {
  const Integer axis = call.opset() < 20
                           ? call.axis(1)
                           : checked_axis(call.has(2) ? call.only_integer(2) : -2, call[0]);
  const bool is_inverse = call.flag("inverse"), is_one_sided = call.flag("onesided");
  const Integer size = call[0].size(axis);
  const Integer length = call.has(1)                  ? call.only_integer(1)
                         : is_inverse && is_one_sided ? 2 * (size - 1)
                                                      : size;
  return fourier(call[0], axis, length, is_inverse, is_one_sided);
}

Tensor short_time_transformed(const Call& call) {
  const Tensor& signal = call[0];
  const Integer step = call.only_integer(1),
                length = call.has(3) ? call.only_integer(3) : call[2].size(0);
  if (step < 1 || length < 1 || length > signal.size(1)) {
    fail("frames of {} every {} points do not fit {}", length, step, signal.shape());
  }
  const Tensor points =
      unsqueeze(arange((signal.size(1) - length) / step + 1) * step, 1) + arange(length);
  Tensor frames = index_select(signal, 1, points.to(signal.device()));
  if (call.has(2)) frames *= unsqueeze(call[2], 1);
  return fourier(frames, 2, length, false, call.flag("onesided", true));
}

Tensor cosine_window(const Call& call, double level, double first, double second = 0) {
  const Integer size = call.only_integer(0);
  const Tensor angles =
      arange(size, DType::float64) * turn / (call.flag("periodic", true) ? size : size - 1);
  return (level - first * cos(angles) + second * cos(2 * angles))
      .to(call.dtype(call.integer("output_datatype", 1)));
}

}  // namespace

Operators signal_operators() {
  constexpr std::string_view of_windows = "output_datatype periodic";
  return {
      {"DFT", "axis inverse onesided", transformed, 1},
      {"STFT", "onesided", short_time_transformed, 1},
      {"HannWindow", of_windows, [](const Call& call) { return cosine_window(call, 0.5, 0.5); }, 0},
      {"HammingWindow", of_windows,
       [](const Call& call) { return cosine_window(call, 25.0 / 46, 21.0 / 46); }, 0},
      {"BlackmanWindow", of_windows,
       [](const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }, 0}};
}

}  // namespace glia::onnx
