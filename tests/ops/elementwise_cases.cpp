#include <glia/custom.hpp>

#include "ops/cases.hpp"
#include "ops/updates.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

struct Range {
  double low;
  double high;
};
constexpr Range any{-2, 2};
constexpr Range positive{0.25, 3};
constexpr Range inside_one{-0.9, 0.9};
constexpr Range digits{-9, 9};

/// A function that is not yet given shapes.
struct Formula {
  std::string name;
  std::vector<Range> ranges;
  Tensor (*function)(const Tensors&);
  double (*expected)(const Numbers&);
};

#define FORMULA(function, expected, ...)                                                       \
  Formula {                                                                                    \
#function, {__VA_ARGS__ },                                                                 \
                [](const Tensors& x) { return function; }, [](const Numbers& x)                \
                                                                -> double { return expected; } \
  }
#define AS_IN_LIBM(name, range) FORMULA(name(x[0]), std::name(x[0]), range)

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double floored_mod(double a, double b) { return a - b * std::floor(a / b); }
double tanh_cdf(double x) {
  return (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

/// These take integers too.
std::vector<Formula> exact_formulas() {
  return {
      FORMULA(-x[0], -x[0], digits),
      AS_IN_LIBM(abs, digits),
      FORMULA(sign(x[0]), (x[0] > 0) - (x[0] < 0), digits),
      FORMULA(relu(x[0]), std::max(x[0], 0.0), digits),
      FORMULA(clamp(x[0], -1, 3), std::clamp(x[0], -1.0, 3.0), digits),
      FORMULA(x[0] + x[1], x[0] + x[1], digits, digits),
      FORMULA(x[0] - x[1], x[0] - x[1], digits, digits),
      FORMULA(x[0] * x[1], x[0] * x[1], digits, digits),
      FORMULA(3 - x[0] * 2, 3 - x[0] * 2, digits),
      FORMULA(floor_divide(x[0], x[1]), std::floor(x[0] / x[1]), digits, {1, 4}),
      FORMULA(floor_divide(x[0], -x[1]), std::floor(x[0] / -x[1]), digits, {1, 4}),
      FORMULA(mod(x[0], x[1]), floored_mod(x[0], x[1]), digits, {1, 4}),
      FORMULA(mod(x[0], -x[1]), floored_mod(x[0], -x[1]), digits, {1, 4}),
      FORMULA(minimum(x[0], x[1]), std::min(x[0], x[1]), digits, digits),
      FORMULA(maximum(x[0], x[1]), std::max(x[0], x[1]), digits, digits),
      FORMULA(where(x[0] > 0, x[1], x[2]), x[0] > 0 ? x[1] : x[2], digits, digits, digits),
  };
}

/// These give bools or integers.
std::vector<Formula> discrete_formulas() {
  return {
      FORMULA(x[0] == x[1], x[0] == x[1], any, any),
      FORMULA(x[0] != x[1], x[0] != x[1], any, any),
      FORMULA(x[0] < x[1], x[0] < x[1], any, any),
      FORMULA(x[0] <= x[1], x[0] <= x[1], any, any),
      FORMULA(logical_and(x[0] > 0, x[1] >= 0), x[0] > 0 && x[1] >= 0, any, any),
      FORMULA(logical_or(x[0] > 0, logical_not(x[1] > 0)), x[0] > 0 || x[1] <= 0, any, any),
      FORMULA(logical_xor(x[0] > 0, x[1] > 0), (x[0] > 0) != (x[1] > 0), any, any),
      FORMULA(x[0].to(DType::boolean).to(DType::int32), x[0] != 0, any),
      FORMULA(x[0].to(DType::uint8).to(DType::float64), x[0] < 0 ? x[0] + 256 : x[0], digits),
  };
}

std::vector<Formula> real_formulas() {
  return {
      AS_IN_LIBM(ceil, digits),
      AS_IN_LIBM(floor, digits),
      AS_IN_LIBM(sqrt, positive),
      AS_IN_LIBM(exp, any),
      AS_IN_LIBM(expm1, any),
      AS_IN_LIBM(log, positive),
      AS_IN_LIBM(log1p, inside_one),
      AS_IN_LIBM(sin, digits),
      AS_IN_LIBM(cos, digits),
      AS_IN_LIBM(tan, inside_one),
      AS_IN_LIBM(asin, inside_one),
      AS_IN_LIBM(acos, inside_one),
      AS_IN_LIBM(atan, any),
      AS_IN_LIBM(sinh, any),
      AS_IN_LIBM(cosh, any),
      AS_IN_LIBM(tanh, any),
      AS_IN_LIBM(asinh, any),
      AS_IN_LIBM(atanh, inside_one),
      AS_IN_LIBM(erf, any),
      FORMULA(acosh(x[0]), std::acosh(x[0]), {1.25, 4}),
      FORMULA(round(x[0]), std::nearbyint(x[0]), digits),
      FORMULA(erfinv(x[0]), reference::erfinv(x[0]), inside_one),
      FORMULA(rsqrt(x[0]), 1 / std::sqrt(x[0]), positive),
      FORMULA(sigmoid(x[0]), logistic(x[0]), digits),
      FORMULA(silu(x[0]), x[0] * logistic(x[0]), digits),
      FORMULA(softplus(x[0], 2), std::log1p(std::exp(2 * x[0])) / 2, digits),
      FORMULA(elu(x[0], 0.5), x[0] > 0 ? x[0] : std::expm1(x[0]) / 2, any),
      FORMULA(gelu(x[0]), x[0] * std::erfc(-x[0] / std::numbers::sqrt2) / 2, digits),
      FORMULA(gelu_tanh(x[0]), x[0] * tanh_cdf(x[0]), digits),
      FORMULA(x[0] / x[1], x[0] / x[1], any, positive),
      FORMULA(pow(x[0], x[1]), std::pow(x[0], x[1]), positive, any),
      FORMULA(pow(x[0], 5), std::pow(x[0], 5), any),
      FORMULA(lerp(x[0], x[1], x[2]), x[0] + x[2] * (x[1] - x[0]), any, any, any),
      FORMULA(ir::lerp_square(x[0], x[1], x[2]), x[0] + x[2] * (x[1] * x[1] - x[0]), any, any, any),
      FORMULA(ir::adaptive_step(x[0], x[1], x[2], x[3], x[4]),
              x[0] - x[3] * x[1] / (std::sqrt(x[2]) + x[4]), any, any, positive, any, positive),
  };
}

/// The operands take the shapes in turn.
Case shaped(const Formula& formula, const std::vector<Shape>& shapes) {
  Case row{formula.name, {}, formula.function, [expected = formula.expected](const Arrays& x) {
             return reference::map(x, expected);
           }};
  for (const auto [low, high] : formula.ranges) {
    row.inputs.push_back({shapes[row.inputs.size() % shapes.size()], low, high});
  }
  return row;
}

/// `a * a * b` as a user would write it.
struct SquareTimes : ElementwiseOperator {
  std::string name() const override { return "square_times"; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<SquareTimes>();
  }
  std::vector<DType> output_dtypes(std::span<const DType> /*inputs*/) const override {
    return {DType::float64};
  }
  void forward(InputSpans in, OutputSpans out) const override {
    const auto a = in.get<double>(0), b = in.get<double>(1);
    const auto y = out.get<double>(0);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = a[i] * a[i] * b[i];
  }
  void backward(InputSpans in, InputSpans out_gradients, OutputSpans in_gradients) const override {
    const auto a = in.get<double>(0), b = in.get<double>(1), dy = out_gradients.get<double>(0);
    const auto da = in_gradients.get<double>(0), db = in_gradients.get<double>(1);
    for (std::size_t i = 0; i < dy.size(); ++i) {
      da[i] += 2 * a[i] * b[i] * dy[i];
      db[i] += a[i] * a[i] * dy[i];
    }
  }
};

}  // namespace

Cases elementwise_cases() {
  Cases rows;
  // Less than any vector; a tile and a bit; and operands that broadcast.
  const std::vector<std::vector<Shape>> usual{{{3}}, {{7, 37}}, {{2, 3, 17}, {3, 1}, {}}};
  for (const std::vector<Shape>& shapes : usual) {
    for (const Formula& formula : real_formulas()) rows.push_back(shaped(formula, shapes));
    for (const Formula& formula : exact_formulas()) {
      rows.push_back(shaped(formula, shapes));
      rows.push_back(on_whole_numbers(rows.back()));
    }
    for (const Formula& formula : discrete_formulas()) {
      rows.push_back(on_whole_numbers(shaped(formula, shapes)));
    }
  }

  const Formula chain =
      FORMULA(tanh(x[0] * x[1] + x[2]) - x[0], std::tanh(x[0] * x[1] + x[2]) - x[0], any, any, any);
  for (const std::int64_t width : {1, 4, 8, 16, 64, 256, 512}) {
    for (const std::int64_t length : {width - 1, width, width + 1}) {
      rows.push_back(shaped(chain, {{length}}));
      rows.push_back(shaped(chain, {{3, length}, {length}, {3, 1}}));
    }
  }
  rows.push_back(shaped(chain, {{}}));
  rows.push_back(shaped(chain, {{2, 1, 3, 1, 2, 2, 3, 2}, {2, 1, 2, 1, 2, 1, 2}, {3, 1}}));
  rows.push_back(shaped(chain, {{331, 301}, {301}, {331, 1}}));
  rows.push_back(shaped(chain, {{20011, 3}, {20011, 1}, {3}}));

  const Formula bytes =
      FORMULA(maximum(x[0] * x[1], 7) + 200,
              std::fmod(std::max(std::fmod(x[0] * x[1], 256), 7.0) + 200, 256), {0, 255}, {0, 255});
  rows.push_back(on_whole_numbers(shaped(bytes, {{7, 37}})));
  rows.back().dtypes = {DType::uint8};

  const Formula own = FORMULA(SquareTimes()(x)[0], x[0] * x[0] * x[1], any, any);
  for (const std::int64_t length : {3, 20011}) {
    rows.push_back(shaped(own, {{3, length}, {length}}));
    rows.back().order = 1;
    rows.back().dtypes = {DType::float64};
  }
  return rows;
}

}  // namespace glia::test
