// Each transcendental function over its whole range, against libm in higher precision.
#include <glia/ops.hpp>

#include "ops/reference.hpp"
#include "support/expect.hpp"
#include "support/modes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace glia::test {
namespace {

using Wide = long double;

struct Function {
  std::string name;
  Tensor (*function)(const Tensor&);
  Wide (*exact)(Wide);
  /// In units in the last place of the result.
  double most_error = 4;
  /// Results below this times `|x|` need only be as exact as one of that size.
  Wide floor = 0;
};

#define BESIDE_LIBM(name, ...)                                    \
  Function {                                                      \
#name, name, [](Wide x) { return std::name(x); }, __VA_ARGS__ \
  }
#define POWER(name, base, exponent)                                 \
  Function {                                                        \
    name, [](const Tensor& x) { return pow(base, exponent); },      \
        [](Wide x) { return std::pow(Wide{base}, Wide{exponent}); } \
  }

std::vector<Function> functions() {
  return {
      BESIDE_LIBM(floor, 0),
      BESIDE_LIBM(ceil, 0),
      {"round", round, [](Wide x) { return std::nearbyint(x); }, 0},
      BESIDE_LIBM(sqrt, 0.501),
      BESIDE_LIBM(exp),
      BESIDE_LIBM(expm1),
      BESIDE_LIBM(log),
      BESIDE_LIBM(log1p),
      BESIDE_LIBM(sin),
      BESIDE_LIBM(cos),
      BESIDE_LIBM(tan),
      BESIDE_LIBM(asin),
      BESIDE_LIBM(acos),
      BESIDE_LIBM(atan),
      BESIDE_LIBM(sinh),
      BESIDE_LIBM(cosh),
      BESIDE_LIBM(tanh),
      BESIDE_LIBM(asinh),
      BESIDE_LIBM(acosh),
      BESIDE_LIBM(atanh),
      BESIDE_LIBM(erf),
      {"erfinv", erfinv, reference::erfinv},
      {"sigmoid", sigmoid, [](Wide x) { return 1 / (1 + std::exp(-x)); }},
      // PyTorch's is x * (1 + erf) / 2, which is no more exact than this in its left tail.
      {"gelu", gelu, [](Wide x) { return x * std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2; }, 4,
       0.25},
      POWER("pow_of_base", x, 2.5),
      POWER("pow_of_base_to_odd", x, -7),
      POWER("pow_of_exponent", 1.5, x),
      POWER("pow_of_negative", -2, x),
  };
}

/// Every binade, the neighbourhoods of 1 and of multiples of pi / 2, and where exp leaves its
/// range.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x{0,
                   1,
                   Limits::denorm_min(),
                   Limits::min(),
                   Limits::max(),
                   Limits::infinity(),
                   Limits::quiet_NaN()};
  for (int power = Limits::min_exponent - Limits::digits; power < Limits::max_exponent; ++power) {
    x.push_back(std::ldexp(static_cast<T>(1.5 + std::sin(power) / 2.01), power));
  }
  for (int i = 1; i < Limits::digits; ++i) {
    x.push_back(1 + std::ldexp(T{1}, -i));
    x.push_back(1 - std::ldexp(T{1}, -i));
    x.push_back(std::ldexp(T{1}, i) + T{0.5});
    x.push_back(static_cast<T>(i * i * i * std::numbers::pi_v<Wide> / 2));
  }
  for (int i = 1; i <= 400; ++i) {
    const Wide share = i / 401.0L;
    x.push_back(static_cast<T>(share));
    x.push_back(static_cast<T>(1 + 19 * share));
    x.push_back(static_cast<T>(std::log(Limits::max()) * (0.9 + 0.3 * share)));
  }
  for (const T value : std::vector(x)) x.push_back(-value);
  return x;
}

template <class T>
Wide error_in_ulps(T result, Wide exact, Wide least_scale) {
  using Limits = std::numeric_limits<T>;
  if (result == static_cast<T>(exact) || (std::isnan(result) && std::isnan(exact))) return 0;
  if (!std::isfinite(result) || !std::isfinite(exact)) return Limits::infinity();
  const Wide scale = std::max({std::abs(exact), least_scale, Wide{Limits::min()}});
  return std::abs(result - exact) / std::ldexp(Wide{Limits::epsilon()}, std::ilogb(scale));
}

template <class T>
void check(const Function& row) {
  const std::vector<T> x = arguments<T>();
  std::vector<Wide> exact(x.size());
  std::transform(x.begin(), x.end(), exact.begin(), row.exact);
  const auto is_tiny = [](Wide value) { return std::abs(value) < std::numeric_limits<T>::min(); };
  for (const std::string_view name : cpu::supported_instruction_sets()) {
    const InstructionSetScope set(name);
    for (const Mode mode : {Mode::eager, Mode::compiled}) {
      const auto function = [&](const Tensors& in) { return Tensors{row.function(in[0])}; };
      const std::vector<T> y = run(mode, function, {tensor(x)})[0].template to_vector<T>();
      Wide most = 0;
      std::size_t worst = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        // A compiled function may take numbers that are too small to be normal as zero.
        if (mode == Mode::compiled && (is_tiny(x[i]) || (is_tiny(exact[i]) && y[i] == 0))) continue;
        const Wide floor = row.floor == 0 ? 0 : row.floor * std::abs(x[i]);
        if (const Wide error = error_in_ulps(y[i], exact[i], floor); error > most) {
          most = error;
          worst = i;
        }
      }
      EXPECT_LE(most, row.most_error)
          << row.name << '(' << x[worst] << ") is " << y[worst] << " instead of " << exact[worst]
          << ": " << dtype_of<T>() << ", " << name << ", " << to_string(mode);
    }
  }
}

/// Huge arguments and NaN take other methods, which must not reach their neighbours in a vector.
template <class T>
void check_independence(const Function& row) {
  const Tensor ordinary =
      concat({linspace(-1, 1, 1001, dtype_of<T>()), linspace(1, 14, 1000, dtype_of<T>())});
  for (const std::string_view name : cpu::supported_instruction_sets()) {
    const InstructionSetScope set(name);
    const Tensor alone = row.function(ordinary);
    for (const T other : {T{1000}, T{1e20}, std::numeric_limits<T>::max(), T{NAN}}) {
      const Tensor mixed = row.function(stack({full_like(ordinary, other), ordinary}, 1));
      EXPECT_TRUE(near(select(mixed, 1, 1), alone)) << "beside " << other << ", " << name;
    }
  }
}

using Accuracy = ::testing::TestWithParam<std::size_t>;

TEST_P(Accuracy, Float32) { check<float>(functions()[GetParam()]); }
TEST_P(Accuracy, Float64) { check<double>(functions()[GetParam()]); }

TEST_P(Accuracy, EachResultDependsOnItsElementAlone) {
  check_independence<float>(functions()[GetParam()]);
  check_independence<double>(functions()[GetParam()]);
}

INSTANTIATE_TEST_SUITE_P(, Accuracy, ::testing::Range<std::size_t>(0, functions().size()),
                         [](const auto& row) { return functions()[row.param].name; });

}  // namespace
}  // namespace glia::test
