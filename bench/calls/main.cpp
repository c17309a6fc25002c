// Times one sample through the `surrogate` network and its normalisation, from each language.
#include <glia/glia.h>

#include <glia/glia.hpp>
#include <glia/testing.hpp>

#include <algorithm>
#include <cstdio>
#include <filesystem>

extern "C" void predict_from_fortran(glia_model* model, const float* inputs, float* outputs,
                                     int calls);

int main() {
  using namespace glia;
  constexpr int width = 32, calls = 1000, rounds = 200;
  set_thread_count(1);
  const Tensor samples = randn({64, width});
  const Signature signature =
      Signature::of({{"x", samples}}, {{"y", samples}}, Signature::Normalization::standard);
  const nn::Module network =
      nn::mlp({width, 128, 128, 128, 128, width}, nn::ReLU()).with_signature(signature);
  fit_signature(network, Dataset(samples, samples));
  const std::string path = std::filesystem::temp_directory_path() / "glia-bench-calls.safetensors";
  save(network, path);
  glia_model* model = nullptr;
  const glia_status status = glia_load(path.c_str(), &model);
  std::filesystem::remove(path);
  if (status != GLIA_OK) throw Error(glia_last_error());

  std::vector<float> x(width, 1), y(width);
  const Predictor predictor(network);
  const Tensor sample = ones({1, width});
  const glia_array input{nullptr, x.data(), GLIA_FLOAT32, 1, width},
      output{nullptr, y.data(), GLIA_FLOAT32, 1, width};
  const std::pair<const char*, std::function<void()>> languages[] = {
      {"C++",
       [&] {
         for (int i = 0; i < calls; ++i)
           predictor({{"", x.data(), {1, width}}}, {{"", y.data(), {1, width}}});
       }},
      {"C++ with tensors",
       [&] {
         for (int i = 0; i < calls; ++i) predictor(sample);
       }},
      {"C",
       [&] {
         for (int i = 0; i < calls; ++i) glia_predict(model, &input, 1, &output, 1);
       }},
      {"Fortran", [&] { predict_from_fortran(model, x.data(), y.data(), calls); }}};

  // In turn, so that a busy machine slows all alike.
  std::vector<std::vector<double>> times(std::size(languages));
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < times.size(); ++i) {
      times[i].push_back(check::benchmark(languages[i].second, {.warmup = 0, .repeats = 1}).median);
    }
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    std::ranges::sort(times[i]);
    std::printf("%-16s %6.2f us\n", languages[i].first, times[i][rounds / 2] / calls * 1e6);
  }
  glia_free(model);
}
