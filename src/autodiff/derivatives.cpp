#include <glia/autodiff.hpp>
#include <glia/ops/shaping.hpp>

#include "autodiff/backward.hpp"
#include "autodiff/joint.hpp"
#include "autodiff/mistakes.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ir/padding.hpp"
#include "ir/usage.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <algorithm>

namespace glia {

using ir::Tensors;

namespace {

const TensorType& type_of(const Target& x) {
  return x.parameter().defined() ? x.parameter().type() : x.tensor().type();
}

/// A compiled function's gradients end at its arguments and its host calls. A call may find a
/// target behind one of those.
void note_in_trace(ir::Trace& trace, const Tensors& ys, const Targets& xs,
                   const Tensors& gradients) {
  const ir::Ancestors used = trace.watched.empty() ? ir::Ancestors() : ir::ancestors_of(ys);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (xs[i].parameter().defined()) trace.gradients.push_back(gradients[i]);
    for (ir::Trace::WatchedArgument& argument : trace.watched) {
      if (used.contains(ir::Value::handle(argument.stand_in))) {
        argument.targets.insert(ir::identity_of(xs[i]));
      }
    }
  }
  for (const auto& effect : trace.effects) {
    if (effect->op != ir::Op::host_call) continue;
    const auto& targets = effect->attributes.as<ir::HostCall>().targets;
    for (const Tensor& y : ys) {
      if (const auto& cut = ir::Value::of(y).cut; !cut || !cut->contains(targets)) continue;
      for (const Target& x : xs) targets->insert(ir::identity_of(x));
    }
  }
}

/// `propagate`, for a user's call.
Tensors checked_gradients(std::string_view operation, const Tensors& ys, const Targets& xs,
                          const Tensors& cotangents) {
  bool any_moves = false;
  for (const Target& x : xs) {
    if (!x.parameter().defined() && !has_history(x.tensor())) {
      fail("{}: the target of {} is not watched; make it with `watch` before using it", operation,
           type_of(x));
    }
    any_moves |= !x.parameter().defined() || x.parameter().trainable();
  }
  Tensors gradients = ir::propagate(ys, cotangents, xs);
  if (any_moves && !ys.empty() && std::none_of(ys.begin(), ys.end(), has_history)) {
    fail("{}: the result of {} has no history. `NoGrad` and `detach` cut it", operation,
         ys[0].type());
  }
  ir::refuse_stray_targets(operation, ys, xs, gradients);
  if (ir::Trace* trace = ir::Trace::current()) note_in_trace(*trace, ys, xs, gradients);
  return gradients;
}

void check_direction(std::string_view operation, const Tensor& direction, const TensorType& type) {
  if (direction.type() != type) {
    fail("{}: a direction of {} does not fit a tensor of {}", operation, direction.type(), type);
  }
}

/// A derivative as callers get it: zeros if it is undefined, and ready for a further derivative.
Tensor finished(const Tensor& derivative, const TensorType& type) {
  Tensor result = derivative.defined() ? derivative : ir::constant(0, type);
  const bool lacks_history =
      GradMode::recording() && is_floating(type.dtype) && !has_history(result);
  return lacks_history ? watch(result) : result;
}

Tensors pull_back(std::string_view operation, const Tensors& ys, const Targets& xs,
                  const Tensors& cotangents) {
  if (cotangents.size() != ys.size()) {
    fail("{}: {} cotangents for {} results", operation, cotangents.size(), ys.size());
  }
  for (std::size_t i = 0; i < ys.size(); ++i)
    check_direction(operation, cotangents[i], ys[i].type());
  return ir::pull_back_jointly(ys, xs, cotangents, [&](const Tensors& results) {
    Tensors gradients = checked_gradients(operation, results, xs, cotangents);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const bool is_unused = xs[i].parameter().defined() && !gradients[i].defined();
      gradients[i] = finished(gradients[i], type_of(xs[i]));
      if (is_unused) gradients[i] = ir::as_unused(gradients[i]);
    }
    return gradients;
  });
}

}  // namespace

Tensor grad(const Tensor& y, const Target& x) { return grad(y, Targets{x})[0]; }

Tensors grad(const Tensor& y, std::initializer_list<Target> xs) { return grad(y, Targets(xs)); }

Tensors grad(const Tensor& y, const Targets& xs) {
  if (y.numel() != 1 || !is_floating(y.dtype())) {
    fail("grad: needs one floating-point number, not {}; reduce it, or use `vjp`", y.type());
  }
  return pull_back("grad", {y}, xs, {ir::constant(1, y.type())});
}

Tensor vjp(const Tensor& y, const Target& x, const Tensor& cotangent) {
  return vjp(Tensors{y}, Targets{x}, Tensors{cotangent})[0];
}

Tensors vjp(const Tensors& ys, const Targets& xs, const Tensors& cotangents) {
  return pull_back("vjp", ys, xs, cotangents);
}

Tensor jvp(const Tensor& y, const Target& x, const Tensor& tangent) {
  return jvp(Tensors{y}, Targets{x}, Tensors{tangent})[0];
}

Tensors jvp(const Tensors& ys, const Targets& xs, const Tensors& tangents) {
  if (tangents.size() != xs.size())
    fail("jvp: {} tangents for {} targets", tangents.size(), xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) check_direction("jvp", tangents[i], type_of(xs[i]));

  // A vjp is linear in its cotangents, so its own vjp by them is the jvp.
  Tensors probes;
  Tensors pulled;
  Tensors directions;
  {
    const GradMode recording(true);
    for (const Tensor& y : ys) {
      // No gradient leaves an integer result, so its probe stays unused.
      probes.push_back(watch(is_floating(y.dtype()) ? ir::constant(0, y.type()) : scalar(0)));
    }
    const Tensors gradients = checked_gradients("jvp", ys, xs, probes);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (!gradients[i].defined()) continue;
      pulled.push_back(gradients[i]);
      directions.push_back(tangents[i]);
    }
  }
  Tensors changes = ir::propagate(pulled, directions, probes);
  for (std::size_t i = 0; i < ys.size(); ++i)
    changes[i] = ir::with_padding_like(finished(changes[i], ys[i].type()), ys[i]);
  return changes;
}

Tensor jacobian(const Tensor& y, const Tensor& x) {
  if (y.rank() == 0 || x.rank() == 0 || y.size(0) != x.size(0)) {
    fail("jacobian: shapes {} and {} do not share a first axis of samples", y.shape(), x.shape());
  }
  if (Target(x).parameter().defined()) {
    fail("jacobian: the target of {} is a parameter, which has no samples; use `vjp`", x.type());
  }
  const Shape outputs = y.shape().range(1, y.rank());
  Shape shape = y.shape();
  for (const std::int64_t size : x.shape().range(1, x.rank())) shape.push_back(size);
  if (shape.numel() == 0) return zeros(shape, x.dtype(), x.device());

  // Samples are independent, so one pass gives one output's row for all of them.
  Tensors rows;
  for (const Tensor& unit : unbind(eye(outputs.numel(), y.dtype(), y.device()))) {
    const Tensor cotangent = broadcast_to(reshape(unit, outputs), y.shape());
    rows.push_back(pull_back("jacobian", {y}, Targets{x}, {cotangent})[0]);
  }
  ir::refuse_mixed_samples(y, x);
  return reshape(stack(rows, 1), shape);
}

}  // namespace glia
