#include "ops/replicas.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/layout.hpp"
#include "core/settings.hpp"
#include "ir/history.hpp"
#include "ir/share.hpp"
#include "ir/usage.hpp"
#include "ops/constants.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia::ir {
namespace {

/// Large enough that latency hardly counts, and small enough that little is left to send when the
/// backward pass ends.
constexpr std::int64_t bucket_bytes = 1 << 20;

void sum_bucket(const Ranks& ranks, std::span<Tensor> bucket) {
  if (bucket.size() == 1) {
    bucket[0] = all_reduce(ranks, bucket[0]);
    return;
  }
  std::vector<Shape> shapes;
  for (const Tensor& tensor : bucket) shapes.push_back(tensor.shape());
  const Tensors sums =
      from_flat(all_reduce(ranks, to_flat({bucket.begin(), bucket.end()})), shapes);
  std::copy(sums.begin(), sums.end(), bucket.begin());
}

/// Small tensors travel together. The last go first, since a backward pass has them ready first.
Tensors sum_in_buckets(const Ranks& ranks, Tensors tensors) {
  const auto bytes = [](const Tensor& x) { return bytes_of(x.numel(), x.dtype()); };
  for (std::size_t end = tensors.size(), first = 0; end > 0; end = first) {
    first = end - 1;
    for (std::int64_t filled = bytes(tensors[first]); first > 0 && filled < bucket_bytes; --first) {
      const Tensor& next = tensors[first - 1];
      if (bytes(next) >= bucket_bytes || next.dtype() != tensors[first].dtype()) break;
      filled += bytes(next);
    }
    sum_bucket(ranks, std::span(tensors).subspan(first, end - first));
  }
  return tensors;
}

/// 1 for each gradient that this rank has used, and else 0, in the type of the last.
Tensor uses_of(const Tensors& gradients) {
  const auto& [shape, dtype, device] = gradients.back().type();
  const auto is_marked = [](const Tensor& gradient) { return condition_of(gradient).defined(); };
  if (std::ranges::none_of(gradients, is_marked))
    return ones({std::ssize(gradients)}, dtype, device);
  Tensors uses;
  for (const Tensor& gradient : gradients) {
    uses.push_back(is_marked(gradient) ? condition_of(gradient).to(dtype).to(device)
                                       : scalar(1, dtype, device));
  }
  return stack(uses);
}

/// Whether the history of `x` starts at parameters and at totals over the ranks, and spreads none
/// of them over samples. Other operands must be elementwise ones for which `is_allowed` holds.
bool comes_from_parameters(const Tensor& x, bool (*is_allowed)(const Tensor&)) {
  if (!has_history(x)) return false;
  std::vector<const Node*> nodes{Value::of(x).node};
  std::unordered_set<const Node*> seen;
  for (std::size_t next = 0; next < nodes.size();) {
    const Node& node = *nodes[next++];
    if (node.op == Op::read_parameter) continue;
    if (node.op == Op::collective &&
        node.attributes.as<Collective>().kind == Collective::Kind::reduce)
      continue;
    if (node.op == Op::collective || node.op == Op::custom) return false;
    const auto is_whole = [](const Tensor& in) { return has_history(in) && !is_repeated(in); };
    const bool takes_operands =
        (primitive(node.op).form == Form::elementwise || node.op == Op::alias) &&
        std::ranges::any_of(node.inputs, is_whole);
    for (const Tensor& input : node.inputs) {
      if (!has_history(input) && !(takes_operands && is_allowed(input))) return false;
      if (has_history(input) && seen.insert(Value::of(input).node).second)
        nodes.push_back(Value::of(input).node);
    }
  }
  return true;
}

constexpr const char* has_same_sums =
    "DataParallel: all ranks give the same points to a loss with `Reduction::sum`, which could "
    "mean them once or once for each rank. To count them once, take the plain `sum` of their "
    "losses. To count each rank's, pass that to the communicator's `sum`";

/// Whether the ranks agree on a number, to rounding, from the sums of it and of its square.
Tensor is_alike(const Ranks& ranks, const Tensor& total, const Tensor& squares) {
  constexpr double squared_tolerance = 1e-12;
  return squares * ranks->size <= square(total) * (1 + squared_tolerance);
}

/// The first data that the history of `x` has met, which are usually a model's inputs.
Tensors first_data_in(const Tensor& x) {
  for (const auto& node : history_of({x})) {
    if (node->op == Op::read_parameter) continue;
    for (const Tensor& input : node->inputs) {
      if (!has_history(input) && share_of(input).axis != Share::no_samples) return {input};
    }
  }
  return {};
}

bool reduces(const Shape& axes, std::int64_t axis) { return std::ranges::count(axes, axis) > 0; }

}  // namespace

const char* const reduces_own_share =
    "DataParallel: a loss or a mean holds a `sum`, `mean`, `max` or other reduction over the "
    "samples, which sees only this rank's share. Take it over all ranks with the communicator, as "
    "in `ranks.sum(sum(x, 0))`. If it is meant to be this rank's own, write the loss as "
    "`nn::LossTerm{sum, count}.value()`";

const Ranks& replicas() { return Settings::current().replicas; }

Ranks set_replicas(Ranks ranks) {
  return std::exchange(Settings::current().replicas,
                       ranks && ranks->size > 1 ? std::move(ranks) : nullptr);
}

bool is_made_of_parameters(const Tensor& x) {
  return comes_from_parameters(x, [](const Tensor& in) { return constant_value(in).has_value(); });
}

bool is_weight(const Tensor& x) {
  const auto spreads = [](const auto& node) { return node->op == Op::broadcast; };
  return share_of(x).axis == Share::no_samples && is_made_of_parameters(x) &&
         std::ranges::none_of(history_of({x}), spreads);
}

Tensor marked_as_reduced(const Tensor& result, const Tensor& x, const Shape& axes) {
  if (!replicas()) return result;
  Share share = share_after(x);
  const std::int64_t axis = share_of(x).axis;
  if (!reduces(axes, axis) && std::ssize(axes) < x.rank()) share.axis = axis;
  share.is_reduction = reduces_samples(x, axes);
  return with_share(result, std::move(share));
}

Tensor marked_as_summary(const Tensor& result, const Tensor& x, const Shape& axes,
                         const Operand* count) {
  if (!replicas()) return result;
  const Share& given = share_of(x);
  if (!reduces(axes, given.axis) && !reduces(axes, 0)) return result;
  const bool extends_mean = count != nullptr && given.kind == Share::Kind::mean;
  if (!extends_mean && given.axis == Share::no_samples &&
      (given.has_summary() || is_made_of_parameters(x))) {
    return result;
  }
  Share share = extends_mean ? given : share_after(x);
  share.axis = reduces(axes, given.axis) ? Share::no_samples : share_of(result).axis;
  share.is_reduction |= reduces_samples(x, axes);
  share.kind = count != nullptr ? Share::Kind::mean : Share::Kind::sum;
  if (count != nullptr) {
    const Tensor own = count->is_number() ? scalar(count->number(), DType::float64)
                                          : count->tensor().to(DType::float64);
    share.count = extends_mean ? given.count * own : own;
  }
  return with_share(result, std::move(share));
}

Tensor marked_as_loss(const Tensor& total, const Tensor& losses) {
  if (!replicas()) return total;
  Share share = share_after(losses);
  share.kind = Share::Kind::loss;
  return with_share(total, std::move(share));
}

Tensor digest_of(const Tensors& values, Device device) {
  const NoGrad no_history;
  const ReplicaScope untracked(nullptr);
  Tensor digest = scalar(0, DType::float64, device);
  for (const Tensor& value : values) {
    const Tensor wide = value.to(DType::float64);
    // Values may differ only in their signs, have the same sum, or be small beside others.
    digest += sum(log1p(maximum(wide, -0.75 * wide))).to(device);
  }
  // What is NaN on all ranks is reported where it arises.
  return where(isfinite(digest), digest, 1e100);
}

Tensor total_of(const Ranks& ranks, Tensor own) {
  if (!has_history(own)) own = watch(own);
  return perform(Op::collective, {own},
                 Attributes::of(Collective{.ranks = ranks, .is_always_live = true}));
}

Tensors sum_losses(const Ranks& ranks, const Tensors& parts) {
  const Tensor own = parts[0].to(DType::float64);
  const Share& share = share_of(parts[0]);
  const Tensor nested =
      digest_of(share.kind == Share::Kind::loss ? share.reductions : Tensors(), own.device());
  Tensors numbers{own, nested, square(nested)};
  if (parts.size() > 1) {
    numbers.push_back(parts[1].to(DType::float64));
  } else {
    const bool is_of_data = !comes_from_parameters(own, [](const Tensor&) { return true; });
    const Tensor data = digest_of(is_of_data ? first_data_in(own) : Tensors(), own.device());
    numbers.insert(numbers.end(),
                   {square(detach(own)), full_like(own, is_of_data), data, square(data)});
  }
  const Tensor totals = total_of(ranks, stack(numbers)), found = detach(totals);
  Tensor total = requiring(totals[0], is_alike(ranks, found[1], found[2]), reduces_own_share);
  if (parts.size() > 1) return {total.to(parts[0].dtype()), totals[3].to(parts[1].dtype())};

  // History cannot tell the prior in `w - prior` from a rank's own data, so the values must agree
  // too.
  const Tensor is_same = logical_and(isfinite(found[3]), is_alike(ranks, found[0], found[3]));
  const Tensor has_same_data = logical_and(found[5] > 0, is_alike(ranks, found[5], found[6]));
  total =
      requiring(total, logical_or(found[0] == 0, logical_not(logical_and(is_same, has_same_data))),
                has_same_sums);
  return {
      where(logical_and(is_same, found[4] == 0), total / ranks->size, total).to(parts[0].dtype())};
}

Tensors sum_over_replicas(const std::vector<bool>& is_shared, Tensors gradients) {
  Tensors shared;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (is_shared[i]) shared.push_back(gradients[i]);
  }
  if (shared.empty()) return gradients;
  shared.push_back(uses_of(shared));
  shared = sum_in_buckets(replicas(), std::move(shared));
  for (std::int64_t i = 0, next = 0; i < std::ssize(gradients); ++i) {
    if (!is_shared[i]) continue;
    const bool is_marked = condition_of(gradients[i]).defined();
    gradients[i] = is_marked ? used_if(shared[next], shared.back()[next] > 0) : shared[next];
    ++next;
  }
  return gradients;
}

Tensors average_over_replicas(const std::vector<Parameter>& parameters, Tensors gradients) {
  if (!replicas()) return gradients;
  std::vector<bool> is_trained(parameters.size());
  std::transform(parameters.begin(), parameters.end(), is_trained.begin(),
                 [](const Parameter& each) { return each.defined() && each.trainable(); });
  gradients = sum_over_replicas(is_trained, std::move(gradients));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (is_trained[i]) gradients[i] = gradients[i] * (1.0 / replicas()->size);
  }
  return gradients;
}

Tensor rows_before(const Ranks& ranks, std::int64_t own_rows) {
  const Tensor all =
      all_gather(ranks, tensor<std::int64_t>({own_rows}), Shape::filled(ranks->size, 1));
  return sum(slice(all, 0, 0, ranks->rank));
}

}  // namespace glia::ir
