#include <glia/nn/transformer.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"

namespace glia::nn {
namespace {

using Tensors = std::vector<Tensor>;
using Integer = std::int64_t;

Module make_activation(const Config& name) {
  const std::array<Module, 4> choices{ReLU(), GELU(), GELU("tanh"), SiLU()};
  return choices[name.choice({"relu", "gelu", "gelu_tanh", "silu"})];
}

template <class Kind>
ModuleType layer_type(const char* name) {
  return {name,
          {"d_model", "nhead", "dim_feedforward", "dropout", "activation", "layer_norm_eps",
           "norm_first", "bias", "is_causal"},
          [](const Blueprint& b) {
            const TransformerOptions d;
            return Kind(
                b.input_size("d_model", -1), b.get<Integer>("nhead"),
                {b.get("dim_feedforward", d.dim_feedforward), b.get("dropout", d.dropout),
                 b.get("activation", d.activation), b.get("layer_norm_eps", d.layer_norm_eps),
                 b.get("norm_first", d.norm_first), b.get("bias", d.bias),
                 b.get("is_causal", d.is_causal)});
          }};
}

}  // namespace

TransformerLayer::TransformerLayer(bool cross, Integer d_model, Integer nhead,
                                   const TransformerOptions& options)
    : Layer(Spec(cross ? "transformer_decoder_layer" : "transformer_encoder_layer")
                .at_least("d_model", d_model)
                .at_least("nhead", nhead)
                .divides("nhead", "d_model")
                .at_least("dim_feedforward", options.dim_feedforward)
                .fraction("dropout", options.dropout)
                .set("activation", options.activation)
                .non_negative("layer_norm_eps", options.layer_norm_eps)
                .set("norm_first", options.norm_first)
                .set("bias", options.bias)
                .set("is_causal", options.is_causal)),
      activation_(make_activation(config()["activation"])),
      dropout_(Dropout(options.dropout)),
      norm_first_(options.norm_first) {
  attentions_.push_back({d_model, nhead, {options.dropout, options.bias, options.is_causal}});
  if (cross) attentions_.push_back({d_model, nhead, {options.dropout, options.bias}});
  linear1_ = Linear(d_model, options.dim_feedforward, {.bias = options.bias});
  linear2_ = Linear(options.dim_feedforward, d_model, {.bias = options.bias});
  while (norms_.size() <= attentions_.size()) {
    norms_.push_back(LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}));
  }
}

void TransformerLayer::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = true, .rank = 3}};
}

void TransformerLayer::members(Members& members) {
  members.add("self_attn", attentions_[0]);
  if (attentions_.size() > 1) members.add("multihead_attn", attentions_[1]);
  members.add("linear1", linear1_);
  members.add("activation", activation_);
  members.add("dropout", dropout_);
  members.add("linear2", linear2_);
  for (std::size_t i = 0; i < norms_.size(); ++i) {
    members.add(fmt::format("norm{}", i + 1), norms_[i]);
  }
}

Tensor TransformerLayer::apply(const Tensor& x, const Sublayer& self_attention,
                               const Tensor& memory, const AttentionMasks& memory_masks) const {
  require_inputs(memory.defined() ? Tensors{x, memory} : Tensors{x}, attentions_.size(),
                 attentions_.size());
  if (!memory.defined() && (memory_masks.key_padding_mask.defined() ||
                            memory_masks.attn_mask.defined() || memory_masks.is_causal)) {
    fail("it has no cross-attention to take the memory's masks");
  }
  Tensor y = x;
  auto norm = norms_.begin();
  const auto add = [&](const Sublayer& sublayer) {
    y = norm_first_ ? y + dropout_(sublayer((*norm)(y))) : (*norm)(y + dropout_(sublayer(y)));
    ++norm;
  };
  add(self_attention);
  if (memory.defined()) {
    add([&](const Tensor& h) { return attentions_[1].attend(h, memory, {}, memory_masks); });
  }
  add([&](const Tensor& h) { return linear2_(dropout_(activation_(linear1_(h)))); });
  return y;
}

Tensors TransformerLayer::forward_many(const Tensors& inputs) const {
  require_inputs(inputs, attentions_.size(), attentions_.size());
  return {apply(inputs[0], attentions_[0], inputs.size() > 1 ? inputs[1] : Tensor(), {})};
}

Tensor TransformerLayer::run(const Tensor& x, const AttentionMasks& masks) const {
  return run(x, Tensor(), masks);
}

Tensor TransformerLayer::run(const Tensor& x, const Tensor& memory, const AttentionMasks& masks,
                             const AttentionMasks& memory_masks) const {
  const auto attend = [&](const Tensor& h) { return attentions_[0].attend(h, {}, {}, masks); };
  Tensor output;
  enter({x, memory}, [&] { output = apply(x, attend, memory, memory_masks); });
  return output;
}

KeyValueCache TransformerLayer::make_cache(Integer batch, Integer capacity) const {
  return attentions_[0].make_cache(batch, capacity);
}

Tensor TransformerLayer::extend(const Tensor& x, const KeyValueCache& cache, const Tensor& memory,
                                const AttentionMasks& memory_masks) const {
  const auto attend = [&](const Tensor& h) { return attentions_[0].extend(h, cache); };
  Tensor output;
  enter({x, memory}, [&] { output = apply(x, attend, memory, memory_masks); });
  return output;
}

DecoderBlock::DecoderBlock(Integer d_model, Integer nhead, double dropout)
    : Layer(d_model, nhead,
            {.dim_feedforward = 4 * d_model,
             .dropout = dropout,
             .activation = "gelu",
             .norm_first = true,
             .is_causal = true}) {}

std::vector<ModuleType> transformer_types() {
  return {
      layer_type<TransformerEncoderLayer>("transformer_encoder_layer"),
      layer_type<TransformerDecoderLayer>("transformer_decoder_layer"),
      {"decoder_block",
       {"d_model", "nhead", "dropout"},
       [](const Blueprint& b) {
         return DecoderBlock(b.input_size("d_model", -1), b.get<Integer>("nhead"),
                             b.get("dropout", 0.0));
       }},
  };
}

}  // namespace glia::nn
