#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/nn/losses.hpp>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/spec.hpp"
#include "nn/counted_losses.hpp"
#include "nn/weights.hpp"
#include "ops/dtypes.hpp"
#include "ops/indexing.hpp"
#include "ops/padded_rows.hpp"
#include "ops/replicas.hpp"

namespace glia {
namespace nn {
namespace {

using Integer = std::int64_t;

/// A loss of two tensors of one type. Broadcasting [n] against [n, 1] is too easy a mistake.
Loss elementwise(const Config& config, Loss::Function formula) {
  return Loss(
      [type = config.type(), formula = std::move(formula)](const Tensor& x, const Tensor& target) {
        if (x.type() != target.type()) {
          fail("{} loss: the prediction is {} and the target is {}", type, x.type(), target.type());
        }
        return formula(x, target);
      },
      config);
}

/// A weight or mask, with axes added at the end so that it broadcasts over `values`.
Tensor lined_up(const Tensor& factor, const Tensor& values, const char* name) {
  Shape shape = factor.shape();
  bool fits = factor.rank() <= values.rank();
  for (std::size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shape[i] == 1 || shape[i] == values.shape()[i];
  }
  if (!fits) {
    fail("loss: the {} {} does not fit the leading axes of {}", name, shape, values.shape());
  }
  while (std::ssize(shape) < values.rank()) shape.push_back(1);
  return reshape(factor, shape);
}

/// The mask, which may be undefined, with any padded rows of `x` left out too.
Tensor without_padding(const Tensor& mask, const Tensor& x) {
  const Tensor is_real = x.defined() ? ir::real_entries(x, {0}) : Tensor();
  if (!is_real.defined()) return mask;
  if (!mask.defined()) return flatten(is_real);
  return logical_and(mask, along(is_real, 0, std::max<Integer>(mask.rank(), 1)));
}

/// `logarithm(x)`, kept above -100 and with a finite gradient at its pole.
Tensor floored(Tensor (*logarithm)(const Tensor&), const Tensor& x, double pole) {
  constexpr double floor = -100;
  const Tensor at_pole = x == pole;
  return where(at_pole, floor, maximum(logarithm(where(at_pole, pole + 1, x)), floor));
}

Integer class_axis(const Tensor& logits, Integer dim) {
  if (logits.rank() == 1) return 0;
  if (dim < -logits.rank() || dim >= logits.rank()) {
    fail("cross_entropy: the logits {} have no axis {}", logits.shape(), dim);
  }
  return dim < 0 ? dim + logits.rank() : dim;
}

/// Cross-entropy for one pair of logits and target.
class CrossEntropy {
 public:
  CrossEntropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options)
      : logits_(logits),
        target_(target),
        axis_(class_axis(logits, options.dim)),
        smoothing_(options.label_smoothing) {
    Shape label_shape = logits.shape();
    label_shape.erase(axis_);
    if (is_integer(target.dtype()) && target.shape() == label_shape) {
      const Tensor labels = target.to(DType::int64);
      ignored_ = labels == options.ignore_index;
      target_ = where(ignored_, 0, labels);
    } else if (target.type() != logits.type()) {
      fail(
          "cross_entropy: logits of {} need integer labels of shape {}, or probabilities of their "
          "own type, not {}",
          logits.type(), label_shape, target.type());
    } else if (options.ignore_index >= 0) {
      fail("cross_entropy: ignore_index {} needs integer labels, not probabilities",
           options.ignore_index);
    }
    if (!options.weight.defined()) return;
    if (options.weight.shape() != Shape{logits.size(axis_)}) {
      fail("cross_entropy: there are {} classes, and the weights are {}", logits.size(axis_),
           options.weight.shape());
    }
    weight_ = options.weight.to(logits.dtype()).to(logits.device());
  }

  Tensor losses() const {
    const auto terms = [&] {
      const Tensor all = log_softmax(logits_, axis_);
      return weight_.defined() ? all * along(weight_, axis_, all.rank()) : all;
    };
    Tensor picked = ignored_.defined() ? of_labels() : sum(terms() * target_, axis_);
    if (smoothing_ > 0) picked = (1 - smoothing_) * picked + smoothing_ * mean(terms(), axis_);
    return ignored_.defined() ? where(ignored_, 0, -picked) : -picked;
  }

  /// As in PyTorch, class weights enter the count only with labels.
  Tensor counts() const {
    if (!ignored_.defined()) return {};
    if (!weight_.defined()) return logical_not(ignored_).to(logits_.dtype());
    return where(ignored_, 0, index_select(weight_, 0, target_));
  }

 private:
  /// The labels' weighted log-probabilities. A mask picks them, and not `gather`, so that the
  /// gradient is one pass over the logits.
  Tensor of_labels() const {
    const Integer classes = logits_.size(axis_);
    const Tensor labels = ir::in_range(
        target_,
        {0, classes,
         fmt::format("cross_entropy: the class index {{}} is out of range [0, {})", classes)});
    if (logits_.numel() == 0) return sum(logits_, axis_);
    const Tensor logits = move_axis(ir::widened(logits_), axis_, -1);
    const DType exact = classes <= 1 << 24 ? logits.dtype() : DType::int64;
    const Tensor is_label =
        unsqueeze(labels.to(exact), -1) == arange(classes, exact, logits.device());
    const Tensor gaps = logits - max(detach(logits), -1, true);
    const Tensor total = sum(exp(gaps), -1), own = sum(where(is_label, gaps, 0), -1);
    const Tensor picked = (own - log(total)).to(logits_.dtype());
    return weight_.defined() ? picked * index_select(weight_, 0, labels) : picked;
  }

  Tensor logits_;
  Tensor target_;
  Integer axis_;
  double smoothing_;
  /// Undefined if the target holds probabilities.
  Tensor ignored_;
  Tensor weight_;
};

Loss make_cross_entropy(const Config& config) {
  CrossEntropyOptions options;
  if (config.contains("weight")) options.weight = tensor(config.get<std::vector<double>>("weight"));
  options.ignore_index = config.get("ignore_index", options.ignore_index);
  options.label_smoothing = config.get("label_smoothing", options.label_smoothing);
  options.dim = config.get("dim", options.dim);
  return Loss::cross_entropy(options);
}

}  // namespace

Tensor LossTerm::value() const {
  std::vector<Tensor> parts{sum};
  if (count.defined()) parts.push_back(count);
  if (ir::replicas()) parts = ir::sum_losses(ir::replicas(), parts);
  if (!count.defined()) return parts[0];
  Tensor mean = parts[0] / where(parts[1] == 0, 1, parts[1]);
  CountedLosses::note(mean, parts[1]);
  return mean;
}

Tensor total_loss(const std::vector<WeightedTerm>& terms) {
  if (terms.empty()) fail("total_loss: there are no terms");
  Tensor total;
  for (const auto& [weight, term] : terms) {
    const Tensor weighted = weight * term.value();
    total = total.defined() ? total + weighted : weighted;
  }
  return total;
}

Loss::Loss(Function losses, Config config)
    : losses_(std::move(losses)), config_(std::move(config)) {}

Loss Loss::mse() {
  return elementwise(Spec("mse"), [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Loss Loss::l1() {
  return elementwise(Spec("l1"), [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Loss Loss::huber(double delta) {
  return elementwise(Spec("huber").positive("delta", delta),
                     [delta](const Tensor& x, const Tensor& y) {
                       const Tensor error = x - y;
                       const Tensor size = abs(error);
                       return where(size < delta, 0.5 * square(error), delta * (size - delta / 2));
                     });
}

Loss Loss::relative_l2() {
  return elementwise(Spec("relative_l2"), [](const Tensor& x, const Tensor& y) {
    const auto size_of_each = [](const Tensor& all) {
      return norm(flatten(unsqueeze(all, -1), 1), {1});
    };
    const Tensor size = size_of_each(y);
    return size_of_each(x - y) /
           ir::requiring(
               size, size != 0,
               "relative_l2: a target is 0 throughout, so its error has no relative size");
  });
}

Loss Loss::quantile(double level) {
  const Config config = Spec("quantile")
                            .set("level", level)
                            .require(level > 0 && level < 1, "level", "must lie between 0 and 1");
  return elementwise(config, [level](const Tensor& x, const Tensor& y) {
    return where(y > x, level * (y - x), (1 - level) * (x - y));
  });
}

Loss Loss::binary_cross_entropy() {
  return elementwise(Spec("binary_cross_entropy"), [](const Tensor& p, const Tensor& y) {
    return (y - 1) * floored(log1p, -p, -1) - y * floored(log, p, 0);
  });
}

Loss Loss::binary_cross_entropy_with_logits() {
  return elementwise(Spec("binary_cross_entropy_with_logits"),
                     [](const Tensor& x, const Tensor& y) {
                       // Each side has the form in which the small loss of a sure and right answer
                       // does not cancel.
                       const Tensor positive = x > 0;
                       return where(positive, 1 - y, -y) * x + log1p(exp(where(positive, -x, x)));
                     });
}

Loss Loss::cross_entropy(const CrossEntropyOptions& options) {
  Spec spec("cross_entropy");
  constexpr const char* per_call = "belongs to each call of the loss";
  spec.require(options.reduction == Reduction::mean, "reduction", per_call)
      .require(!options.sample_weight.defined(), "sample_weight", per_call)
      .require(!options.mask.defined(), "mask", per_call);
  // A trace cannot read the weights, and a loss that is made inside one is never saved.
  if (options.weight.defined() && !is_tracing()) {
    const std::vector<double> weights = options.weight.to_vector<double>();
    for (const double weight : weights) spec.non_negative("weight", weight);
    spec.set("weight", Config::list({weights.begin(), weights.end()}));
  }
  spec.set("ignore_index", options.ignore_index)
      .fraction("label_smoothing", options.label_smoothing)
      .set("dim", options.dim);
  Loss loss([=](const Tensor& x, const Tensor& y) { return CrossEntropy(x, y, options).losses(); },
            spec);
  loss.counts_ = [=](const Tensor& x, const Tensor& y) {
    return CrossEntropy(x, y, options).counts();
  };
  loss.class_dim_ = options.dim;
  return loss;
}

struct Loss::Parts {
  Tensor losses;
  /// What each loss adds to the count, broadcasting over them; undefined for 1.
  Tensor counts;
};

Loss::Parts Loss::weigh(const Tensor& prediction, const Tensor& target,
                        const LossOptions& options) const {
  if (options.mask.defined() && options.mask.dtype() != DType::boolean) {
    fail("loss: the mask must be bool, not {}", options.mask.dtype());
  }
  LossOptions used = options;
  used.mask = without_padding(without_padding(options.mask, prediction), target);
  Tensor usable = target;
  if (used.mask.defined()) {
    // Masking the losses alone would let a NaN in the target reach the gradient.
    Tensor mask = used.mask;
    if (class_dim_ && target.rank() == prediction.rank()) {
      const Integer axis = class_axis(prediction, *class_dim_);
      if (mask.rank() > axis) mask = unsqueeze(mask, axis);
    }
    usable = where(lined_up(mask, target, "mask"), target, 0);
  }
  Parts parts{ir::widened(losses_(prediction, usable)),
              counts_ ? ir::widened(counts_(prediction, usable)) : Tensor()};
  const DType dtype = parts.losses.dtype();
  const Tensor mask = used.mask.defined() ? lined_up(used.mask, parts.losses, "mask") : Tensor();
  if (used.sample_weight.defined()) {
    Tensor weight = lined_up(used.sample_weight, parts.losses, "sample_weight").to(dtype);
    if (mask.defined()) weight = where(mask, weight, 0);
    parts.losses *= weight;
    parts.counts = parts.counts.defined() ? parts.counts * weight : weight;
  }
  if (mask.defined()) {
    parts.losses = where(mask, parts.losses, 0);
    parts.counts = parts.counts.defined() ? where(mask, parts.counts, 0) : mask.to(dtype);
  }
  return parts;
}

LossTerm Loss::term(const Tensor& prediction, const Tensor& target,
                    const LossOptions& options) const {
  if (options.reduction == Reduction::none) fail("loss: a term must be a mean or a sum");
  const auto [losses, counts] = weigh(prediction, target, options);
  const Tensor total = ir::marked_as_loss(sum(losses), losses);
  if (options.reduction == Reduction::sum) return {total};
  const Tensor is_real = ir::real_entries(losses, identity_order(losses.rank()));
  Tensor counted = counts;
  if (is_real.defined())
    counted = counts.defined() ? where(is_real, counts, 0) : is_real.to(losses.dtype());
  return {total, counted.defined() ? sum(broadcast_to(counted, losses.shape()))
                                   : scalar(losses.numel(), losses.dtype(), losses.device())};
}

Tensor Loss::operator()(const Tensor& prediction, const Tensor& target,
                        const LossOptions& options) const {
  const Tensor loss = options.reduction == Reduction::none
                          ? weigh(prediction, target, options).losses
                          : term(prediction, target, options).value();
  return prediction.dtype() == DType::bfloat16 ? loss.to(DType::bfloat16) : loss;
}

Loss make_loss(const Config& config) {
  static const std::vector<Recipe<Loss(const Config&)>> recipes{
      {"mse", {}, [](const Config&) { return Loss::mse(); }},
      {"l1", {}, [](const Config&) { return Loss::l1(); }},
      {"huber", {"delta"}, [](const Config& c) { return Loss::huber(c.get("delta", 1.0)); }},
      {"relative_l2", {}, [](const Config&) { return Loss::relative_l2(); }},
      {"quantile",
       {"level"},
       [](const Config& c) { return Loss::quantile(c.get<double>("level")); }},
      {"gaussian_nll", {}, [](const Config&) { return Loss::gaussian_nll(); }},
      {"crps", {}, [](const Config&) { return Loss::crps(); }},
      {"quantiles",
       {"levels"},
       [](const Config& c) {
         return Loss::quantiles(c.get<std::vector<double>>("levels", {0.1, 0.9}));
       }},
      {"cross_entropy", {"weight", "ignore_index", "label_smoothing", "dim"}, make_cross_entropy},
      {"binary_cross_entropy", {}, [](const Config&) { return Loss::binary_cross_entropy(); }},
      {"binary_cross_entropy_with_logits",
       {},
       [](const Config&) { return Loss::binary_cross_entropy_with_logits(); }},
  };
  return follow_recipe(config, recipes, "loss", {},
                       [&](const auto& recipe) { return recipe.make(config); });
}

}  // namespace nn

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  return nn::Loss::mse()(prediction, target, options);
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  return nn::Loss::l1()(prediction, target, options);
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, double delta,
                  const LossOptions& options) {
  return nn::Loss::huber(delta)(prediction, target, options);
}

Tensor relative_l2_loss(const Tensor& prediction, const Tensor& target,
                        const LossOptions& options) {
  return nn::Loss::relative_l2()(prediction, target, options);
}

Tensor quantile_loss(const Tensor& prediction, const Tensor& target, double level,
                     const LossOptions& options) {
  return nn::Loss::quantile(level)(prediction, target, options);
}

Tensor binary_cross_entropy(const Tensor& probability, const Tensor& target,
                            const LossOptions& options) {
  return nn::Loss::binary_cross_entropy()(probability, target, options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options) {
  return nn::Loss::binary_cross_entropy_with_logits()(logits, target, options);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  const nn::Loss loss = nn::Loss::cross_entropy(
      {options.weight, options.ignore_index, options.label_smoothing, options.dim});
  return loss(logits, target, {options.reduction, options.sample_weight, options.mask});
}

}  // namespace glia
