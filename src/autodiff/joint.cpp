#include "autodiff/joint.hpp"

#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "core/fail.hpp"
#include "ir/share.hpp"
#include "ops/constants.hpp"
#include "ops/indexing.hpp"
#include "ops/replicas.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace glia::ir {
namespace {

constexpr const char* other_results =
    "DataParallel: the ranks' results do not add up to that of one process. Besides losses and "
    "penalties, they may hold plain means, if all ranks take the same ones and no compiled "
    "function computes further with them. A plain `sum`, `max`, `variance` or `size(0)` of samples "
    "sees only this rank's share. Write it as a loss, as `nn::LossTerm{sum, count}.value()`, or "
    "with the communicator's `sum` or `max`";
constexpr const char* other_weights =
    "DataParallel: the ranks' parameters differ; give their model to DataParallel, or make them "
    "before it";

/// What lies behind some results on this rank, back to the collectives.
struct OwnHistory {
  explicit OwnHistory(const Tensors& ys) {
    for (const Tensor& y : ys) reach(y);
    for (std::size_t next = 0; next < nodes_.size();) {
      for (const Tensor& input : nodes_[next++]->inputs) reach(input);
    }
  }

  bool holds_loss = false;
  Tensors means_of_samples;

 private:
  void reach(const Tensor& x) {
    const Node* node = Value::of(x).node;
    if (!has_history(x) || !seen_.insert(node).second) return;
    if (share_of(x).kind == Share::Kind::mean && share_of(x).is_reduction)
      means_of_samples.push_back(x);
    const bool is_total = node->op == Op::collective && x.rank() == 0 &&
                          node->attributes.as<Collective>().kind == Collective::Kind::reduce;
    holds_loss |= is_total || is_always_live(*node);
    if (node->op != Op::collective) nodes_.push_back(node);
  }

  std::vector<const Node*> nodes_;
  std::unordered_set<const Node*> seen_;
};

Tensor first_element(const Parameter& parameter) {
  const NoGrad no_history;
  Tensor part = parameter;
  while (part.rank() > 0) part = part[0];
  return part;
}

/// For each of some digests, whether the replicas agree on it, to rounding.
Tensor are_alike(const Tensors& digests) {
  constexpr double tolerance = 1e-5;
  const Tensor own = stack(digests);
  const Tensor ends = all_reduce(replicas(), stack({own, -own}), Fold::max);
  return ends[0] <= ends[1] * -(1 + tolerance);
}

/// Whether `x` only adds up and scales plain sums. It then adds the reductions within those.
bool is_plain_sum(const Tensor& x, Tensors& nested) {
  if (const Share& share = share_of(x); share.kind == Share::Kind::sum) {
    nested.insert(nested.end(), share.reductions.begin(), share.reductions.end());
    return true;
  }
  if (!has_history(x) || x.numel() != 1) return false;
  const Node& node = *Value::of(x).node;
  const Tensors& in = node.inputs;
  switch (node.op) {
    case Op::add:
    case Op::subtract:
      return is_plain_sum(in[0], nested) && is_plain_sum(in[1], nested);
    case Op::multiply:
      if (constant_value(in[0])) return is_plain_sum(in[1], nested);
      [[fallthrough]];
    case Op::divide:
      return constant_value(in[1]) && is_plain_sum(in[0], nested);
    default:
      return (node.op == Op::negate || node.op == Op::copy || node.op == Op::reshape ||
              node.op == Op::alias) &&
             is_plain_sum(in[0], nested);
  }
}

/// Results as a formula of plain means, and of other values that the replicas must agree on.
class Formula {
 public:
  /// The `given` values are not looked into.
  Formula(Tensors ys, const Tensors& given, std::optional<double> samples)
      : ys_(std::move(ys)), samples_(samples) {
    std::unordered_set<const Value*> seen;
    for (const Tensor& x : given) seen.insert(&Value::of(x));
    for (Tensors open = ys_; !open.empty();) {
      const Tensor x = std::move(open.back());
      open.pop_back();
      if (seen.insert(&Value::of(x)).second) read(x, open);
    }
  }

  /// Reading this 1 fails if the replicas differ in the formula, the `cotangents` or the `weights`.
  Tensor checked_one(const Tensors& cotangents, const Tensors& weights) const {
    const NoGrad no_history;
    const Device device = ys_[0].device();
    std::int64_t size = 0;
    for (const Tensor& mean : means_) size += mean.numel();
    Tensors others = others_;
    others.insert(others.end(), cotangents.begin(), cotangents.end());
    const Tensor alike =
        are_alike({digest_of(weights, device), digest_of(others, device),
                   scalar(size, DType::float64, device), digest_of(nested_, device)});
    // Other weights also give other results, and are the cause to name then.
    const Tensor weights_differ = logical_not(alike[0]);
    Tensor one = requiring(scalar(1, DType::float64, device), alike[0], other_weights);
    one =
        requiring(one, logical_or(logical_and(alike[1], alike[2]), weights_differ), other_results);
    return requiring(one, logical_or(alike[3], weights_differ), reduces_own_share);
  }

  /// One process' results. They need not depend on the checked `one`.
  Tensors joined(const Tensor& one) const {
    const GradMode recording(true);
    return means_.empty() ? ys_ : with_means(means_of_all(one));
  }

 private:
  void read(const Tensor& x, Tensors& open) {
    if (!has_history(x)) return others_.push_back(x);
    const Node& node = *Value::of(x).node;
    if (const Share& share = share_of(x); share.kind == Share::Kind::mean)
      return add_mean(x, share.count, share.reductions);
    if (Tensors nested; node.op == Op::divide && samples_ &&
                        constant_value(node.inputs[1]) == samples_ &&
                        is_plain_sum(node.inputs[0], nested)) {
      return add_mean(x, scalar(*samples_, DType::float64), nested);
    }
    const Form form = primitive(node.op).form;
    const Node* base = form == Form::view ? Value::of(node.inputs[0]).node : &node;
    if (base != nullptr && base->op == Op::collective) return;
    const auto is_of_numbers = [&](const Tensor& input) {
      if (share_of(x).follows_summary && share_of(input).axis == Share::no_samples) return true;
      return input.numel() == 1 && (form == Form::view || form == Form::elementwise ||
                                    node.op == Op::alias || node.op == Op::place);
    };
    if (node.op == Op::custom || share_of(x).kind == Share::Kind::sum ||
        !std::ranges::all_of(node.inputs, is_of_numbers)) {
      return others_.push_back(x);
    }
    steps_.insert(&node);
    open.insert(open.end(), node.inputs.begin(), node.inputs.end());
  }

  void add_mean(const Tensor& mean, const Tensor& count, const Tensors& nested) {
    means_.push_back(mean);
    counts_.push_back(count);
    nested_.insert(nested_.end(), nested.begin(), nested.end());
  }

  /// They wait for `one`, since the ranks may not agree on their number before that.
  Tensors means_of_all(const Tensor& one) const {
    Tensors parts;
    std::vector<Shape> shapes;
    for (std::size_t i = 0; i < means_.size(); ++i) {
      const Tensor count = counts_[i].to(one.device()) * one;
      // A mean of nothing is NaN.
      parts.insert(parts.end(), {where(count > 0, means_[i].to(DType::float64), 0) * count, count});
      shapes.insert(shapes.end(), {means_[i].shape(), Shape()});
    }
    const Tensors totals = from_flat(total_of(replicas(), to_flat(parts)), shapes);
    Tensors means;
    for (std::size_t i = 0; i < means_.size(); ++i) {
      const Tensor count = maximum(detach(totals[2 * i + 1]), 1);
      means.push_back((totals[2 * i] / count).to(means_[i].dtype()));
    }
    return means;
  }

  /// Repeats the steps that depend on a mean.
  Tensors with_means(const Tensors& means) const {
    std::unordered_map<const Value*, Tensor> anew;
    for (std::size_t i = 0; i < means.size(); ++i) anew[&Value::of(means_[i])] = means[i];
    const auto is_new = [&](const Tensor& x) { return anew.contains(&Value::of(x)); };
    const auto renewed = [&](Tensors values) {
      for (Tensor& x : values) x = is_new(x) ? anew[&Value::of(x)] : x;
      return values;
    };
    for (const auto& node :
         nodes_behind(ys_, [&](const Value& value) { return steps_.contains(value.node); })) {
      if (std::ranges::none_of(node->inputs, is_new)) continue;
      const Tensors outputs = perform_all(node->op, renewed(node->inputs), node->attributes);
      for (std::size_t i = 0; i < outputs.size(); ++i) anew[&node->outputs[i]] = outputs[i];
    }
    return renewed(ys_);
  }

  Tensors ys_;
  std::optional<double> samples_;
  Tensors means_, counts_, others_;
  /// The reductions over samples within the means.
  Tensors nested_;
  std::unordered_set<const Node*> steps_;
};

/// A gradient has its samples where its target has them. That of the `means` of this rank's samples
/// holds their count.
Tensors with_shares(Tensors gradients, const Targets& xs, const Tensors& means) {
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (xs[i].parameter().defined()) continue;
    Share share{share_of(xs[i].tensor()).axis};
    inherit(share, gradients[i]);
    for (const Tensor& mean : means) inherit(share, mean);
    gradients[i] = with_share(gradients[i], std::move(share));
  }
  return gradients;
}

}  // namespace

Tensor joint_value(const Tensor& y, std::optional<std::int64_t> samples) {
  if (!replicas() || y.numel() != 1) return y;
  const Formula formula({y}, {}, samples);
  const Tensor one = formula.checked_one({}, {});
  const GradMode recording(true);
  return formula.joined(one)[0] * one.to(y.dtype());
}

Tensor requiring_alike(const Tensor& y, const char* complaint) {
  return replicas() ? requiring(y, are_alike({digest_of({y}, y.device())})[0], complaint) : y;
}

Tensors pull_back_jointly(const Tensors& ys, const Targets& xs, const Tensors& cotangents,
                          const std::function<Tensors(const Tensors&)>& pull_back) {
  if (!replicas() || ys.empty()) return pull_back(ys);
  std::vector<bool> is_shared;
  Tensors first_weights, watched;
  for (const Target& x : xs) {
    const Parameter& parameter = x.parameter();
    is_shared.push_back(parameter.defined() ? parameter.trainable()
                                            : is_made_of_parameters(x.tensor()));
    if (!parameter.defined()) watched.push_back(x.tensor());
    if (is_shared.back() && parameter.defined() && parameter.numel() > 0)
      first_weights.push_back(first_element(parameter));
  }
  const OwnHistory history(ys);
  if (!history.holds_loss && std::ranges::count(is_shared, true) == 0)
    return with_shares(pull_back(ys), xs, history.means_of_samples);
  for (const Tensor& y : ys) {
    if (y.numel() == 1) continue;
    fail(
        "DataParallel: cannot tell whether {} holds this rank's samples, or is the same on all "
        "ranks. Reduce it to a loss, or hold a dist::Alone and combine the ranks' gradients "
        "yourself",
        y.type());
  }
  const Formula formula(ys, watched, {});
  const Tensor one = formula.checked_one(cotangents, first_weights);
  Tensors gradients = sum_over_replicas(is_shared, pull_back(formula.joined(one)));
  // The check comes in last, so that the backward pass does not wait for it.
  for (Tensor& gradient : gradients)
    gradient = gradient * (1.0 / replicas()->size) * one.to(gradient.dtype());
  return with_shares(std::move(gradients), xs, {});
}

}  // namespace glia::ir
