#include "models/hugging_face.hpp"

#include <glia/ops/shaping.hpp>
#include <glia/text.hpp>

#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "ir/views.hpp"

#include <filesystem>

namespace glia::models {
namespace {

Config gpt2_architecture(const Config& given) {
  const auto width = given.get<std::int64_t>("n_embd", 768);
  const std::pair<const char*, Config> fixed[] = {{"n_inner", 4 * width},
                                                  {"layer_norm_epsilon", 1e-5},
                                                  {"scale_attn_weights", true},
                                                  {"scale_attn_by_inverse_layer_idx", false},
                                                  {"add_cross_attention", false}};
  for (const auto& [key, usual] : fixed) {
    const Config* value = given.find(key);
    if (value == nullptr || value->kind() == Config::Kind::null || *value == usual) continue;
    given.refuse(
        fmt::format("Glia's GPT-2 has {} = {}, not {}", key, to_string(usual), to_string(*value)));
  }
  const auto activation = given.get<std::string>("activation_function", "gelu_new");
  const bool is_tanh_form = activation == "gelu_new" || activation == "gelu_pytorch_tanh";
  Config architecture{{"type", "gpt2"},
                      {"n_embd", width},
                      {"dropout", given.get<double>("resid_pdrop", 0.1)},
                      {"activation", is_tanh_form ? "gelu_tanh" : activation}};
  for (const char* key :
       {"vocab_size", "n_positions", "n_layer", "n_head", "tie_word_embeddings"}) {
    if (given.contains(key)) architecture.set(key, given[key]);
  }
  return architecture;
}

/// Lets go of each matrix once it is transposed, so that the weights are never held twice.
TensorMap gpt2_weights(TensorMap given) {
  constexpr std::pair<std::string_view, std::string_view> renamed[] = {
      {".ln_1.", ".norm1."},
      {".ln_2.", ".norm2."},
      {".attn.c_attn.", ".self_attn.in_proj_"},
      {".attn.c_proj.", ".self_attn.out_proj."},
      {".mlp.c_fc.", ".linear1."},
      {".mlp.c_proj.", ".linear2."}};
  constexpr std::string_view prefix = "transformer.";
  TensorMap weights;
  for (const std::string& its_name : given.names()) {
    const Tensor values = given[its_name];
    given.set(its_name, scalar(0));
    std::string name = its_name.substr(its_name.starts_with(prefix) ? prefix.size() : 0);
    // Stored causal masks.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
    for (const auto& [theirs, ours] : renamed) {
      if (const std::size_t at = name.find(theirs); at != std::string::npos)
        name.replace(at, theirs.size(), ours);
    }
    // The blocks' matrices are stored as [in, out].
    const bool is_transposed = name.starts_with("h.") && values.rank() == 2;
    weights.set(name, is_transposed ? ir::contiguous(transpose(values)) : values);
  }
  return weights;
}

}  // namespace

Archive read_hugging_face(const std::string& folder) {
  const std::string settings = std::filesystem::path(folder) / "config.json";
  const Config given = config_from_json(io::InputFile(settings).read_rest(), settings);
  if (const auto type = given.get<std::string>("model_type"); type != "gpt2") {
    given.refuse(fmt::format("of Hugging Face's models Glia reads 'gpt2', not '{}'", type));
  }
  const Config architecture = gpt2_architecture(given);
  return io::model_archive(architecture,
                           {gpt2_weights(load_archive(io::model_path(folder)).tensors)});
}

}  // namespace glia::models
