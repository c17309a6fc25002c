#pragma once

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.h>

#include <glia/glia.hpp>

namespace glia::test {

using ModelPointer = std::unique_ptr<glia_model, void (*)(glia_model*)>;

inline ::testing::AssertionResult succeeds(glia_status status) {
  return status == GLIA_OK ? ::testing::AssertionSuccess()
                           : ::testing::AssertionFailure() << glia_last_error();
}

inline ::testing::AssertionResult is_refused(glia_status status, const std::string& part) {
  const std::string message = glia_last_error();
  if (status == GLIA_BAD_INPUT && message.find(part) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << status << ": " << message;
}

inline ModelPointer made_by(glia_status (*make)(const char*, glia_model**),
                            const std::string& text) {
  glia_model* model = nullptr;
  EXPECT_TRUE(succeeds(make(text.c_str(), &model)));
  return {model, glia_free};
}

/// Three inputs in two variables, and two targets.
constexpr const char* description = R"(
    [data]
    inputs = [{ name = "velocity", shape = [2] }, "pressure"]
    targets = ["drag", "lift"]
    [model]
    layers = [{ type = "linear", out = 16 }, "tanh", "dropout", { type = "linear", out = 2 }]
    [train]
    dtype = "float64"
    lr = 0.01)";

template <class T>
glia_array array_of(const std::vector<T>& values, std::int64_t width, const char* name = nullptr) {
  return {name, values.data(), sizeof(T) == 4 ? GLIA_FLOAT32 : GLIA_FLOAT64,
          std::ssize(values) / width, width};
}

/// Samples of that description, far from 0.
struct Flow {
  explicit Flow(std::int64_t samples, std::uint64_t seed = 1)
      : x(Generator(seed).uniform({samples, 3}, DType::float64) * tensor({1.0, 2.0, 500.0}) + 1000),
        inputs(x.to_vector<double>()),
        targets(stack({sum(x, 1), sin(select(x, 1, 0))}, 1).to_vector<double>()) {}

  Tensor x;
  std::vector<double> inputs, targets;
  glia_array in = array_of(inputs, 3), wanted = array_of(targets, 2);
};

inline std::vector<double> parameters_of(const ModelPointer& model) {
  std::int64_t count = 0;
  EXPECT_TRUE(succeeds(glia_count_parameters(model.get(), &count)));
  std::vector<double> values(count);
  EXPECT_TRUE(succeeds(glia_get_parameters(model.get(), values.data(), GLIA_FLOAT64, count)));
  return values;
}

inline Tensor predicted(const ModelPointer& model, const Flow& flow) {
  std::vector<double> outputs(flow.targets.size());
  const glia_array out = array_of(outputs, 2);
  EXPECT_TRUE(succeeds(glia_predict(model.get(), &flow.in, 1, &out, 1)));
  return tensor(outputs, {flow.x.size(0), 2});
}

}  // namespace glia::test
