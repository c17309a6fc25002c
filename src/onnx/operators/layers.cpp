// Norms, attention and losses.
#include "core/layout.hpp"
#include "nn/weights.hpp"
#include "onnx/interpreter.hpp"
#include "ops/dtypes.hpp"
#include "ops/norms.hpp"

#include <cmath>

namespace glia::onnx {
namespace {

Axes axes_from(Integer first, const Tensor& x) {
  return identity_order(x.rank()).range(first, x.rank());
}
double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5); }

Tensor per_channel(const Call& call, std::size_t input) {
  checked_axis(1, call[0]);
  return nn::along(call[input], 1, call[0].rank()).to(call[0].dtype());
}

Values batch_normalized(const Call& call) {
  if (!call.flag("spatial", true)) fail("spatial = 0 is not supported");
  const Tensor& x = call[0];
  const auto normalized = [&](const Tensor& centre, const Tensor& spread) {
    return (x - centre) * (per_channel(call, 1) * rsqrt(spread + epsilon_of(call))) +
           per_channel(call, 2);
  };
  if (!call.flag("training_mode")) return {normalized(per_channel(call, 3), per_channel(call, 4))};
  Axes axes = axes_from(0, x);
  axes.erase(checked_axis(1, x));
  const Tensor centre = mean(x, axes, true), spread = variance(x, axes, true, 0);
  const double momentum = call.real("momentum", 0.9);
  return {normalized(centre, spread), lerp(flatten(centre), call[3], momentum),
          lerp(flatten(spread), call[4], momentum)};
}

Tensor in_groups(const Call& call, Integer groups) {
  const Integer channels = call[0].size(checked_axis(1, call[0]));
  if (groups < 1 || channels < groups || channels % groups != 0)
    fail("{} channels do not make {} groups", channels, groups);
  // Before opset 21, the scale and the bias are those of groups.
  const Integer run = call.opset() < 21 ? channels / groups : 1;
  const Tensor x = ir::widened(call[0]);
  const auto term = [&](std::size_t input) {
    const Tensor repeated = broadcast_to(unsqueeze(call[input], 1), {channels / run, run});
    return nn::along(flatten(repeated), 1, x.rank()).to(x.dtype());
  };
  return (ir::group_norm(x, groups, term(1), epsilon_of(call)) + term(2)).to(call[0].dtype());
}

Tensor instance_normalized(const Call& call) { return in_groups(call, call[0].size(1)); }
Tensor group_normalized(const Call& call) { return in_groups(call, call.integer("num_groups")); }

/// A norm over the axes from "axis" on. Its weight and bias may vary along the others too.
template <auto normalize>
Tensor over_last_axes(const Call& call) {
  const Tensor& x = call[0];
  const Shape shape = x.shape().range(call.axis(-1), x.rank());
  Tensors terms{call[1], call.optional(2)};
  for (Tensor& term : terms) {
    if (!term.defined()) continue;
    while (term.rank() > std::ssize(shape) && term.size(0) == 1) term = term[0];
    if (term.rank() <= std::ssize(shape)) {
      term = broadcast_to(term, shape);
      continue;
    }
    const Tensor y = normalize(x, {}, {}, epsilon_of(call), std::ssize(shape)) *
                     broadcast_to(call[1], x.shape());
    return call.has(2) ? y + broadcast_to(call[2], x.shape()) : y;
  }
  return normalize(x, terms[0], terms[1], epsilon_of(call), std::ssize(shape));
}

Values layer_normalized(const Call& call) {
  const Tensor &x = call[0], y = over_last_axes<layer_norm>(call);
  if (!call.wants(1) && !call.wants(2)) return {y};
  const Axes axes = axes_from(call.axis(-1), x);
  return {y, mean(x, axes, true), rsqrt(variance(x, axes, true, 0) + epsilon_of(call))};
}

Tensor standardized(const Call& call) {
  const Axes axes = call.node.attributes.get<Axes>("axes", {0, 2, 3});
  return (call[0] - mean(call[0], axes, true)) / (sqrt(variance(call[0], axes, true, 0)) + 1e-9);
}

Tensor unit_length(const Call& call) {
  const Integer axis = call.axis(-1);
  return safe_divide(call[0], call.integer("p", 2) == 1 ? sum(abs(call[0]), axis, true)
                                                        : norm(call[0], axis, true));
}

Tensor locally_normalized(const Call& call) {
  const Integer size = call.each("size", 1, 1)[0], channels = call[0].size(1);
  const Tensor squares = pad(square(call[0]), 1, (size - 1) / 2, size / 2);
  Tensor total = slice(squares, 1, 0, channels);
  for (Integer first = 1; first < size; ++first)
    total += slice(squares, 1, first, first + channels);
  return call[0] * pow(call.real("bias", 1) + call.real("alpha", 1e-4) / size * total,
                       -call.real("beta", 0.75));
}

Values dropped_out(const Call& call) {
  if (call.has(2) && call.only_integer(2) != 0 && (!call.has(1) || call.only_real(1) != 0)) {
    fail("training_mode is not supported; export the model in evaluation mode");
  }
  return {call[0], broadcast_to(scalar(true, DType::boolean, call[0].device()), call[0].shape())};
}

/// [batch, heads, time, width], from that or from [batch, time, heads * width].
Tensor by_heads(const Call& call, std::size_t input, const char* count) {
  if (call[input].rank() == 4) return call[input];
  if (call[input].rank() != 3) fail("an input of {} has no heads", call[input].shape());
  return transpose(unflatten(call[input], 2, {call.integer(count), -1}), 1, 2);
}

Tensor like_first_input(const Call& call, const Tensor& heads) {
  return call[0].rank() == 4 ? heads : flatten(transpose(heads, 1, 2), 2);
}

Values attended(const Call& call) {
  if (call.real("softcap", 0) != 0) fail("softcap is not supported");
  if (call.has(6)) fail("nonpad_kv_seqlen is not supported");
  if (call.has(4) && call.flag("is_causal")) fail("is_causal with past_key is not supported");
  const Tensor query = by_heads(call, 0, "q_num_heads");
  Tensor key = by_heads(call, 1, "kv_num_heads"), value = by_heads(call, 2, "kv_num_heads");
  if (call.has(4)) {
    key = concat({call[4], key}, 2);
    value = concat({call[5], value}, 2);
  }
  // Each key head serves a run of query heads.
  const Tensor heads = floor_divide(
      arange(query.size(1), DType::int64, query.device()) * key.size(1), query.size(1));
  const auto shared = [&](const Tensor& x) {
    return x.size(1) == query.size(1) ? x : index_select(x, 1, heads);
  };
  AttentionOptions options{.mask = call.optional(3), .is_causal = call.flag("is_causal")};
  if (Tensor& mask = options.mask; call.opset() >= 24 && mask.defined()) {
    const Scalar hidden = is_floating(mask.dtype()) ? Scalar(-INFINITY) : Scalar(false);
    mask = pad(mask, -1, 0, key.size(2) - mask.size(-1), PadMode::constant, hidden);
  }
  if (call.has("scale")) options.scale = call.real("scale", 0);
  return {like_first_input(
              call, scaled_dot_product_attention(query, shared(key), shared(value), options)),
          key, value};
}

Tensor rotated(const Call& call) {
  const Tensor x = by_heads(call, 0, "num_heads");
  const Integer given = call.integer("rotary_embedding_dim", 0),
                width = given > 0 ? given : x.size(-1);
  const auto angles = [&](const Tensor& table) {
    return unsqueeze(slice(call.has(3) ? index_select(table, 0, call[3]) : table, -1, 0, width / 2),
                     1);
  };
  const Tensor cosine = angles(call[1]), sine = angles(call[2]);
  const bool is_interleaved = call.flag("interleaved");
  const Integer pair_axis = is_interleaved ? -1 : -2;
  const Tensors pair =
      unbind(unflatten(slice(x, -1, 0, width), -1, is_interleaved ? Shape{-1, 2} : Shape{2, -1}),
             pair_axis);
  const Tensor turned =
      stack({cosine * pair[0] - sine * pair[1], sine * pair[0] + cosine * pair[1]}, pair_axis);
  return like_first_input(call, concat({flatten(turned, -2), slice(x, -1, width, INT64_MAX)}, -1));
}

Tensor likelihood_loss(const Call& call, const Tensor& log_probabilities) {
  const Tensor given = call[1].to(DType::int64);
  const Tensor counts = given != call.integer("ignore_index", INT64_MIN),
               labels = where(counts, given, 0);
  const Tensor weights =
      call.has(2) ? where(counts, index_select(call[2], 0, labels), 0) : counts.to(call[0].dtype());
  Tensor losses =
      where(counts, -squeeze(gather(log_probabilities, 1, unsqueeze(labels, 1)), 1) * weights, 0);
  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

Values cross_entropy_loss(const Call& call) {
  const Tensor log_probabilities = log_probabilities_of(call[0], 1);
  return {likelihood_loss(call, log_probabilities), log_probabilities};
}

}  // namespace

Operators layer_operators() {
  return {
      {"BatchNormalization", "epsilon is_test momentum spatial training_mode", batch_normalized,
       constants_from(3)},
      {"InstanceNormalization", "epsilon", instance_normalized},
      {"GroupNormalization", "epsilon num_groups stash_type", group_normalized},
      {"LayerNormalization", "axis epsilon stash_type", layer_normalized},
      {"RMSNormalization", "axis epsilon stash_type", over_last_axes<rms_norm>},
      {"MeanVarianceNormalization", "axes", standardized},
      {"LpNormalization", "axis p", unit_length},
      {"LRN", "alpha beta bias size", locally_normalized},
      {"Dropout", "is_test ratio seed", dropped_out, 1},
      {"Attention",
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       attended},
      {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotated, constants_from(1)},
      {"NegativeLogLikelihoodLoss", "ignore_index reduction",
       [](const Call& call) { return likelihood_loss(call, call[0]); }, constants_from(1)},
      {"SoftmaxCrossEntropyLoss", "ignore_index reduction", cross_entropy_loss, constants_from(1)}};
}

}  // namespace glia::onnx
