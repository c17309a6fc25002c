#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/testing.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ops/rewind.hpp"

#include <cmath>
#include <ostream>

namespace glia::check {
namespace {

using Tensors = std::vector<Tensor>;
using Variables = nn::Named<Parameter>;

bool is_close(long double actual, long double expected, const Tolerance& tolerance) {
  if (!std::isfinite(actual) || !std::isfinite(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance.atol + tolerance.rtol * std::abs(expected);
}

/// Unlike a double, a long double holds any int64.
std::vector<long double> exact_values(const Tensor& x) {
  const auto widen = [](const auto& values) {
    return std::vector<long double>(values.begin(), values.end());
  };
  return is_floating(x.dtype()) ? widen(x.to_vector<double>()) : widen(x.to_vector<std::int64_t>());
}

Shape index_of(std::int64_t position, const Shape& shape) {
  Shape index = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

/// The outputs as one number, each element weighted at random so that no errors cancel. The weights
/// are the same in each call with one seed.
Tensor project(const Tensors& outputs, std::uint64_t seed) {
  const Generator generator(seed);
  Tensor total;
  for (const Tensor& output : outputs) {
    if (!output.defined() || !is_floating(output.dtype())) continue;
    if (output.dtype() != DType::float64) {
      fail("gradient check: an output is {}, and finite differences need float64", output.type());
    }
    const Tensor part =
        sum(output * generator.normal(output.shape(), DType::float64).to(output.device()));
    total = total.defined() ? total + part : part;
  }
  if (!total.defined()) fail("gradient check: no output is floating-point");
  return total;
}

Result compare(const std::function<Tensor()>& function, const Variables& variables,
               const Targets& targets, const GradientOptions& options, const char* order) {
  const Tensors derivatives = grad(function(), targets);
  const Generator generator;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Parameter& variable = variables[i].second;
    const Tensor original = detach(variable);
    const auto moved = [&](std::int64_t position, double distance) {
      Tensor value = original;
      value.write<double>()[position] += distance;
      variable.assign(value);
      return function().item<double>();
    };
    const auto analytic = derivatives[i].to_vector<double>();
    const Tensor picks = slice(generator.permutation(variable.numel()), 0, 0, options.max_elements);
    for (const std::int64_t position : picks.to_vector<std::int64_t>()) {
      const double rise = moved(position, options.eps) - moved(position, -options.eps);
      const double numeric = rise / (2 * options.eps);
      if (is_close(analytic[position], numeric, options.tolerance)) continue;
      return {fmt::format("the {} derivative by {} at {} is {}, and finite differences give {}",
                          order, variables[i].first, index_of(position, variable.shape()),
                          analytic[position], numeric)};
    }
    variable.assign(original);
  }
  return {};
}

/// Checks `function` by its floating-point inputs and by the further variables.
Result check_by(const TensorFunction& function, const Tensors& inputs, const Variables& further,
                const GradientOptions& options) {
  Spec("gradient check")
      .require(options.order == 1 || options.order == 2, "order", "must be 1 or 2")
      .positive("eps", options.eps)
      .at_least("max_elements", options.max_elements);
  std::vector<Parameter> cells(inputs.size());
  Variables variables;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !is_floating(inputs[i].dtype())) continue;
    cells[i] = Parameter(inputs[i].to(DType::float64));
    variables.emplace_back(fmt::format("input {}", i), cells[i]);
  }
  variables.insert(variables.end(), further.begin(), further.end());
  if (variables.empty()) fail("gradient check: there is nothing to differentiate by");
  Targets targets;
  for (const auto& [name, variable] : variables) targets.emplace_back(variable);

  const GradMode recording(true);
  const auto value = [&] {
    const Rewind rewind(default_generator());
    Tensors arguments = inputs;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].defined()) arguments[i] = cells[i];
    }
    return project(function(arguments), 1);
  };
  Result first = compare(value, variables, targets, options, "first");
  if (!first || options.order == 1) return first;
  const auto slope = [&] { return project(grad(value(), targets), 2); };
  return compare(slope, variables, targets, options, "second");
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Result& result) {
  return out << (result ? "passed" : result.failure);
}

Result close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.shape() != expected.shape()) {
    return {fmt::format("the shape is {} instead of {}", actual.shape(), expected.shape())};
  }
  const auto got = exact_values(actual);
  const auto wanted = exact_values(expected);
  std::int64_t count = 0;
  std::int64_t first = 0;
  for (std::int64_t i = std::ssize(got); i-- > 0;) {
    if (is_close(got[i], wanted[i], tolerance)) continue;
    ++count;
    first = i;
  }
  if (count == 0) return {};
  const auto text = [](const Tensor& x, long double value) {
    return is_floating(x.dtype()) ? fmt::to_string(static_cast<double>(value))
                                  : fmt::to_string(static_cast<std::int64_t>(value));
  };
  return {fmt::format("{} of {} elements differ; the first, at {}, is {} instead of {}", count,
                      got.size(), index_of(first, actual.shape()), text(actual, got[first]),
                      text(expected, wanted[first]))};
}

Result close(const Tensor& actual, const Tensor& expected) {
  const bool is_rounded = is_floating(actual.dtype()) || is_floating(expected.dtype());
  return close(actual, expected, is_rounded ? Tolerance{} : Tolerance{.rtol = 0, .atol = 0});
}

Result gradients(const TensorFunction& function, const Tensors& inputs,
                 const GradientOptions& options) {
  return check_by(function, inputs, {}, options);
}

Result gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                 const GradientOptions& options) {
  return check_by([&](const Tensors& x) { return Tensors{function(x[0])}; }, {input}, {}, options);
}

Result module_gradients(const nn::Module& module, const Tensors& inputs,
                        const GradientOptions& options) {
  const nn::Module copy = module.clone();
  copy.to(DType::float64);
  Variables variables;
  for (const auto& [path, parameter] : copy.named_parameters()) {
    if (parameter.trainable()) variables.emplace_back("'" + path + "'", parameter);
  }
  return check_by([&](const Tensors& x) { return copy.call(x); }, inputs, variables, options);
}

}  // namespace glia::check
