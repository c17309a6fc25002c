#include "train/passes.hpp"

#include <glia/autodiff.hpp>

namespace glia {
namespace {

Tensor optional_variable(const Batch& batch, std::string_view name) {
  const Tensor* found = batch.find(name);
  return found != nullptr ? *found : Tensor();
}

}  // namespace

Passes::Passes(const nn::Module& model, const optim::Optimizer& optimizer,
               const TrainOptions& options)
    : model_(model),
      optimizer_(optimizer),
      options_(options),
      compiled_learn_([this](const Batch& batch, std::int64_t n) { return learn(batch, n); }),
      compiled_test_([this](const Batch& batch, std::int64_t n) { return test(batch, n); }),
      update_from_accumulator_([this] { update(accumulator_->take()); }) {
  if (options.accumulate > 1 || optimizer.needs_objective()) {
    accumulator_.emplace(optimizer.parameters());
  }
  if (options.compile) update_from_accumulator_ = compile(update_from_accumulator_);
}

Passes::Score Passes::score(const Batch& batch, std::int64_t samples, Tensor* prediction) const {
  if (options_.objective) {
    const Tensor loss = options_.objective(batch);
    return {loss, scalar(samples, loss.dtype())};
  }
  const Tensor output = model_(batch["inputs"]);
  if (prediction != nullptr) *prediction = output;
  const nn::LossTerm term =
      options_.loss.term(output, batch["targets"],
                         {.sample_weight = optional_variable(batch, "sample_weight"),
                          .mask = optional_variable(batch, "mask")});
  return {term.value(), term.count};
}

void Passes::update(std::vector<Tensor> gradients) const {
  if (options_.clip_norm > 0) gradients = optim::clip_grad_norm(gradients, options_.clip_norm);
  optimizer_.step(gradients);
}

Passes::Score Passes::learn(const Batch& batch, std::int64_t samples) const {
  const auto [loss, weight] = score(batch, samples);
  std::vector<Tensor> gradients = grad(loss, optimizer_.parameters());
  if (accumulator_) {
    accumulator_->add(gradients, weight);
  } else {
    update(std::move(gradients));
  }
  return {loss, weight};
}

std::pair<Passes::Score, TensorMap> Passes::test(const Batch& batch, std::int64_t samples) const {
  // An objective may take gradients of its own, as a physical residual does.
  const GradMode history(static_cast<bool>(options_.objective));
  Tensor prediction;
  const Score result = score(batch, samples, &prediction);
  if (!options_.metrics) return {result, {}};
  if (!prediction.defined()) prediction = model_(batch["inputs"]);
  return {result, options_.metrics(prediction, batch["targets"])};
}

WeightedMean Passes::learn_all(const std::vector<SizedBatch>& batches) {
  WeightedMean mean;
  for (const auto& [batch, samples] : batches) {
    if (!flops_per_sample_) {
      flops_per_sample_ =
          options_.compile ? compiled_learn_.build(batch, samples).flops() / samples : 0;
    }
    flops_ += *flops_per_sample_ * samples;
    const auto [loss, weight] =
        options_.compile ? compiled_learn_(batch, samples) : learn(batch, samples);
    mean.add(loss.item<double>(), weight.item<double>());
  }
  return mean;
}

WeightedMean Passes::step(const std::vector<SizedBatch>& batches) {
  if (!optimizer_.needs_objective()) {
    const WeightedMean loss = learn_all(batches);
    if (accumulator_) update_from_accumulator_();
    return loss;
  }
  std::optional<WeightedMean> first;
  optimizer_.step([&] {
    const WeightedMean loss = learn_all(batches);
    if (!first) first = loss;
    return std::pair(scalar(loss.value(), DType::float64), accumulator_->take());
  });
  return first.value_or(WeightedMean());
}

TensorMap Passes::evaluate(const SizedBatch& batch, WeightedMean& loss) const {
  const auto [result, metrics] = options_.compile ? compiled_test_(batch.batch, batch.samples)
                                                  : test(batch.batch, batch.samples);
  loss.add(result.first.item<double>(), result.second.item<double>());
  return metrics;
}

}  // namespace glia
