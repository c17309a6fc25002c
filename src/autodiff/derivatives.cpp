#include "autodiff/derivatives.hpp"

#include "autodiff/backward.hpp"
#include "autodiff/forward.hpp"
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

using ir::type_of;

/// A compiled function's gradients end at its arguments and its host calls. A call may find a
/// target behind one of those.
void note_in_trace(ir::Trace& trace, const Tensors& ys, const Targets& xs) {
  const ir::Ancestors used = trace.watched.empty() ? ir::Ancestors() : ir::ancestors_of(ys);
  for (ir::Trace::WatchedArgument& argument : trace.watched) {
    if (!used.contains(ir::Value::handle(argument.stand_in))) continue;
    for (const Target& x : xs) argument.targets.insert(ir::identity_of(x));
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

/// Runs a `sweep` for a user's call. It gives a tensor for each target that it has reached.
Tensors checked_sweep(std::string_view operation, const Tensors& ys, const Targets& xs,
                      const std::function<Tensors()>& sweep) {
  bool any_moves = false;
  for (const Target& x : xs) {
    if (!x.parameter().defined() && !has_history(x.tensor())) {
      fail("{}: the target of {} is not watched; make it with `watch` before using it", operation,
           type_of(x));
    }
    any_moves |= !x.parameter().defined() || x.parameter().trainable();
  }
  Tensors reached = sweep();
  if (any_moves && !ys.empty() && std::none_of(ys.begin(), ys.end(), has_history)) {
    fail("{}: the result of {} has no history. `NoGrad` and `detach` cut it", operation,
         ys[0].type());
  }
  ir::refuse_stray_targets(operation, ys, xs, reached);
  for (ir::Trace* trace = ir::Trace::current(); trace != nullptr; trace = trace->around())
    note_in_trace(*trace, ys, xs);
  return reached;
}

void check_direction(std::string_view operation, const Tensor& direction, const TensorType& type) {
  if (direction.type() != type) {
    fail("{}: a direction of {} does not fit a tensor of {}", operation, direction.type(), type);
  }
}

}  // namespace

Tensor ir::finished(const Tensor& derivative, const TensorType& type) {
  Tensor result = derivative.defined() ? derivative : ir::constant(0, type);
  const bool lacks_history =
      GradMode::recording() && is_floating(type.dtype) && !has_history(result);
  if (!lacks_history) return result;
  const Tensor& is_used = ir::condition_of(result);
  return is_used.defined() ? ir::used_if(watch(result), is_used) : watch(result);
}

Tensors ir::pull_back(std::string_view operation, const Tensors& ys, const Targets& xs,
                      const Tensors& cotangents) {
  if (cotangents.size() != ys.size()) {
    fail("{}: {} cotangents for {} results", operation, cotangents.size(), ys.size());
  }
  for (std::size_t i = 0; i < ys.size(); ++i)
    check_direction(operation, cotangents[i], ys[i].type());
  return ir::pull_back_jointly(ys, xs, cotangents, [&](const Tensors& results) {
    Tensors gradients =
        checked_sweep(operation, results, xs, [&] { return propagate(results, cotangents, xs); });
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (Trace* trace = Trace::current(); trace != nullptr && xs[i].parameter().defined())
        trace->gradients.push_back(gradients[i]);
      const bool is_unused = xs[i].parameter().defined() && !gradients[i].defined();
      gradients[i] = finished(gradients[i], type_of(xs[i]));
      if (is_unused) gradients[i] = ir::as_unused(gradients[i]);
    }
    return gradients;
  });
}

Tensors ir::push_forward(std::string_view operation, const Tensors& ys, const Targets& xs,
                         const Tensors& tangents) {
  if (tangents.size() != xs.size())
    fail("{}: {} tangents for {} targets", operation, tangents.size(), xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i)
    check_direction(operation, tangents[i], type_of(xs[i]));
  Tensors changes;
  checked_sweep(operation, ys, xs, [&] {
    Tensors reached;
    changes = propagate_forward(ys, xs, tangents, &reached);
    return reached;
  });
  for (std::size_t i = 0; i < ys.size(); ++i)
    changes[i] = with_padding_like(finished(changes[i], ys[i].type()), ys[i]);
  return changes;
}

Tensor grad(const Tensor& y, const Target& x) { return grad(y, Targets{x})[0]; }

Tensors grad(const Tensor& y, std::initializer_list<Target> xs) { return grad(y, Targets(xs)); }

Tensors grad(const Tensor& y, const Targets& xs) {
  if (y.numel() != 1 || !is_floating(y.dtype())) {
    fail("grad: needs one floating-point number, not {}; reduce it, or use `vjp`", y.type());
  }
  return ir::pull_back("grad", {y}, xs, {ir::constant(1, y.type())});
}

Tensor vjp(const Tensor& y, const Target& x, const Tensor& cotangent) {
  return vjp(Tensors{y}, Targets{x}, Tensors{cotangent})[0];
}

Tensors vjp(const Tensors& ys, const Targets& xs, const Tensors& cotangents) {
  return ir::pull_back("vjp", ys, xs, cotangents);
}

Tensor jvp(const Tensor& y, const Target& x, const Tensor& tangent) {
  return jvp(Tensors{y}, Targets{x}, Tensors{tangent})[0];
}

Tensors jvp(const Tensors& ys, const Targets& xs, const Tensors& tangents) {
  return ir::push_forward("jvp", ys, xs, tangents);
}

}  // namespace glia
