#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim/averaging.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/named_cells.hpp"

#include <unordered_set>

namespace glia::optim {
namespace {

constexpr const char* updates_name = "updates";

/// The part that the last of `count` values has in their mean. The parts of all add up to 1.
Tensor share_of_newest(const Tensor& count, double decay) {
  const Tensor share = decay == 1 ? 1 / count : (1 - decay) / (1 - pow(decay, count));
  return where(count > 1, share, 1);
}

}  // namespace

WeightAverage::WeightAverage(NamedCells weights, const AverageOptions& options)
    : weights_(std::move(weights)), options_(options) {
  Spec("average")
      .require(options.decay > 0 && options.decay <= 1, "decay",
               fmt::format("must be above 0 and at most 1, not {}", options.decay))
      .at_least("start", options.start, 0);
  if (weights_.empty()) fail("average: there are no weights");
  std::unordered_set<std::string> names;
  for (const auto& [name, weight] : weights_) {
    if (!names.insert(name).second) fail("average: two weights have the name '{}'", name);
    if (!weight.defined() || !is_floating(weight.dtype()))
      fail("average: '{}' holds no floating-point values", name);
    // In float32, a long mean would stop moving once its steps fell below the rounding.
    means_.emplace_back("mean." + name,
                        Buffer(zeros(weight.shape(), DType::float64, weight.device())));
  }
  updates_ = Buffer(scalar(0, DType::int64, weights_[0].second.device()));
}

void WeightAverage::update() const {
  const NoGrad no_grad;
  updates_.assign(updates_ + 1);
  const Tensor count = maximum(updates_ - options_.start, 1).to(DType::float64);
  const Tensor share = share_of_newest(count, options_.decay);
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const Cell& mean = means_[i].second;
    const Tensor value = weights_[i].second.value().to(DType::float64).to(mean.device());
    // An infinity that stays, such as a frozen mask, has no difference from itself.
    const Tensor part = share.to(mean.device());
    mean.assign(where(logical_or(part == 1, value == mean), value, lerp(mean, value, part)));
  }
}

void WeightAverage::apply() const {
  const NoGrad no_grad;
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const Cell& weight = weights_[i].second;
    const Tensor mean = means_[i].second.value().to(weight.dtype()).to(weight.device());
    weight.assign(where((updates_ > 0).to(weight.device()), mean, weight));
  }
}

void WeightAverage::with_means(const std::function<void()>& action) const {
  std::vector<Tensor> own;
  own.reserve(weights_.size());
  for (const auto& [name, weight] : weights_) own.push_back(detach(weight));
  const auto put_back = [&] {
    for (std::size_t i = 0; i < own.size(); ++i) weights_[i].second.assign(own[i]);
  };
  try {
    apply();
    action();
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
}

TensorMap WeightAverage::state() const {
  TensorMap state{{updates_name, updates_}};
  for (const auto& [name, mean] : means_) state.set(name, mean);
  return state;
}

void WeightAverage::load_state(const TensorMap& state) const {
  NamedCells cells = means_;
  cells.emplace_back(updates_name, updates_);
  assign_all(cells, state, "average");
}

}  // namespace glia::optim
