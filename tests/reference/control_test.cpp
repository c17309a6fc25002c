#include <glia/autodiff.hpp>
#include <glia/control.hpp>
#include <glia/numerics.hpp>
#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

Tensor shrunk(X x) {
  return while_loop([](X y) { return sum(square(y)) > 0.5; }, [](X y) { return 0.7 * sin(y); }, x,
                    {.max_steps = 20});
}

/// For one point, or for rows of them.
Tensor bent(X x, X w) { return tanh(linear(x, w)) * sum(x, -1, true); }

template <Tensor (*derivatives)(X, X)>
Tensor of_bent(X given, X w) {
  const Tensor x = watch(given);
  return derivatives(bent(x, w), x);
}

template <OdeMethod method>
Tensor linear_flow(X y, X w) {
  const double tolerance = y.dtype() == DType::float64 ? 1e-13 : 1e-6;
  return odeint([&](X /*t*/, X now) { return matmul(now, w); }, y, tensor({0.0, 0.1}),
                {.method = method, .rtol = tolerance, .atol = tolerance, .max_steps = 200})[1];
}

const FunctionTable control = {
    {"scan",
     [](X state, X entries, X w) {
       const auto step = [&](X before, X entry) {
         const Tensor next = tanh(matmul(before, w) + entry);
         return std::pair(next, sum(next, -1));
       };
       const auto [last, stacked] = scan(step, state, entries);
       return Tensors{last, stacked};
     }},
    {"while_loop", shrunk},
    {"while_loop.mapped", [](X x) { return vmap(shrunk)(x); }},
    {"cond",
     [](X x) {
       return cond(
           sum(x) > 0, [&] { return log(x); }, [&] { return -x; });
     }},
    {"vmap", [](X x, X w) { return vmap([&](X one) { return bent(one, w); })(x); }},
    {"jvp",
     [](X given, X weights) {
       const Tensor x = watch(given), w = watch(weights);
       return jvp({bent(x, w)}, {w, x}, {cos(w), sin(x)});
     }},
    {"full_jacobian",
     [](X x, X weights) {
       const Tensor w = watch(weights);
       return full_jacobian(bent(x, w), w);
     }},
    {"hessian", of_bent<hessian>},
    {"laplacian", of_bent<laplacian>},
    {"odeint.rk4",
     [](X y, X w) {
       return odeint([&](X /*t*/, X now) { return tanh(matmul(now, w)); }, y, tensor({0.0, 1.0}),
                     {.method = OdeMethod::rk4, .steps = 3})[1];
     }},
    {"odeint.dopri5", linear_flow<OdeMethod::dopri5>},
    {"odeint.rodas4", linear_flow<OdeMethod::rodas4>},
    {"find_root", [](X a) { return find_root([&](X x) { return pow(x, 3) + x - a; }, a); }},
    {"fixed_point",
     [](X y, X w) {
       return fixed_point([&](X z) { return y + 0.2 * matmul(z, w); }, y, {.rtol = 0});
     }},
};

const bool has_control = register_table("control", control, check_function);

}  // namespace
}  // namespace glia::test
