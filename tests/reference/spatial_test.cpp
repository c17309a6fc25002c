#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

template <PadMode mode>
Tensor padded_conv(X x, X w) {
  return conv(x, w, {}, {.padding = {1, 2}, .padding_mode = mode});
}

constexpr InterpolateOptions linearly{.mode = Interpolation::linear};
constexpr InterpolateOptions by_corners{.mode = Interpolation::linear, .align_corners = true};

const FunctionTable spatial = {
    {"conv1d", [](X x, X w, X b) { return conv(x, w, b); }},
    {"conv1d.options",
     [](X x, X w) { return conv(x, w, {}, {.stride = 2, .padding = 3, .dilation = 2}); }},
    {"conv1d.wide", [](X x, X w, X b) { return conv(x, w, b); }},
    {"conv1d.same_even", [](X x, X w) { return conv(x, w, {}, {.same = true}); }},
    {"conv1d.same_strided", [](X x, X w) { return conv(x, w, {}, {.stride = 2, .same = true}); }},
    {"conv2d", [](X x, X w, X b) { return conv(x, w, b, {.padding = 1}); }},
    {"conv2d.options",
     [](X x, X w) {
       return conv(x, w, {}, {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 3}});
     }},
    {"conv2d.stride_remainder", [](X x, X w) { return conv(x, w, {}, {.stride = 3}); }},
    {"conv2d.groups", [](X x, X w) { return conv(x, w, {}, {.groups = 2}); }},
    {"conv2d.depthwise", [](X x, X w, X b) { return conv(x, w, b, {.groups = 2}); }},
    {"conv2d.same_dilated", [](X x, X w) { return conv(x, w, {}, {.dilation = 2, .same = true}); }},
    {"conv2d.circular", padded_conv<PadMode::circular>},
    {"conv2d.reflect", padded_conv<PadMode::reflect>},
    {"conv2d.replicate", padded_conv<PadMode::replicate>},
    {"conv2d.same_circular",
     [](X x, X w) { return conv(x, w, {}, {.same = true, .padding_mode = PadMode::circular}); }},
    {"conv3d", [](X x, X w, X b) { return conv(x, w, b); }},
    {"conv3d.options",
     [](X x, X w) {
       return conv(x, w, {},
                   {.stride = {1, 2, 2}, .padding = {0, 1, 1}, .dilation = {2, 1, 1}, .groups = 2});
     }},

    {"conv_transpose1d", [](X x, X w, X b) { return conv_transpose(x, w, b); }},
    {"conv_transpose2d", [](X x, X w) { return conv_transpose(x, w, {}, {.stride = 2}); }},
    {"conv_transpose2d.options",
     [](X x, X w) {
       return conv_transpose(
           x, w, {},
           {.stride = {3, 2}, .padding = {1, 2}, .output_padding = {2, 0}, .dilation = {1, 2}});
     }},
    {"conv_transpose2d.groups",
     [](X x, X w, X b) { return conv_transpose(x, w, b, {.groups = 2}); }},
    {"conv_transpose3d",
     [](X x, X w) {
       return conv_transpose(x, w, {}, {.stride = 2, .padding = 1, .output_padding = 1});
     }},

    {"max_pool1d", [](X x) { return max_pool(x, 3, {.stride = 2}); }},
    {"max_pool2d", [](X x) { return max_pool(x, 2); }},
    {"max_pool2d.options",
     [](X x) {
       return max_pool(x, {3, 2}, {.stride = {2, 1}, .padding = 1});
     }},
    {"max_pool2d.ties", [](X x) { return max_pool(x, 3, {.stride = 1}); }},
    {"max_pool3d",
     [](X x) {
       return max_pool(x, {1, 2, 3});
     }},
    {"avg_pool1d", [](X x) { return avg_pool(x, 3, {.stride = 2}); }},
    {"avg_pool2d", [](X x) { return avg_pool(x, 2); }},
    {"avg_pool2d.options",
     [](X x) {
       return avg_pool(x, {3, 2}, {.stride = {2, 1}, .padding = 1});
     }},
    {"avg_pool2d.exclude_pad",
     [](X x) { return avg_pool(x, 3, {.stride = 2, .padding = 1, .count_include_pad = false}); }},
    {"avg_pool3d",
     [](X x) {
       return avg_pool(x, {1, 2, 3});
     }},

    {"interpolate1d", [](X x) { return interpolate(x, 7); }},
    {"interpolate2d",
     [](X x) {
       return interpolate(x, {6, 3});
     }},
    {"interpolate3d", [](X x) { return interpolate(x, 4); }},
    {"interpolate1d.linear", [](X x) { return interpolate(x, 7, linearly); }},
    {"interpolate2d.linear",
     [](X x) {
       return interpolate(x, {6, 3}, linearly);
     }},
    {"interpolate3d.linear", [](X x) { return interpolate(x, 4, linearly); }},
    {"interpolate2d.align_corners",
     [](X x) {
       return interpolate(x, {7, 1}, by_corners);
     }},
};

const bool has_spatial = register_table("spatial", spatial, check_function);

}  // namespace
}  // namespace glia::test
