// Making, shaping, indexing, reducing and sorting.
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "dispatch/rows.hpp"

#include <numeric>

namespace glia::dispatch {
namespace {

Axes all_unless(const std::optional<Axes>& axes, const Tensor& x) {
  Axes all = Shape::filled(x.rank(), 0);
  std::iota(all.begin(), all.end(), 0);
  return axes.value_or(all);
}

template <Tensor (*Reduce)(const Tensor&, const Axes&, bool)>
Tensor reduction(const Tensor& x, const std::optional<Axes>& axes, bool keep_dims) {
  return Reduce(x, all_unless(axes, x), keep_dims);
}

template <Tensor (Generator::*Draw)(const Shape&, double, DType) const>
Tensor initial_weights(const Shape& shape, double gain, DType dtype) {
  return (default_generator().*Draw)(shape, gain, dtype);
}

}  // namespace

Operations array_operations() {
  return {
      // clang-format off
      GLIA_ROW(full_like), GLIA_ROW(meshgrid),
      GLIA_ROW(rand), GLIA_ROW(randn), GLIA_ROW(randint), GLIA_ROW(randperm), GLIA_ROW(multinomial),
      GLIA_ROW(reshape), GLIA_ROW(flatten), GLIA_ROW(unflatten), GLIA_ROW(squeeze),
      GLIA_ROW(unsqueeze), GLIA_ROW(permute), GLIA_ROW(transpose), GLIA_ROW(move_axis),
      GLIA_ROW(broadcast_to), GLIA_ROW(slice), GLIA_ROW(select), GLIA_ROW(flip), GLIA_ROW(roll),
      GLIA_ROW(tile), GLIA_ROW(split), GLIA_ROW(chunk), GLIA_ROW(unbind), GLIA_ROW(concat),
      GLIA_ROW(stack), GLIA_ROW(insert), GLIA_ROW(update_slice), GLIA_ROW(tril), GLIA_ROW(triu),
      GLIA_ROW(diagonal), GLIA_ROW(diag_embed), GLIA_ROW(diag), GLIA_ROW(to_flat),
      GLIA_ROW(from_flat),
      GLIA_ROW(index_select), GLIA_ROW(index_add), GLIA_ROW(index_copy), GLIA_ROW(segment_sum),
      GLIA_ROW(segment_max), GLIA_ROW(segment_min), GLIA_ROW(segment_prod),
      GLIA_ROW(segment_softmax), GLIA_ROW(gather), GLIA_ROW(scatter_add), GLIA_ROW(scatter_max),
      GLIA_ROW(scatter_min), GLIA_ROW(scatter_prod), GLIA_ROW(scatter), GLIA_ROW(one_hot),
      GLIA_ROW(cumsum), GLIA_ROW(cumprod), GLIA_ROW(unstandardize),
      GLIA_ROW(sort), GLIA_ROW(argsort), GLIA_ROW(searchsorted),
      row("sum", reduction<sum>), row("mean", reduction<mean>), row("min", reduction<min>),
      row("max", reduction<max>), row("argmin", reduction<argmin>), row("prod", reduction<prod>),
      row("argmax", reduction<argmax>), row("norm", reduction<norm>), row("any", reduction<any>),
      row("all", reduction<all>), row("logsumexp", reduction<logsumexp>),
      row("glorot_uniform", initial_weights<&Generator::glorot_uniform>),
      row("glorot_normal", initial_weights<&Generator::glorot_normal>),
      row("kaiming_uniform", initial_weights<&Generator::kaiming_uniform>),
      row("kaiming_normal", initial_weights<&Generator::kaiming_normal>),
      // clang-format on
      // These make their results on the CPU.
      row(
          "full",
          +[](const Shape& shape, Scalar value, DType dtype) { return full(shape, value, dtype); }),
      row(
          "arange", +[](Scalar stop, DType dtype) { return arange(stop, dtype); }),
      row(
          "linspace", +[](double first, double last, Scalar count,
                          DType dtype) { return linspace(first, last, count, dtype); }),
      row(
          "eye", +[](Integer size, DType dtype) { return eye(size, dtype); }),
      row(
          "sobol", +[](Integer count, Integer dimensions, Integer first,
                       DType dtype) { return sobol(count, dimensions, first, dtype); }),
      row(
          "pad",
          +[](const Tensor& x, AxisIndex axis, Integer before, Integer after, const Given& mode,
              Scalar value) { return pad(x, axis, before, after, pad_mode(mode), value); }),
      row(
          "variance",
          +[](const Tensor& x, const std::optional<Axes>& axes, bool keep_dims,
              Integer correction) {
            return variance(x, all_unless(axes, x), keep_dims, correction);
          }),
      row(
          "standardize",
          +[](const Tensor& x, const Axes& axes) {
            const Standardized result = standardize(x, axes);
            return Tensors{result.values, result.mean, result.deviation};
          }),
      row(
          "topk",
          +[](const Tensor& x, Integer count, AxisIndex axis, bool largest) {
            const TopK top = topk(x, count, axis, largest);
            return Tensors{top.values, top.indices};
          }),
  };
}

PadMode pad_mode(const Given& name) {
  return name.among<PadMode>({"constant", "circular", "reflect", "replicate"});
}

}  // namespace glia::dispatch
