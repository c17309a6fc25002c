// What comes from PyTorch besides safetensors.
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/archive.hpp>
#include <glia/complex.hpp>
#include <glia/dlpack.hpp>
#include <glia/files.hpp>
#include <glia/memory.hpp>
#include <glia/model_file.hpp>
#include <glia/nn/transformer.hpp>
#include <glia/ops.hpp>

#include <dlpack/dlpack.h>

namespace glia::test {
namespace {

TEST(Pickles, AreRefusedWithTheLinesThatConvertThem) {
  const Scratch scratch;
  const std::string zip = std::string("PK\x03\x04") + std::string(22, '\0') +
                          std::string("\x0a\0\0\0", 4) + "a/data.pkl";
  for (const std::string& start : {zip, std::string("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20")}) {
    const std::string path = scratch.write("a.pt", start + "more");
    const std::vector<std::string> lines{"\n  import torch, safetensors.torch\n",
                                         "torch.load(\"" + path + '"'};
    EXPECT_TRUE(fails([&] { load_model(path); }, lines));
    EXPECT_TRUE(fails([&] { read_arrays(path); }, lines));
  }
}

/// The layers of a block, with the shapes of their weights.
nn::Named<Shape> gpt2_block(std::int64_t width, std::int64_t position) {
  const std::string block = "h." + std::to_string(position);
  return {{block + ".ln_1", {width}},
          {block + ".attn.c_attn", {width, 3 * width}},
          {block + ".attn.c_proj", {width, width}},
          {block + ".ln_2", {width}},
          {block + ".mlp.c_fc", {width, 4 * width}},
          {block + ".mlp.c_proj", {4 * width, width}}};
}

TEST(HuggingFace, AGpt2LoadsFromItsFolder) {
  const Scratch scratch;
  TensorMap files{{"wte.weight", randn({7, 4})},
                  {"transformer.wpe.weight", randn({5, 4})},
                  {"h.0.attn.bias", ones({1, 1, 5, 5})}};
  nn::Named<Shape> layers = gpt2_block(4, 0);
  layers.emplace_back("ln_f", Shape{4});
  for (const auto& [name, shape] : layers) {
    files.set(name + ".weight", randn(shape));
    files.set(name + ".bias", randn({shape.back()}));
  }
  save(files, scratch.path("model.safetensors"));
  const auto load_with = [&](const std::string& more) {
    scratch.write(
        "config.json",
        R"({"vocab_size": 7, "n_positions": 5, "n_embd": 4, "n_layer": 1, "n_head": 1, "n_inner": null, )" +
            more + '}');
    return load_model(scratch.path());
  };

  const auto dense = [&](const std::string& name, const Tensor& x) {
    return matmul(x, files[name + ".weight"]) + files[name + ".bias"];
  };
  const auto norm_of = [&](const std::string& name, const Tensor& x) {
    return layer_norm(x, files[name + ".weight"], files[name + ".bias"]);
  };
  const Tensor tokens = tensor<std::int64_t>({3, 0, 6, 3, 1});
  Tensor x = index_select(files["wte.weight"], 0, tokens) + files["transformer.wpe.weight"];
  const std::vector<Tensor> qkv =
      split(dense("h.0.attn.c_attn", norm_of("h.0.ln_1", x)), {4, 4, 4}, 1);
  x += dense("h.0.attn.c_proj",
             scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true}));
  x += dense("h.0.mlp.c_proj", gelu_tanh(dense("h.0.mlp.c_fc", norm_of("h.0.ln_2", x))));
  EXPECT_TRUE(near(
      load_with(R"("model_type": "gpt2", "layer_norm_epsilon": 1e-05)")(unsqueeze(tokens, 0))[0],
      matmul(norm_of("ln_f", x), transpose(files["wte.weight"])), 1e-5));
  load(nn::GPT2({.vocab_size = 7, .n_positions = 5, .n_embd = 4, .n_layer = 1, .n_head = 1}),
       scratch.path());

  EXPECT_TRUE(
      fails([&] { load_with(R"("model_type": "llama")"); }, {"config.json", "not 'llama'"}));
  EXPECT_TRUE(fails([&] { load_with(R"("model_type": "gpt2", "scale_attn_weights": false)"); },
                    {"scale_attn_weights"}));
}

TEST(HuggingFace, LoadingAGpt2HoldsItsWeightsOnce) {
  const Scratch scratch;
  constexpr std::int64_t width = 128, depth = 8;
  const auto write_folder = [&] {
    TensorMap files{{"wte.weight", ones({500, width})},
                    {"wpe.weight", ones({16, width})},
                    {"ln_f.weight", ones({width})},
                    {"ln_f.bias", ones({width})}};
    for (std::int64_t i = 0; i < depth; ++i) {
      for (const auto& [name, shape] : gpt2_block(width, i)) {
        files.set(name + ".weight", ones(shape));
        files.set(name + ".bias", ones({shape.back()}));
      }
    }
    save(files, scratch.path("model.safetensors"));
    scratch.write("config.json", R"({"model_type": "gpt2", "vocab_size": 500, "n_positions": 16,
                                     "n_embd": 128, "n_layer": 8, "n_head": 2})");
  };
  write_folder();
  save(load_model(scratch.path()), scratch.path("saved"));
  const std::int64_t size = std::ssize(contents(scratch.path("saved")));
  memory::configure({.host_budget = memory::report().host.bytes + size * 6 / 5});
  for (const std::string& path : {scratch.path(), scratch.path("saved")}) {
    memory::reset_peaks();
    EXPECT_NO_THROW(load_model(path));
    EXPECT_EQ(memory::report().disk.peak_bytes, 0) << path;
  }
  memory::configure({});
}

TEST(Dlpack, ComesInWithoutACopyAndIsDeletedOnce) {
  float values[] = {9, 1, 2, 3, 4, 5, 6};
  std::int64_t shape[] = {2, 3}, strides[] = {1, 2};
  int deletions = 0;
  DLManagedTensor given{{values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, sizeof(float)},
                        &deletions,
                        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor row = from_dlpack(&given)[1];
  values[6] = 60;
  EXPECT_TRUE(holds(row, {2, 4, 60}));
  EXPECT_EQ(deletions, 0);
  row = {};
  EXPECT_EQ(deletions, 1);

  given.dl_tensor.strides = nullptr;
  EXPECT_TRUE(holds(from_dlpack(&given)[0], {1, 2, 3}));
  given.dl_tensor.dtype.bits = 16;
  EXPECT_TRUE(fails([&] { from_dlpack(&given); }, {"16 bits"}));
  EXPECT_EQ(deletions, 2);
}

TEST(Dlpack, ComplexNumbersHaveFunctionsOfTheirOwn) {
  double values[] = {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6};
  std::int64_t shape[] = {2, 3}, strides[] = {1, 2};
  int deletions = 0;
  DLManagedTensor given{{values, {kDLCPU, 0}, 2, {kDLComplex, 128, 1}, shape, strides, 0},
                        &deletions,
                        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_TRUE(fails([&] { from_dlpack(&given); }, {"call complex_from_dlpack"}));
  DLManagedTensor* const copy = complex_to_dlpack(complex_from_dlpack(&given));
  EXPECT_EQ(deletions, 1);
  EXPECT_EQ(copy->dl_tensor.dtype.bits, 128);
  EXPECT_EQ(Shape(std::span(copy->dl_tensor.strides, copy->dl_tensor.ndim)), (Shape{3, 1}));
  const ComplexTensor z = complex_from_dlpack(copy);
  EXPECT_TRUE(holds(z.real, {1, 3, 5, 2, 4, 6}));
  EXPECT_TRUE(near(z.imag, -z.real));

  given.dl_tensor.dtype = {kDLFloat, 64, 1};
  EXPECT_TRUE(fails([&] { complex_from_dlpack(&given); }, {"not complex64 or complex128"}));
}

TEST(Dlpack, GoesOutWithACopyOnlyIfItIsShared) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int64,
                            DType::int32, DType::uint8, DType::boolean}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{2, 3}}) {
      Tensor x = ones(shape, dtype);
      const void* const elements = x.read<std::byte>().data();
      DLManagedTensor* const copy = to_dlpack(x);
      EXPECT_NE(copy->dl_tensor.data, elements);
      EXPECT_TRUE(near(from_dlpack(copy), x));
      DLManagedTensor* const same = to_dlpack(std::move(x));
      EXPECT_EQ(same->dl_tensor.data, elements);
      same->deleter(same);
    }
  }
}

}  // namespace
}  // namespace glia::test
