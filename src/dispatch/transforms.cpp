// Cells, derivatives, and the operations that take functions.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/control.hpp>
#include <glia/numerics.hpp>

#include "core/fail.hpp"
#include "dispatch/rows.hpp"

namespace glia::dispatch {
namespace {

using Function = const TensorFunction&;
using Several = const std::vector<Given>&;

Target target_of(const Given& given) {
  const auto* const parameter = given.argument().get_if<Parameter>();
  return parameter != nullptr ? Target(*parameter) : Target(given.as<Tensor>());
}

Targets targets_of(Several list) {
  Targets targets;
  targets.reserve(list.size());
  for (const Given& given : list) targets.push_back(target_of(given));
  return targets;
}

const Cell& cell_of(const Given& given) {
  if (const auto* parameter = given.argument().get_if<Parameter>()) return *parameter;
  if (const auto* buffer = given.argument().get_if<Buffer>()) return *buffer;
  given.refuse("a parameter or a buffer");
}

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tensor only_result(const Tensors& results) {
  if (results.size() != 1) fail("the function must give one tensor, not {}", results.size());
  return results[0];
}

/// The body takes the state and then an entry, and gives the state and then what is stacked. Unless
/// `rounds` is set, there is one for each entry.
Tensors flat_scan(Function body, const Tensors& initial, const Tensors& sequence,
                  std::optional<Integer> rounds, bool reverse) {
  const auto count = std::ssize(initial);
  const auto round = [&](const Tensors& state, const Tensors& entry) {
    const Tensors results = body(joined(state, entry));
    if (std::ssize(results) < count) fail("scan: the body must give the whole state");
    return std::pair(Tensors(results.begin(), results.begin() + count),
                     Tensors(results.begin() + count, results.end()));
  };
  const auto [last, stacked] =
      rounds ? scan([&](const Tensors& state) { return round(state, {}); }, initial, *rounds)
             : scan(round, initial, sequence, {reverse});
  return joined(last, stacked);
}

template <auto Solve>
Tensor root(Function function, const Tensor& guess, std::optional<double> rtol,
            std::optional<double> atol, Integer max_steps) {
  return Solve([&](const Tensor& x) { return only_result(function({x})); }, guess,
               {rtol, atol, max_steps});
}

/// The rule takes the inputs, the outputs and the derivatives in one list.
template <auto Customize>
Tensors with_rule(Function forward, Function rule, const Tensors& inputs) {
  return Customize(forward, [rule](const Tensors& x, const Tensors& y, const Tensors& derivatives) {
    return rule(joined(joined(x, y), derivatives));
  })(inputs);
}

Operation keeping_functions(Operation operation) {
  operation.keeps_functions = true;
  return operation;
}

}  // namespace

Operations transform_operations() {
  return {
      row(
          "value", +[](const Tensor& x) { return x; }),
      row(
          "assign",
          +[](const Given& cell, const Tensor& value) {
            cell_of(cell).assign(value);
            return Argument();
          }),
      row(
          "is_frozen",
          +[](const Given& given) {
            const auto* const parameter = given.argument().get_if<Parameter>();
            return Argument(parameter != nullptr && !parameter->trainable());
          }),

      // clang-format off
      GLIA_ROW(watch), GLIA_ROW(detach), GLIA_ROW(jacobian), GLIA_ROW(hessian), GLIA_ROW(laplacian),
      // clang-format on
      row(
          "grad", +[](const Tensor& y, Several xs) { return grad(y, targets_of(xs)); }),
      row(
          "vjp", +[](const Tensors& ys, Several xs,
                     const Tensors& cotangents) { return vjp(ys, targets_of(xs), cotangents); }),
      row(
          "jvp", +[](const Tensors& ys, Several xs,
                     const Tensors& tangents) { return jvp(ys, targets_of(xs), tangents); }),
      row(
          "full_jacobian",
          +[](const Tensor& y, const Given& x) { return full_jacobian(y, target_of(x)); }),
      row(
          "full_hessian",
          +[](const Tensor& y, const Given& x) { return full_hessian(y, target_of(x)); }),

      row(
          "call", +[](Function function, const Tensors& inputs) { return function(inputs); }),
      row(
          "recompute",
          +[](Function block, const Tensors& inputs) { return recompute(block)(inputs); }),
      row(
          "vmap", +[](Function function, const Tensors& inputs) { return vmap(function)(inputs); }),
      row("scan", flat_scan),
      row(
          "while_loop",
          +[](Function condition, Function body, const Tensors& initial, Integer max_steps) {
            return while_loop([&](const Tensors& state) { return only_result(condition(state)); },
                              body, initial, {max_steps});
          }),
      row(
          "cond",
          +[](const Tensor& predicate, Function if_true, Function if_false) {
            return cond(
                predicate, [&] { return if_true({}); }, [&] { return if_false({}); });
          }),
      row(
          "odeint",
          +[](Function rate, const Tensor& initial, const Tensor& times, const Given& method,
              Integer steps, double rtol, double atol, double max_step, Integer max_steps) {
            return odeint(
                [&](const Tensor& t, const Tensor& y) {
                  return only_result(rate({t, y}));
                },
                initial, times,
                {method.among<OdeMethod>({"euler", "rk4", "dopri5", "rodas4"}), steps, rtol, atol,
                 max_step, max_steps});
          }),
      row("find_root", root<find_root>),
      row("fixed_point", root<fixed_point>),

      keeping_functions(row("custom_vjp", with_rule<custom_vjp>)),
      keeping_functions(row("custom_jvp", with_rule<custom_jvp>)),
      keeping_functions(row(
          "host_call",
          +[](Function function, const Tensors& inputs, const Tensors& like_results) {
            std::vector<TensorType> types;
            types.reserve(like_results.size());
            for (const Tensor& like : like_results) types.push_back(like.type());
            return host_call(function, inputs, std::move(types));
          })),
  };
}

}  // namespace glia::dispatch
