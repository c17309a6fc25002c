#include "optim/shards.hpp"

#include <glia/ops/shaping.hpp>

#include "dist/share.hpp"

#include <algorithm>
#include <numeric>

namespace glia::optim {
namespace {

constexpr std::int64_t bucket_elements = 1 << 18;

/// From the largest parameter down, each goes to the rank that has least so far.
std::vector<int> owners_of(const std::vector<Parameter>& parameters, int ranks) {
  std::vector<std::size_t> order(parameters.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return parameters[i].numel(); });
  std::vector<std::int64_t> loads(ranks);
  std::vector<int> owners(parameters.size());
  for (const std::size_t i : order) {
    owners[i] = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
    loads[owners[i]] += parameters[i].numel();
  }
  return owners;
}

}  // namespace

Shards::Shards(std::vector<Parameter> parameters, dist::Communicator ranks, Cuts cuts)
    : parameters_(std::move(parameters)), ranks_(std::move(ranks)), cuts_(cuts) {
  cuts == Cuts::anywhere ? cut_anywhere() : cut_between_parameters();
}

bool Shards::changes_dtype(std::size_t position) const {
  return position == 0 || parameters_[position].dtype() != parameters_[position - 1].dtype();
}

void Shards::cut_anywhere() {
  std::int64_t elements = 0;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (changes_dtype(i) || elements + parameters_[i].numel() > bucket_elements) {
      buckets_.emplace_back();
      elements = 0;
    }
    elements += parameters_[i].numel();
    buckets_.back().members.push_back(i);
    buckets_.back().sizes = dist::Share::sizes(elements, ranks_.size());
  }
  for (const auto& [members, sizes] : buckets_) {
    std::int64_t first = std::reduce(sizes.begin(), sizes.begin() + ranks_.rank());
    for (const std::size_t i : members) {
      const std::int64_t size = parameters_[i].numel();
      parts_.push_back({std::clamp<std::int64_t>(first, 0, size),
                        std::clamp<std::int64_t>(first + sizes[ranks_.rank()], 0, size)});
      first -= size;
    }
  }
}

void Shards::cut_between_parameters() {
  const std::vector<int> owners = owners_of(parameters_, ranks_.size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    // A bucket has room for a large parameter of each rank, so that they work at the same time.
    if (changes_dtype(i) || buckets_.back().sizes[owners[i]] >= bucket_elements)
      buckets_.push_back({{}, Shape::filled(ranks_.size(), 0)});
    buckets_.back().members.push_back(i);
    buckets_.back().sizes[owners[i]] += parameters_[i].numel();
    parts_.push_back({.is_whole = owners[i] == ranks_.rank()});
  }
  for (Bucket& bucket : buckets_)
    std::ranges::stable_sort(bucket.members, {}, [&](std::size_t i) { return owners[i]; });
}

Tensor Shards::own_part(std::size_t position, const Tensor& whole) const {
  const Part& part = parts_[position];
  return part.is_whole ? whole : slice(reshape(whole, {whole.numel()}), 0, part.first, part.end);
}

Shape Shards::own_shape(std::size_t position, const Shape& whole) const {
  const Part& part = parts_[position];
  return part.is_whole ? whole : Shape{part.end - part.first};
}

void Shards::update(const std::vector<Tensor>& gradients, const Update& updated) const {
  const auto is_trainable = [&](std::size_t i) { return parameters_[i].trainable(); };
  // The last gradients are ready first.
  for (auto bucket = buckets_.end(); bucket != buckets_.begin();) {
    --bucket;
    if (std::ranges::none_of(bucket->members, is_trainable)) continue;
    std::vector<Tensor> parts;
    std::vector<Shape> shapes;
    for (const std::size_t i : bucket->members) {
      Tensor part = own_part(i, parameters_[i]);
      if (cuts_ == Cuts::anywhere || parts_[i].is_whole)
        part = updated(i, part, own_part(i, gradients[i]));
      parts.push_back(reshape(part, {part.numel()}));
      shapes.push_back(parameters_[i].shape());
    }
    const Tensor own = parts.size() == 1 ? parts[0] : concat(parts);
    const std::vector<Tensor> values = from_flat(ranks_.all_gather(own, 0, bucket->sizes), shapes);
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (is_trainable(bucket->members[k])) parameters_[bucket->members[k]].assign(values[k]);
    }
  }
}

}  // namespace glia::optim
