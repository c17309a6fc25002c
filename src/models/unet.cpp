#include <glia/models.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/functions.hpp>
#include <glia/nn/norms.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"

namespace glia::nn {
namespace {

using Integer = std::int64_t;

Config unet_config(Integer in, Integer out, const UNetOptions& options) {
  Spec spec("unet");
  spec.at_least("in", in)
      .at_least("out", out)
      .at_least("dimensions", options.dimensions)
      .require(options.dimensions <= 3, "dimensions",
               fmt::format("must be at most 3, not {}", options.dimensions))
      .at_least("width", options.width)
      .at_least("depth", options.depth, 0)
      .require(options.depth < 31 && options.width <= INT32_MAX >> options.depth, "depth",
               fmt::format("cannot double a width of {} {} times", options.width, options.depth))
      .at_least("norm_groups", options.norm_groups, 0)
      .one_of("padding_mode", padding_modes(), options.padding_mode);
  return options.norm_groups > 0 ? spec.divides("norm_groups", "width") : spec;
}

}  // namespace

UNet::UNet(Integer in, Integer out, const UNetOptions& options)
    : Layer(unet_config(in, out, options)) {
  const auto convolution = [&](const char* kind, Integer from, Integer to, Integer kernel_size,
                               Integer stride) {
    return Config{{"type", fmt::format("{}{}d", kind, options.dimensions)},
                  {"in", from},
                  {"out", to},
                  {"kernel_size", kernel_size},
                  {"stride", stride}};
  };
  const auto block = [&](Integer from, Integer to, Integer stride) {
    std::vector<Module> layers;
    for (Config conv :
         {convolution("conv", from, to, 3, stride), convolution("conv", to, to, 3, 1)}) {
      conv.set("padding", 1).set("padding_mode", config()["padding_mode"]);
      layers.push_back(make_module(conv));
      if (options.norm_groups > 0) layers.push_back(GroupNorm(options.norm_groups, to));
      layers.push_back(GELU());
    }
    return Sequential(layers);
  };
  encoders_.push_back(block(in, options.width, 1));
  for (Integer level = 0, width = options.width; level < options.depth; ++level, width *= 2) {
    encoders_.push_back(block(width, 2 * width, 2));
    upsamplers_.push_back(make_module(convolution("conv_transpose", 2 * width, width, 2, 2)));
    decoders_.push_back(block(2 * width, width, 1));
  }
  head_ = make_module(convolution("conv", options.width, out, 1, 1));
}

Tensor UNet::forward(const Tensor& x) const {
  std::vector<Tensor> levels;
  Tensor hidden = x;
  for (const Module& encoder : encoders_) levels.push_back(hidden = encoder(hidden));
  for (std::size_t level = decoders_.size(); level-- > 0;) {
    // A stride of 2 rounds an odd size up, so the way back has a point too many.
    hidden = upsamplers_[level](hidden);
    for (Integer axis = 2; axis < x.rank(); ++axis)
      hidden = slice(hidden, axis, 0, levels[level].size(axis));
    hidden = decoders_[level](concat({levels[level], hidden}, 1));
  }
  return head_(hidden);
}

void UNet::members(Members& members) {
  members.add("encoders", encoders_);
  members.add("upsamplers", upsamplers_);
  members.add("decoders", decoders_);
  members.add("head", head_);
}

void UNet::declare(Traits& traits) const { traits.inputs = head_.traits().inputs; }

std::vector<ModuleType> unet_types() {
  return {{"unet",
           {"in", "out", "dimensions", "width", "depth", "norm_groups", "padding_mode"},
           [](const Blueprint& b) {
             const UNetOptions d;
             return UNet(b.input_size("in", 1), b.get<Integer>("out"),
                         {b.get<Integer>("dimensions"), b.get("width", d.width),
                          b.get("depth", d.depth), b.get("norm_groups", d.norm_groups),
                          get_choice(b, "padding_mode", padding_modes(), d.padding_mode)});
           }}};
}

}  // namespace glia::nn
