#include "ops/attention.hpp"

#include <glia/autodiff.hpp>
#include <glia/context.hpp>
#include <glia/ops/attention.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/padding.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"
#include "ops/padded_rows.hpp"
#include "ops/random.hpp"

#include <cmath>

namespace glia {
namespace ir {
namespace {

Tensor weights_of(const Attention& settings, const Tensors& inputs) {
  Tensor scores = matmul(inputs[0], transpose(inputs[1])) * settings.scale;
  if (scores.numel() == 0) return scores;
  if (settings.has_mask) scores += inputs[Attention::mask];
  if (settings.is_causal) {
    const auto positions = [&](int axis) {
      return arange(scores.size(axis), DType::int64, scores.device());
    };
    scores = where(positions(-1) <= unsqueeze(positions(-2), 1), scores, -INFINITY);
  }
  const Tensor peak = max(detach(scores), -1, true);
  const Tensor is_blind = peak == -INFINITY;
  const Tensor weights = exp(scores - where(is_blind, 0, peak));
  return weights / where(is_blind, 1, sum(weights, -1, true));
}

Tensor dropped(const Attention& settings, const Tensors& inputs, const Tensor& x) {
  return settings.dropout_p == 0 ? x
                                 : dropout_from(inputs[settings.stream()], x, settings.dropout_p);
}

Tensors decompose_forward(const Attributes& attributes, const Tensors& inputs) {
  const auto& settings = attributes.as<Attention>();
  const PrecisionScope as_in_kernels(Precision::full);
  return {matmul(dropped(settings, inputs, weights_of(settings, inputs)), inputs[2])};
}

Tensors decompose_backward(const Attributes& attributes, const Tensors& inputs) {
  const auto& settings = attributes.as<Attention>();
  const PrecisionScope as_in_kernels(Precision::full);
  const Tensor& g = inputs.back();
  const Tensor weights = weights_of(settings, inputs);
  const Tensor by_weights = dropped(settings, inputs, matmul(g, transpose(inputs[2])));
  const Tensor by_scores =
      weights * (by_weights - sum(weights * by_weights, -1, true)) * settings.scale;
  return {matmul(by_scores, inputs[1]), matmul(transpose(by_scores), inputs[0]),
          matmul(transpose(dropped(settings, inputs, weights)), g)};
}

/// In the order of `x` in memory, so that heads which were split off merge again without a copy.
Access laid_out_as(const Tensor& x, std::int64_t width) {
  Shape shape = x.shape();
  shape.back() = width;
  return {x.dtype(), dense(shape, memory_order(layout_of(x)))};
}

/// Counts products of the scores with a key's and a value's width. A causal mask halves them.
template <int key_products, int value_products>
double count_flops(const Operation& operation) {
  const Shape& query = operation.inputs[0].layout.shape;
  const Shape& value = operation.inputs[2].layout.shape;
  const auto scores =
      static_cast<double>(query.range(0, query.size() - 1).numel() * value[value.size() - 2]);
  const auto width =
      static_cast<double>(key_products * query.back() + value_products * value.back());
  return (operation.attributes.as<Attention>().is_causal ? 1 : 2) * scores * width;
}

}  // namespace

Primitive describe_attention() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {laid_out_as(inputs[0], inputs[2].size(-1))};
          },
          .gradient =
              [](const Backward& backward) {
                Tensors inputs = backward.inputs;
                inputs.push_back(backward.gradients[0]);
                return perform_all(Op::attention_backward, std::move(inputs), backward.attributes);
              },
          .decompose = decompose_forward,
          .flops = count_flops<1, 1>};
}

Primitive describe_attention_backward() {
  return {.infer =
              [](const Attributes&, const Tensors& inputs) {
                std::vector<Access> results;
                for (const Tensor& x : std::span(inputs).first(3))
                  results.push_back(laid_out_as(x, x.size(-1)));
                return results;
              },
          .decompose = decompose_backward,
          .flops = count_flops<3, 2>};
}

}  // namespace ir

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  constexpr std::string_view name = "scaled_dot_product_attention";
  ir::check_floating(name, query);
  ir::check_same_dtype(name, query, key);
  ir::check_same_dtype(name, query, value);
  ir::check_probability(name, options.dropout_p);
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("{}: a query of {}, a key of {} and a value of {} do not fit together", name,
         query.shape(), key.shape(), value.shape());
  }
  ir::Tensors inputs{query, ir::zeroed_padding(key, {key.rank() - 2}),
                     ir::zeroed_padding(value, {value.rank() - 2})};
  Shape batch;
  for (const Tensor& x : inputs)
    batch = ir::broadcast_shapes(name, batch, x.shape().range(0, x.rank() - 2));
  const auto in_batch = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  const DType dtype = compute_dtype(query.dtype());
  for (Tensor& x : inputs) x = broadcast_to(x.to(dtype), in_batch(x.size(-2), x.size(-1)));

  const Shape scores = in_batch(query.size(-2), key.size(-2));
  Tensor mask = options.mask;
  if (mask.defined()) {
    if (!ir::broadcasts_to(mask.shape(), scores)) {
      fail("{}: a mask of {} does not broadcast to the scores' {}", name, mask.shape(), scores);
    }
    const bool is_bool = mask.dtype() == DType::boolean;
    if (!is_bool) ir::check_same_dtype(name, query, mask);
    mask = is_bool ? where(mask, scalar(0, dtype, mask.device()), -INFINITY) : mask.to(dtype);
  }
  if (const Tensor is_real = ir::real_entries(key, {key.rank() - 2}); is_real.defined()) {
    mask = where(transpose(is_real), mask.defined() ? mask : scalar(0, dtype, key.device()),
                 -INFINITY);
  }
  if (mask.defined()) inputs.push_back(broadcast_to(mask, scores));
  if (options.dropout_p > 0) {
    inputs.push_back(ir::dropout_stream(inputs[0].shape()).to(query.device()));
  }

  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max<std::int64_t>(query.size(-1), 1)));
  const auto settings = ir::Attributes::of(
      ir::Attention{scale, options.is_causal, mask.defined(), options.dropout_p});
  const bool learns_mask = mask.defined() && has_history(mask) && GradMode::recording();
  // The backward pass would put zeros in place of what hides the padded keys.
  if (mask.defined() && !learns_mask) {
    Tensor& bias = inputs[ir::Attention::mask];
    bias = ir::without_padding(bias);
  }
  const Tensor y = learns_mask ? ir::decompose_forward(settings, inputs)[0]
                               : ir::perform(ir::Op::attention, std::move(inputs), settings);
  return y.to(query.dtype());
}

}  // namespace glia
