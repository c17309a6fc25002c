#include "train/passes.hpp"

#include <glia/ops.hpp>
#include <glia/optim/gradients.hpp>

#include "core/backend.hpp"
#include "dist/agreement.hpp"
#include "ops/random.hpp"
#include "ops/replicas.hpp"
#include "train/preflight.hpp"

#include <algorithm>

namespace glia {
namespace {

using ir::Tensors;

/// Each replica has the whole model.
class ModelPasses final : public Passes {
 public:
  ModelPasses(const Role& role, const Criterion& criterion, const optim::Optimizer& optimizer,
              const TrainOptions& options)
      : role_(role),
        criterion_(criterion),
        optimizer_(optimizer),
        options_(options),
        compiled_learn_([this](const Batch& batch, std::int64_t n, const Tensors& factors) {
          return learn(batch, n, factors);
        }),
        compiled_test_([this](const Batch& batch, std::int64_t n) { return test(batch, n); }),
        compiled_counts_([this](const Batch& batch) { return counts(batch); }),
        update_from_accumulator_([this] { update(take_accumulated()); }) {
    if (options.accumulate > 1 || optimizer.needs_objective()) {
      accumulator_.emplace(optimizer.parameters());
    }
    if (options.compile) update_from_accumulator_ = compile(update_from_accumulator_);
  }

  Losses step(const std::vector<SizedBatch>& batches) override {
    if (!has_checked_ && !options_.objective && criterion_.codec() == nullptr) {
      criterion_.require_logits(Criterion::inputs_in(criterion_.encode(batches[0].batch)));
      has_checked_ = true;
    }
    const Tensors factors = term_factors(batches);
    const ir::ReplicaScope together(role_.replicas.transport());
    if (!optimizer_.needs_objective()) {
      Losses loss = learn_all(batches, factors);
      if (accumulator_) update_from_accumulator_();
      return loss;
    }
    std::optional<Losses> first;
    optimizer_.step([&] {
      const Losses loss = learn_all(batches, factors);
      if (!first) first = loss;
      return std::pair(scalar(loss.total(), DType::float64), take_accumulated());
    });
    return first.value_or(Losses());
  }

  double flops() const override { return flops_; }

  Scores evaluate(const Source& next) override {
    Scores own;
    while (const std::optional<SizedBatch> share = next()) {
      const auto& [batch, samples, first_sample, all_samples] = *share;
      const ir::ReplicaScope together(role_.replicas.transport());
      const ir::SampleOffset offset(first_sample);
      const auto [score, metrics] =
          options_.compile ? compiled_test_(batch, samples) : test(batch, samples);
      own.loss.add(losses_of(score));
      own.add_metrics(metrics, samples);
    }
    return {own.loss, sum_metrics(role_.replicas, own.metrics)};
  }

 private:
  /// The mean of each term in a batch, and its weight in a mean over several batches.
  using Score = std::pair<TensorMap, Tensors>;

  static void add_term(Score& score, const std::string& name, nn::LossTerm term) {
    if (ir::replicas()) {
      const Tensors totals = ir::sum_losses(ir::replicas(), {term.sum, term.count});
      term = {totals[0], totals[1]};
    }
    const ir::ReplicaScope alone(nullptr);
    score.first.set(name, term.value());
    score.second.push_back(term.count);
  }

  static Losses losses_of(const Score& score) {
    Losses loss;
    for (const auto& [name, mean] : score.first) {
      const auto weight = score.second[loss.terms.size()].item<double>();
      loss.terms.emplace_back(name, WeightedMean{mean.item<double>() * weight, weight});
    }
    return loss;
  }

  Tensors forward(const Batch& encoded) const {
    return role_.model.without_signature().call(Criterion::inputs_in(encoded));
  }

  Score score_outputs(const Tensors& outputs, const Batch& encoded) const {
    Score score;
    for (const auto& [name, term] : criterion_.terms(outputs, encoded)) add_term(score, name, term);
    return score;
  }

  Score score(const Batch& batch, std::int64_t samples) const {
    if (!options_.objective) {
      const Batch encoded = criterion_.encode(batch);
      return score_outputs(forward(encoded), encoded);
    }
    Score score;
    for (const auto& [name, term] : options_.objective.terms(batch)) {
      if (term.numel() != 1) {
        fail("the objective gives {}{}, which is not one number; take its mean",
             name.empty() ? "" : fmt::format("'{}' as ", name), term.type());
      }
      const Tensor loss = reshape(term, {}), weight = scalar(samples, loss.dtype(), loss.device());
      if (ir::replicas()) {
        // A mean over no samples is NaN. The backward pass must still run, for the other ranks.
        add_term(score, name, {where(weight > 0, loss, 0) * weight, weight});
      } else {
        score.first.set(name, loss);
        score.second.push_back(weight);
      }
    }
    if (score.first.empty()) fail("the objective gives no terms");
    return score;
  }

  /// This rank's count for each output. Its plan drops the forward pass, which no count needs.
  Tensor counts(const Batch& batch) const {
    const Setting evaluating(&Settings::evaluates, true);
    const Batch encoded = criterion_.encode(batch);
    Tensors all = score_outputs(forward(encoded), encoded).second;
    for (Tensor& count : all) count = count.to(DType::float64);
    return stack(all);
  }

  /// Outputs with gaps differ in their counts, so no one weight for a batch makes accumulated
  /// batches act as one. Each count is then multiplied by one of these instead.
  Tensors term_factors(const std::vector<SizedBatch>& batches) const {
    if (!accumulator_ || options_.objective || criterion_.count_targets(batches[0].batch) == 1) {
      return {};
    }
    Tensor totals;
    for (const SizedBatch& each : batches) {
      const Tensor own = options_.compile ? compiled_counts_(each.batch) : counts(each.batch);
      totals = totals.defined() ? totals + own : own;
    }
    return unbind(safe_reciprocal(role_.replicas.sum(totals)) * std::ssize(batches));
  }

  void update(Tensors gradients) const {
    if (options_.clip_norm > 0) gradients = optim::clip_grad_norm(gradients, options_.clip_norm);
    optimizer_.step(gradients);
  }

  Tensors take_accumulated() const {
    return ir::average_over_replicas(optimizer_.parameters(), accumulator_->take());
  }

  Tensors own_gradients(const Tensor& loss, std::int64_t samples) const {
    const ir::ReplicaScope alone(nullptr);
    // History would keep all that a recomputed block makes again.
    const NoGrad first_order_only;
    Tensors gradients = grad(loss, optimizer_.parameters());
    for (Tensor& gradient : gradients) {
      if (samples == 0) gradient = zeros_like(gradient);  // Not 0 times NaN.
    }
    return gradients;
  }

  /// Also updates the parameters, or else adds this rank's gradients to the accumulator.
  Score learn(const Batch& batch, std::int64_t samples, const Tensors& factors) const {
    const auto [means, weights] = score(batch, samples);
    Tensor loss;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      Tensor term = means.begin()[i].second;
      if (!factors.empty()) term *= weights[i] * factors[i].to(term.dtype());
      loss = loss.defined() ? loss + term.to(loss.dtype()) : term;
    }
    Tensors gradients = own_gradients(loss, samples);
    if (accumulator_) {
      accumulator_->add(gradients, factors.empty() ? weights[0] : ones_like(weights[0]));
    } else {
      update(ir::average_over_replicas(optimizer_.parameters(), std::move(gradients)));
    }
    return {means, weights};
  }

  std::pair<Score, TensorMap> test(const Batch& batch, std::int64_t samples) const {
    // An objective may take gradients of its own, as a physical residual does.
    const GradMode history(static_cast<bool>(options_.objective));
    Score result = options_.objective ? score(batch, samples) : Score();
    if (options_.objective && !criterion_.has_metrics()) return {result, {}};
    const Batch encoded = criterion_.encode(batch);
    const Tensors outputs = forward(encoded);
    if (!options_.objective) result = score_outputs(outputs, encoded);
    if (samples == 0 || !criterion_.has_metrics()) return {result, {}};
    const ir::ReplicaScope alone(nullptr);
    return {result, criterion_.metrics(outputs, encoded)};
  }

  Losses learn_all(const std::vector<SizedBatch>& batches, const Tensors& factors) {
    Losses loss;
    for (const auto& [batch, samples, first_sample, all_samples] : batches) {
      if (options_.compile && flops_per_sample_ == 0 && samples > 0) {
        flops_per_sample_ = compiled_learn_.build(batch, samples, factors).flops() / samples;
      }
      flops_ += flops_per_sample_ * samples;
      const ir::SampleOffset offset(first_sample);
      const Score result = options_.compile ? compiled_learn_(batch, samples, factors)
                                            : learn(batch, samples, factors);
      ir::Overlap::catch_up();
      loss.add(losses_of(result));
    }
    return loss;
  }

  const Role& role_;
  const Criterion& criterion_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  std::optional<optim::GradientAccumulator> accumulator_;
  Compiled<Score(const Batch&, std::int64_t, const Tensors&)> compiled_learn_;
  Compiled<std::pair<Score, TensorMap>(const Batch&, std::int64_t)> compiled_test_;
  Compiled<Tensor(const Batch&)> compiled_counts_;
  std::function<void()> update_from_accumulator_;
  bool has_checked_ = false;
  double flops_per_sample_ = 0;
  double flops_ = 0;
};

}  // namespace

void Losses::add(Losses more) {
  const auto names = [](const Losses& loss) {
    Names all;
    for (const auto& [name, mean] : loss.terms) all.push_back(name);
    return quoted_list(all);
  };
  // The new terms give the order, which a checkpoint does not keep.
  for (auto& [name, mean] : more.terms) {
    if (terms.empty()) break;
    const auto own = std::ranges::find(terms, name, &std::pair<std::string, WeightedMean>::first);
    if (own == terms.end() || terms.size() != more.terms.size()) {
      dist::fail_together<Error>(
          "the objective's terms were {}, and are now {}; they must stay the same within an epoch",
          names(*this), names(more));
    }
    mean = {own->second.sum + mean.sum, own->second.weight + mean.weight};
  }
  terms = std::move(more.terms);
}

double Losses::total() const {
  double sum = 0;
  for (const auto& [name, mean] : terms) sum += mean.value();
  return sum;
}

nn::Named<double> Losses::named_terms() const {
  nn::Named<double> named;
  for (const auto& [name, mean] : terms) {
    if (!name.empty()) named.emplace_back(name, mean.value());
  }
  return named;
}

void Losses::require_weight(std::string_view part) const {
  for (const auto& [name, mean] : terms) {
    if (mean.weight != 0) continue;
    dist::fail_together(
        "every target{} in the {} data is missing, masked or of weight 0, so there is no {} loss",
        name.empty() ? "" : fmt::format(" of '{}'", name), part, part);
  }
}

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

bool needs_several_samples(const Role& role) {
  const auto needs = [](const auto& named) { return named.second.traits().needs_several_samples; };
  return dist::is_true_anywhere(role.stages,
                                std::ranges::any_of(role.model.named_modules(), needs));
}

TrainingScope::TrainingScope(const nn::Module& model, std::optional<Precision> precision)
    : context_(model.context()), precision_(precision.value_or(PrecisionScope::current())) {
  for (const auto& [path, module] : model.named_modules())
    modes_.emplace_back(module, module.training());
  if (!model.training()) model.train();
}

TrainingScope::~TrainingScope() {
  for (const auto& [module, training] : modes_) {
    if (module.training() != training) module.train(training);
  }
}

std::unique_ptr<Passes> make_passes(const Role& role, const Criterion& criterion,
                                    const optim::Optimizer& optimizer,
                                    const TrainOptions& options) {
  dist::require_same(
      role.world, "options for training",
      fmt::format("loss {}\nclip_norm {}\nmetrics {}\n", to_string(criterion.describe()),
                  options.clip_norm, criterion.has_metrics()));
  check_optimizer(role, optimizer, options.clip_norm);
  if (role.pipeline != nullptr) return make_stage_passes(role, criterion, optimizer, options);
  return std::make_unique<ModelPasses>(role, criterion, optimizer, options);
}

}  // namespace glia
