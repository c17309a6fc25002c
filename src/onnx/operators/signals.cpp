// Fourier transforms, as products with the matrix of waves, and their windows.
#include "onnx/interpreter.hpp"

#include <numbers>

namespace glia::onnx {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Along the last axis but one. The last has the real part, and the imaginary one if there is any.
Tensor fourier(const Tensor& x, Integer length, bool is_inverse, bool is_one_sided) {
  if (length < 1 || x.size(-1) < 1 || x.size(-1) > 2)
    fail("{} is no signal of length {}", x.shape(), length);
  // A real signal comes back from half of its spectrum, in which most entries stand for two.
  const bool unfolds = is_inverse && is_one_sided;
  const Integer half = length / 2 + 1, used = std::min(x.size(-2), unfolds ? half : length);
  const Tensor from = unsqueeze(arange(used), 1),
               to = arange(is_one_sided && !is_inverse ? half : length);
  const Tensor angles = mod(from * to, length).to(DType::float64) * (turn / length);
  Tensor gain = scalar(is_inverse ? 1.0 / length : 1, DType::float64);
  if (unfolds) gain = where(mod(2 * from, length) == 0, gain, 2 * gain);
  const auto waves = [&](const Tensor& values) { return (values * gain).to(x.device()); };
  const Tensor cosine = waves(cos(angles)), sine = waves(is_inverse ? sin(angles) : -sin(angles));

  // Plain sums of waves lose more digits than a fast transform would.
  const Tensors parts = unbind(slice(x, -2, 0, used).to(DType::float64), -1);
  Tensor real = matmul(parts[0], cosine), imaginary = matmul(parts[0], sine);
  if (parts.size() == 2) {
    real -= matmul(parts[1], sine);
    imaginary += matmul(parts[1], cosine);
  }
  return (unfolds ? unsqueeze(real, -1) : stack({real, imaginary}, -1)).to(x.dtype());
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
  return move_axis(fourier(move_axis(call[0], axis, -2), length, is_inverse, is_one_sided), -2,
                   axis);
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
  return fourier(frames, length, false, call.flag("onesided", true));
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
