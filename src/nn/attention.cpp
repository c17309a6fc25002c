#include <glia/nn/attention.hpp>

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"

#include <limits>

namespace glia::nn {
namespace {

using Tensors = std::vector<Tensor>;
using Integer = std::int64_t;

void require_sequence(const Tensor& x, Integer width) {
  if (x.rank() == 3 && x.size(2) == width) return;
  fail("a sequence must be [batch, length, {}], not {}", width, x.shape());
}

Tensor additive(const Tensor& mask, DType dtype) {
  if (mask.dtype() != DType::boolean) return mask;
  return where(mask, -std::numeric_limits<double>::infinity(), 0).to(dtype);
}

/// The one mask that `scaled_dot_product_attention` takes, for keys [batch, heads, length, width].
Tensor merge(const AttentionMasks& masks, const Tensor& keys) {
  Tensor merged = masks.attn_mask;
  if (merged.defined() && merged.rank() == 3 && merged.size(0) != 1) {
    // Broadcasting would give a mask per sample to the heads whenever their numbers are equal.
    const Shape batch_and_heads = keys.shape().range(0, 2);
    if (merged.size(0) != batch_and_heads.numel()) {
      fail(
          "an attn_mask of 3 axes must be [batch * heads, queries, keys] with {} masks, not {}; "
          "for a mask per sample, use [batch, 1, queries, keys]",
          batch_and_heads.numel(), merged.shape());
    }
    merged = unflatten(merged, 0, batch_and_heads);
  }
  if (masks.key_padding_mask.defined()) {
    const Shape expected{keys.size(0), keys.size(2)};
    if (masks.key_padding_mask.shape() != expected) {
      fail("key_padding_mask must be [batch, keys], {}, not {}", expected,
           masks.key_padding_mask.shape());
    }
    const Tensor padding = reshape(masks.key_padding_mask, {expected[0], 1, 1, expected[1]});
    if (!merged.defined()) {
      merged = padding;
    } else if (merged.dtype() == DType::boolean && padding.dtype() == DType::boolean) {
      merged = logical_or(merged, padding);
    } else {
      merged = additive(merged, keys.dtype()) + additive(padding, keys.dtype());
    }
  }
  return merged.defined() && merged.dtype() == DType::boolean ? logical_not(merged) : merged;
}

}  // namespace

MultiheadAttention::MultiheadAttention(Integer embed_dim, Integer num_heads,
                                       const MultiheadAttentionOptions& options)
    : Layer(Spec("multihead_attention")
                .at_least("embed_dim", embed_dim)
                .at_least("num_heads", num_heads)
                .divides("num_heads", "embed_dim")
                .fraction("dropout", options.dropout)
                .set("bias", options.bias)
                .set("is_causal", options.is_causal)),
      in_proj_weight(default_generator().glorot_uniform({3 * embed_dim, embed_dim})),
      out_proj(embed_dim, embed_dim, {.bias = options.bias}),
      num_heads_(num_heads),
      options_(options) {
  if (!options.bias) return;
  in_proj_bias = Parameter(zeros({3 * embed_dim}));
  out_proj.bias.assign(zeros({embed_dim}));
}

void MultiheadAttention::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = true, .rank = 3}};
}

void MultiheadAttention::members(Members& members) {
  members.add("in_proj_weight", in_proj_weight);
  members.add("in_proj_bias", in_proj_bias);
  members.add("out_proj", out_proj);
}

/// `count` of the query, key and value from `first` on, in one product, each split into heads.
Tensors MultiheadAttention::project(const Tensor& x, Integer first, Integer count) const {
  const Integer width = in_proj_weight.shape()[1];
  require_sequence(x, width);
  const auto rows = [&](const Tensor& all) {
    return count == 3 || !all.defined() ? all
                                        : slice(all, 0, first * width, (first + count) * width);
  };
  Tensors parts = chunk(linear(x, rows(in_proj_weight), rows(if_any(in_proj_bias))), count, -1);
  for (Tensor& part : parts) {
    part = transpose(unflatten(part, -1, {num_heads_, width / num_heads_}), 1, 2);
  }
  return parts;
}

Tensor MultiheadAttention::mix(const Tensors& heads, const Tensor& mask, bool is_causal) const {
  const double dropout_p = options_.dropout > 0 && training() ? options_.dropout : 0;
  const Tensor mixed =
      scaled_dot_product_attention(heads[0], heads[1], heads[2], {mask, is_causal, dropout_p});
  return out_proj(flatten(transpose(mixed, 1, 2), 2).to(in_proj_weight.dtype()));
}

Tensor MultiheadAttention::attend_to(const Tensors& inputs, const AttentionMasks& masks) const {
  require_inputs(inputs, 1, 3);
  Tensors heads;
  for (const Tensor& input : inputs) {
    // The last input gives all the projections that remain.
    const Integer count = &input == &inputs.back() ? 3 - std::ssize(heads) : 1;
    for (Tensor& part : project(input, std::ssize(heads), count)) heads.push_back(std::move(part));
  }
  return mix(heads, merge(masks, heads[1]), masks.is_causal || options_.is_causal);
}

Tensors MultiheadAttention::forward_many(const Tensors& inputs) const {
  return {attend_to(inputs, {})};
}

Tensor MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionMasks& masks) const {
  Tensors inputs{query};
  if (key.defined() || value.defined()) inputs.push_back(key.defined() ? key : query);
  if (value.defined()) inputs.push_back(value);
  Tensor output;
  enter(inputs, [&] { output = attend_to(inputs, masks); });
  return output;
}

KeyValueCache MultiheadAttention::make_cache(Integer batch, Integer capacity) const {
  const Shape shape{batch, num_heads_, capacity, in_proj_weight.shape()[1] / num_heads_};
  // A cache of bfloat16 would have to be widened whole for each token.
  const Tensor empty = zeros(shape, compute_dtype(in_proj_weight.dtype()), device());
  return {Buffer(empty), Buffer(empty), Buffer(scalar(0, DType::int64, device()))};
}

Tensor MultiheadAttention::extend(const Tensor& x, const KeyValueCache& cache) const {
  Tensor output;
  enter({x}, [&] {
    Tensors heads = project(x, 0, 3);
    for (Tensor& part : heads) part = part.to(cache.keys.dtype());
    const Integer capacity = cache.keys.shape()[2];
    const Tensor length = cache.length + x.size(1);
    // In a compiled step, `index_copy` reports an overflow.
    if (!is_tracing() && length.item<Integer>() > capacity) {
      fail("{} positions do not fit in a cache for {}", length.item<Integer>(), capacity);
    }
    const Tensor positions = cache.length + arange(x.size(1), DType::int64, x.device());
    heads[1] = index_copy(cache.keys, 2, positions, heads[1]);
    heads[2] = index_copy(cache.values, 2, positions, heads[2]);
    const Tensor visible = arange(capacity, DType::int64, x.device()) <= unsqueeze(positions, 1);
    output = mix(heads, visible, false);
    cache.keys.assign(heads[1]);
    cache.values.assign(heads[2]);
    cache.length.assign(length);
  });
  return output;
}

Tensor sinusoidal_positions(Integer length, Integer width, DType dtype, double base) {
  const Tensor columns = arange(width, DType::float64);
  const Tensor is_odd = mod(columns, 2);
  const Tensor frequencies = pow(base, (is_odd - columns) / width);
  const Tensor angles = unsqueeze(arange(length, DType::float64), 1) * frequencies;
  return where(is_odd == 1, cos(angles), sin(angles)).to(dtype);
}

SinusoidalPositions::SinusoidalPositions(double base)
    : Layer(
          [base](const Tensor& x) {
            require_sequence(x, x.size(-1));
            return x + sinusoidal_positions(x.size(1), x.size(2), x.dtype(), base).to(x.device());
          },
          Spec("sinusoidal_positions").positive("base", base)) {}

void SinusoidalPositions::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = true, .rank = 3}};
}

LearnedPositions::LearnedPositions(Integer max_length, Integer embed_dim)
    : Layer(Spec("learned_positions")
                .at_least("max_length", max_length)
                .at_least("embed_dim", embed_dim)),
      weight(normal_weights({max_length, embed_dim})) {}

Tensor LearnedPositions::forward(const Tensor& x) const {
  require_sequence(x, weight.shape()[1]);
  if (x.size(1) > weight.shape()[0]) {
    fail("the sequence has {} positions, and at most {} are learned", x.size(1), weight.shape()[0]);
  }
  return x + slice(weight, 0, 0, x.size(1));
}

void LearnedPositions::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = true, .rank = 3}};
}

void LearnedPositions::members(Members& members) { members.add("weight", weight); }

std::vector<ModuleType> attention_types() {
  return {
      {"multihead_attention",
       {"embed_dim", "num_heads", "dropout", "bias", "is_causal"},
       [](const Blueprint& b) {
         return MultiheadAttention(
             b.input_size("embed_dim", -1), b.get<Integer>("num_heads"),
             {b.get("dropout", 0.0), b.get("bias", true), b.get("is_causal", false)});
       }},
      {"sinusoidal_positions",
       {"base"},
       [](const Blueprint& b) { return SinusoidalPositions(b.get("base", 10000.0)); }},
      {"learned_positions",
       {"max_length", "embed_dim"},
       [](const Blueprint& b) {
         return LearnedPositions(b.input_size("max_length", 1), b.input_size("embed_dim", -1));
       }},
  };
}

}  // namespace glia::nn
