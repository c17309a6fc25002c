// The self-scaled Broyden method, as Urbán, Stefanou and Pons use it for physics-informed networks.
// H is the inverse Hessian, s a move, and y the gradient's change.
#include <glia/compile.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/options.hpp"
#include "optim/quasi_newton.hpp"

#include <algorithm>
#include <cmath>

namespace glia::optim {
namespace {

/// A member of Broyden's family of updates. The defaults give BFGS.
struct Scaling {
  /// What H is divided by.
  double tau = 1;
  /// From DFP at 0 to BFGS at 1, and beyond.
  double phi = 1;
};

/// `b` is the curvature along s that H predicted, and `h` the inverse one along y, each over the
/// one that was found.
Scaling self_scaling(double b, double h, std::int64_t weights) {
  const double a = b * h - 1;
  if (weights == 1 || a <= 1e-14) return {};
  // 1 - sqrt(a / (1 + a)), without its cancellation.
  const double gap = 1 / (1 + a + std::sqrt(a * (1 + a)));
  const double rho = std::min(1.0, h * gap);
  const double theta = std::max((rho - 1) / a, std::min(1 / rho, (1 - b) / b));
  const double sigma = 1 + a * theta;
  const double q = std::pow(std::abs(sigma), 1 / static_cast<double>(1 - weights));
  const double m = std::min(1.0, 1 / b);
  return {theta <= 0 ? std::min(m * q, sigma) : m * std::min(q, 1 / theta), (1 - theta) / sigma};
}

Tensor outer_square(const Tensor& x) { return unsqueeze(x, 1) * x; }

Config config_of(const BroydenOptions& o) {
  return Spec("broyden")
      .non_negative("lr", o.lr)
      .at_least("max_iter", o.max_iter)
      .at_least("max_eval", o.max_eval, 0)
      .non_negative("tolerance_grad", o.tolerance_grad)
      .non_negative("tolerance_change", o.tolerance_change);
}

/// It learns from a move at once, so the objective may change from one step to the next.
class DenseInverse final : public QuasiNewton {
 public:
  DenseInverse(const std::vector<Parameter>& all, const Config& options)
      : QuasiNewton("broyden", all) {
    constexpr std::int64_t most_weights = 20000;
    for (const Parameter& parameter : all) weights_ += parameter.numel();
    if (weights_ > most_weights) {
      refuse(fmt::format(
          "the inverse Hessian of {} weights would take {:.1f} GB; give it at most {} weights, "
          "leaving out any frozen ones, or use lbfgs",
          weights_, 8e-9 * weights_ * weights_, most_weights));
    }
    configure({{options}, Shape::filled(all.size(), 0)});
  }

 private:
  std::vector<Config> build(const Setup& setup) override {
    const BroydenOptions o = filled(BroydenOptions(), sole_options(setup));
    limits_ = {.iterations = o.max_iter,
               .evaluations = o.max_eval > 0 ? o.max_eval : no_limit,
               .tolerance_grad = o.tolerance_grad,
               .tolerance_change = o.tolerance_change,
               .retries = 25};
    updates_ = add_cell("updates", scalar(0, DType::int64));
    inverse_ = add_cell("inverse_hessian", identity());
    return {config_of(o)};
  }

  /// H grows too ill-conditioned for float32, whatever the weights are.
  Tensor identity() const { return eye(weights_, DType::float64, parameters()[0].device()); }
  bool is_fresh() const { return updates_.value().item<std::int64_t>() == 0; }
  Tensor times_inverse(const Tensor& x) const { return matmul(inverse_, x.to(DType::float64)); }

  void begin_step() override { before_ = {updates_, inverse_}; }

  void end_step(bool has_completed) override {
    const std::vector<Tensor> before = std::exchange(before_, {});
    if (has_completed) return;
    updates_.assign(before[0]);
    inverse_.assign(before[1]);
  }

  Heading heading(const Tensor& gradient, double lr) override {
    if (!is_fresh()) {
      const Tensor direction = -times_inverse(gradient).to(gradient.dtype());
      const double slope = inner(gradient, direction);
      // Along what H has not yet seen, the direction is as long as the gradient happens to be. So
      // the first trial stays within the size of the weights, and the search may go on from there.
      const double reach = std::max(1.0, largest(position())) / largest(direction);
      if (slope < 0 && std::isfinite(slope)) return {direction, lr * std::min(1.0, reach)};
      // Rounding has cost H its definiteness.
      updates_.assign(zeros_like(updates_));
      inverse_.assign(identity());
    }
    // The first trial has one length at any scale of the loss.
    return {-gradient, lr / sum(abs(gradient)).item<double>()};
  }

  void learn(const Tensor& move, const Probe& start, const Probe& end) override {
    const Tensor s = move.to(DType::float64), g = start.gradient.to(DType::float64);
    const Tensor y = end.gradient.to(DType::float64) - g;
    const double fall = -inner(s, g), ys = inner(y, s);
    // The Wolfe conditions give at least a tenth. A relative test holds at any scale of the loss.
    if (!(ys > 1e-8 * fall)) return;
    // Self-scaling only ever enlarges H, so an identity that is far too large has to shrink here.
    const double shrink = is_fresh() ? std::min(1.0, 1e6 * ys / inner(y, y)) : 1;
    if (shrink < 1) inverse_.assign(inverse_ * shrink);
    const Tensor hy = times_inverse(y);
    const double yhy = inner(y, hy);
    const Scaling scaling = self_scaling(end.t / shrink * fall / ys, yhy / ys, weights_);
    if (!(yhy > 0 && scaling.tau > 0 && std::isfinite(scaling.tau + scaling.phi))) return;
    const auto number = [&](double value) { return scalar(value, DType::float64, s.device()); };
    revise_(hy / std::sqrt(yhy), (s / ys - hy / yhy) * std::sqrt(yhy), s / std::sqrt(ys),
            number(scaling.phi), number(1 / scaling.tau));
    updates_.assign(updates_ + 1);
  }

  std::int64_t weights_ = 0;
  /// Since H was the identity.
  Buffer updates_;
  Buffer inverse_;
  /// Those two at the start of a step.
  std::vector<Tensor> before_;
  /// One pass over H, in place. Squares of vectors keep it symmetric to the bit.
  Compiled<void(Tensor, Tensor, Tensor, Tensor, Tensor)> revise_{
      [this](const Tensor& hy, const Tensor& v, const Tensor& s, const Tensor& phi,
             const Tensor& scale) {
        inverse_.assign((inverse_ - outer_square(hy) + phi * outer_square(v)) * scale +
                        outer_square(s));
      }};
};

}  // namespace

Broyden::Broyden(const std::vector<Parameter>& parameters, const BroydenOptions& options)
    : Optimizer(std::make_shared<DenseInverse>(parameters, config_of(options))) {}

}  // namespace glia::optim
