#include "optim/shards.hpp"

#include <glia/ops/shaping.hpp>

#include "core/fail.hpp"

namespace glia::optim {

Shards::Shards(std::vector<Parameter> parameters, dist::Communicator ranks)
    : parameters_(std::move(parameters)), ranks_(std::move(ranks)) {
  for (const Parameter& parameter : parameters_) {
    if (parameter.dtype() != parameters_[0].dtype()) {
      fail("shard: the parameters must have one dtype, not {} and {}", parameters_[0].dtype(),
           parameter.dtype());
    }
    starts_.push_back(starts_.back() + parameter.numel());
  }
}

Tensor Shards::own_part(std::size_t position, const Tensor& whole) const {
  const dist::Share own(starts_.back(), ranks_);
  const auto within = [&](std::int64_t place) {
    return std::clamp<std::int64_t>(place - starts_[position], 0, whole.numel());
  };
  return slice(reshape(whole, {whole.numel()}), 0, within(own.first), within(own.end()));
}

void Shards::update(const std::vector<Tensor>& gradients, const Update& updated) const {
  std::vector<Tensor> parts;
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor value = own_part(i, parameters_[i]);
    parts.push_back(parameters_[i].trainable() ? updated(i, value, own_part(i, gradients[i]))
                                               : value);
    shapes.push_back(parameters_[i].shape());
  }
  const Shape sizes = dist::Share::sizes(starts_.back(), ranks_.size());
  const std::vector<Tensor> values = from_flat(ranks_.all_gather(concat(parts), 0, sizes), shapes);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].trainable()) parameters_[i].assign(values[i]);
  }
}

}  // namespace glia::optim
