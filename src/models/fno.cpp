#include <glia/fft.hpp>
#include <glia/models.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/functions.hpp>
#include <glia/nn/linear.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/checks.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"
#include "ops/dtypes.hpp"
#include "ops/fourier.hpp"

#include <algorithm>
#include <cmath>

namespace glia::nn {
namespace {

using Integer = std::int64_t;

Spec spectral_spec(const char* type, Integer in, Integer out, const Axes& modes) {
  Spec spec(type);
  return spec.at_least("in", in)
      .at_least("out", out)
      .require(!modes.empty() && modes.size() <= 3, "modes",
               fmt::format("needs a number for each of 1 to 3 axes of space, not {}", modes))
      .each_at_least("modes", modes, 1);
}

void require_field(const Tensor& x, Integer channels, Integer rank) {
  if (x.rank() == rank && x.size(1) == channels && x.shape().range(2, rank).numel() > 0) return;
  fail("the input must be [batch, {}] and {} axes of space that have points, not {}{}", channels,
       rank - 2, x.shape(),
       x.rank() == rank ? "" : "; `modes` has one number for each axis of space");
}

/// As `x`, but with `count` entries along the axis.
Tensor zeros_along(const Tensor& x, Integer axis, Integer count) {
  Shape shape = x.shape();
  shape[axis] = count;
  return broadcast_to(scalar(0, x.dtype(), x.device()), shape);
}

/// A spectrum with `count` entries along an axis: it loses its highest frequencies, or gains zeros.
ComplexTensor resized_spectrum(const ComplexTensor& z, Integer axis, Integer count) {
  const Integer size = z.size(axis), shared = std::min(size, count);
  // An export serves all sizes, so it works out the frequencies itself.
  if (ir::Trace::is_literal()) {
    const Tensor i = arange(count, DType::int64, z.real.device());
    const Tensor frequency = where(2 * i < count, i, i - count);
    const Tensor is_given = logical_and(2 * frequency >= -size, 2 * frequency < size);
    return z.map([&](const Tensor& part) {
      return where(along(is_given, axis, part.rank()),
                   index_select(part, axis, mod(frequency, size)), 0);
    });
  }
  if (size == count) return z;
  return z.map([&](const Tensor& part) {
    const auto pieces = split(part, {shared - shared / 2, size - shared, shared / 2}, axis);
    return concat({pieces[0], zeros_along(part, axis, count - shared), pieces[2]}, axis);
  });
}

/// Of [batch, space..., channels].
Tensor with_coordinates(const Tensor& x) {
  std::vector<Tensor> channels{x};
  Shape shape = x.shape();
  shape.back() = 1;
  for (Integer axis = 1; axis < x.rank() - 1; ++axis) {
    const Tensor places = arange(x.size(axis), DType::float64) / x.size(axis);
    channels.push_back(
        broadcast_to(along(places.to(x.dtype()).to(x.device()), axis, x.rank()), shape));
  }
  return concat(channels, -1);
}

Config fno_config(Integer in, Integer out, const Axes& modes, const FNOOptions& options) {
  return spectral_spec("fno", in, out, modes)
      .at_least("width", options.width)
      .require(options.width <= INT32_MAX, "width", "is too large")
      .at_least("depth", options.depth)
      .set("coordinates", options.coordinates)
      .fraction("padding", options.padding);
}

}  // namespace

SpectralConv::SpectralConv(Integer in, Integer out, const Axes& modes,
                           const SpectralConvOptions& options)
    : Layer(spectral_spec("spectral_conv", in, out, modes).set("bias", options.bias)) {
  Shape shape = modes;
  shape.back() = shape.back() / 2 + 1;
  shape.push_back(in);
  shape.push_back(out);
  // Glorot's variance, shared between the two parts.
  const double deviation = 1 / std::sqrt(static_cast<double>(in) + static_cast<double>(out));
  weight_real = Parameter(normal_weights(shape) * deviation);
  weight_imag = Parameter(normal_weights(shape) * deviation);
  if (options.bias) bias = Parameter(zeros({out}));
}

Tensor SpectralConv::forward(const Tensor& x) const {
  ComplexTensor weight{weight_real, weight_imag};
  const Integer last = weight.real.rank() - 2;
  require_field(x, weight.size(-2), last + 2);
  ir::check_same_dtype("spectral_conv", x, weight.real);
  const Shape space = x.shape().range(2, x.rank());

  // With the channels last, each axis is cut to its modes before the next one is transformed.
  // An export cuts to the weight's sizes, which are the same for all grids.
  const bool is_export = ir::Trace::is_literal();
  const Integer length = space.back(), half = length / 2 + 1, modes = weight.size(last - 1);
  const auto parts = ir::fourier_along(last, {move_axis(ir::widened(x), 1, -1)},
                                       {length, is_export ? half : std::min(modes, half)});
  ComplexTensor z{slice(parts[0], last, 0, modes), slice(parts[1], last, 0, modes)};
  weight = weight.map([&](const Tensor& w) { return slice(ir::widened(w), last - 1, 0, half); });
  for (Integer axis = last - 1; axis > 0; --axis) {
    if (!is_export && space[axis - 1] < weight.size(axis - 1))
      weight = resized_spectrum(weight, axis - 1, space[axis - 1]);
    z = resized_spectrum(fft::fft(z, {.axis = axis}), axis, weight.size(axis - 1));
  }

  z = matmul(z.map([](const Tensor& part) { return move_axis(part, 0, -2); }), weight);
  z = z.map([](const Tensor& part) { return ir::contiguous(move_axis(part, -2, 0)); });

  for (Integer axis = 1; axis < last; ++axis)
    z = fft::ifft(resized_spectrum(z, axis, space[axis - 1]), {.axis = axis});
  Tensor y = fft::irfft(z, {.length = length, .axis = last});
  if (bias.defined()) y += ir::widened(bias);
  return move_axis(y.to(x.dtype()), -1, 1);
}

void SpectralConv::members(Members& members) {
  members.add("weight_real", weight_real);
  members.add("weight_imag", weight_imag);
  members.add("bias", bias);
}

void SpectralConv::declare(Traits& traits) const {
  traits.inputs = {{.rank = std::ssize(weight_real.shape())}};
}

FNO::FNO(Integer in, Integer out, const Axes& modes, const FNOOptions& options)
    : Layer(fno_config(in, out, modes, options)), in_(in), options_(options) {
  const Integer width = options.width, coordinates = options.coordinates ? std::ssize(modes) : 0;
  lifting_ = mlp({in + coordinates, 2 * width, width}, GELU());
  for (Integer i = 0; i < options.depth; ++i) {
    convs_.push_back(SpectralConv(width, width, modes));
    skips_.push_back(Linear(width, width, {.bias = false}));
    mlps_.push_back(mlp({width, (width + 1) / 2, width}, GELU()));
    gates_.push_back(ScaleShift(width, {.shift = false}));
  }
  projection_ = mlp({width, 2 * width, out}, GELU());
}

Tensor FNO::forward(const Tensor& x) const {
  require_field(x, in_, convs_[0].traits().inputs[0].rank);
  Tensor hidden = move_axis(x, 1, -1);
  hidden = lifting_(options_.coordinates ? with_coordinates(hidden) : hidden);
  const Integer padded_axes = options_.padding > 0 ? x.rank() - 2 : 0;
  for (Integer axis = 1; axis <= padded_axes; ++axis) {
    // Halves go up, also where the product falls just short of one, as 0.35 * 90 does.
    const Integer margin = std::llround(options_.padding * hidden.size(axis) * (1 + 1e-15));
    hidden = concat({hidden, zeros_along(hidden, axis, margin)}, axis);
  }
  for (std::size_t i = 0; i < convs_.size(); ++i) {
    const auto activate = [&](const Tensor& y) { return i + 1 < convs_.size() ? gelu(y) : y; };
    const Tensor waves = move_axis(convs_[i](move_axis(hidden, -1, 1)), 1, -1);
    hidden = activate(mlps_[i](activate(skips_[i](hidden) + waves)) + gates_[i](hidden));
  }
  for (Integer axis = 1; axis <= padded_axes; ++axis)
    hidden = slice(hidden, axis, 0, x.size(axis + 1));
  return move_axis(projection_(hidden), -1, 1);
}

void FNO::members(Members& members) {
  members.add("lifting", lifting_);
  members.add("convs", convs_);
  members.add("skips", skips_);
  members.add("mlps", mlps_);
  members.add("gates", gates_);
  members.add("projection", projection_);
}

void FNO::declare(Traits& traits) const { traits.inputs = convs_[0].traits().inputs; }

std::vector<ModuleType> fno_types() {
  return {{"spectral_conv",
           {"in", "out", "modes", "bias"},
           [](const Blueprint& b) {
             return SpectralConv(b.input_size("in", 1), b.get<Integer>("out"), b.get<Axes>("modes"),
                                 {b.get("bias", true)});
           }},
          {"fno",
           {"in", "out", "modes", "width", "depth", "coordinates", "padding"},
           [](const Blueprint& b) {
             const FNOOptions d;
             return FNO(b.input_size("in", 1), b.get<Integer>("out"), b.get<Axes>("modes"),
                        {b.get("width", d.width), b.get("depth", d.depth),
                         b.get("coordinates", d.coordinates), b.get("padding", d.padding)});
           }}};
}

}  // namespace glia::nn
