// Products, convolutions, norms and losses.
#include <glia/nn/losses.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "dispatch/rows.hpp"
#include "nn/channel_norms.hpp"

namespace glia::dispatch {
namespace {

using Maybe = const OptionalTensor&;

Interpolation interpolation(const Given& name) {
  return name.among<Interpolation>({"nearest", "linear", "cubic"});
}

Reduction reduction_named(const Given& name) {
  return name.among<Reduction>({"mean", "sum", "none"});
}

template <auto Pool>
Tensor pooling(const Tensor& x, const Axes& kernel_size, const Axes& stride, const Axes& padding,
               bool count_include_pad) {
  return Pool(x, kernel_size, {stride, padding, count_include_pad});
}

/// `Extra` is what the loss takes between its target and its options.
template <auto Loss, class... Extra>
Tensor loss(const Tensor& prediction, const Tensor& target, const Extra&... extra,
            const Given& reduction, Maybe sample_weight, Maybe mask) {
  return Loss(prediction, target, extra..., {reduction_named(reduction), sample_weight, mask});
}

template <auto Loss, class... Extra>
Operation loss_row(std::string_view name) {
  Tensor (*const function)(const Tensor&, const Tensor&, const Extra&..., const Given&, Maybe,
                           Maybe) = loss<Loss, Extra...>;
  return row(name, function);
}

}  // namespace

Operations layer_operations() {
  return {
      GLIA_ROW(contract),
      GLIA_ROW(cross),
      GLIA_ROW(dropout),
      GLIA_ROW(affine_grid),
      row(
          "matmul", +[](const Tensor& a, const Tensor& b) { return matmul(a, b); }),
      row(
          "linear", +[](const Tensor& x, const Tensor& weight, Maybe bias,
                        AxisIndex axis) { return linear(x, weight, bias, axis); }),
      row(
          "einsum", +[](const std::string& equation,
                        const Tensors& operands) { return einsum(equation, operands); }),
      row(
          "scaled_dot_product_attention",
          +[](const Tensor& query, const Tensor& key, const Tensor& value, Maybe mask,
              bool is_causal, double dropout_p, std::optional<double> scale) {
            return scaled_dot_product_attention(query, key, value,
                                                {mask, is_causal, dropout_p, scale});
          }),

      row(
          "conv",
          +[](const Tensor& x, const Tensor& weight, Maybe bias, const Axes& stride,
              const Axes& padding, const Axes& dilation, Integer groups, bool same,
              const Given& padding_mode) {
            return conv(x, weight, bias,
                        {stride, padding, dilation, groups, same, pad_mode(padding_mode)});
          }),
      row(
          "conv_transpose",
          +[](const Tensor& x, const Tensor& weight, Maybe bias, const Axes& stride,
              const Axes& padding, const Axes& output_padding, const Axes& dilation,
              Integer groups) {
            return conv_transpose(x, weight, bias,
                                  {stride, padding, output_padding, dilation, groups});
          }),
      row("max_pool", pooling<max_pool>),
      row("avg_pool", pooling<avg_pool>),
      row(
          "interpolate",
          +[](const Tensor& x, const Axes& size, const Given& mode, bool align_corners,
              bool antialias) {
            return interpolate(x, size, {interpolation(mode), align_corners, antialias});
          }),
      row(
          "grid_sample",
          +[](const Tensor& x, const Tensor& grid, const Given& mode, const Given& padding_mode,
              bool align_corners) {
            return grid_sample(x, grid,
                               {interpolation(mode),
                                padding_mode.among<GridPadding>({"zeros", "border", "reflection"}),
                                align_corners});
          }),

      row(
          "layer_norm", +[](const Tensor& x, Maybe weight, Maybe bias, double eps,
                            Integer axes) { return layer_norm(x, weight, bias, eps, axes); }),
      row(
          "rms_norm", +[](const Tensor& x, Maybe weight, Maybe bias, std::optional<double> eps,
                          Integer axes) { return rms_norm(x, weight, bias, eps, axes); }),
      row(
          "group_norm",
          +[](const Tensor& x, Integer groups, Maybe weight, Maybe bias, double eps) {
            return nn::group_norm(x, groups, {weight, bias, eps});
          }),
      // It gives the result, and the running mean and variance as they are afterwards.
      row(
          "batch_norm",
          +[](const Tensor& x, Maybe running_mean, Maybe running_var, Maybe weight, Maybe bias,
              bool training, double momentum, double eps) {
            const auto [values, running, has_values] =
                nn::batch_norm(x, {running_mean, running_var}, {weight, bias, eps},
                               training ? std::optional(momentum) : std::nullopt);
            return running.mean.defined() ? Tensors{values, running.mean, running.variance}
                                          : Tensors{values};
          }),

      loss_row<mse_loss>("mse_loss"),
      loss_row<l1_loss>("l1_loss"),
      loss_row<huber_loss, double>("huber_loss"),
      loss_row<relative_l2_loss>("relative_l2_loss"),
      loss_row<quantile_loss, double>("quantile_loss"),
      loss_row<gaussian_nll_loss, Tensor>("gaussian_nll_loss"),
      loss_row<crps_loss, Tensor>("crps_loss"),
      loss_row<binary_cross_entropy>("binary_cross_entropy"),
      loss_row<binary_cross_entropy_with_logits>("binary_cross_entropy_with_logits"),
      row(
          "cross_entropy",
          +[](const Tensor& logits, const Tensor& target, Maybe weight, Integer ignore_index,
              double label_smoothing, Integer dim, const Given& reduction, Maybe sample_weight,
              Maybe mask) {
            return cross_entropy(logits, target,
                                 {weight, ignore_index, label_smoothing, dim,
                                  reduction_named(reduction), sample_weight, mask});
          }),
  };
}

}  // namespace glia::dispatch
