#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

template <Interpolation mode, bool align_corners, bool antialias>
Tensor resized_picture(X x) {
  return interpolate(x, {7, 3}, {mode, align_corners, antialias});
}

Tensors sampled_in_each_way(X x, X grid) {
  Tensors results;
  for (const auto mode : {Interpolation::nearest, Interpolation::linear, Interpolation::cubic}) {
    for (const auto padding : {GridPadding::zeros, GridPadding::border, GridPadding::reflection})
      results.push_back(grid_sample(x, grid, {mode, padding}));
  }
  return results;
}

const FunctionTable arrays = {
    {"sort.ties",
     [](X x) {
       return Tensors{sort(x, 0, true), argsort(x, 0, true)};
     }},
    {"topk.smallest",
     [](X x) {
       const TopK least = topk(x, 2, -1, false);
       return Tensors{least.values, least.indices};
     }},
    {"searchsorted",
     [](X a, X v) {
       return Tensors{searchsorted(sort(a), v), searchsorted(sort(a), v, true)};
     }},

    {"cumsum", [](X x) { return cumsum(x, 1); }},
    {"cumprod.zeros", [](X x) { return cumprod(x, 1); }},
    {"prod.zeros", [](X x) { return prod(x, 1); }},
    {"any_and_all",
     [](X x) {
       return Tensors{any(x, 1), all(x, 1)};
     }},
    {"segment_max", [](X x, X segments) { return segment_max(x, segments, 4); }},
    {"segment_min", [](X x, X segments) { return segment_min(x, segments, 4); }},
    {"segment_prod", [](X x, X segments) { return segment_prod(x, segments, 4); }},
    {"segment_softmax", [](X x, X segments) { return segment_softmax(x, segments, 4); }},
    {"scatter_max", [](X x, X places, X values) { return scatter_max(x, 0, places, values); }},
    {"scatter_min", [](X x, X places, X values) { return scatter_min(x, 0, places, values); }},
    {"scatter_prod", [](X x, X places, X values) { return scatter_prod(x, 0, places, values); }},

    {"roll_and_tile",
     [](X x) {
       return Tensors{roll(x, 4, 1), tile(x, {2}), tile(x, {2, 1, 1})};
     }},
    {"triangles",
     [](X x) {
       return Tensors{tril(x, -1), triu(x, 1)};
     }},
    {"diagonals",
     [](X x) {
       return Tensors{diagonal(x, -1), diag_embed(x[0], 1)};
     }},
    {"atan2",
     [](X y, X x) {
       const Tensors grid = meshgrid({y, x});
       return atan2(grid[0], grid[1]);
     }},
    {"cross", [](X a, X b) { return cross(a, b, 0); }},
    {"sobol", [](X x) { return x + sobol(3, 64, 0xAAA, x.dtype(), x.device()); }},
    {"einsum.chain",
     [](X a, X b, X c) {
       return einsum("bij,Ajk,k", {a, b, c});
     }},
    {"einsum.diagonal",
     [](X a, X b) {
       return einsum("iji,...j->i...", {a, b});
     }},
    {"einsum.broadcast",
     [](X a, X b) {
       return einsum("...ij,...j->i", {a, b});
     }},

    {"grid_sample", [](X x, X grid) { return grid_sample(x, grid); }},
    {"grid_sample.cubic",
     [](X x, X grid) {
       return grid_sample(x, grid, {Interpolation::cubic, GridPadding::border});
     }},
    {"grid_sample3d.reflection",
     [](X x, X grid) {
       return grid_sample(x, grid,
                          {.padding_mode = GridPadding::reflection, .align_corners = true});
     }},
    {"grid_sample.values", sampled_in_each_way},
    {"affine_grid",
     [](X theta) {
       const Shape shape{2, 1, 2, 3};
       return Tensors{affine_grid(theta, shape), affine_grid(theta, shape, true)};
     }},
    {"interpolate.cubic", resized_picture<Interpolation::cubic, false, false>},
    {"interpolate.cubic_corners", resized_picture<Interpolation::cubic, true, false>},
    {"interpolate.linear_antialias", resized_picture<Interpolation::linear, false, true>},
    {"interpolate.cubic_antialias", resized_picture<Interpolation::cubic, false, true>},
};

const bool has_arrays = register_table("arrays", arrays, check_function);

}  // namespace
}  // namespace glia::test
