#include <glia/autodiff.hpp>
#include <glia/control.hpp>
#include <glia/numerics.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

#include <cmath>

namespace glia::test {
namespace {

GLIA_IN_BOTH_MODES(Solvers);

constexpr DType wide = DType::float64;

/// The value, its gradients by all the inputs, and a second derivative by each mode.
Tensors derivatives_of(const std::function<Tensor(const Tensors&)>& f, Tensors x) {
  for (Tensor& each : x) each = watch(each);
  const Tensor y = f(x);
  Tensors found = grad(sum(square(y)), x);
  found.insert(found.end(), {y, grad(sum(found[0]), x[1]), jvp(y, x[1], ones_like(x[1]))});
  return found;
}

void expect_derivatives(Mode mode, const std::function<Tensor(const Tensors&)>& solved,
                        const std::function<Tensor(const Tensors&)>& exact, const Tensors& x,
                        double tolerance) {
  const Tensors found = run(
      mode, [&](const Tensors& in) { return derivatives_of(solved, in); }, x);
  const Tensors expected = derivatives_of(exact, x);
  for (std::size_t i = 0; i < found.size(); ++i)
    EXPECT_TRUE(near(found[i], expected[i], tolerance)) << i;
}

// y' = -k t y^2 has the solution 1 / (1 / y0 + k (t^2 - t0^2) / 2).
Tensor decay(const Tensors& x, const OdeOptions& options) {
  return odeint([&](const Tensor& t, const Tensor& y) { return -x[1] * t * y * y; }, x[0], x[2],
                options);
}

Tensor exact_decay(const Tensors& x) {
  const Tensor t = reshape(x[2], {x[2].size(0), -1, 1});
  return 1 / (1 / x[0] + x[1] * (t * t - t[0] * t[0]) / 2);
}

TEST_P(Solvers, EachMethodMeetsTheExactSolutionAndItsDerivatives) {
  const Tensors x{tensor({1.0, 2.0, 0.5, 3.0}, {2, 2}), tensor({0.7, 1.5}),
                  tensor({0.5, 0.6, 1.3, 1.3, 2.0})};
  for (const OdeOptions& options :
       {OdeOptions{.method = OdeMethod::rk4, .steps = 200},
        OdeOptions{.rtol = 1e-11, .atol = 1e-13},
        OdeOptions{.method = OdeMethod::rodas4, .rtol = 1e-10, .atol = 1e-13}}) {
    Tensors given = x;
    // A time that repeats has no derivative of its own.
    if (options.steps == 0) given[2] = tensor({0.5, 0.6, 1.3, 1.4, 2.0});
    expect_derivatives(
        GetParam(), [&](const Tensors& in) { return decay(in, options); }, exact_decay, given,
        1e-6);
    EXPECT_TRUE(near(decay(x, options), exact_decay(x), 1e-8));
  }
}

TEST(Solver, FixedStepsHaveTheirOrders) {
  const Tensors x{ones({1, 1}, wide), ones({1}, wide), tensor({0.0, 2.0})};
  const auto error = [&](OdeMethod method, std::int64_t steps) {
    return max(abs(decay(x, {.method = method, .steps = steps}) - exact_decay(x))).item<double>();
  };
  EXPECT_NEAR(error(OdeMethod::euler, 100) / error(OdeMethod::euler, 200), 2, 0.1);
  EXPECT_NEAR(error(OdeMethod::rk4, 50) / error(OdeMethod::rk4, 100), 16, 1);
}

TEST_P(Solvers, SamplesHaveTheirOwnTimesAndSteps) {
  // One sample runs backwards, and there are several chunks of times.
  const Tensors x{tensor({0.2f, 30.0f}, {2, 1}), ones({1}),
                  stack({linspace(2, 0.5, 300), linspace(0, 9, 300)}, 1)};
  const auto solve = [](const Tensors& in) { return Tensors{decay(in, {})}; };
  const Tensor both = call(solve, x)[0];
  EXPECT_TRUE(near(both, exact_decay(x), 2e-5));
  EXPECT_TRUE(
      near(solve({slice(x[0], 0, 0, 1), x[1], select(x[2], 1, 0)})[0], slice(both, 1, 0, 1)));
}

TEST_P(Solvers, ARejectedStepThatIsNotFiniteSpoilsNoGradient) {
  // Loose steps overshoot below 0, where the root is NaN.
  const auto f = [](const Tensors& in) {
    const Tensor k = watch(in[0]);
    const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return -k * square(sqrt(y)); };
    return Tensors{grad(sum(log(odeint(rate, ones({1}, wide), tensor({0.0, 30.0}),
                                       {.rtol = 1e-3, .atol = 1e-3})[1])),
                        k)};
  };
  EXPECT_TRUE(all(isfinite(call(f, {ones({1}, wide)})[0])).item<bool>());
}

TEST_P(Solvers, TheDerivativeByATimeIsTheRateEvenAfterNoTime) {
  for (const OdeMethod method : {OdeMethod::dopri5, OdeMethod::rodas4}) {
    const auto slopes = [&](const Tensor& given) {
      const Tensor times = watch(given);
      const auto rate = [](const Tensor& /*t*/, const Tensor& y) { return 0 * y + 2; };
      const Tensor y = odeint(rate, ones({1}, wide), times, {.method = method, .max_step = 0.1});
      return grad(sum(y[-1] + 10 * y[1]), times);
    };
    EXPECT_TRUE(holds(call(slopes, tensor({0.0, 0.0})), {-22, 22}, 1e-9));
    EXPECT_TRUE(holds(call(slopes, tensor({0.0, 0.0, 0.0})), {-22, 20, 2}, 1e-9));
    EXPECT_TRUE(holds(call(slopes, tensor({0.0, 0.1, 0.2, 0.2 + 0.1})), {-22, 20, 0, 2}, 1e-9));
  }
}

TEST_P(Solvers, DerivativesAreRightAtAStateOfRest) {
  for (const OdeMethod method : {OdeMethod::dopri5, OdeMethod::rodas4}) {
    const auto slopes = [&](const Tensor& ends) {
      const Tensor push = watch(zeros_like(ends));
      const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return 1 + push - y; };
      const Tensor times = stack({zeros_like(ends), ends});
      return grad(sum(odeint(rate, ones_like(ends), times, {.method = method})[1]), push);
    };
    const Tensor ends = tensor({1.0, 5.0, 100.0});
    EXPECT_TRUE(near(call(slopes, ends), 1 - exp(-ends), 1e-4));
  }
}

TEST_P(Solvers, OdesThatCannotBeSolvedAreRefused) {
  const auto refuses = [](const OdeFunction& f, const Tensor& start, const Tensor& times,
                          const OdeOptions& options, const std::vector<std::string>& parts) {
    return fails(
        [&] {
          call([&](const Tensors& in) { return Tensors{odeint(f, in[0], in[1], options)}; },
               {start, times});
        },
        parts);
  };
  const Tensor span = tensor({0.0, 2.0}), two = tensor({0.1, 1.0});
  const OdeFunction growth = [](const Tensor& /*t*/, const Tensor& y) { return y * y; };
  EXPECT_TRUE(refuses(growth, two, span, {}, {"odeint", "in sample 1", "too short"}));
  EXPECT_TRUE(refuses(
      [](const Tensor& t, const Tensor& y) {
        return tensor({-1.0, -1e6}) * (y - cos(t));
      },
      two, span, {.max_steps = 200}, {"odeint", "in sample 1", "max_steps = 200", "rodas4"}));
  EXPECT_TRUE(
      refuses(growth, tensor({0.1, std::nan("")}), span, {}, {"in sample 1", "not be finite"}));
  EXPECT_TRUE(refuses([](const Tensor& /*t*/, const Tensor& y) { return y * roll(y, 1, 0); },
                      zeros({3}, wide), span, {}, {"mixes", "size 1"}));
  EXPECT_TRUE(
      refuses([](const Tensor& /*t*/, const Tensor& y) { return relu(detach(mean(y)) - 6) - y; },
              two, span, {}, {"mixes"}));
  const Tensor swap = tensor<std::int64_t>({1, 0});
  const auto contact = [&](const Tensor& /*t*/, const Tensor& y) {
    return 1 + relu(index_select(y, 0, swap) - 2);
  };
  EXPECT_TRUE(refuses(contact, two, span, {}, {"mixes"}));
  EXPECT_TRUE(refuses(
      [&](const Tensor& /*t*/, const Tensor& y) {
        return reshape(index_select(flatten(y), 0, 3 - arange(4)), {2, 2});
      },
      ones({2, 2}, wide), span, {}, {"mixes"}));
  EXPECT_TRUE(refuses([](const Tensor& t, const Tensor& y) { return sin(t[0]) - y; }, two, span, {},
                      {"its own time"}));
  EXPECT_TRUE(refuses([](const Tensor& /*t*/, const Tensor& y) { return dropout(y); }, two, span,
                      {}, {"random"}));
  EXPECT_TRUE(refuses([](const Tensor& /*t*/, const Tensor& y) { return sum(y); }, two, span, {},
                      {"gives float64 []"}));
  EXPECT_TRUE(refuses(growth, two, tensor({0.0, 0.2, 0.1}), {}, {"rise or fall"}));
  EXPECT_TRUE(refuses(growth, ones({1}), span + 1e9, {}, {"too close for float32"}));
  EXPECT_TRUE(refuses(growth, two, span, {.method = OdeMethod::rk4}, {"'steps'"}));
}

TEST_P(Solvers, RootsAndFixedPointsHaveImplicitDerivatives) {
  const Tensors x{tensor({2.0, 3.0, 0.5, 1.0}, {2, 2}), tensor({1.5, 0.7})};
  // Two coupled unknowns: u + v = a0 b0, and (u - v)^2 = a1 b1.
  const auto exact = [](const Tensors& in) {
    const Tensors c = unbind(in[0] * in[1], 1);
    return stack({c[0] + sqrt(c[1]), c[0] - sqrt(c[1])}, 1) / 2;
  };
  const auto residual = [](const Tensors& in, const Tensor& z) {
    const Tensors u = unbind(z, 1);
    return stack({u[0] + u[1], square(u[0] - u[1])}, 1) - in[0] * in[1];
  };
  const Tensor guess = tensor({1.0, 0.0, 1.0, 0.0}, {2, 2});
  const auto by_newton = [&](const Tensors& in) {
    return find_root([&](const Tensor& z) { return residual(in, z); }, guess);
  };
  const auto by_iteration = [&](const Tensors& in) {
    const Tensor damping = tensor({0.4, 0.4, 0.15, -0.15}, {2, 2});
    return fixed_point([&](const Tensor& z) { return z - matmul(residual(in, z), damping); },
                       guess);
  };
  expect_derivatives(GetParam(), by_newton, exact, x, 1e-12);
  expect_derivatives(GetParam(), by_iteration, exact, x, 1e-8);
}

TEST_P(Solvers, NewtonsMethodSearchesItsLineAndSaysWhenItFails) {
  const auto root_of = [](Tensor (*f)(const Tensor&), const Tensor& guess) {
    return call([&](const Tensor& x) { return find_root(f, x); }, guess);
  };
  EXPECT_TRUE(holds(root_of([](const Tensor& x) { return atan(x - 1); }, tensor({30.0f, 1.0f})),
                    {1, 1}, 1e-6));
  EXPECT_TRUE(holds(root_of([](const Tensor& x) { return log(x); }, tensor({30.0})), {1}, 1e-12));
  EXPECT_TRUE(holds(root_of([](const Tensor& x) { return log(x); }, tensor({1e-9f})), {1}, 1e-5));
  EXPECT_TRUE(holds(root_of([](const Tensor& x) { return 1 / (x - 300) - 1; }, tensor({300.0001f})),
                    {301}, 1e-6));
  EXPECT_TRUE(holds(root_of([](const Tensor& x) { return x * x - 2; }, sqrt(tensor({2.0}))),
                    {std::sqrt(2)}, 1e-12));
  EXPECT_TRUE(fails([&] { root_of([](const Tensor& x) { return sqrt(x) + 1; }, tensor({1e-30})); },
                    {"find_root"}));
  EXPECT_TRUE(
      fails([&] { root_of([](const Tensor& x) { return atan(1e7 * (x - 1)) + 2; }, ones({1})); },
            {"find_root"}));
  const auto noisy = [](const Tensor& x) { return square(x + 5) - 25 - linspace(0, 1e-3, 50); };
  EXPECT_LT(max(abs(noisy(root_of(noisy, ones({50}))))).item<double>(), 1e-5);
  const auto parabola = [](const Tensor& x) { return x * x + tensor({-1.0, 1.0}); };
  EXPECT_TRUE(fails([&] { root_of(parabola, tensor({2.0, 2.0})); }, {"find_root", "in sample 1"}));
  EXPECT_TRUE(fails(
      [&] {
        root_of(parabola, tensor({0.0, 0.0}));
      },
      {"find_root", "in sample 0", "singular"}));
  const auto iterated = [](const Tensor& rates) {
    return fixed_point([&](const Tensor& x) { return rates * x + 1e-3; }, zeros_like(rates),
                       {.rtol = 1e-3, .max_steps = 10000});
  };
  EXPECT_TRUE(holds(call(iterated, tensor({0.999})), {1}, 1e-3));
  EXPECT_TRUE(fails(
      [&] {
        call(iterated, tensor({0.5, -1.0}));
      },
      {"fixed_point", "in sample 1", "max_steps"}));
  EXPECT_TRUE(fails(
      [&] {
        call(iterated, tensor({0.5, 3.0}));
      },
      {"fixed_point", "in sample 1", "finite"}));
}

TEST_P(Solvers, AFixedPointIsNeitherEarlyNorBeyondTheNumbers) {
  const auto iterated = [](const Tensor& rates, const Tensor& shifts) {
    const auto map = [&](const Tensor& x) { return rates * x + shifts; };
    return call([&](const Tensor& x) { return fixed_point(map, x, {.max_steps = 10000}); },
                zeros_like(rates));
  };
  EXPECT_TRUE(
      holds(iterated(tensor({0.0f, 0.99f}, {1, 2}), tensor({1.0f, 5e-6f})), {1, 5e-4}, 2e-5));
  EXPECT_TRUE(holds(iterated(tensor({0.1, 0.99}, {1, 2}), tensor({0.9, 1e-11})), {1, 1e-9}, 2e-10));
  EXPECT_TRUE(holds(iterated(tensor({-0.95f}), tensor({3.0f})), {3 / 1.95}, 1e-5));
  EXPECT_TRUE(fails([&] { iterated(tensor({-1.5f}), ones({1})); }, {"no longer finite"}));
}

TEST_P(Solvers, NoSamplesHaveAGradientOfZero) {
  const auto slope = [](const Tensor& given) {
    const Tensor k = watch(given), none = zeros({0, 2});
    const auto map = [&](const Tensor& x) { return k * x; };
    const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return k * y; };
    return concat({grad(sum(find_root(map, none)), k), grad(sum(fixed_point(map, none)), k),
                   grad(sum(odeint(rate, none, arange(2, DType::float32))), k)});
  };
  EXPECT_TRUE(holds(call(slope, ones({1})), {0, 0, 0}));
}

TEST_P(Solvers, SolversNestInEachOtherAndInVmap) {
  // y' = -z, where z^3 = k^3 y^3.
  const auto f = [](const Tensor& given) {
    const Tensor rates = watch(given);
    const Tensor y = vmap([](const Tensor& k) {
      const auto rate = [&](const Tensor& /*t*/, const Tensor& now) {
        return -find_root([&](const Tensor& z) { return pow(z, 3) - pow(k * now, 3); }, now);
      };
      return odeint(rate, ones({1}, wide), tensor({0.0, 1.0}), {.rtol = 1e-8})[1][0];
    })(rates);
    return grad(sum(y), rates);
  };
  EXPECT_TRUE(near(call(f, tensor({0.5, 2.0})), -exp(tensor({-0.5, -2.0})), 1e-6));
}

}  // namespace
}  // namespace glia::test
