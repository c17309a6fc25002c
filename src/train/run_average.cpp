#include "train/run_average.hpp"

#include <glia/autodiff.hpp>

#include "core/fail.hpp"
#include "io/model_archive.hpp"

#include <algorithm>

namespace glia {
namespace {

constexpr std::string_view average_prefix = "glia.average/";

bool has_bytes_of(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.read<std::byte>(), b.read<std::byte>());
}

}  // namespace

Config describe_average(const TrainOptions& options) {
  if (!options.average) return {};
  return {{"decay", options.average->decay}, {"start", options.average->start}};
}

RunAverage::RunAverage(const nn::Module& model, const optim::Optimizer& optimizer,
                       const TrainOptions& options) {
  if (!options.average) return;
  optim::WeightAverage::NamedCells weights = optim::WeightAverage::weights_of(model);
  std::ranges::copy(io::outside_parameters(model, optimizer), std::back_inserter(weights));
  update_ = compile([average = average_.emplace(weights, *options.average)] { average.update(); });
}

void RunAverage::update() const {
  if (average_) update_();
}

void RunAverage::apply() const {
  if (average_) average_->apply();
}

void RunAverage::with_means(const std::function<void()>& action) const {
  if (!average_ || average_->state()["updates"].item<std::int64_t>() == 0) return action();
  average_->with_means([&] {
    const TensorMap means = io::values_of(average_->weights());
    action();
    for (const auto& [name, weight] : average_->weights()) {
      if (has_bytes_of(detach(weight), means[name])) continue;
      fail(
          "train: a callback has changed '{}' while the model held the averaged weights; with "
          "`average`, change weights in `on_step`",
          name);
    }
  });
}

void RunAverage::save(Archive& archive) const {
  if (average_) io::add_under(average_prefix, average_->state(), archive.tensors);
}

void RunAverage::resume(const Archive& archive) const {
  if (!average_) return;
  // The file has the means of all stages of a pipeline.
  const TensorMap stored = io::under(average_prefix, archive.tensors);
  TensorMap own;
  for (const std::string& name : average_->state().names()) {
    if (const Tensor* found = stored.find(name)) own.set(name, *found);
  }
  average_->load_state(own);
}

}  // namespace glia
