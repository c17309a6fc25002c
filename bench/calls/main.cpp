// Times the `surrogate` network and its normalisation: one sample from each language, and then
// derivatives and strided arrays against predictions.
#include <glia/glia.h>

#include <glia/glia.hpp>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>

extern "C" void predict_from_fortran(glia_model* model, const float* inputs, float* outputs,
                                     int calls);

namespace {

using namespace glia;
using Contenders = std::vector<std::pair<const char*, std::function<void()>>>;

constexpr int width = 32;

/// The median seconds of processor time. They take turns, so that a busy machine slows all alike.
std::vector<double> times_of(const Contenders& contenders) {
  constexpr int rounds = 100;
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < times.size(); ++i) {
      const std::clock_t start = std::clock();
      contenders[i].second();
      times[i].push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& own : times) {
    std::ranges::sort(own);
    medians.push_back(own[rounds / 2]);
  }
  return medians;
}

void compare_with_predictions(const Predictor& predictor, DType dtype, std::int64_t samples) {
  const std::int64_t calls = std::max<std::int64_t>(256 / samples, 4);
  const Shape shape{samples, width}, columns{1, samples};
  std::vector<std::vector<double>> memory;
  const auto arrays = [&](const Shape& strides = {}) {
    auto& values = memory.emplace_back(shape.numel());
    std::ranges::copy(randn(shape, dtype).read<std::byte>(),
                      reinterpret_cast<std::byte*>(values.data()));
    return Predictor::Arrays{{"", values.data(), shape, dtype, strides}};
  };
  const auto x = arrays(), y = arrays(), given = arrays(), found = arrays();
  const auto x_in_columns = arrays(columns), y_in_columns = arrays(columns);
  const auto repeated = [calls](const std::function<void()>& call) {
    return [=] {
      for (std::int64_t i = 0; i < calls; ++i) call();
    };
  };
  const Contenders contenders{
      {"predict", repeated([&] { predictor(x, y); })},
      {"samples first", repeated([&] { predictor(x_in_columns, y_in_columns); })},
      {"tangent", repeated([&] { predictor.tangent(x, given, found, y); })},
      {"adjoint", repeated([&] { predictor.adjoint(x, given, found, y); })}};
  const std::vector<double> times = times_of(contenders);
  std::printf("%s, %4d samples: predict %8.2f us", dtype == DType::float32 ? "float32" : "float64",
              static_cast<int>(samples), times[0] / calls * 1e6);
  for (std::size_t i = 1; i < times.size(); ++i)
    std::printf(", %s %.2f x", contenders[i].first, times[i] / times[0]);
  std::puts("");
}

}  // namespace

int main() {
  constexpr int calls = 1000;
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
  const Contenders languages{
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

  const std::vector<double> times = times_of(languages);
  for (std::size_t i = 0; i < times.size(); ++i)
    std::printf("%-16s %6.2f us\n", languages[i].first, times[i] / calls * 1e6);
  glia_free(model);

  for (const DType dtype : {DType::float32, DType::float64}) {
    network.to(dtype);
    for (const std::int64_t count : {1, 16, 1024})
      compare_with_predictions(predictor, dtype, count);
  }
}
