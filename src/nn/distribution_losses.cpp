// Losses of predictions that are distributions.
#include <glia/autodiff.hpp>
#include <glia/nn/losses.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ops/indexing.hpp"
#include "signature/port_codec.hpp"

#include <numbers>
#include <set>

namespace glia {
namespace {

/// `formula` gets the error, and the variance or the deviation.
Tensor normal_loss(const char* name, const Tensor& mean, const Tensor& target, const Tensor& width,
                   const LossOptions& options, Tensor (*formula)(const Tensor&, const Tensor&)) {
  if (mean.type() != target.type() || mean.type() != width.type()) {
    fail("{}: the mean is {}, the target is {} and the width is {}", name, mean.type(),
         target.type(), width.type());
  }
  const Tensor checked =
      ir::requiring(width, logical_not(width < 0), fmt::format("{}: a width is negative", name));
  const auto losses = [&](const Tensor& x, const Tensor& y) { return formula(y - x, checked); };
  return nn::Loss(losses)(mean, target, options);
}

/// So many predictions for each target, which follow each other along axis 1.
std::vector<Tensor> predictions_in(const Tensor& all, std::int64_t count, const Tensor& target) {
  if (target.rank() == 1 && all.shape() == Shape{target.size(0), count}) return unbind(all, 1);
  Shape shape = target.shape();
  if (shape.size() > 1) shape[1] *= count;
  if (shape.size() > 1 && shape == all.shape()) return chunk(all, count, 1);
  fail("loss: targets of shape {} need {} times their size along axis 1, not {}", target.shape(),
       count, all.shape());
}

}  // namespace

Tensor gaussian_nll_loss(const Tensor& mean, const Tensor& target, const Tensor& variance,
                         const LossOptions& options) {
  return normal_loss("gaussian_nll_loss", mean, target, variance, options,
                     [](const Tensor& error, const Tensor& given) {
                       // As in PyTorch, the floor does not stop the gradient.
                       const Tensor kept = given + detach(maximum(given, 1e-6) - given);
                       return 0.5 * (log(kept) + square(error) / kept);
                     });
}

Tensor crps_loss(const Tensor& mean, const Tensor& target, const Tensor& deviation,
                 const LossOptions& options) {
  return normal_loss(
      "crps_loss", mean, target, deviation, options, [](const Tensor& error, const Tensor& width) {
        using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
        const Tensor z = error / (sqrt2 * where(width == 0, 1, width));
        return where(width == 0, abs(error),
                     error * erf(z) + width * inv_sqrtpi * (sqrt2 * exp(-square(z)) - 1));
      });
}

namespace nn {

Loss Loss::gaussian_nll() {
  return Loss(
      [](const Tensor& x, const Tensor& y) {
        const std::vector<Tensor> parts = predictions_in(x, 2, y);
        return gaussian_nll_loss(parts[0], y, square(positive_spread(parts[1])), {Reduction::none});
      },
      Spec("gaussian_nll"));
}

Loss Loss::crps() {
  return Loss(
      [](const Tensor& x, const Tensor& y) {
        const std::vector<Tensor> parts = predictions_in(x, 2, y);
        return crps_loss(parts[0], y, positive_spread(parts[1]), {Reduction::none});
      },
      Spec("crps"));
}

Loss Loss::quantiles(std::vector<double> levels) {
  std::erase(levels, 0.5);
  for (const double level : levels) quantile(level);  // For its check.
  const std::set<double> rising(levels.begin(), levels.end());
  levels = {0.5};
  levels.insert(levels.end(), rising.begin(), rising.end());
  return Loss(
      [levels](const Tensor& x, const Tensor& y) {
        std::vector<Tensor> losses = predictions_in(x, std::ssize(levels), y);
        for (std::size_t i = 0; i < levels.size(); ++i)
          losses[i] = quantile_loss(losses[i], y, levels[i], {Reduction::none});
        return glia::mean(stack(losses), 0);
      },
      Spec("quantiles").set("levels", Config::list({levels.begin(), levels.end()})));
}

}  // namespace nn
}  // namespace glia
