// Trains a character-level GPT on a text file, and then lets it write.

#include <glia/glia.hpp>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>

#include "command_line.hpp"

using namespace glia;

constexpr std::int64_t context = 64;
constexpr std::int64_t batch = 12;

struct Corpus {
  std::vector<std::string> alphabet;
  Tensor tokens;
};

Corpus read_corpus(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot open " + path);
  const std::string text(std::istreambuf_iterator<char>(file), {});

  std::vector<std::string> alphabet;
  std::map<std::string, std::int64_t> token_of;
  std::vector<std::int64_t> tokens;
  for (std::size_t i = 0; i < text.size();) {
    std::string character(1, text[i++]);
    while ((text[i] & 0xC0) == 0x80) character += text[i++];  // The rest of a UTF-8 character.
    const auto [entry, is_new] = token_of.try_emplace(character, alphabet.size());
    if (is_new) alphabet.push_back(character);
    tokens.push_back(entry->second);
  }
  if (tokens.size() < 1000) throw InputError(path + " has fewer than 1000 characters");
  return {alphabet, tensor(tokens)};
}

/// The loss of predicting each next character in the windows that begin at `starts`.
Tensor loss_at(const nn::GPT2& model, const Tensor& tokens, const Tensor& starts) {
  const Tensor positions = unsqueeze(starts, 1) + arange(context);
  const Tensor logits = model(index_select(tokens, 0, positions));
  return cross_entropy(logits, index_select(tokens, 0, positions + 1), {.dim = -1});
}

double mean_loss(const nn::GPT2& model, const Tensor& tokens) {
  const auto evaluate = compile([&](Tensor starts) { return loss_at(model, tokens, starts); });
  const std::int64_t windows = (tokens.numel() - 1) / context;
  double total = 0;
  for (std::int64_t first = 0; first < windows; first += batch) {
    const Tensor starts = slice(arange(windows), 0, first, first + batch) * context;
    total += evaluate(starts).item<double>() * starts.numel();
  }
  return total / windows;
}

void example(const Arguments& arguments) {
  const Corpus corpus = read_corpus(arguments.path(0));
  const int steps = arguments.count(1, 2000);
  const std::int64_t held_out = corpus.tokens.numel() / 10;
  const std::vector<Tensor> parts =
      split(corpus.tokens, {corpus.tokens.numel() - held_out, held_out});
  const Tensor& training = parts[0];

  manual_seed(1);
  const PrecisionScope scope(arguments.has(3, "bfloat16") ? Precision::bfloat16 : Precision::full);
  const nn::GPT2 model({.vocab_size = std::ssize(corpus.alphabet),
                        .n_positions = context,
                        .n_embd = arguments.count(2, 128),
                        .n_layer = 4,
                        .n_head = 4});
  const std::vector<Parameter> parameters = model.parameters();

  const optim::AdamWOptions decayed{.lr = 1e-3, .betas = {0.9, 0.99}, .weight_decay = 0.1};
  optim::Group<optim::AdamWOptions> vectors{.options = decayed};
  vectors.options.weight_decay = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.shape().size() == 1) vectors.parameters.push_back(parameter);
  }
  const optim::AdamW adamw(parameters, decayed, {vectors});
  const int warmup = steps / 20 + 1;
  adamw.set_schedule(
      optim::Schedule::warmup(warmup, optim::Schedule::cosine(std::max(steps - warmup, 1), 1e-4)));

  const auto step = compile([&] {
    Tensor loss = loss_at(model, training, randint(0, training.numel() - context, {batch}));
    adamw.step(optim::clip_grad_norm(grad(loss, parameters), 1));
    return loss;
  });
  for (int i = 1; i <= steps; ++i) {
    const double loss = step().item<double>();
    if (i % 200 == 0) std::printf("step %d: loss %.3f\n", i, loss);
  }

  model.eval();
  std::printf("validation loss: %.3f\n\n", mean_loss(model, parts[1]));
  const Tensor prompt = reshape(training[0], {1, 1});
  const Tensor written = model.generate(prompt, 300, {.temperature = 0.8});
  for (const int token : written.to_vector<int>())
    std::printf("%s", corpus.alphabet[token].c_str());
  std::printf("\n");
}

int main(int argc, char** argv) {
  return run(example, argc, argv, "TEXT [STEPS] [WIDTH] [bfloat16]");
}
