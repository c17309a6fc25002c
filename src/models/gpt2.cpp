#include <glia/autodiff.hpp>
#include <glia/nn/transformer.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia::nn {
namespace {

using Integer = std::int64_t;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Weights of deviation 0.02, less where they add to the residual stream, and biases of 0.
void initialize(const Module& model, Integer depth) {
  for (const auto& [path, parameter] : model.named_parameters()) {
    if (path.ends_with("bias")) parameter.assign(zeros(parameter.shape()));
    if (parameter.shape().size() != 2) continue;
    const bool ends_branch = path.ends_with("out_proj.weight") || path.ends_with("linear2.weight");
    const double deviation = ends_branch ? 0.02 / std::sqrt(2.0 * depth) : 0.02;
    parameter.assign(normal_weights(parameter.shape()) * deviation);
  }
}

void require_tokens(const Tensor& tokens) {
  if (tokens.rank() == 2 && is_integer(tokens.dtype())) return;
  fail("tokens must be integers of shape [batch, length], not {}", tokens.type());
}

GPT2 make_gpt2(const Blueprint& b) {
  const GPT2Options d;
  return GPT2({b.get("vocab_size", d.vocab_size), b.get("n_positions", d.n_positions),
               b.get("n_embd", d.n_embd), b.get("n_layer", d.n_layer), b.get("n_head", d.n_head),
               b.get("dropout", d.dropout), b.get("activation", d.activation),
               b.get("bias", d.bias), b.get("tie_word_embeddings", d.tie_word_embeddings)});
}

}  // namespace

Tensor sample(const Tensor& logits, const SamplingOptions& options) {
  Spec("sample")
      .non_negative("temperature", options.temperature)
      .at_least("top_k", options.top_k, 0);
  if (logits.rank() != 2) {
    fail("sample: logits must be [batch, vocabulary], not {}", logits.shape());
  }
  if (options.temperature == 0) return argmax(logits, 1, true);
  Tensor scores = detach(logits);
  if (options.top_k > 0 && options.top_k < logits.size(1)) {
    const TopK best = topk(scores, options.top_k);
    scores = scatter(full_like(scores, -infinity), 1, best.indices, best.values);
  }
  constexpr double largest_beta = 1e38;  // Finite in every floating-point dtype.
  const double beta = std::min(1 / options.temperature, largest_beta);
  return options.generator.multinomial(softmax(scores, 1, beta));
}

GPT2::GPT2(const GPT2Options& options)
    : Layer(Spec("gpt2")
                .at_least("vocab_size", options.vocab_size)
                .at_least("n_positions", options.n_positions)
                .at_least("n_embd", options.n_embd)
                .at_least("n_layer", options.n_layer)
                .at_least("n_head", options.n_head)
                .divides("n_head", "n_embd")
                .fraction("dropout", options.dropout)
                .set("activation", options.activation)
                .set("bias", options.bias)
                .set("tie_word_embeddings", options.tie_word_embeddings)),
      wte_(options.vocab_size, options.n_embd),
      wpe_(options.n_positions, options.n_embd),
      dropout_(options.dropout),
      ln_f_(options.n_embd, {.bias = options.bias}),
      lm_head_(options.n_embd, options.vocab_size, {.bias = false}) {
  for (Integer i = 0; i < options.n_layer; ++i) {
    blocks_.push_back(TransformerEncoderLayer(options.n_embd, options.n_head,
                                              {.dim_feedforward = 4 * options.n_embd,
                                               .dropout = options.dropout,
                                               .activation = options.activation,
                                               .norm_first = true,
                                               .bias = options.bias,
                                               .is_causal = true}));
  }
  if (options.tie_word_embeddings) lm_head_.weight = wte_.weight;
  initialize(*this, options.n_layer);
}

void GPT2::declare(Traits& traits) const { traits.inputs = wte_.traits().inputs; }

void GPT2::members(Members& members) {
  members.add("wte", wte_);
  members.add("wpe", wpe_);
  members.add("drop", dropout_);
  members.add("h", blocks_);
  members.add("ln_f", ln_f_);
  members.add("lm_head", lm_head_);
}

Tensor GPT2::forward(const Tensor& tokens) const {
  require_tokens(tokens);
  Tensor x = dropout_(wpe_(wte_(tokens)));
  for (const TransformerLayer& block : blocks_) x = block(x);
  return lm_head_(ln_f_(x));
}

std::vector<KeyValueCache> GPT2::make_caches(Integer batch) const {
  std::vector<KeyValueCache> caches;
  caches.reserve(blocks_.size());
  for (const TransformerLayer& block : blocks_) {
    caches.push_back(block.make_cache(batch, wpe_.weight.shape()[0]));
  }
  return caches;
}

Tensor GPT2::extend(const Tensor& tokens, const std::vector<KeyValueCache>& caches) const {
  Tensor logits;
  enter({tokens}, [&] {
    require_tokens(tokens);
    if (caches.size() != blocks_.size()) {
      fail("it has {} blocks, and got {} caches", blocks_.size(), caches.size());
    }
    const Tensor positions = caches[0].length + arange(tokens.size(1), DType::int64, device());
    Tensor x = dropout_(wte_(tokens) + index_select(wpe_.weight, 0, positions));
    for (std::size_t i = 0; i < blocks_.size(); ++i) x = blocks_[i].extend(x, caches[i]);
    logits = lm_head_(ln_f_(x));
  });
  return logits;
}

Tensor GPT2::generate(const Tensor& prompt, Integer count, const SamplingOptions& options) const {
  require_tokens(prompt);
  if (prompt.size(1) == 0) refuse("the prompt must have at least one token");
  if (count < 0) refuse(fmt::format("cannot generate {} tokens", count));
  const NoGrad no_grad;
  const Setting evaluating(&Settings::evaluates, true);
  const ContextScope scope(context());
  const std::vector<KeyValueCache> caches = make_caches(prompt.size(0));
  const auto from_cache =
      compile([&](const Tensor& fresh) { return select(extend(fresh, caches), 1, -1); });
  // Once the window slides, every token's position changes, so nothing cached stays valid.
  const auto from_window =
      compile([&](const Tensor& window) { return select((*this)(window), 1, -1); });

  const Integer capacity = wpe_.weight.shape()[0];
  std::vector<Tensor> pieces{prompt.to(DType::int64)};
  Tensor window = pieces[0];
  for (Integer i = 0; i < count; ++i) {
    const bool slides = window.size(1) > capacity;
    if (slides) window = slice(window, 1, window.size(1) - capacity, window.size(1));
    pieces.push_back(sample(slides ? from_window(window) : from_cache(pieces.back()), options));
    window = concat({window, pieces.back()}, 1);
  }
  return concat(pieces, 1);
}

std::vector<ModuleType> gpt2_types() {
  return {{"gpt2",
           {"vocab_size", "n_positions", "n_embd", "n_layer", "n_head", "dropout", "activation",
            "bias", "tie_word_embeddings"},
           make_gpt2}};
}

}  // namespace glia::nn
