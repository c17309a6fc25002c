#include "reference/reference.hpp"

#include <glia/autodiff.hpp>
#include <glia/files.hpp>
#include <glia/ops.hpp>

#include "support/gpu.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace glia::test {
namespace {

/// The tensors of each case in a file, as "<group>/<name>".
const std::map<std::string, TensorMap>& cases_of(const std::string& topic) {
  static std::map<std::string, std::map<std::string, TensorMap>> topics;
  auto& cases = topics[topic];
  if (!cases.empty()) return cases;
  for (const auto& [key, tensor] : read_arrays("data/" + topic + ".safetensors")) {
    const std::size_t slash = key.find('/');
    cases[key.substr(0, slash)].set(key.substr(slash + 1), tensor);
  }
  return cases;
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.to_vector<double>())
    largest = std::max(largest, std::abs(value));
  return largest;
}

::testing::AssertionResult within(const Tensor& actual, const Tensor& expected, double bound) {
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure()
           << to_string(actual.type()) << " instead of " << to_string(expected.type());
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> want = expected.to_vector<double>();
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - want[i]) <= bound) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << got[i] << " instead of " << want[i];
  }
  return ::testing::AssertionSuccess();
}

void register_test(const std::string& suite, const std::string& name, std::function<void()> body) {
  struct BodyTest : ::testing::Test {
    explicit BodyTest(std::function<void()> function) : run(std::move(function)) {}
    void TestBody() override { run(); }
    std::function<void()> run;
  };
  ::testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [body = std::move(body)] { return new BodyTest(body); });
}

/// The same irregular weights as `probe` in tools/reference/recorder.py.
Tensor probe(const Tensor& like) {
  std::vector<double> values(like.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::cos(1.7 * double(i) + 1);
  return tensor(values, like.shape()).to(like.dtype()).to(like.device());
}

constexpr std::array group_of_order = {"output", "first", "second"};

/// The outputs (order 0), a gradient (1), or the product of a Hessian and a vector (2).
TensorMap derivatives(int order, const std::function<Tensors(const Tensors&)>& function,
                      Tensors inputs, const NamedParameters& parameters, DType dtype) {
  std::vector<std::string> names;
  Targets targets;
  for (std::size_t i = 0; order > 0 && i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype())) continue;
    inputs[i] = watch(inputs[i]);
    names.push_back(std::to_string(i));
    targets.emplace_back(inputs[i]);
  }
  for (const auto& [name, parameter] : parameters) {
    names.push_back(name);
    targets.emplace_back(parameter);
  }

  Tensors results = function(inputs);
  for (int taken = 0; taken < order; ++taken) {
    Tensor total = scalar(0, dtype);
    for (const Tensor& y : results) {
      if (is_floating(y.dtype())) total += sum(y * (taken == 0 ? probe(y) + y / 2 : probe(y)));
    }
    results = grad(total, targets);
  }

  TensorMap named;
  for (std::size_t i = 0; i < results.size(); ++i) {
    named.set(order == 0 ? std::to_string(i) : names[i], results[i]);
  }
  return named;
}

void run_check(const std::string& topic, const Check& check, Device device) {
  ASSERT_TRUE(cases_of(topic).contains(check.name)) << "PyTorch's results are not stored";
  for (const DType dtype : {DType::float64, DType::float32}) {
    for (const Execution execution : {Execution::eager, Execution::compiled}) {
      // Eager work needs far fewer kernels, but training is where plans matter most.
      const Execution usual = topic == "training" ? Execution::compiled : Execution::eager;
      if (device == gpu && !is_thorough() && (dtype != DType::float32 || execution != usual))
        continue;
      SCOPED_TRACE(to_string(dtype));
      SCOPED_TRACE(execution == Execution::eager ? "eager" : "compiled");
      check.run(Stored(cases_of(topic).at(check.name), dtype, device), execution);
    }
  }
}

}  // namespace

TensorMap Stored::group(const std::string& name) const {
  TensorMap found;
  for (const auto& [key, tensor] : tensors_) {
    if (!key.starts_with(name + "/")) continue;
    found.set(key.substr(name.size() + 1),
              (is_floating(tensor.dtype()) ? tensor.to(dtype_) : tensor).to(device_));
  }
  return found;
}

Tensors Stored::inputs() const {
  const TensorMap numbered = group("input");
  Tensors inputs;
  for (std::size_t i = 0; i < numbered.size(); ++i) inputs.push_back(numbered[std::to_string(i)]);
  return inputs;
}

void Stored::expect(const std::string& group_name, const TensorMap& actual) const {
  const TensorMap expected = group(group_name);
  ASSERT_EQ(actual.size(), expected.size()) << group_name;

  // Errors are relative to a tensor's largest element. Some gradients are zero but for the rounding
  // of terms that cancel (a bias before a norm), so the rest of the group sets a least scale.
  double least_scale = 0;
  for (const auto& [name, tensor] : expected) {
    least_scale = std::max(least_scale, 0.01 * largest_magnitude(tensor));
  }
  const double tolerance = dtype_ == DType::float64 ? 1e-9 : 1e-4;
  for (const auto& [name, tensor] : expected) {
    const double bound = tolerance * std::max(largest_magnitude(tensor), least_scale);
    EXPECT_TRUE(within(actual[name], tensor, bound)) << group_name << "/" << name;
  }
}

bool register_checks(const std::string& topic, const std::vector<Check>& checks) {
  std::set<std::string> names;
  for (const Check& check : checks) {
    names.insert(check.name);
    register_test(topic, check.name, [topic, check] { run_check(topic, check, Device::cpu()); });
    register_test("Gpu_" + topic, check.name, [topic, check] {
      if (cuda_device_count() == 0) GTEST_SKIP() << "there is no GPU";
      run_check(topic, check, gpu);
    });
  }
  register_test(topic, "every_stored_case_is_checked", [topic, names] {
    for (const auto& [name, tensors] : cases_of(topic)) EXPECT_TRUE(names.contains(name)) << name;
  });
  return true;
}

void check_derivatives(const Stored& stored, Execution execution,
                       const std::function<Tensors(const Tensors&)>& function,
                       const NamedParameters& parameters) {
  const int highest_order = stored.group("first").empty() ? 0 : 2;
  for (int order = 0; order <= highest_order; ++order) {
    const auto run = executed(execution, [&](const Tensors& inputs) {
      return derivatives(order, function, inputs, parameters, stored.dtype());
    });
    stored.expect(group_of_order[order], run(stored.inputs()));
  }
}

}  // namespace glia::test
