#pragma once

#include <glia/cell.hpp>
#include <glia/tensor.hpp>

#include <initializer_list>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// `x`, marked so that later operations record how they depend on it.
[[nodiscard]] Tensor watch(const Tensor& x);
/// `x` without its history: no gradient flows through the result.
[[nodiscard]] Tensor detach(const Tensor& x);
/// Whether `x` is watched, or comes from a watched tensor or a trainable parameter.
bool has_history(const Tensor& x);

/// Switches the recording of history on or off on this thread while it lives.
class GradMode {
 public:
  explicit GradMode(bool record);
  ~GradMode();
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

  static bool recording();

 private:
  bool outer_;
};

struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

/// What a derivative is taken by: a parameter, or a tensor that has history.
class Target {
 public:
  /// A parameter's value, as from `Tensor w = layer.weight`, stands for that parameter.
  Target(Tensor tensor);
  Target(Parameter parameter) : parameter_(std::move(parameter)) {}

  /// Exactly one of these is defined.
  const Tensor& tensor() const { return tensor_; }
  const Parameter& parameter() const { return parameter_; }

 private:
  Tensor tensor_;
  Parameter parameter_;
};

/// A list of targets, from braces or from a vector of tensors or parameters.
class Targets : public std::vector<Target> {
 public:
  Targets() = default;
  Targets(std::initializer_list<Target> targets) : vector(targets) {}
  Targets(const std::vector<Tensor>& tensors) : vector(tensors.begin(), tensors.end()) {}
  Targets(const std::vector<Parameter>& cells) : vector(cells.begin(), cells.end()) {}
};

/// The gradient of `y`, which has one element. The result can be differentiated again. A
/// parameter or watched tensor that `y` does not depend on gets zeros; so does a frozen parameter.
/// Throws where zeros would hide a mistake: if `y` has no history or has lost some of it, or if a
/// target is a slice or copy of what `y` was computed from.
Tensor grad(const Tensor& y, const Target& x);
std::vector<Tensor> grad(const Tensor& y, const Targets& xs);
std::vector<Tensor> grad(const Tensor& y, std::initializer_list<Target> xs);

/// Reverse mode: the gradient of `sum(y * cotangent)` with the cotangent held fixed.
Tensor vjp(const Tensor& y, const Target& x, const Tensor& cotangent);
std::vector<Tensor> vjp(const std::vector<Tensor>& ys, const Targets& xs,
                        const std::vector<Tensor>& cotangents);

/// Forward mode: the change of `y` when `x` moves along `tangent`.
Tensor jvp(const Tensor& y, const Target& x, const Tensor& tangent);
std::vector<Tensor> jvp(const std::vector<Tensor>& ys, const Targets& xs,
                        const std::vector<Tensor>& tangents);

// These three take `y` of [samples, outputs...] and `x` of [samples, inputs...], and throw if a
// sample of `y` depends on another sample of `x`.

/// [samples, outputs..., inputs...]
Tensor jacobian(const Tensor& y, const Tensor& x);
/// [samples, outputs..., inputs..., inputs...]
Tensor hessian(const Tensor& y, const Tensor& x);
/// The sum of the unmixed second derivatives, as [samples, outputs...].
Tensor laplacian(const Tensor& y, const Tensor& x);

/// The derivative of each element of `y` by each of `x`: the axes of `y`, and then those of `x`.
Tensor full_jacobian(const Tensor& y, const Target& x);
/// The axes of `y`, and then those of `x` twice.
Tensor full_hessian(const Tensor& y, const Target& x);

}  // namespace glia

#pragma GCC visibility pop
