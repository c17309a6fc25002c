// Loops, branches and solvers, against closed forms.
#include <glia/control.hpp>
#include <glia/numerics.hpp>

#include "ops/cases.hpp"

#include <cmath>

namespace glia::test {
namespace {

Array each_element(const Arrays& x, double (*formula)(double, double)) {
  return reference::map(x, [=](const Numbers& v) { return formula(v[0], v[1]); });
}

Tensor decaying_sums(const Tensors& x, bool reverse) {
  const auto step = [&](const Tensor& total, const Tensor& entry) {
    const Tensor next = total * x[1] + entry;
    return std::pair(next, next);
  };
  return scan(step, zeros_like(x[1]), x[0], {reverse}).second;
}

Case sums_case(bool reverse) {
  return {reverse ? "scan reversed" : "scan",
          {{{4, 3}}, {{3}, 0.1, 0.9}},
          [=](const Tensors& x) { return decaying_sums(x, reverse); },
          [=](const Arrays& x) {
            return reference::tabulate(x[0].shape, [&](const Shape& at) {
              double total = 0;
              for (std::int64_t i = reverse ? at[0] : 0; i <= (reverse ? 3 : at[0]); ++i)
                total += x[0][{i, at[1]}] * std::pow(x[1][{at[1]}], std::abs(at[0] - i));
              return total;
            });
          }};
}

Tensor five_rounds(const Tensors& x) {
  using State = std::pair<Tensor, Tensor>;
  const auto body = [&](const State& now) { return State(now.first + 1, now.second * x[1] + 1); };
  const State start(scalar(0, DType::int64, x[0].device()), x[0]);
  return while_loop([](const State& now) { return now.first < 5; }, body, start, {.max_steps = 8})
      .second;
}

}  // namespace

Cases control_cases() {
  const std::vector<Input> two{{{3}, 0.5, 2}, {{3}, 0.2, 0.8}};
  return {
      sums_case(false),
      sums_case(true),
      {"while_loop", two, five_rounds,
       [](const Arrays& x) {
         return each_element(x, [](double a, double b) {
           return a * std::pow(b, 5) + (1 - std::pow(b, 5)) / (1 - b);
         });
       }},
      {"cond", two,
       [](const Tensors& x) {
         return cond(
             sum(x[0]) < 0, [&] { return sqrt(-x[0]); }, [&] { return x[0] * x[1]; });
       },
       [](const Arrays& x) { return each_element(x, [](double a, double b) { return a * b; }); }},
      {"odeint euler", two,
       [](const Tensors& x) {
         const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return x[1] * y; };
         return odeint(rate, x[0], tensor({0.0, 1.0}), {.method = OdeMethod::euler, .steps = 4})[1];
       },
       [](const Arrays& x) {
         return each_element(x, [](double a, double b) { return a * std::pow(1 + b / 4, 4); });
       }},
      // Dormand and Prince's steps are exact for a polynomial.
      {"odeint dopri5", two,
       [](const Tensors& x) {
         const auto rate = [&](const Tensor& t, const Tensor& /*y*/) { return 2 * x[1] * t; };
         return odeint(rate, x[0], tensor({0.0, 0.5, 1.0}), {.max_steps = 30})[1];
       },
       [](const Arrays& x) {
         return each_element(x, [](double a, double b) { return a + b / 4; });
       },
       1},
      {"fixed_point", two,
       [](const Tensors& x) {
         return fixed_point([&](const Tensor& y) { return x[0] + 0.1 * x[1] * y; }, x[0],
                            {.rtol = 0, .max_steps = 30});
       },
       [](const Arrays& x) {
         return each_element(x, [](double a, double b) { return a / (1 - 0.1 * b); });
       },
       1},
  };
}

}  // namespace glia::test
