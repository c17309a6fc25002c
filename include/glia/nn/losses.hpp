#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

enum class Reduction : std::uint8_t { mean, sum, none };

/// The weight and the mask line up with the leading axes of the losses, so [batch] serves for any
/// rank. The mean divides by the sum of the weights that the mask keeps, and is 0 if that is 0.
struct LossOptions {
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  /// Bool, true where an element counts. Elsewhere the target and the weight may even be NaN.
  Tensor mask = {};
};

// The prediction and the target have the same shape: nothing broadcasts.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});
Tensor huber_loss(const Tensor& prediction, const Tensor& target, double delta = 1,
                  const LossOptions& options = {});
/// For each sample, the norm of its error over that of its target, which must not be 0.
Tensor relative_l2_loss(const Tensor& prediction, const Tensor& target,
                        const LossOptions& options = {});
/// The pinball loss, which is least at that quantile of the targets.
Tensor quantile_loss(const Tensor& prediction, const Tensor& target, double level,
                     const LossOptions& options = {});
/// The negative log-likelihood of a normal distribution, without its constant.
Tensor gaussian_nll_loss(const Tensor& mean, const Tensor& target, const Tensor& variance,
                         const LossOptions& options = {});
/// The continuous ranked probability score of a normal distribution.
Tensor crps_loss(const Tensor& mean, const Tensor& target, const Tensor& deviation,
                 const LossOptions& options = {});
/// Logarithms are kept above -100.
Tensor binary_cross_entropy(const Tensor& probability, const Tensor& target,
                            const LossOptions& options = {});
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options = {});

struct CrossEntropyOptions {
  /// A weight per class.
  Tensor weight = {};
  std::int64_t ignore_index = -100;
  double label_smoothing = 0;
  /// The axis of the classes; for logits of rank 1 it is that one.
  std::int64_t dim = 1;
  /// As in `LossOptions`.
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  Tensor mask = {};
};

/// The target holds class indices and lacks the axis of the classes, or it holds probabilities and
/// has the logits' shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

namespace nn {

/// A loss before its division, so that parts of a batch can be added up first.
struct LossTerm {
  /// Both have rank 0, and are float32 for a loss in bfloat16. For `Reduction::sum` the count is
  /// undefined.
  Tensor sum;
  Tensor count = {};

  /// Under `dist::DataParallel`, the sum and the count are those of all ranks.
  Tensor value() const;
};

struct WeightedTerm {
  double weight;
  LossTerm term;
};

/// The weighted sum of the terms, each divided by its own count.
Tensor total_loss(const std::vector<WeightedTerm>& terms);

/// A loss as a value, to hand to a training loop.
class Loss {
 public:
  using Function = std::function<Tensor(const Tensor& prediction, const Tensor& target)>;

  /// A loss of your own. The function gives the loss of each element or of each sample.
  explicit Loss(Function losses, Config config = "custom");
  static Loss mse();
  static Loss l1();
  static Loss huber(double delta = 1);
  static Loss relative_l2();
  static Loss quantile(double level);
  /// Along axis 1, the prediction has the means and then values whose softplus is the deviation.
  static Loss gaussian_nll();
  static Loss crps();
  /// Along axis 1, the prediction has the median and then the other levels in rising order.
  static Loss quantiles(std::vector<double> levels);
  static Loss binary_cross_entropy();
  static Loss binary_cross_entropy_with_logits();
  /// It takes the options up to `dim`; it refuses the others, which belong to each call.
  static Loss cross_entropy(const CrossEntropyOptions& options = {});

  std::string type() const { return config_.type(); }
  /// The type and every option: all that `make_loss` needs.
  const Config& config() const { return config_; }

  Tensor operator()(const Tensor& prediction, const Tensor& target,
                    const LossOptions& options = {}) const;
  LossTerm term(const Tensor& prediction, const Tensor& target,
                const LossOptions& options = {}) const;

 private:
  struct Parts;
  Parts weigh(const Tensor& prediction, const Tensor& target, const LossOptions& options) const;

  Function losses_;
  /// What each loss adds to the count, if that is not 1.
  Function counts_;
  /// The axis of the classes, which the losses lack.
  std::optional<std::int64_t> class_dim_;
  Config config_;
};

/// From a name such as "mse", or a table of "type" and options.
Loss make_loss(const Config& config);

}  // namespace nn
}  // namespace glia

#pragma GCC visibility pop
