#include "optim/shards.hpp"

#include <glia/ops/shaping.hpp>

#include "dist/share.hpp"

#include <span>

namespace glia::optim {

Shards::Shards(std::vector<Parameter> parameters, dist::Communicator ranks)
    : parameters_(std::move(parameters)), ranks_(std::move(ranks)) {
  constexpr std::int64_t bucket_elements = 1 << 18;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (i == 0 || parameters_[i].dtype() != parameters_[i - 1].dtype() ||
        buckets_.back().elements + parameters_[i].numel() > bucket_elements) {
      buckets_.push_back({i, i});
    }
    places_.push_back({buckets_.size() - 1, buckets_.back().elements});
    buckets_.back().elements += parameters_[i].numel();
    ++buckets_.back().end;
  }
}

std::pair<std::int64_t, std::int64_t> Shards::own_range(std::size_t position) const {
  const Place& place = places_[position];
  const dist::Share own(buckets_[place.bucket].elements, ranks_);
  const auto within = [&](std::int64_t element) {
    return std::clamp<std::int64_t>(element - place.start, 0, parameters_[position].numel());
  };
  return {within(own.first), within(own.end())};
}

Tensor Shards::own_part(std::size_t position, const Tensor& whole) const {
  const auto [first, end] = own_range(position);
  return slice(reshape(whole, {whole.numel()}), 0, first, end);
}

std::int64_t Shards::own_size(std::size_t position) const {
  const auto [first, end] = own_range(position);
  return end - first;
}

void Shards::update(const std::vector<Tensor>& gradients, const Update& updated) const {
  // The last gradients are ready first.
  for (auto bucket = buckets_.end(); bucket != buckets_.begin();) {
    --bucket;
    const std::span members(&parameters_[bucket->first], bucket->end - bucket->first);
    if (std::ranges::none_of(members, &Parameter::trainable)) continue;
    std::vector<Tensor> parts;
    std::vector<Shape> shapes;
    for (std::size_t i = bucket->first; i < bucket->end; ++i) {
      parts.push_back(updated(i, own_part(i, parameters_[i]), own_part(i, gradients[i])));
      shapes.push_back(parameters_[i].shape());
    }
    const Tensor whole = ranks_.all_gather(parts.size() == 1 ? parts[0] : concat(parts), 0,
                                           dist::Share::sizes(bucket->elements, ranks_.size()));
    const std::vector<Tensor> values = from_flat(whole, shapes);
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (members[i].trainable()) members[i].assign(values[i]);
    }
  }
}

}  // namespace glia::optim
