#include "ops/random.hpp"

#include <glia/autodiff.hpp>
#include <glia/custom.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/shaping.hpp>

#include "core/arithmetic.hpp"
#include "core/elements.hpp"
#include "core/settings.hpp"
#include "ir/checks.hpp"
#include "ir/deferred.hpp"
#include "ir/trace.hpp"
#include "ops/dtypes.hpp"
#include "ops/replicas.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace glia {
namespace {

using Tensors = std::vector<Tensor>;

void move_first_sample(std::int64_t samples) {
  const Buffer& state = default_generator().state();
  if (samples != 0) state.assign(ir::advanced(state, 0, samples));
}

Tensor initial_state(std::uint64_t seed) {
  return tensor<std::int64_t>({static_cast<std::int64_t>(seed), 0, 0});
}

void check_draw(std::string_view operation, const Shape& shape, DType dtype) {
  ir::check_shape(operation, shape);
  if (!is_floating(dtype)) fail("{}: needs a floating-point dtype, not {}", operation, dtype);
}

struct Fans {
  double in;
  double out;
};

Fans fans_of(std::string_view operation, const Shape& shape) {
  if (shape.size() < 2) fail("{}: needs a shape of [out, in, ...], not {}", operation, shape);
  const auto taps = static_cast<double>(shape.range(2, shape.size()).numel());
  return {static_cast<double>(shape[1]) * taps, static_cast<double>(shape[0]) * taps};
}

double glorot_deviation(const Shape& shape, double gain) {
  const Fans fans = fans_of("glorot", shape);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_deviation(const Shape& shape, double gain) {
  return gain / std::sqrt(fans_of("kaiming", shape).in);
}

Tensor centred(const Tensor& uniform, double deviation) {
  return (2 * uniform - 1) * (std::numbers::sqrt3 * deviation);
}

/// Fisher and Yates's shuffle, with a number in [0, 1) for each step.
Tensors shuffled(const Tensors& inputs) {
  const auto draws = inputs[0].read<double>();
  std::vector<std::int64_t> order(draws.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    order[i] = static_cast<std::int64_t>(i);
    std::swap(order[i], order[static_cast<std::size_t>(draws[i] * static_cast<double>(i + 1))]);
  }
  return {tensor(order)};
}

void check_weights(std::span<const double> row) {
  if (const double least = std::ranges::min(row); least < 0) {
    fail("multinomial: the weight {} is negative", least);
  }
  const double total = std::accumulate(row.begin(), row.end(), 0.0);
  if (total == 0 || !std::isfinite(total)) fail("multinomial: a row of weights sums to {}", total);
}

/// Looks each draw up in the running sum of the weights.
void choose_with_replacement(std::span<double> weights, const double* draws,
                             std::span<std::int64_t> choices) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const double total = weights.back();
  for (std::int64_t& choice : choices) {
    const double point = std::min(*draws++ * total, std::nextafter(total, 0.0));
    choice = std::ranges::upper_bound(weights, point) - weights.begin();
  }
}

/// A race, with a draw for each weight: an index arrives after an exponential time at that rate.
void choose_without_replacement(std::span<double> weights, const double* draws,
                                std::span<std::int64_t> choices) {
  std::vector<std::pair<double, std::int64_t>> arrivals;
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] == 0) continue;
    arrivals.emplace_back(std::log(-std::log1p(-draws[i])) - std::log(weights[i]), i);
  }
  if (arrivals.size() < choices.size()) {
    fail("multinomial: cannot draw {} without replacement from {} positive weights", choices.size(),
         arrivals.size());
  }
  std::ranges::partial_sort(arrivals, arrivals.begin() + std::ssize(choices));
  for (std::size_t i = 0; i < choices.size(); ++i) choices[i] = arrivals[i].second;
}

/// Choices of `shape`, for each row of the weights and the draws.
Tensor weighted_choices(const Tensor& weights, const Tensor& draws, const Shape& shape,
                        bool replaces) {
  std::vector<double> rows = weights.to_vector<double>();
  const auto numbers = draws.read<double>();
  std::vector<std::int64_t> choices(shape.numel());
  const std::int64_t width = weights.size(-1), count = shape.back();
  for (std::int64_t i = 0; i * width < weights.numel(); ++i) {
    const std::span row = std::span(rows).subspan(i * width, width);
    check_weights(row);
    (replaces ? choose_with_replacement : choose_without_replacement)(
        row, numbers.data() + i * draws.size(-1), std::span(choices).subspan(i * count, count));
  }
  return tensor(choices, shape);
}

}  // namespace

namespace ir {

Primitive describe_uniform() {
  return {.form = Form::product,
          .infer = [](const Attributes& result,
                      const Tensors&) { return std::vector{result.as<Access>()}; },
          .needs_row_major = true};
}

Tensor advanced(const Tensor& stream, std::int64_t draws, std::int64_t samples) {
  return stream + tensor<std::int64_t>({0, draws, samples}).to(stream.device());
}

std::int64_t draws_of(const Tensor& stream) { return stream[1].item<std::int64_t>(); }

Tensor next_stream(const Generator& generator) {
  const auto lock = CellState::of(generator.state())->lock();
  Tensor stream = generator.state().value();
  generator.state().assign(advanced(stream, 1, 0));
  return stream;
}

Tensor dropout_stream(const Shape& shape) {
  Tensor stream = next_stream(default_generator());
  if (shape.empty()) return stream;
  if (replicas()) {
    return concat({slice(stream, 0, 0, 2), reshape(rows_before(replicas(), shape[0]), {1})});
  }
  const std::int64_t sample_count = Settings::current().sample_count;
  if (sample_count == 0 || shape[0] <= sample_count) return stream;
  return stream * tensor<std::int64_t>({1, 1, ceil_divide(shape[0], sample_count)});
}

SampleOffset::SampleOffset(std::int64_t first) : first_(first) { move_first_sample(first_); }

SampleOffset::~SampleOffset() { move_first_sample(-first_); }

Tensor uniform_from(const Tensor& stream, const Shape& shape, DType dtype) {
  return perform(Op::uniform, {stream}, Attributes::of(Access{dtype, dense(shape)}));
}

Tensor dropout_from(const Tensor& stream, const Tensor& x, double p) {
  const Tensor draws = uniform_from(stream.to(x.device()), x.shape(), compute_dtype(x.dtype()));
  return (widened(x) * ((draws >= p).to(draws.dtype()) * (p < 1 ? 1 / (1 - p) : 0))).to(x.dtype());
}

void check_probability(std::string_view operation, double p) {
  if (std::isnan(p) || p < 0 || p > 1)
    fail("{}: the probability {} is not in [0, 1]", operation, p);
}

}  // namespace ir

Generator::Generator(std::uint64_t seed) : state_(initial_state(seed)) {
  ir::CellState::of(state_)->mutex.emplace();
}

void Generator::seed(std::uint64_t seed) const { state_.assign(initial_state(seed)); }

Tensor Generator::uniform(const Shape& shape, DType dtype) const {
  check_draw("uniform", shape, dtype);
  const bool is_default = state_.id() == default_generator().state().id();
  const bool is_for_share = is_default && ir::replicas() && !ir::is_deferring();
  Tensor stream = is_for_share ? ir::dropout_stream(shape) : ir::next_stream(*this);
  // What a constructor draws from a generator of its own may be a constant, and no weight.
  if (ir::is_deferring() && is_default) stream = ir::deferred(stream);
  const Tensor draws = ir::uniform_from(stream, shape, compute_dtype(dtype));
  // Rounding to bfloat16 could reach 1.
  return dtype == DType::bfloat16 ? (floor(draws * 256) / 256).to(dtype) : draws;
}

Tensor Generator::normal(const Shape& shape, DType dtype) const {
  check_draw("normal", shape, dtype);
  const DType wide = compute_dtype(dtype);
  const Tensor radius = sqrt(-2 * log(1 - uniform(shape, wide)));  // Box and Muller's method.
  return (radius * cos(2 * std::numbers::pi * uniform(shape, wide))).to(dtype);
}

Tensor Generator::integers(std::int64_t low, std::int64_t high, const Shape& shape) const {
  if (low >= high) fail("randint: the range [{}, {}) is empty", low, high);
  const auto span = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  if (span > std::uint64_t{1} << 53)
    fail("randint: the range [{}, {}) is wider than 2^53", low, high);
  return (uniform(shape, DType::float64) * span).to(DType::int64) + low;
}

Tensor Generator::permutation(std::int64_t size) const {
  ir::check_shape("randperm", {size});
  const ir::ReplicaScope same_on_all(nullptr);
  return host_call(shuffled, {uniform({size}, DType::float64)}, {{{size}, DType::int64}})[0];
}

Tensor Generator::multinomial(const Tensor& weights, std::int64_t count,
                              std::optional<bool> replacement) const {
  if (weights.rank() == 0 || weights.size(-1) == 0 || count < 0) {
    fail("multinomial: cannot draw {} from weights of {}", count, weights.shape());
  }
  if (count > 1 && !replacement) {
    fail(
        "multinomial: say whether an index may be drawn again: `multinomial(weights, {}, true)` "
        "draws with replacement, and `false` without, as PyTorch does by default",
        count);
  }
  const bool replaces = count <= 1 || replacement == true;
  Shape shape = weights.shape();
  shape.back() = count;
  const auto choose = [=](const Tensors& x) {
    return Tensors{weighted_choices(x[0], x[1], shape, replaces)};
  };
  const Tensor draws = uniform(replaces ? shape : weights.shape(), DType::float64);
  return host_call(choose, {detach(weights), draws}, {{shape, DType::int64}})[0].to(
      weights.device());
}

Tensor Generator::glorot_uniform(const Shape& shape, double gain, DType dtype) const {
  const ir::ReplicaScope same_on_all(nullptr);
  return centred(uniform(shape, dtype), glorot_deviation(shape, gain));
}

Tensor Generator::glorot_normal(const Shape& shape, double gain, DType dtype) const {
  const ir::ReplicaScope same_on_all(nullptr);
  return normal(shape, dtype) * glorot_deviation(shape, gain);
}

Tensor Generator::kaiming_uniform(const Shape& shape, double gain, DType dtype) const {
  const ir::ReplicaScope same_on_all(nullptr);
  return centred(uniform(shape, dtype), kaiming_deviation(shape, gain));
}

Tensor Generator::kaiming_normal(const Shape& shape, double gain, DType dtype) const {
  const ir::ReplicaScope same_on_all(nullptr);
  return normal(shape, dtype) * kaiming_deviation(shape, gain);
}

const Generator& default_generator() {
  static const Generator generator;
  const auto& scoped = Settings::current().generator;
  return scoped ? *scoped : generator;
}

GeneratorScope::GeneratorScope(const Generator& generator)
    : outer_(std::exchange(Settings::current().generator, std::make_shared<Generator>(generator))) {
}

GeneratorScope::~GeneratorScope() { Settings::current().generator = std::move(outer_); }

void manual_seed(std::uint64_t seed) { default_generator().seed(seed); }

Tensor rand(const Shape& shape, DType dtype) { return default_generator().uniform(shape, dtype); }
Tensor randn(const Shape& shape, DType dtype) { return default_generator().normal(shape, dtype); }

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape) {
  return default_generator().integers(low, high, shape);
}

Tensor randperm(std::int64_t size) { return default_generator().permutation(size); }

Tensor multinomial(const Tensor& weights, std::int64_t count, std::optional<bool> replacement) {
  return default_generator().multinomial(weights, count, replacement);
}

Tensor dropout(const Tensor& x, double p) {
  ir::check_floating("dropout", x);
  ir::check_probability("dropout", p);
  if (p == 0) return x;
  Tensor stream = ir::dropout_stream(x.shape());
  // All replicas have the whole of a weight, and so start at its first row.
  if (ir::replicas() && ir::is_weight(x)) stream *= tensor<std::int64_t>({1, 1, 0});
  return ir::dropout_from(stream, x, p);
}

}  // namespace glia
