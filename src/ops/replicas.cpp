#include "ops/replicas.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/layout.hpp"
#include "core/settings.hpp"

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

}  // namespace

const Ranks& replicas() { return Settings::current().replicas; }

Ranks set_replicas(Ranks ranks) {
  return std::exchange(Settings::current().replicas,
                       ranks && ranks->size > 1 ? std::move(ranks) : nullptr);
}

Tensors sum_losses(const Ranks& ranks, const Tensors& parts) {
  Tensors wide;
  for (const Tensor& part : parts) wide.push_back(part.to(DType::float64));
  Tensor own = stack(wide);
  if (!has_history(own)) own = watch(own);
  Tensors totals = unbind(perform(
      Op::collective, {own}, Attributes::of(Collective{.ranks = ranks, .is_always_live = true})));
  for (std::size_t i = 0; i < parts.size(); ++i) totals[i] = totals[i].to(parts[i].dtype());
  return totals;
}

Tensors sum_in_buckets(const Ranks& ranks, Tensors tensors) {
  if (ranks->size == 1) return tensors;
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

Tensors average_over_replicas(const std::vector<Parameter>& parameters, Tensors gradients) {
  if (!replicas()) return gradients;
  std::vector<std::size_t> places;
  Tensors shared;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined() || !parameters[i].trainable()) continue;
    places.push_back(i);
    shared.push_back(gradients[i]);
  }
  shared = sum_in_buckets(replicas(), std::move(shared));
  for (std::size_t i = 0; i < places.size(); ++i)
    gradients[places[i]] = shared[i] * (1.0 / replicas()->size);
  return gradients;
}

Tensor rows_before(const Ranks& ranks, std::int64_t own_rows) {
  const Tensor all =
      all_gather(ranks, tensor<std::int64_t>({own_rows}), Shape::filled(ranks->size, 1));
  return sum(slice(all, 0, 0, ranks->rank));
}

}  // namespace glia::ir
