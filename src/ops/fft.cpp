// The functions of `glia::fft`.
#include <glia/fft.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ops/complex.hpp"
#include "ops/dtypes.hpp"
#include "ops/fourier.hpp"
#include "ops/padded_rows.hpp"

#include <cmath>

namespace glia::fft {
namespace {

using ir::Tensors;

/// A signal on its way through the transforms of its axes.
class Transformation {
 public:
  Transformation(std::string_view name, const ComplexOperand& x, const AxesOptions& options)
      : name_(name), norm_(options.norm) {
    if (x.real().is_number()) fail("{}: needs a tensor, not a number", name);
    const Tensor& real = x.real().tensor();
    if (const auto& imag = x.imag()) {
      ir::check_complex(name, {real, imag->tensor()});
      parts_ = {ir::widened(imag->tensor())};
    }
    ir::check_floating(name, real);
    parts_.insert(parts_.begin(), ir::widened(real));
    type_ = real.type();
    choose_axes(options);
    if (ir::real_entries(real, axes_).defined())
      fail("{}: the axes {} of {} have the padded rows of a graph", name, axes_, type_.shape);
  }

  ComplexTensor complex(bool is_inverse) {
    transform_first(axes_.size(), is_inverse);
    return result();
  }

  ComplexTensor from_real() {
    const std::size_t last = axes_.size() - 1;
    const std::int64_t length = length_of(last, type_.shape[axes_[last]]);
    cut(axes_[last], length);
    parts_ = ir::fourier_along(
        axes_[last], parts_,
        {.length = length, .kept = length / 2 + 1, .scale = scale_for(length, false)});
    transform_first(last, false);
    return result();
  }

  Tensor to_real() {
    const std::size_t last = axes_.size() - 1;
    const std::int64_t axis = axes_[last], length = length_of(last, 2 * (type_.shape[axis] - 1));
    cut(axis, length / 2 + 1);
    transform_first(last, true);
    // Each entry counts for its mirror image too, unless it is its own.
    Shape along_axis = Shape::filled(type_.shape.size(), 1);
    along_axis[axis] = parts_[0].size(axis);
    const Tensor twice = reshape(2 * arange(along_axis[axis]), along_axis);
    const Tensor shares = where(logical_or(twice == 0, twice == length), 0.5, 1);
    parts_[0] *= shares.to(parts_[0].dtype()).to(type_.device);
    const ir::Fourier settings{length, length, /*is_inverse=*/true, /*gives_real=*/true,
                               2 * scale_for(length, true)};
    return ir::fourier_along(axis, parts_, settings)[0].to(type_.dtype);
  }

 private:
  void choose_axes(const AxesOptions& options) {
    const Shape& shape = type_.shape;
    lengths_ = options.lengths;
    axes_ = ir::check_axes(name_, options.axes, shape);
    if (axes_.empty() && lengths_.size() <= shape.size()) {
      axes_ = identity_order(shape.size());
      if (!lengths_.empty()) axes_ = axes_.range(shape.size() - lengths_.size(), shape.size());
    }
    if (lengths_.empty()) lengths_ = Shape::filled(axes_.size(), -1);
    if (lengths_.size() != axes_.size())
      fail("{}: the lengths {} do not fit the axes {} of {}", name_, lengths_, axes_, shape);
    if (axes_.empty()) fail("{}: shape {} has no axis to transform", name_, shape);
  }

  std::int64_t length_of(std::size_t position, std::int64_t usual) const {
    const std::int64_t length = lengths_[position] == -1 ? usual : lengths_[position];
    if (length < 1 || length > INT32_MAX) {
      fail("{}: the length must be from 1 to 2^31 - 1, but is {} for axis {} of {}", name_, length,
           axes_[position], type_.shape);
    }
    return length;
  }

  double scale_for(std::int64_t length, bool is_inverse) const {
    if (norm_ == Norm::ortho) return 1 / std::sqrt(length);
    return is_inverse == (norm_ == Norm::backward) ? 1.0 / length : 1;
  }

  void cut(std::int64_t axis, std::int64_t count) {
    for (Tensor& part : parts_) part = slice(part, axis, 0, count);
  }

  void transform_first(std::size_t count, bool is_inverse) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t length = length_of(i, type_.shape[axes_[i]]);
      cut(axes_[i], length);
      parts_ = ir::fourier_along(
          axes_[i], parts_,
          {length, length, is_inverse, /*gives_real=*/false, scale_for(length, is_inverse)});
    }
  }

  ComplexTensor result() const { return {parts_[0].to(type_.dtype), parts_[1].to(type_.dtype)}; }

  std::string_view name_;
  Norm norm_;
  TensorType type_;
  Tensors parts_;
  Shape axes_, lengths_;
};

AxesOptions on_one_axis(const Options& options) {
  return {{options.length.value_or(-1)}, options.axis, options.norm};
}

AxesOptions on_two_axes(AxesOptions options) {
  if (options.axes.empty()) options.axes = {-2, -1};
  return options;
}

/// Whole numbers of cycles over the signal, as frequencies.
Tensor frequencies(std::string_view name, std::int64_t length, bool is_real, double spacing,
                   DType dtype, Device device) {
  if (length < 1) fail("{}: the length must be at least 1, not {}", name, length);
  if (spacing == 0 || !std::isfinite(spacing))
    fail("{}: the spacing must be finite and not 0, but is {}", name, spacing);
  if (!is_floating(dtype)) fail("{}: needs a floating-point dtype, not {}", name, dtype);
  Tensor cycles = arange(is_real ? length / 2 + 1 : length, DType::float64);
  if (!is_real) cycles = where(2 * cycles < length, cycles, cycles - length);
  return (cycles / length / spacing).to(dtype).to(device);
}

Tensor shifted(std::string_view name, Tensor x, const Axes& axes, std::int64_t direction) {
  for (const std::int64_t axis :
       axes.empty() ? identity_order(x.rank()) : ir::check_axes(name, axes, x.shape())) {
    x = roll(x, direction * (x.size(axis) / 2), axis);
  }
  return x;
}

}  // namespace

ComplexTensor fft(const ComplexOperand& x, const Options& options) {
  return Transformation("fft", x, on_one_axis(options)).complex(/*is_inverse=*/false);
}
ComplexTensor ifft(const ComplexOperand& x, const Options& options) {
  return Transformation("ifft", x, on_one_axis(options)).complex(/*is_inverse=*/true);
}
ComplexTensor rfft(const Tensor& x, const Options& options) {
  return Transformation("rfft", x, on_one_axis(options)).from_real();
}
Tensor irfft(const ComplexOperand& x, const Options& options) {
  return Transformation("irfft", x, on_one_axis(options)).to_real();
}

ComplexTensor fftn(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("fftn", x, options).complex(/*is_inverse=*/false);
}
ComplexTensor ifftn(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("ifftn", x, options).complex(/*is_inverse=*/true);
}
ComplexTensor rfftn(const Tensor& x, const AxesOptions& options) {
  return Transformation("rfftn", x, options).from_real();
}
Tensor irfftn(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("irfftn", x, options).to_real();
}

ComplexTensor fft2(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("fft2", x, on_two_axes(options)).complex(/*is_inverse=*/false);
}
ComplexTensor ifft2(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("ifft2", x, on_two_axes(options)).complex(/*is_inverse=*/true);
}
ComplexTensor rfft2(const Tensor& x, const AxesOptions& options) {
  return Transformation("rfft2", x, on_two_axes(options)).from_real();
}
Tensor irfft2(const ComplexOperand& x, const AxesOptions& options) {
  return Transformation("irfft2", x, on_two_axes(options)).to_real();
}

Tensor fftfreq(std::int64_t length, double spacing, DType dtype, Device device) {
  return frequencies("fftfreq", length, /*is_real=*/false, spacing, dtype, device);
}
Tensor rfftfreq(std::int64_t length, double spacing, DType dtype, Device device) {
  return frequencies("rfftfreq", length, /*is_real=*/true, spacing, dtype, device);
}

Tensor fftshift(const Tensor& x, const Axes& axes) { return shifted("fftshift", x, axes, 1); }
Tensor ifftshift(const Tensor& x, const Axes& axes) { return shifted("ifftshift", x, axes, -1); }

ComplexTensor fftshift(const ComplexTensor& x, const Axes& axes) {
  ir::check_complex("fftshift", x);
  return {fftshift(x.real, axes), fftshift(x.imag, axes)};
}
ComplexTensor ifftshift(const ComplexTensor& x, const Axes& axes) {
  ir::check_complex("ifftshift", x);
  return {ifftshift(x.real, axes), ifftshift(x.imag, axes)};
}

}  // namespace glia::fft
