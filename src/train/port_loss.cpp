#include "train/port_loss.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "nn/signed.hpp"

#include <algorithm>

namespace glia {
namespace {

nn::Loss loss_of(const Field& field, const Port& port) try {
  return nn::make_loss(field.loss != Config() ? field.loss : nn::usual_loss(port));
} catch (const InputError& error) {
  fail<InputError>(
      "the loss of '{}' cannot be made again ({}); give a loss or an objective in the options",
      field.name,
      field.loss.type() == objective_name ? "the model was trained on an objective" : error.what());
}

/// Values that line up with the leading axes of `all`, repeated over its other ones.
Tensor over_all(Tensor values, const Tensor& all) {
  while (values.rank() < all.rank()) values = unsqueeze(values, -1);
  return broadcast_to(values, all.shape());
}

/// Each element gets the loss of its sample, in which it has the weight `counts`.
Tensor relative_losses(const Field& field, const Tensor& prediction, const Tensor& targets,
                       const Tensor& counts) {
  const auto statistic = [&](const std::vector<double>& values, double usual) {
    const Tensor all = values.empty() ? scalar(usual) : tensor(values, statistics_shape(field));
    return all.to(targets.dtype()).to(targets.device());
  };
  const Tensor scale = statistic(field.scale, 1), shift = statistic(field.shift, 0);
  const Tensor is_empty = over_all(sum(flatten(unsqueeze(counts, -1), 1), 1) == 0, counts);
  // One factor for all, so that squares of small units stay within float32.
  const Tensor unit = safe_reciprocal(max(abs(shift) + scale));
  const auto whole = [&](const Tensor& x) {
    return where(is_empty, 1, (x * scale + shift) * unit * sqrt(counts));
  };
  return over_all(relative_l2_loss(whole(prediction), whole(targets), {Reduction::none}), counts);
}

}  // namespace

PortLoss::PortLoss(const PortCodec& port, const std::optional<nn::Loss>& for_all) {
  for (std::size_t i = 0; i < port.fields.size(); ++i) {
    const Field& field = port.field(i);
    const bool is_derived = field.statistic != Statistic::value;
    if (for_all && !is_derived && for_all->config() != field.loss &&
        (nn::has_statistics(for_all->config()) || nn::has_statistics(field.loss)) &&
        (field.loss == Config() || nn::make_loss(field.loss).config() != for_all->config())) {
      fail<InputError>(
          "the spread or the quantiles of '{}' follow from its loss, so it cannot change to {}; "
          "give "
          "that field the loss before `with_signature`",
          field.name, to_string(for_all->config()));
    }
    losses_.push_back(for_all && !is_derived ? *for_all : loss_of(field, port.port));
  }
  const auto is_plain = [&](std::size_t i) {
    return losses_[i].config() == config() && port.field(i).weight == port.field().weight &&
           !nn::has_statistics(config()) && config().type() != "relative_l2";
  };
  std::size_t plain = 0;
  while (plain < losses_.size() && is_plain(plain)) ++plain;
  is_by_field_ = plain < losses_.size();
  if (is_by_field_ && port.has_classes()) {
    fail<InputError>("{} are one output with classes, and so need one loss and one weight",
                     quoted_list(port.port.fields));
  }
}

Config PortLoss::describe(const PortCodec& port) const {
  if (!is_by_field_ && port.field().weight == 1) return config();
  Config all;
  for (std::size_t i = 0; i < losses_.size(); ++i)
    all.set(port.field(i).name, {{"loss", losses_[i].config()}, {"weight", port.field(i).weight}});
  return all;
}

Tensor PortLoss::losses_by_field(const PortCodec& port, const Tensor& prediction,
                                 const Tensor& targets, const Tensor& counts) const {
  const std::vector<Tensor> x = port.separate(port.for_loss(prediction)),
                            y = port.separate(port.for_loss(targets));
  const auto position_of = [&](const auto& holds) {
    std::size_t i = 0;
    while (!holds(port.field(i))) ++i;
    return i;
  };
  constexpr Reduction each = Reduction::none;
  std::vector<Tensor> losses;
  double elements = 0, elements_of_targets = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Field& field = port.field(i);
    const std::string& target = target_name(field);
    const std::size_t whole = position_of([&](const Field& other) { return other.name == target; });
    const std::string type = losses_[whole].type();
    double weight = port.field(whole).weight;
    elements += fixed_part(field.shape).numel();
    if (i == whole) elements_of_targets += fixed_part(field.shape).numel();
    if (field.statistic == Statistic::spread) {
      losses.push_back(zeros_like(x[i]));
    } else if (type == "quantiles") {
      weight /= std::ssize(losses_[whole].config()["levels"].items());
      losses.push_back(
          quantile_loss(x[i], y[i], i == whole ? 0.5 : field.loss.get<double>("level"), {each}));
    } else if (nn::has_statistics(losses_[i].config())) {
      const Tensor& spread =
          x[position_of([&](const Field& other) { return other.target == target; })];
      losses.push_back(type == "crps" ? crps_loss(x[i], y[i], spread, {each})
                                      : gaussian_nll_loss(x[i], y[i], square(spread), {each}));
    } else if (type == "relative_l2") {
      losses.push_back(relative_losses(field, port.separate(prediction)[i],
                                       port.separate(targets)[i], port.separate(counts)[i]));
    } else {
      losses.push_back(over_all(losses_[i](x[i], y[i], {each}), x[i]));
    }
    losses.back() *= weight;
  }
  // The mean is one over the targets' elements.
  return port.join(losses) * (elements / elements_of_targets);
}

nn::LossTerm PortLoss::term(const PortCodec& port, const Tensor& output, const Tensor& targets,
                            const LossOptions& options) const {
  const bool is_plain =
      !is_by_field_ && (port.has_classes() || !is_distance(config()) || !port.shapes_loss());
  const auto joined_losses = [&](const Tensor& gathered, const Tensor& usable) {
    if (gathered.shape() != usable.shape())
      fail("the prediction is {} and the target is {}", gathered.type(), usable.type());
    const Tensor y = port.in_port_shape(usable);
    const Tensor x = port.censored(port.with_spreads(gathered), y);
    if (!is_by_field_)
      return port.in_network_shape(
          losses_[0](port.for_loss(x), port.for_loss(y), {Reduction::none}));
    Tensor counts = ones_like(usable);
    if (options.sample_weight.defined())
      counts = over_all(options.sample_weight.to(y.dtype()), usable);
    if (options.mask.defined()) counts = where(over_all(options.mask, usable), counts, 0);
    return port.in_network_shape(losses_by_field(port, x, y, port.in_port_shape(counts)));
  };
  nn::LossTerm term =
      (is_plain ? losses_[0] : nn::Loss(joined_losses)).term(output, targets, options);
  if (!is_by_field_ && port.field().weight != 1) term.sum *= port.field().weight;
  return term;
}

void check_loss(const PortCodec& port, const Tensor& targets, DType weights) {
  Shape shape = targets.shape();
  if (port.has_class_axis() && port.field().index_count > 0)
    shape.insert(port.port.class_axis, port.field().index_count);
  const Tensor mask =
      is_floating(targets.dtype()) && !port.has_classes() ? isfinite(targets) : Tensor();
  PortLoss(port, {}).term(port, zeros(shape, port.port.dtype.value_or(weights)), targets,
                          {.mask = mask});
}

nn::Named<nn::LossTerm> penalties(const Codec& codec, const std::vector<Tensor>& gathered,
                                  const Batch& encoded) {
  nn::Named<nn::LossTerm> all;
  std::vector<Tensor> values;
  for (const Law& law : codec.constraints.laws) {
    if (law.law.penalty == 0) continue;
    if (values.empty()) values = codec.constraints.bounded(codec.unconstrained(gathered, encoded));
    const Tensor squares = codec.constraints.squared_distance(law, values, encoded);
    const Tensor losses = (law.law.penalty * squares).to(gathered[0].dtype());
    LossOptions options;
    // Weights within a sample say nothing of its sums.
    if (const Tensor* weight = encoded.find("sample_weight"))
      options.sample_weight = mean(flatten(unsqueeze(weight->to(losses.dtype()), -1), 1), 1);
    const nn::Loss as_given([](const Tensor& x, const Tensor& /*target*/) { return x; });
    all.emplace_back(law.law.name, as_given.term(losses, losses, options));
  }
  return all;
}

}  // namespace glia
