#include "train/passes.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim/gradients.hpp>

#include "core/backend.hpp"
#include "dist/agreement.hpp"
#include "ops/random.hpp"
#include "ops/replicas.hpp"

#include <algorithm>

namespace glia {
namespace {

class ModelPasses final : public Passes {
 public:
  ModelPasses(const nn::Module& model, const dist::Communicator& replicas,
              const optim::Optimizer& optimizer, const TrainOptions& options)
      : model_(model),
        replicas_(replicas),
        optimizer_(optimizer),
        options_(options),
        compiled_learn_([this](const Batch& batch, std::int64_t n) { return learn(batch, n); }),
        compiled_test_([this](const Batch& batch, std::int64_t n) { return test(batch, n); }),
        update_from_accumulator_([this] { update(take_accumulated()); }) {
    if (options.accumulate > 1 || optimizer.needs_objective()) {
      accumulator_.emplace(optimizer.parameters());
    }
    if (options.compile) update_from_accumulator_ = compile(update_from_accumulator_);
  }

  WeightedMean step(const std::vector<SizedBatch>& batches) override {
    const ir::ReplicaScope together(replicas_.transport());
    if (!optimizer_.needs_objective()) {
      const WeightedMean loss = learn_all(batches);
      if (accumulator_) update_from_accumulator_();
      return loss;
    }
    std::optional<WeightedMean> first;
    optimizer_.step([&] {
      const WeightedMean loss = learn_all(batches);
      if (!first) first = loss;
      return std::pair(scalar(loss.value(), DType::float64), take_accumulated());
    });
    return first.value_or(WeightedMean());
  }

  double flops() const override { return flops_; }

  Scores evaluate(Batches& batches) override {
    Scores own;
    while (!batches.done()) {
      const auto [batch, samples, first_sample, all_samples] = batches.next();
      const ir::ReplicaScope together(replicas_.transport());
      const ir::SampleOffset offset(first_sample);
      const auto [score, metrics] =
          options_.compile ? compiled_test_(batch, samples) : test(batch, samples);
      own.loss.add(score.first.item<double>(), score.second.item<double>());
      own.add_metrics(metrics, samples);
    }
    return {own.loss, sum_metrics(replicas_, own.metrics)};
  }

 private:
  /// A batch's mean loss, and its weight in a mean over several batches.
  using Score = std::pair<Tensor, Tensor>;

  static Score score_of(nn::LossTerm term) {
    if (ir::replicas()) {
      const ir::Tensors totals = ir::sum_losses(ir::replicas(), {term.sum, term.count});
      term = {totals[0], totals[1]};
    }
    const ir::ReplicaScope alone(nullptr);
    return {term.value(), term.count};
  }

  Score score(const Batch& batch, std::int64_t samples, Tensor* prediction = nullptr) const {
    if (!options_.objective) {
      const Tensor output = model_(batch["inputs"]);
      if (prediction != nullptr) *prediction = output;
      return score_of(loss_term(options_.loss, output, batch));
    }
    const Tensor loss = options_.objective(batch);
    const Tensor weight = scalar(samples, loss.dtype(), loss.device());
    if (!ir::replicas()) return {loss, weight};
    // A mean over no samples is NaN. The backward pass must still run, for the other ranks' sake.
    return score_of({where(weight > 0, reshape(loss, {}), 0) * weight, weight});
  }

  void update(std::vector<Tensor> gradients) const {
    if (options_.clip_norm > 0) gradients = optim::clip_grad_norm(gradients, options_.clip_norm);
    optimizer_.step(gradients);
  }

  std::vector<Tensor> take_accumulated() const {
    return ir::average_over_replicas(optimizer_.parameters(), accumulator_->take());
  }

  std::vector<Tensor> own_gradients(const Tensor& loss, std::int64_t samples) const {
    const ir::ReplicaScope alone(nullptr);
    // History would keep all that a recomputed block makes again.
    const NoGrad first_order_only;
    std::vector<Tensor> gradients = grad(loss, optimizer_.parameters());
    for (Tensor& gradient : gradients) {
      if (samples == 0) gradient = zeros_like(gradient);  // Not 0 times NaN.
    }
    return gradients;
  }

  /// Also updates the parameters, or else adds this rank's gradients to the accumulator.
  Score learn(const Batch& batch, std::int64_t samples) const {
    const auto [loss, weight] = score(batch, samples);
    std::vector<Tensor> gradients = own_gradients(loss, samples);
    if (accumulator_) {
      accumulator_->add(gradients, weight);
    } else {
      update(ir::average_over_replicas(optimizer_.parameters(), std::move(gradients)));
    }
    return {loss, weight};
  }

  std::pair<Score, TensorMap> test(const Batch& batch, std::int64_t samples) const {
    // An objective may take gradients of its own, as a physical residual does.
    const GradMode history(static_cast<bool>(options_.objective));
    Tensor prediction;
    const Score result = score(batch, samples, &prediction);
    if (!options_.metrics) return {result, {}};
    if (!prediction.defined()) prediction = model_(batch["inputs"]);
    if (samples == 0) return {result, {}};
    const ir::ReplicaScope alone(nullptr);
    return {result, options_.metrics(prediction, batch["targets"])};
  }

  WeightedMean learn_all(const std::vector<SizedBatch>& batches) {
    WeightedMean mean;
    for (const auto& [batch, samples, first_sample, all_samples] : batches) {
      if (options_.compile && flops_per_sample_ == 0 && samples > 0) {
        flops_per_sample_ = compiled_learn_.build(batch, samples).flops() / samples;
      }
      flops_ += flops_per_sample_ * samples;
      const ir::SampleOffset offset(first_sample);
      const auto [loss, weight] =
          options_.compile ? compiled_learn_(batch, samples) : learn(batch, samples);
      ir::Overlap::catch_up();
      mean.add(loss.item<double>(), weight.item<double>());
    }
    return mean;
  }

  const nn::Module& model_;
  dist::Communicator replicas_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  std::optional<optim::GradientAccumulator> accumulator_;
  Compiled<Score(const Batch&, std::int64_t)> compiled_learn_;
  Compiled<std::pair<Score, TensorMap>(const Batch&, std::int64_t)> compiled_test_;
  std::function<void()> update_from_accumulator_;
  double flops_per_sample_ = 0;
  double flops_ = 0;
};

}  // namespace

void Scores::add_metrics(const TensorMap& means, std::int64_t samples) {
  for (const auto& [name, mean] : means) {
    const Tensor total = detach(mean).to(Device::cpu()).to(DType::float64) * samples;
    metrics.set(name, metrics.contains(name) ? metrics[name] + total : total);
  }
}

TensorMap sum_metrics(const dist::Communicator& ranks, const TensorMap& own) {
  const int first = dist::first_rank_where(ranks, !own.empty());
  if (first == ranks.size()) return {};
  TensorMap totals;
  for (const auto& [name, like] : ranks.broadcast(own, first)) {
    totals.set(name, ranks.sum(own.empty() ? zeros_like(like) : own[name]));
  }
  return totals;
}

bool has_batch_norm(const nn::Module& model, const dist::Communicator& stages) {
  const auto is_batch_norm = [](const auto& named) { return named.second.type() == "batch_norm"; };
  return dist::is_true_anywhere(stages, std::ranges::any_of(model.named_modules(), is_batch_norm));
}

std::unique_ptr<Passes> make_passes(const nn::Module& model, const dist::Communicator& replicas,
                                    const optim::Optimizer& optimizer,
                                    const TrainOptions& options) {
  return std::make_unique<ModelPasses>(model, replicas, optimizer, options);
}

nn::LossTerm loss_term(const nn::Loss& loss, const Tensor& prediction, const Batch& batch) {
  const auto if_present = [&](std::string_view name) {
    return batch.contains(name) ? batch[name] : Tensor();
  };
  return loss.term(prediction, batch["targets"],
                   {.sample_weight = if_present("sample_weight"), .mask = if_present("mask")});
}

}  // namespace glia
