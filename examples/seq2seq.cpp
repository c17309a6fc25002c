// Trains an encoder-decoder transformer to reverse a sequence of digits and drop its zeros:
// 3 0 7 7 0 1 becomes 1 7 7 3. Sources and targets vary in length, and are padded.

#include <glia/glia.hpp>

#include <algorithm>
#include <iterator>
#include <set>

#include "command_line.hpp"

using namespace glia;
using Digits = std::vector<std::int64_t>;

// The tokens after the ten digits. `mark` begins the decoder's input and ends its output.
constexpr std::int64_t mark = 10, blank = 11, vocabulary = 12;
constexpr std::int64_t shortest = 4, width = 48, heads = 4;

Digits random_digits(std::int64_t longest) {
  const auto length = randint(shortest, longest + 1, {}).item<std::int64_t>();
  return randint(0, 10, {length}).to_vector<std::int64_t>();
}

Batch make_batch(const std::set<Digits>& sequences, std::int64_t longest) {
  std::vector<Tensor> sources, targets;
  for (Digits source : sequences) {
    Digits target;
    std::remove_copy(source.rbegin(), source.rend(), std::back_inserter(target), 0);
    target.push_back(mark);
    source.resize(longest, blank);
    target.resize(longest + 1, blank);
    sources.push_back(tensor(source));
    targets.push_back(tensor(target));
  }
  return {{"source", stack(sources)}, {"target", stack(targets)}};
}

struct Translator : nn::Layer<Translator> {
  explicit Translator(int depth) : Layer("translator") {
    const nn::TransformerOptions options{
        .dim_feedforward = 2 * width, .dropout = 0, .norm_first = true};
    for (int i = 0; i < depth; ++i) {
      encoder.emplace_back(width, heads, options);
      decoder.emplace_back(width, heads, options);
    }
  }

  /// For each token of `prefix`, the logits of the one that follows it.
  Tensor logits(const Tensor& source, const Tensor& prefix) const {
    const nn::AttentionMasks padding{.key_padding_mask = source == blank};
    Tensor memory = embed(source), x = embed(prefix);
    for (const auto& layer : encoder) memory = layer.run(memory, padding);
    for (const auto& layer : decoder)
      x = layer.run(x, layer_norm(memory), {.is_causal = true}, padding);
    return head(layer_norm(x));
  }

  /// Takes the likeliest token at each position, and pads after the mark.
  Tensor translate(const Tensor& source) const {
    Tensor tokens = full({source.size(0), 1}, mark, DType::int64);
    while (tokens.size(1) <= source.size(1) + 1) {
      const Tensor next = argmax(select(logits(source, tokens), 1, -1), 1, /*keep_dims=*/true);
      const Tensor has_ended = sum(tokens == mark, 1, /*keep_dims=*/true) > 1;
      tokens = concat({tokens, where(has_ended, blank, next)}, 1);
    }
    return slice(tokens, 1, 1, tokens.size(1));
  }

  void members(nn::Members& members) override {
    members.add("embed", embed);
    members.add("encoder", encoder);
    members.add("decoder", decoder);
    members.add("head", head);
  }

  nn::Sequential embed{nn::Embedding(vocabulary, width), nn::SinusoidalPositions(/*base=*/30)};
  std::vector<nn::TransformerEncoderLayer> encoder;
  std::vector<nn::TransformerDecoderLayer> decoder;
  nn::Linear head{width, vocabulary};
};

void example(const Arguments& arguments) {
  const int steps = arguments.count(0, 4000);
  const std::int64_t longest = arguments.count(1, 10);
  if (longest < shortest) throw InputError("the longest sequence needs 4 digits or more");

  manual_seed(1);
  std::set<Digits> unseen;
  while (std::ssize(unseen) < 100 * longest) unseen.insert(random_digits(longest));

  const Translator model(2);
  const optim::Adam adam(model.parameters(), {.lr = 3e-3});
  adam.set_schedule(optim::Schedule::warmup(steps / 20 + 1, optim::Schedule::cosine(steps)));
  const auto step = compile([&](Batch batch) {
    const Tensor prefix = pad(slice(batch["target"], 1, 0, -1), 1, 1, 0, PadMode::constant, mark);
    Tensor loss = cross_entropy(model.logits(batch["source"], prefix), batch["target"],
                                {.ignore_index = blank, .dim = -1});
    adam.step(optim::clip_grad_norm(grad(loss, model.parameters()), 1));
    return loss;
  });
  for (int i = 1; i <= steps; ++i) {
    std::set<Digits> sequences;
    while (sequences.size() < 32) {
      const Digits digits = random_digits(longest);
      if (!unseen.contains(digits)) sequences.insert(digits);
    }
    const double loss = step(make_batch(sequences, longest)).item<double>();
    if (i % 500 == 0) std::printf("step %d: loss %.4f\n", i, loss);
  }

  const NoGrad no_grad;
  const Batch test = make_batch(unseen, longest);
  const Tensor is_exact = min(model.translate(test["source"]) == test["target"], 1);
  std::printf("unseen sequences exactly right: %.3f\n",
              mean(is_exact.to(DType::float64)).item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "[STEPS] [LONGEST]"); }
