#include "nn/output_bounds.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "ir/deferred.hpp"
#include "ir/loop.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <cmath>

namespace glia::nn {
namespace {

/// What a product is made to give, and what an output must reach to count as unbounded.
constexpr double extreme = 1e6, far = 1e2;

/// The first three rounds give all products one value, as a pooling needs. The rest mix the signs,
/// as gates and softmax need, and every other one is mild enough for an `exp`.
Tensor extreme_values(const TensorType& type, int round, const Generator& generator) {
  if (!is_floating(type.dtype)) return zeros(type.shape, type.dtype, type.device);
  if (round < 3)
    return full(type.shape, std::array{extreme, -extreme, 0.0}[round], type.dtype, type.device);
  return (generator.normal(type.shape) * (round % 2 == 1 ? 15 : extreme))
      .to(type.dtype)
      .to(type.device);
}

/// The usual end of a network, which needs no trial.
bool ends_in_product(const Tensor& x) {
  const auto& node = ir::Value::of(x).node;
  if (!node) return false;
  const ir::Form form = ir::primitive(node->op).form;
  const bool passes = form == ir::Form::view || form == ir::Form::alias || node->op == ir::Op::add;
  return form == ir::Form::product ||
         (passes && std::ranges::any_of(node->inputs, ends_in_product));
}

}  // namespace

std::vector<Tensor> output_extremes(const Module& network,
                                    const std::vector<TensorType>& inputs) try {
  const Setting evaluating(&Settings::evaluates, true);
  const Setting alone(&Settings::replicas, nullptr);
  const NoGrad no_history;
  std::vector<Tensor> outputs;
  std::unordered_map<const ir::Value*, Tensor> constants, factors;
  {
    ir::Trace trace;
    for (const TensorType& type : inputs)
      outputs.push_back(placeholder({type.shape, type.dtype, network.device()}));
    outputs = network.call(outputs);
    for (const auto& [name, buffer] : network.named_buffers())
      constants[&ir::Value::of(buffer)] = ir::CellState::of(buffer)->contents;
    for (const Parameter& parameter : network.parameters()) {
      if (parameter.type().shape.numel() == 1)
        factors[&ir::Value::of(parameter)] = ir::CellState::of(parameter)->contents;
    }
  }
  if (std::ranges::all_of(outputs, ends_in_product)) return {};
  const Generator generator;
  std::vector<Tensor> extremes(outputs.size());
  // A large output shows its bounds in few rounds.
  const std::int64_t rounds = std::clamp<std::int64_t>((1 << 20) / (outputs[0].numel() + 1), 5, 48);
  for (int round = 0; round < rounds; ++round) {
    const std::vector<Tensor> values = ir::evaluate(outputs, [&](const Tensor& x) {
      const ir::Value& value = ir::Value::of(x);
      if (constants.contains(&value)) return constants[&value];
      // Training may make a single factor as large as it likes, but hardly changes its sign.
      if (factors.contains(&value) && round != 2) return sign(factors[&value]) * (10 * far);
      const ir::Form form = ir::primitive(value.node->op).form;
      // A solver may never end on such values, and its checks would fail.
      const bool is_source = form == ir::Form::input || form == ir::Form::product ||
                             form == ir::Form::host || ir::may_not_end(*value.node);
      if (value.node->op == ir::Op::check_indices) {
        const auto& range = value.node->attributes.as<ir::IndexRange>();
        if (range.is_requirement()) return full(x.shape(), range.first, x.dtype(), x.device());
      }
      return is_source ? extreme_values(x.type(), round, generator) : Tensor();
    });
    for (std::size_t i = 0; i < values.size(); ++i) {
      Tensor rows = values[i].rank() == 0 ? unsqueeze(values[i], 0) : values[i];
      rows = rows.to(DType::float32).to(Device::cpu());
      if (round > 0) rows = concat({rows, extremes[i]});
      extremes[i] = stack({min(where(isnan(rows), INFINITY, rows), 0),
                           max(where(isnan(rows), -INFINITY, rows), 0)});
      extremes[i] = where(extremes[i][0] > extremes[i][1], NAN, extremes[i]);
    }
    const auto is_free = [](const Tensor& each) { return Bounds(each).is_free(); };
    if (round > 2 && std::ranges::all_of(extremes, is_free)) break;
  }
  return extremes;
} catch (const Error&) {
  return {};
}

Bounds::Bounds(const Tensor& extremes) {
  // Padding is constant, and says nothing of the rest.
  const Tensor varies = extremes[0] < extremes[1];
  if (varies.numel() == 0 || !max(varies).item<bool>()) return;
  const auto bound = [&](const Tensor& ends) {
    const Tensor is_bound = logical_and(varies, ends < far);
    if (!max(is_bound).item<bool>()) return HUGE_VAL;
    hold_everywhere &= min(is_bound == varies).item<bool>();
    return max(where(is_bound, ends, -INFINITY)).item<double>();
  };
  least = -bound(-extremes[0]);
  most = bound(extremes[1]);
}

bool Bounds::is_free() const { return std::isinf(least) && std::isinf(most); }

bool Bounds::is_sign() const {
  constexpr double margin = 1e-3;
  return std::isinf(most) ? least >= 0 && least < margin
                          : std::isinf(least) && most <= 0 && most > -margin;
}

void fail_on_probabilities(const std::string& loss) {
  fail<InputError>(
      "this model gives probabilities, and {} takes logits; leave out the last softmax or sigmoid",
      loss);
}

}  // namespace glia::nn
