// Whole matrices of derivatives, as one pass that is mapped over the unit vectors.
#include "control/jacobians.hpp"

#include <glia/ops.hpp>

#include "autodiff/derivatives.hpp"
#include "autodiff/forward.hpp"
#include "autodiff/mistakes.hpp"
#include "control/vmap.hpp"
#include "core/fail.hpp"
#include "ir/loop.hpp"
#include "ir/views.hpp"
#include "ops/replicas.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

/// A rule of the user's own may serve only reverse mode, or read its gradients' elements.
bool has_own_rules(const Tensor& y) {
  return std::ranges::any_of(history_of({y}), [](const auto& node) { return has_custom(*node); });
}

/// Stacks what `pass` through `y` gives for each unit vector of a type, which is the same for all
/// samples on its first `shared` axes.
Tensor for_each_unit(const Tensor& y, const TensorType& type, std::size_t shared,
                     const std::function<Tensor(const Tensor&)>& pass) {
  // Few passes fuse better one by one, and the ranks must agree on each.
  constexpr std::int64_t few = 4;
  const Shape own = type.shape.range(shared, type.shape.size());
  const Tensor units = eye(own.numel(), type.dtype, type.device);
  const auto along = [&](const Tensors& unit) {
    return Tensors{pass(broadcast_to(reshape(unit[0], own), type.shape))};
  };
  if (own.numel() > few && !replicas() && (Value::of(y).is_traced() || !has_own_rules(y)))
    return map_samples(along, {own.numel(), {units}, {true}}).whole(0);
  Tensors passes;
  for (const Tensor& unit : unbind(units)) passes.push_back(along({unit})[0]);
  return stack(passes);
}

/// One pass gives a row or a column for all the samples on the first `shared` axes.
Tensor all_derivatives(std::string_view operation, const Tensor& y, const Target& x,
                       std::size_t shared) {
  TensorType type = type_of(x);
  const Shape inputs = type.shape.range(shared, type.shape.size());
  const std::int64_t outputs = y.shape().range(shared, y.rank()).numel();
  type.shape = y.shape();
  for (const std::int64_t size : inputs) type.shape.push_back(size);
  if (type.shape.numel() == 0) return finished({}, type);
  Tensor all;
  if (inputs.numel() < outputs && !replicas() && !has_own_rules(y)) {
    const auto column = [&](const Tensor& unit) {
      return push_forward(operation, {y}, {x}, {unit})[0];
    };
    all = move_axis(for_each_unit(y, type_of(x), shared, column), 0, -1).to(type.dtype);
  } else {
    const auto row = [&](const Tensor& unit) { return pull_back(operation, {y}, {x}, {unit})[0]; };
    all = move_axis(for_each_unit(y, y.type(), shared, row), 0, shared);
  }
  return finished(reshape(all, type.shape), type);
}

/// `derivatives()`, for a `y` whose samples keep apart.
Tensor for_each_sample(std::string_view operation, const Tensor& y, const Tensor& x,
                       const std::function<Tensor()>& derivatives) {
  if (y.rank() == 0 || x.rank() == 0 || y.size(0) != x.size(0)) {
    fail(
        "{}: shapes {} and {} do not share a first axis of samples; see `full_jacobian` and "
        "`full_hessian`",
        operation, y.shape(), x.shape());
  }
  if (Target(x).parameter().defined()) {
    fail("{}: the target of {} is a parameter, which has no samples; use `vjp` or `full_jacobian`",
         operation, x.type());
  }
  Tensor found = derivatives();
  if (found.numel() == 0) return found;
  return requiring_samples_apart(
      found, y, x,
      fmt::format(
          "{}: a sample of the result depends on other samples of the target, as with batch "
          "norm in training mode, so there is no Jacobian for each. `full_jacobian` and "
          "`full_hessian` give the derivatives by all samples",
          operation));
}

Tensor second_derivatives(std::string_view operation, const Tensor& y, const Target& x,
                          std::size_t shared) {
  const auto first = [&] {
    const GradMode recording(true);
    return all_derivatives(operation, y, x, shared);
  };
  return all_derivatives(operation, first(), x, shared);
}

}  // namespace

Tensor jacobian_matrices(const Tensor& y, const Tensor& x) {
  const auto column = [&](const Tensor& unit) {
    return or_zeros(propagate_forward({y}, {x}, {unit})[0], y);
  };
  const Tensor columns = for_each_unit(y, x.type(), 1, column);
  return move_axis(
      reshape(columns, {columns.size(0), y.size(0), y.shape().range(1, y.rank()).numel()}), 0, -1);
}

}  // namespace ir

Tensor jacobian(const Tensor& y, const Tensor& x) {
  return ir::for_each_sample("jacobian", y, x,
                             [&] { return ir::all_derivatives("jacobian", y, x, 1); });
}

Tensor hessian(const Tensor& y, const Tensor& x) {
  return ir::for_each_sample("hessian", y, x,
                             [&] { return ir::second_derivatives("hessian", y, x, 1); });
}

Tensor laplacian(const Tensor& y, const Tensor& x) {
  const auto curvature = [&](const Tensor& unit) {
    const auto slope = [&] {
      const GradMode recording(true);
      return ir::push_forward("laplacian", {y}, {x}, {unit});
    };
    return ir::push_forward("laplacian", slope(), {x}, {unit})[0];
  };
  return ir::for_each_sample("laplacian", y, x, [&] {
    return ir::finished(
        x.numel() > 0 ? sum(ir::for_each_unit(y, x.type(), 1, curvature), 0) : Tensor(), y.type());
  });
}

Tensor full_jacobian(const Tensor& y, const Target& x) {
  return ir::all_derivatives("full_jacobian", y, x, 0);
}

Tensor full_hessian(const Tensor& y, const Target& x) {
  return ir::second_derivatives("full_hessian", y, x, 0);
}

}  // namespace glia
