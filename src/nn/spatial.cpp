#include <glia/nn/spatial.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"

#include <algorithm>

namespace glia::nn {
namespace {

using Integer = std::int64_t;

std::string conv_name(int dimensions, bool transposed) {
  return fmt::format("{}{}d", transposed ? "conv_transpose" : "conv", dimensions);
}

std::string pool_name(int dimensions, Pool::Kind kind) {
  return fmt::format("{}{}d", kind == Pool::Kind::max ? "max_pool" : "avg_pool", dimensions);
}

/// The values of a checked option, one per axis.
Shape per_axis(const Axes& values, std::size_t dimensions) {
  return values.size() == 1 ? Shape::filled(dimensions, values[0]) : Shape(values);
}

bool all_zero(const Axes& values) { return values == Shape::filled(values.size(), 0); }

void require_space(const Tensor& x, Integer dimensions) {
  if (x.rank() == dimensions + 2) return;
  fail("the input must have {} axes (batch, channels and {} of space), not {}", dimensions + 2,
       dimensions, x.shape());
}

Config conv_config(int dimensions, bool transposed, Integer in, Integer out,
                   const Axes& kernel_size, const ConvLayerOptions& options) {
  Spec spec(conv_name(dimensions, transposed));
  spec.at_least("in", in)
      .at_least("out", out)
      .each_at_least("kernel_size", kernel_size, 1, dimensions)
      .each_at_least("stride", options.stride, 1, dimensions)
      .each_at_least("padding", options.padding, 0, dimensions)
      .each_at_least("dilation", options.dilation, 1, dimensions)
      .at_least("groups", options.groups)
      .divides("groups", "in")
      .divides("groups", "out")
      .set("bias", options.bias);
  if (transposed) {
    spec.each_at_least("output_padding", options.output_padding, 0, dimensions);
    const Shape extra = per_axis(options.output_padding, dimensions);
    const Shape stride = per_axis(options.stride, dimensions);
    const Shape dilation = per_axis(options.dilation, dimensions);
    for (int axis = 0; axis < dimensions; ++axis) {
      spec.require(extra[axis] < std::max(stride[axis], dilation[axis]), "output_padding",
                   fmt::format("must be below the stride {} or the dilation {}, not {}", stride,
                               dilation, extra));
    }
    return spec.require(!options.same, "padding", "cannot be \"same\" when transposed")
        .require(options.padding_mode == PadMode::constant, "padding_mode",
                 "must be zeros when transposed");
  }
  if (options.same) {
    spec.require(all_zero(options.padding), "padding", "cannot be both given and \"same\"")
        .set("padding", "same");
  }
  return spec.one_of("padding_mode", padding_modes(), options.padding_mode)
      .require(all_zero(options.output_padding), "output_padding",
               "is for transposed convolutions only");
}

ConvLayerOptions read_conv_options(const Config& config) {
  ConvLayerOptions options{
      .stride = config.get<Axes>("stride", 1),
      .output_padding = config.get<Axes>("output_padding", 0),
      .dilation = config.get<Axes>("dilation", 1),
      .groups = config.get<Integer>("groups", 1),
      .bias = config.get("bias", true),
      .padding_mode = get_choice(config, "padding_mode", padding_modes(), PadMode::constant)};
  if (config.contains("padding") && config["padding"].kind() == Config::Kind::text) {
    options.same = config["padding"].choice({"valid", "same"}) == 1;
  } else {
    options.padding = config.get<Axes>("padding", 0);
  }
  return options;
}

template <int Dimensions, bool Transposed>
ModuleType conv_type() {
  return {conv_name(Dimensions, Transposed),
          {"in", "out", "kernel_size", "stride", "padding", "dilation", "groups", "bias",
           Transposed ? "output_padding" : "padding_mode"},
          [](const Blueprint& b) {
            return ConvolutionOf<Dimensions, Transposed>(
                b.input_size("in", 1), b.get<Integer>("out"), b.get<Axes>("kernel_size"),
                read_conv_options(b));
          }};
}

Config pool_config(int dimensions, Pool::Kind kind, const Axes& kernel_size,
                   const PoolOptions& options) {
  Spec spec(pool_name(dimensions, kind));
  spec.each_at_least("kernel_size", kernel_size, 1, dimensions)
      .each_at_least("stride", options.stride.empty() ? kernel_size : options.stride, 1, dimensions)
      .each_at_least("padding", options.padding, 0, dimensions);
  const Shape window = per_axis(kernel_size, dimensions);
  const Shape padding = per_axis(options.padding, dimensions);
  for (int axis = 0; axis < dimensions; ++axis) {
    spec.require(padding[axis] <= window[axis] / 2, "padding",
                 fmt::format("must be at most half of the kernel {}, not {}", window, padding));
  }
  if (kind == Pool::Kind::average) return spec.set("count_include_pad", options.count_include_pad);
  return spec.require(options.count_include_pad, "count_include_pad",
                      "is for average pooling only");
}

PoolOptions read_pool_options(const Config& config) {
  return {config.get<Axes>("stride", {}), config.get<Axes>("padding", 0),
          config.get("count_include_pad", true)};
}

template <int Dimensions, Pool::Kind Which>
ModuleType pool_type() {
  std::vector<std::string> keys{"kernel_size", "stride", "padding"};
  if (Which == Pool::Kind::average) keys.emplace_back("count_include_pad");
  return {pool_name(Dimensions, Which), keys, [](const Blueprint& b) {
            return PoolOf<Dimensions, Which>(b.get<Axes>("kernel_size"), read_pool_options(b));
          }};
}

template <int Dimensions>
void add_types(std::vector<ModuleType>& types) {
  types.push_back(conv_type<Dimensions, false>());
  types.push_back(conv_type<Dimensions, true>());
  types.push_back(pool_type<Dimensions, Pool::Kind::max>());
  types.push_back(pool_type<Dimensions, Pool::Kind::average>());
}

Tensor upsample(const Tensor& x, const Axes& factors, const InterpolateOptions& options) {
  if (factors.size() > 1) require_space(x, std::ssize(factors));
  if (x.rank() < 3) fail("the input {} has no axis of space", x.shape());
  Shape size = per_axis(factors, x.rank() - 2);
  for (std::size_t axis = 0; axis < size.size(); ++axis) size[axis] *= x.shape()[axis + 2];
  return interpolate(x, size, options);
}

Config upsample_config(const Axes& scale_factor, const InterpolateOptions& options) {
  const bool blends = options.mode != Interpolation::nearest;
  Spec spec("upsample");
  spec.each_at_least("scale_factor", scale_factor, 1)
      .one_of("mode", {"nearest", "linear", "cubic"}, options.mode)
      .set("align_corners", options.align_corners)
      .require(blends || !options.align_corners, "align_corners",
               "is for linear and cubic interpolation only");
  // Without the key, a config is as it was in the checkpoints of earlier releases.
  if (!options.antialias) return spec;
  return spec.set("antialias", true)
      .require(blends && !options.align_corners, "antialias",
               "is for linear and cubic interpolation without align_corners");
}

Upsample make_upsample(const Blueprint& b) {
  // PyTorch's names depend on the number of axes.
  constexpr std::array modes{Interpolation::nearest, Interpolation::linear, Interpolation::linear,
                             Interpolation::linear,  Interpolation::cubic,  Interpolation::cubic};
  const std::size_t mode =
      b.contains("mode")
          ? b["mode"].choice({"nearest", "linear", "bilinear", "trilinear", "cubic", "bicubic"})
          : 0;
  return Upsample(b.get<Axes>("scale_factor"),
                  {modes.at(mode), b.get("align_corners", false), b.get("antialias", false)});
}

}  // namespace

std::vector<std::string> padding_modes() { return {"zeros", "circular", "reflect", "replicate"}; }

Convolution::Convolution(int dimensions, bool transposed, Integer in, Integer out,
                         const Axes& kernel_size, const ConvLayerOptions& options)
    : Layer(conv_config(dimensions, transposed, in, out, kernel_size, options)),
      transposed_(transposed),
      options_(options) {
  Shape shape = per_axis(kernel_size, dimensions);
  shape.insert(0, (transposed ? out : in) / options.groups);
  const Integer fan_in = shape.numel();
  shape.insert(0, transposed ? in : out);
  weight = uniform_parameter(shape, fan_in);
  if (options.bias) bias = uniform_parameter({out}, fan_in);
}

Tensor Convolution::forward(const Tensor& x) const {
  require_space(x, std::ssize(weight.shape()) - 2);
  const ConvLayerOptions& o = options_;
  if (transposed_) {
    return conv_transpose(x, weight, if_any(bias),
                          {o.stride, o.padding, o.output_padding, o.dilation, o.groups});
  }
  return conv(x, weight, if_any(bias),
              {o.stride, o.padding, o.dilation, o.groups, o.same, o.padding_mode});
}

void Convolution::declare(Traits& traits) const {
  traits.inputs = {{.rank = std::ssize(weight.shape())}};
}

void Convolution::members(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

Pool::Pool(int dimensions, Kind kind, const Axes& kernel_size, const PoolOptions& options)
    : Layer(
          [=](const Tensor& x) {
            require_space(x, dimensions);
            return (kind == Kind::max ? max_pool : avg_pool)(x, kernel_size, options);
          },
          pool_config(dimensions, kind, kernel_size, options)),
      dimensions_(dimensions) {}

void Pool::declare(Traits& traits) const { traits.inputs = {{.rank = dimensions_ + 2}}; }

Upsample::Upsample(const Axes& scale_factor, const InterpolateOptions& options)
    : Layer([=](const Tensor& x) { return upsample(x, scale_factor, options); },
            upsample_config(scale_factor, options)) {}

std::vector<ModuleType> spatial_types() {
  std::vector<ModuleType> types{
      {"upsample", {"scale_factor", "mode", "align_corners", "antialias"}, make_upsample}};
  add_types<1>(types);
  add_types<2>(types);
  add_types<3>(types);
  return types;
}

}  // namespace glia::nn
