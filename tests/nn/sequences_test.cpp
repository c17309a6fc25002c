#include <glia/autodiff.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

#include <cmath>

// Recurrent state, attention masks, caches and sampling.
namespace glia::nn {
namespace {

using test::fails;
using test::holds;
using test::near;

Tensor steps(const Tensor& x, std::int64_t first, std::int64_t last) {
  return slice(x, 1, first, last);
}

/// With weights large enough for the next token to depend on all before it.
GPT2 tiny_gpt(double dropout = 0) {
  GPT2 model({.vocab_size = 11,
              .n_positions = 6,
              .n_embd = 8,
              .n_layer = 2,
              .n_head = 2,
              .dropout = dropout,
              .tie_word_embeddings = false});
  model.to(DType::float64);
  model.set_flat_parameters(Generator(2).normal({model.parameter_count()}));
  return model;
}

TEST(Recurrent, GoesOnFromItsState) {
  const Tensor x = randn({2, 5, 3});
  for (const Recurrent& layer : std::vector<Recurrent>{LSTM(3, 4, {.num_layers = 2}), GRU(3, 4)}) {
    const RecurrentOutput head = layer.run(steps(x, 0, 2));
    const RecurrentOutput tail = layer.run(steps(x, 2, 5), head.state);
    EXPECT_TRUE(near(concat({head.sequence, tail.sequence}, 1), layer(x), 1e-6));
    EXPECT_TRUE(near(tail.state.hidden[-1], select(tail.sequence, 1, -1)));
    EXPECT_TRUE(fails(
        [&] {
          layer.run(x, {zeros({2, 4})});
        },
        {"state must be", "not float32 [2, 4]"}));
    EXPECT_TRUE(fails([&] { layer(x[0]); }, {"[batch, time, 3]", "[5, 3]"}));
  }
}

TEST(MultiheadAttention, MaskedKeysMightAsWellBeAbsent) {
  const MultiheadAttention attention(4, 2);
  const Tensor query = randn({2, 3, 4});
  const Tensor memory = randn({2, 5, 4});
  const Tensor expected = attention(query, steps(memory, 1, 4));
  const Tensor last = broadcast_to(arange(5) == 4, {2, 5});
  const Tensor first = arange(5) == 0;
  for (const Tensor& mask : {first, where(first, -INFINITY, 0)}) {
    EXPECT_TRUE(near(attention.attend(query, memory, {}, {last, mask}), expected, 1e-6));
  }
  EXPECT_TRUE(fails([&] { attention.attend(query, {}, {}, {last}); }, {"[2, 3], not [2, 5]"}));
}

TEST(MultiheadAttention, AMaskOfThreeAxesCountsSamplesTimesHeads) {
  const MultiheadAttention attention(4, 2);
  const Tensor x = randn({2, 3, 4});
  const auto with = [&](const Tensor& mask) {
    return attention.attend(x, {}, {}, {.attn_mask = mask});
  };
  const Tensor masks = randn({2, 2, 3, 3});
  EXPECT_TRUE(near(with(flatten(masks, 0, 1)), with(masks), 1e-6));
  EXPECT_TRUE(near(with(unsqueeze(masks[0][0], 0)), with(masks[0][0]), 1e-6));
  EXPECT_TRUE(fails([&] { with(masks[0]); }, {"4 masks", "[2, 3, 3]"}));
}

TEST(MultiheadAttention, ASequenceOfPaddingAloneGivesZerosAndNoGradient) {
  const Tensor x = watch(randn({1, 3, 4}));
  const Tensor y = MultiheadAttention(4, 2).attend(x, {}, {}, {ones({1, 3}, DType::boolean)});
  EXPECT_TRUE(near(y, zeros_like(x)));
  EXPECT_TRUE(near(grad(sum(y), x), zeros_like(x)));
}

TEST(TransformerLayer, ACausalLayerDoesNotSeeTheFuture) {
  const TransformerDecoderLayer layer(4, 2, {.dim_feedforward = 8, .dropout = 0});
  const Tensor x = randn({2, 5, 4});
  const Tensor memory = randn({2, 7, 4});
  const AttentionMasks causal{.is_causal = true};
  const Tensor whole = layer.run(x, memory, causal);
  EXPECT_TRUE(near(layer.run(steps(x, 0, 2), memory, causal), steps(whole, 0, 2), 1e-5));

  const KeyValueCache cache = layer.make_cache(2, 5);
  layer.extend(steps(x, 0, 2), cache, memory);
  EXPECT_TRUE(near(layer.extend(steps(x, 2, 5), cache, memory), steps(whole, 2, 5), 1e-5));
  EXPECT_TRUE(fails([&] { layer(x); }, {"takes 2 inputs, not 1"}));
}

TEST(KeyValueCache, OverflowIsAnErrorThatLeavesItAsItWas) {
  const MultiheadAttention attention(4, 2);
  const KeyValueCache cache = attention.make_cache(1, 3);
  const auto extend = [&](const Tensor& x) { return attention.extend(x, cache); };
  const Tensor x = randn({1, 2, 4});
  extend(x);
  const Tensor keys = cache.keys;
  EXPECT_TRUE(fails([&] { extend(x); }, {"4 positions", "cache for 3"}));
  EXPECT_TRUE(fails([&] { compile(extend)(x); }, {"3"}));
  EXPECT_TRUE(holds(cache.length, {2}));
  EXPECT_TRUE(near(cache.keys, keys));
}

TEST(Positions, SinesAndCosinesAlternate) {
  EXPECT_TRUE(holds(sinusoidal_positions(2, 3, DType::float64, 8),
                    {0, 1, 0, std::sin(1), std::cos(1), std::sin(0.25)}, 1e-15));
  EXPECT_TRUE(fails([] { LearnedPositions(3, 2)(zeros({1, 4, 2})); }, {"4 positions", "most 3"}));
}

TEST(GPT2, TiesItsEmbeddingToItsOutput) {
  const GPT2 model({.vocab_size = 11, .n_positions = 6, .n_embd = 8, .n_layer = 2, .n_head = 2});
  EXPECT_EQ(model.parameter("lm_head.weight").id(), model.parameter("wte.weight").id());
  EXPECT_EQ(model.parameter_count(), (11 + 6 + 2) * 8 + 2 * (12 * 8 * 8 + 13 * 8));
  EXPECT_TRUE(fails([&] { model(zeros({1, 2})); }, {"tokens must be integers", "float32"}));
}

TEST(GPT2, OneTracedStepServesEveryPositionOfTheCache) {
  const GPT2 model = tiny_gpt();
  const Tensor tokens = randint(0, 11, {3, 6});
  const Tensor whole = model(tokens);
  const auto caches = model.make_caches(3);
  int traces = 0;
  const auto step = compile([&](const Tensor& token) {
    ++traces;
    return model.extend(token, caches);
  });
  for (std::int64_t i = 0; i < 6; ++i) {
    const Tensor token = tensor(select(tokens, 1, i).to_vector<std::int64_t>(), {3, 1});
    EXPECT_TRUE(near(step(token), steps(whole, i, i + 1), 1e-11)) << i;
  }
  EXPECT_EQ(traces, 1);
}

TEST(GPT2, GeneratesWhatWholePassesOverASlidingWindowWould) {
  const GPT2 model = tiny_gpt(0.5);
  const Tensor prompt = tensor<std::int64_t>({1, 2, 3, 7, 5, 9}, {2, 3});
  const Tensor generated = model.generate(prompt, 8, {.temperature = 3, .generator = Generator(4)});
  EXPECT_TRUE(model.training());

  model.eval();
  const SamplingOptions options{.temperature = 3, .generator = Generator(4)};
  Tensor expected = prompt;
  while (expected.size(1) < 11) {
    const Tensor logits = model(steps(expected, -6, expected.size(1)));
    expected = concat({expected, sample(select(logits, 1, -1), options)}, 1);
  }
  EXPECT_TRUE(near(generated, expected));
  EXPECT_TRUE(fails([&] { model.generate(steps(prompt, 0, 0), 1); }, {"at least one token"}));
}

TEST(Sample, FollowsTemperatureAndTopK) {
  const Tensor logits = broadcast_to(log(tensor({1.0, 4.0, 2.0, 3.0})), {4000, 4});
  const auto shares = [&](double temperature, std::int64_t top_k) {
    return mean(one_hot(sample(logits, {temperature, top_k, Generator(5)}), 4), {0, 1});
  };
  // A share's standard error is at most 0.008.
  EXPECT_TRUE(holds(shares(1, 0), {0.1, 0.4, 0.2, 0.3}, 0.025));
  EXPECT_TRUE(holds(shares(0.5, 2), {0, 0.64, 0, 0.36}, 0.025));
  EXPECT_TRUE(holds(shares(1, 1), {0, 1, 0, 0}));
  EXPECT_TRUE(holds(shares(0, 0), {0, 1, 0, 0}));
  EXPECT_TRUE(fails([&] { shares(-1, 0); }, {"'temperature' must be at least 0"}));
}

}  // namespace
}  // namespace glia::nn
