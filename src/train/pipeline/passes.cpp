// One stage's part in training: one forward pass, then one backward, once the pipeline is full.
#include "train/passes.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim/gradients.hpp>

#include "compile/halves.hpp"
#include "core/settings.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "dist/share.hpp"
#include "ops/random.hpp"
#include "ops/replicas.hpp"
#include "ops/rewind.hpp"
#include "optim/clipping.hpp"
#include "train/metrics.hpp"
#include "train/pipeline/relay.hpp"

#include <cmath>

namespace glia {
namespace {

using ir::Tensors;

Tensors floating(Tensors values) {
  std::erase_if(values, [](const Tensor& value) { return !is_floating(value.dtype()); });
  return values;
}

std::vector<TensorType> types_of(const Tensors& values) {
  std::vector<TensorType> types;
  for (const Tensor& value : values) types.push_back(value.type());
  return types;
}

/// As many as are `wanted`, if each can have the `least` number of samples.
std::vector<SizedBatch> micro_batches(const SizedBatch& whole, std::int64_t wanted,
                                      std::int64_t least) {
  const std::int64_t count = std::clamp<std::int64_t>(whole.samples / least, 1, wanted);
  std::vector<SizedBatch> parts;
  for (std::int64_t i = 0; i < count; ++i) {
    const dist::Share share(whole.samples, i, count);
    parts.push_back({slice_batch(whole.batch, whole.samples, {share.first, share.size}), share.size,
                     whole.first_sample + share.first, whole.all_samples});
  }
  return parts;
}

/// What goes forward is a layer's outputs followed by the random stream, so that each stage draws
/// the numbers that it would in one process.
class StagePasses final : public Passes {
 public:
  StagePasses(const Role& role, const Criterion& criterion, const optim::Optimizer& optimizer,
              const TrainOptions& options)
      : pipeline_(*role.pipeline),
        grid_(pipeline_.grid()),
        criterion_(criterion),
        optimizer_(optimizer),
        options_(options),
        relay_(pipeline_),
        least_samples_(needs_several_samples(role) ? 2 : 1),
        sums_(optimizer.parameters()),
        learn_inside_([this](const Tensors& inputs) { return learn_inside(inputs); }),
        learn_at_end_(
            [this](const Tensors& x, const Batch& batch) { return learn_at_end(x, batch); }),
        join_sums_([this](const Tensor& scale) { return join_sums(scale); }),
        update_([this](const Tensor& norm) { update(norm); }),
        infer_([this](const Tensors& inputs) { return forward(inputs); }),
        test_([this](const Tensors& inputs, const Batch& batch) { return test(inputs, batch); }) {}

  Losses step(const std::vector<SizedBatch>& batches) override {
    WeightedMean loss;
    for (const SizedBatch& batch : batches) {
      const WeightedMean part = learn(batch);
      loss = {loss.sum + part.sum, loss.weight + part.weight};
    }
    // The accumulator and the replicas each take a mean, where the loss has its own count.
    const double terms = std::exchange(micro_batches_, 0) * grid_.data().size();
    const Tensor norm =
        join_sums_(scalar(loss.weight == 0 ? 0 : terms / loss.weight, DType::float64));
    if (!std::isfinite(loss.sum) || !std::isfinite(norm.item<double>())) {
      sums_.take();
      throw NotFinite{loss.value()};
    }
    update_(norm);
    return {{{"", loss}}};
  }

  double flops() const override { return learn_inside_.flops() + flops_at_end_; }

  /// Each pipeline's batch norm has seen only its own samples.
  void end_epoch() override {
    dist::broadcast_cells(grid_.data(), dist::buffers_of(pipeline_.stage()));
  }

  Scores evaluate(const Source& next) override {
    const NoGrad no_history;
    MetricTotals metrics(criterion_, grid_.data());
    WeightedMean loss;
    while (const std::optional<SizedBatch> share = next()) {
      const std::vector<SizedBatch> parts = take_apart(*share);
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const Tensors inputs = take_inputs(parts, i);
        if (relay_.is_last()) {
          const auto [totals, measured] = test_(inputs, parts[i].batch);
          add(loss, totals);
          metrics.add(measured, parts[i].samples);
        } else {
          relay_.drain(1);
          pass_on(infer_(inputs), parts, i);
        }
      }
      if (relay_.is_last()) metrics.end_batch(share->all_samples);
    }
    relay_.finish();
    const auto all = grid_.world().sum(tensor({loss.sum, loss.weight})).to_vector<double>();
    return {{{{"", {all[0], all[1]}}}}, metrics.totals(grid_.world())};
  }

 private:
  /// A loss's sum and count.
  using Totals = std::pair<Tensor, Tensor>;

  static void add(WeightedMean& loss, const Totals& totals) {
    loss = {loss.sum + totals.first.item<double>(), loss.weight + totals.second.item<double>()};
  }

  // The schedule.

  std::vector<SizedBatch> take_apart(SizedBatch whole) const {
    if (relay_.is_first()) {
      if (criterion_.codec() != nullptr && !criterion_.is_encoded())
        criterion_.samples_in(whole.batch);
      whole.batch = criterion_.encode(whole.batch);
      for (const char* key : {"inputs_1", "targets_1"}) {
        if (whole.batch.contains(key))
          fail<InputError>("a pipeline has one input and one output, so it cannot take '{}'", key);
      }
    }
    Names given = criterion_.codec() != nullptr ? criterion_.codec()->given_inputs : Names();
    std::ranges::transform(given, given.begin(), given_key);
    relay_.share_targets(whole.batch, given);
    return micro_batches(whole, pipeline_.micro_batches(), least_samples_);
  }

  /// Adds one batch's gradients to the sums.
  WeightedMean learn(const SizedBatch& batch) {
    const std::vector<SizedBatch> parts = take_apart(batch);
    micro_batches_ += std::ssize(parts);
    const std::size_t lead = grid_.pipeline().size() - 1 - grid_.pipeline().rank();
    const Buffer& stream = default_generator().state();
    WeightedMean loss;
    // Summed over the stages, this is how far the stream moves. Their own may differ.
    std::int64_t draws = relay_.is_first() ? -ir::draws_of(stream) : 0;
    for (std::size_t i = 0; i < parts.size() + lead; ++i) {
      if (relay_.is_last()) {
        const Tensors inputs = take_inputs(parts, i);
        if (!std::exchange(has_checked_, true))
          criterion_.require_logits({inputs.begin(), inputs.end() - 1});
        const auto [totals, last_stream, gradients] = learn_at_end_(inputs, parts[i].batch);
        pass_back(gradients);
        add(loss, totals);
        if (i == 0) draws += ir::draws_of(last_stream);
        if (flops_per_sample_ == 0 && parts[i].samples > 0)
          flops_per_sample_ =
              learn_at_end_.build(inputs, parts[i].batch).flops() / parts[i].samples;
        flops_at_end_ += flops_per_sample_ * parts[i].samples;
        continue;
      }
      if (i < parts.size()) {
        const Tensors outputs = learn_inside_.start(take_inputs(parts, i));
        relay_.expect_backward(types_of(floating(outputs)));
        pass_on(outputs, parts, i);
      }
      if (i >= lead) {
        pass_back(learn_inside_.finish(relay_.receive_backward()));
        relay_.drain(lead);
      }
    }
    relay_.finish();
    const double own_draws = grid_.data().is_root() ? draws : 0;
    const auto all =
        grid_.world().sum(tensor({loss.sum, loss.weight, own_draws})).to_vector<double>();
    stream.assign(ir::advanced(stream, static_cast<std::int64_t>(all[2]), 0));
    return {all[0], all[1]};
  }

  /// The first micro-batch shows the types, so each later one can arrive before it is needed.
  Tensors take_inputs(const std::vector<SizedBatch>& parts, std::size_t i) {
    if (relay_.is_first()) {
      return {parts[i].batch["inputs"],
              ir::advanced(default_generator().state(), 0, parts[i].first_sample)};
    }
    Tensors inputs = relay_.receive_forward();
    if (i + 1 == parts.size()) return inputs;
    std::vector<TensorType> types = types_of(inputs);
    for (std::size_t k = 0; k + 1 < types.size(); ++k) types[k].shape[0] = parts[i + 1].samples;
    relay_.expect_forward(types);
    return inputs;
  }

  void pass_on(const Tensors& outputs, const std::vector<SizedBatch>& parts, std::size_t i) {
    for (const Tensor& output : std::span(outputs).first(outputs.size() - 1)) {
      if (output.rank() > 0 && output.size(0) == parts[i].samples) continue;
      fail("stage {} gives {} for {} samples, which must lie along the first axis; cut elsewhere",
           grid_.pipeline().rank(), output.type(), parts[i].samples);
    }
    relay_.send_forward(outputs, /*is_expected=*/i > 0);
  }

  void pass_back(const Tensors& gradients) {
    if (!relay_.is_first()) relay_.send_backward(gradients);
  }

  // The functions that are compiled.

  Tensors forward(Tensors inputs) const {
    const Rewind rewind(default_generator());
    default_generator().state().assign(inputs.back());
    inputs.pop_back();
    const Setting samples(&Settings::sample_count, inputs[0].size(0));
    Tensors outputs = pipeline_.stage().call(inputs);
    outputs.push_back(default_generator().state());
    return outputs;
  }

  Tensors watched(Tensors inputs) const {
    for (Tensor& input : inputs) {
      if (is_floating(input.dtype()) && !relay_.is_first()) input = watch(input);
    }
    return inputs;
  }

  /// Adds the parameters' gradients to the sums, and returns those that the stage before needs.
  Tensors backward(const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents) const {
    const std::vector<Parameter>& parameters = optimizer_.parameters();
    Targets targets = parameters;
    for (const Tensor& input : floating(inputs)) {
      if (has_history(input)) targets.emplace_back(input);
    }
    const NoGrad first_order_only;
    const Tensors gradients = vjp(outputs, targets, cotangents);
    const auto by_inputs = gradients.begin() + std::ssize(parameters);
    sums_.add({gradients.begin(), by_inputs});
    return {by_inputs, gradients.end()};
  }

  Tensors learn_inside(const Tensors& arguments) const {
    const Tensors inputs = watched(arguments);
    const Tensors outputs = forward(inputs);
    return backward(inputs, floating(outputs), ir::pause(outputs, types_of(floating(outputs))));
  }

  std::tuple<Totals, Tensor, Tensors> learn_at_end(const Tensors& arguments,
                                                   const Batch& batch) const {
    const Tensors inputs = watched(arguments);
    const Tensors outputs = forward(inputs);
    const auto [total, count] = totals_of(prediction_in(outputs), batch);
    return {{detach(total), detach(count)},
            outputs.back(),
            backward(inputs, {total}, {ones_like(total)})};
  }

  std::pair<Totals, TensorMap> test(const Tensors& inputs, const Batch& batch) const {
    const Tensor prediction = prediction_in(forward(inputs));
    const bool measures = criterion_.has_metrics() && inputs[0].size(0) > 0;
    return {totals_of(prediction, batch),
            measures ? criterion_.measure({prediction}, batch) : TensorMap()};
  }

  Totals totals_of(const Tensor& prediction, const Batch& batch) const {
    const nn::LossTerm term = criterion_.terms({prediction}, batch)[0].second;
    return {term.sum, term.count};
  }

  static Tensor prediction_in(const Tensors& outputs) {
    return dist::only_output({outputs.begin(), outputs.end() - 1});
  }

  /// Leaves the step's gradients in the accumulator, and gives the norm of all stages'.
  Tensor join_sums(const Tensor& scale) const {
    Tensors gradients = sums_.take();
    for (Tensor& gradient : gradients) gradient = gradient * scale.to(gradient.dtype());
    const ir::ReplicaScope together(grid_.data().transport());
    gradients = ir::average_over_replicas(optimizer_.parameters(), std::move(gradients));
    sums_.add(gradients);
    return sqrt(grid_.pipeline().sum(square(optim::grad_norm(gradients).to(DType::float64))));
  }

  void update(const Tensor& norm) const {
    const Tensors gradients = sums_.take();
    const double limit = options_.clip_norm;
    optimizer_.step(limit > 0 ? optim::clip_to(gradients, norm, limit) : gradients);
  }

  const dist::Pipeline& pipeline_;
  const dist::Grid& grid_;
  const Criterion& criterion_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  dist::Relay relay_;
  std::int64_t least_samples_;
  /// The gradients of the loss's sum, which is divided once its count is known.
  optim::GradientAccumulator sums_;
  std::int64_t micro_batches_ = 0;
  ir::Halves learn_inside_;
  Compiled<std::tuple<Totals, Tensor, Tensors>(const Tensors&, const Batch&)> learn_at_end_;
  Compiled<Tensor(const Tensor&)> join_sums_;
  Compiled<void(const Tensor&)> update_;
  Compiled<Tensors(const Tensors&)> infer_;
  Compiled<std::pair<Totals, TensorMap>(const Tensors&, const Batch&)> test_;
  bool has_checked_ = false;
  double flops_per_sample_ = 0;
  double flops_at_end_ = 0;
};

}  // namespace

std::unique_ptr<Passes> make_stage_passes(const Role& role, const Criterion& criterion,
                                          const optim::Optimizer& optimizer,
                                          const TrainOptions& options) {
  if (options.objective) {
    dist::fail_together("train: a pipeline takes a `loss`, since no rank can run an `objective`");
  }
  if (optimizer.needs_objective()) {
    dist::fail_together("train: {} needs all weights on one rank, so it cannot train a pipeline",
                        optimizer.type());
  }
  return std::make_unique<StagePasses>(role, criterion, optimizer, options);
}

}  // namespace glia
