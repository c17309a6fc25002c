#include "compile/recognize.hpp"

#include "ir/lowering.hpp"
#include "ops/attention.hpp"
#include "ops/constants.hpp"
#include "ops/norms.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace glia::ir {
namespace {

/// How a step reads an array. The questions below give an empty one where their answer is no.
struct Reading {
  int array = -1;
  Access access = {};

  explicit operator bool() const { return array >= 0; }
  friend bool operator==(const Reading&, const Reading&) = default;
};

Reading input_of(const Step* step, std::size_t input) {
  return step != nullptr ? Reading{step->inputs[input], step->operation.inputs[input]} : Reading();
}

Step step_of(Op op, Attributes attributes, const std::vector<Reading>& inputs, const Step& last) {
  Step step{
      {op, std::move(attributes), {}, last.operation.outputs}, {}, last.outputs, last.is_repeat};
  for (const auto& [array, access] : inputs) {
    step.inputs.push_back(array);
    step.operation.inputs.push_back(access);
  }
  return step;
}

/// The same walk in the axes of `shape`.
Reading in_shape(const Reading& reading, const Shape& shape) {
  if (!reading || reading.access.layout.shape.numel() != shape.numel()) return {};
  const std::optional<Layout> layout = reshaped(reading.access.layout, shape);
  return layout ? Reading{reading.array, {reading.access.dtype, canonical(*layout)}} : Reading();
}

class Recognizer {
 public:
  explicit Recognizer(Graph& graph) : graph_(graph), uses_(graph.arrays.size()) {
    for (std::size_t i = 0; i < uses_.size(); ++i) uses_[i] = graph.arrays[i].home != Home::arena;
    for (const Step& step : graph.steps) count_uses(step, 1);
  }

  void run() {
    bool has_changed = false;
    for (std::size_t place = graph_.steps.size(); place-- > 0;) {
      Step& step = graph_.steps[place];
      if (is_dead(step)) {
        count_uses(step, -1);
      } else if (std::optional<Step> fused = fused_form_of(step)) {
        count_uses(step, -1);
        count_uses(step = std::move(*fused), 1);
        has_changed = true;
      }
    }
    if (!has_changed) return;
    std::erase_if(graph_.steps, [&](const Step& step) { return is_dead(step); });
    for (int place = 0; place < std::ssize(graph_.steps); ++place) {
      for (const int array : graph_.steps[place].outputs) graph_.arrays[array].producer = place;
    }
  }

 private:
  void count_uses(const Step& step, int change) {
    for (const int array : step.inputs) uses_[array] += change;
  }

  bool is_dead(const Step& step) const {
    const Primitive& rules = primitive(step.operation.op);
    return !rules.has_effects() && !rules.may_fail &&
           std::ranges::all_of(step.outputs, [&](int array) { return uses_[array] == 0; });
  }

  std::optional<Step> fused_form_of(const Step& step) {
    if (step.operation.outputs.empty()) return {};
    const DType dtype = step.operation.outputs[0].dtype;
    if (dtype != DType::float32 && dtype != DType::float64) return {};
    switch (step.operation.op) {
      case Op::multiply:
        return activation(step);
      case Op::add:
        return layer_norm(step);
      case Op::if_positive:
        return mask_before_unpooling(step);
      case Op::matmul:
        // A GPU's libraries are better at the products of long sequences than its own kernel is.
        if (graph_.device != Device::cpu()) return {};
        if (std::optional<Step> fused = attention(step)) return fused;
        return widening_product(step);
      default:
        return {};
    }
  }

  // Questions about the graph.

  /// The step that makes an array which has so many uses.
  const Step* producer_of(const Reading& reading, Op op, int uses = 1) const {
    if (!reading || uses_[reading.array] != uses) return nullptr;
    const int place = graph_.arrays[reading.array].producer;
    const Step* step = place >= 0 ? &graph_.steps[place] : nullptr;
    return step != nullptr && step->operation.op == op ? step : nullptr;
  }

  /// The same, if all its elements are read in the order in which they are made.
  const Step* maker(const Reading& reading, Op op, int uses = 1) const {
    const Layout& layout = reading.access.layout;
    const bool is_in_order =
        reading && is_dense(layout) &&
        bytes_of(layout.shape.numel(), reading.access.dtype) == graph_.arrays[reading.array].bytes;
    return is_in_order ? producer_of(reading, op, uses) : nullptr;
  }

  std::optional<double> number(const Reading& reading) const {
    if (!reading || graph_.arrays[reading.array].home != Home::constant ||
        !is_uniform(reading.access.layout)) {
      return {};
    }
    return constant_value(graph_.constants[graph_.arrays[reading.array].index]);
  }

  bool is_number(const Reading& reading, double expected) const {
    const double rounding = reading.access.dtype == DType::float32 ? FLT_EPSILON : DBL_EPSILON;
    const std::optional<double> found = number(reading);
    return found && std::abs(*found - expected) <= rounding * std::abs(expected);
  }

  /// The operand of a commutative step whose other one is this number.
  Reading beside(const Step* step, double expected) const {
    if (is_number(input_of(step, 1), expected)) return input_of(step, 0);
    return is_number(input_of(step, 0), expected) ? input_of(step, 1) : Reading();
  }

  /// A number for each row of [rows, width], as the step that makes them writes it.
  static Reading by_rows(const Reading& reading, const Shape& matrix) {
    const Reading found = in_shape(reading, matrix);
    if (!found || found.access.layout != canonical({matrix, {1, 0}})) return {};
    return {found.array, {found.access.dtype, dense({matrix[0]})}};
  }

  /// What is reduced along the rows of [rows, width].
  Reading reduced(const Reading& totals, Op combine, const Shape& matrix) const {
    const Step* step = maker(totals, Op::reduce);
    const bool matches = step != nullptr &&
                         step->operation.attributes.as<Reduce>() == Reduce{combine, matrix[1]} &&
                         step->operation.outputs[0].layout.shape == Shape{matrix[0], 1, 1};
    return matches ? input_of(step, 0) : Reading();
  }

  /// What the rows' means are taken of.
  Reading averaged(const Reading& means, const Shape& matrix) const {
    const Step* division = maker(means, Op::divide);
    if (!is_number(input_of(division, 1), static_cast<double>(matrix[1]))) return {};
    return reduced(input_of(division, 0), Op::add, matrix);
  }

  // The patterns, each from its last step.

  /// x * sigmoid(x), or x * (1 + erf(x / sqrt(2))) * 0.5 in any order.
  std::optional<Step> activation(const Step& last) const {
    for (const int i : {0, 1}) {
      const Reading x = input_of(&last, i), other = input_of(&last, 1 - i);
      if (input_of(maker(other, Op::sigmoid), 0) == x) return step_of(Op::silu, {}, {x}, last);
      const Step* inner = maker(other, Op::multiply);
      if (inner == nullptr) continue;
      std::array factors{x, input_of(inner, 0), input_of(inner, 1)};
      for (int turn = 0; turn < 6; ++turn, std::swap(factors[turn % 2], factors[2])) {
        if (is_number(factors[0], 0.5) && argument_of_cdf(factors[1]) == factors[2])
          return step_of(Op::gelu, {}, {factors[2]}, last);
      }
    }
    return {};
  }

  /// The x in 1 + erf(x / sqrt(2)).
  Reading argument_of_cdf(const Reading& reading) const {
    const Reading scaled = input_of(maker(beside(maker(reading, Op::add), 1), Op::erf), 0);
    const Step* division = maker(scaled, Op::divide);
    if (is_number(input_of(division, 1), std::numbers::sqrt2)) return input_of(division, 0);
    return beside(maker(scaled, Op::multiply), 1 / std::numbers::sqrt2);
  }

  /// centred / sqrt(mean(centred * centred) + eps) * weight + bias
  std::optional<Step> layer_norm(const Step& last) const {
    const Step* scaling = maker(input_of(&last, 0), Op::multiply);
    const int normal = maker(input_of(scaling, 0), Op::divide) != nullptr ? 0 : 1;
    const Step* division = maker(input_of(scaling, normal), Op::divide);
    if (division == nullptr) return {};
    const Reading centred = input_of(division, 0);
    const std::int64_t count = centred.access.layout.shape.numel();
    const std::int64_t width = input_of(&last, 1).access.layout.shape.back();
    if (width < least_normalized || width > most_normalized) return {};
    const Shape matrix{count / width, width};

    const Step* root = maker(by_rows(input_of(division, 1), matrix), Op::sqrt);
    const Step* sum = maker(input_of(root, 0), Op::add);
    const std::optional<double> eps = number(input_of(sum, 1));
    const Step* square = maker(averaged(input_of(sum, 0), matrix), Op::multiply);
    const Step* centring = maker(centred, Op::subtract, 3);
    const Reading x = input_of(centring, 0);
    if (!eps || !(*eps >= 0) || input_of(square, 0) != centred || input_of(square, 1) != centred ||
        !x || !is_dense(x.access.layout) ||
        averaged(by_rows(input_of(centring, 1), matrix), matrix) != x) {
      return {};
    }
    std::vector inputs{in_shape(x, matrix)};
    for (const Reading& given : {input_of(scaling, 1 - normal), input_of(&last, 1)}) {
      Reading& row = inputs.emplace_back(in_shape(given, matrix));
      if (!row || row.access.layout.strides != Shape{0, 1}) return {};
      row.access.layout = {{width}, {1}, row.access.layout.offset};
    }
    Step fused = step_of(Op::normalize, Attributes::of(Normalize{*eps, true}), inputs, last);
    fused.operation.outputs[0].layout = dense(matrix);
    return fused;
  }

  /// What a softmax along the rows is taken of.
  Reading softmax_input(const Reading& weights, int uses, const Shape& matrix) const {
    const Step* division = maker(weights, Op::divide, uses);
    const Reading powers = input_of(division, 0);
    if (reduced(by_rows(input_of(division, 1), matrix), Op::add, matrix) != powers) return {};
    const Step* shift = maker(input_of(maker(powers, Op::exp, 2), 0), Op::subtract);
    const Reading scores = input_of(shift, 0);
    return reduced(by_rows(input_of(shift, 1), matrix), Op::maximum, matrix) == scores ? scores
                                                                                       : Reading();
  }

  /// softmax(query key * scale + mask) value, in which weights that are NaN may be set to 0.
  std::optional<Step> attention(const Step& last) const {
    const Reading given = input_of(&last, 0), value = input_of(&last, 1);
    const Shape& shape = given.access.layout.shape;
    if (shape.numel() == 0 || last.operation.attributes.as<Precision>() != Precision::full)
      return {};
    const Shape matrix{shape.numel() / shape.back(), shape.back()};
    Attention settings{1, false, false, 0, Attention::Undefined::nan};
    Reading scores = softmax_input(given, 1, matrix);
    if (const Step* guard = maker(given, Op::where); is_number(input_of(guard, 1), 0)) {
      const Step* test = maker(input_of(guard, 0), Op::not_equal);
      const Reading weights = input_of(guard, 2);
      if (input_of(test, 0) != weights || input_of(test, 1) != weights) return {};
      scores = softmax_input(weights, 3, matrix);
      settings.undefined = Attention::Undefined::zero;
    }

    int uses = 2;  // The softmax reads the scores twice.
    Reading mask;
    if (const Step* sum = maker(scores, Op::add, uses)) {
      scores = input_of(sum, 0);
      mask = in_shape(input_of(sum, 1), shape);
      if (!mask) return {};
      uses = 1;
    }
    for (const Op op : {Op::multiply, Op::divide}) {
      const Step* scaling = maker(scores, op, uses);
      if (const std::optional<double> factor = number(input_of(scaling, 1))) {
        settings.scale *= op == Op::multiply ? *factor : 1 / *factor;
        scores = input_of(scaling, 0);
        uses = 1;
      }
    }
    const Step* first = maker(scores, Op::matmul, uses);
    if (first == nullptr || first->operation.attributes.as<Precision>() != Precision::full)
      return {};

    // The two products may count the same batch in different axes.
    const auto with_sides = [&](std::int64_t rows, std::int64_t columns) {
      Shape sides = shape;
      sides[shape.size() - 2] = rows;
      sides.back() = columns;
      return sides;
    };
    const Shape& left = first->operation.inputs[0].layout.shape;
    const std::int64_t queries = shape[shape.size() - 2], width = left.back();
    if (left[left.size() - 2] != queries ||
        first->operation.inputs[1].layout.shape.back() != shape.back())
      return {};
    const Reading query = in_shape(input_of(first, 0), with_sides(queries, width));
    Reading key = in_shape(input_of(first, 1), with_sides(width, shape.back()));
    if (!query || !key || width == 0) return {};
    // Each thread packs a head's keys and values, which must not cost more than the scores would.
    constexpr std::int64_t harmless = 1 << 18;
    const std::int64_t widths = width + value.access.layout.shape.back();
    if (widths > queries && widths * shape.back() > harmless) return {};
    Shape order = identity_order(shape.size());
    std::swap(order[order.size() - 2], order.back());
    key.access.layout = permuted(key.access.layout, order);

    std::vector inputs{query, key, value};
    settings.has_mask = static_cast<bool>(mask);
    if (mask) inputs.push_back(mask);
    Step fused = step_of(Op::attention, Attributes::of(settings), inputs, last);
    fused.operation.outputs[0].layout =
        dense(with_sides(queries, value.access.layout.shape.back()));
    return fused;
  }

  /// The gradient through a ReLU and then a max pool. Only the winners get any, and their values
  /// are the maxima, so the mask can come first and the large activation is not read again.
  std::optional<Step> mask_before_unpooling(const Step& last) {
    const Step* found = maker(input_of(&last, 1), Op::unpool);
    const Step* pool = producer_of(input_of(found, 1), Op::max_pool);
    const Reading values = input_of(found, 0), activation = input_of(&last, 0);
    if (pool == nullptr ||
        in_shape(activation, pool->operation.inputs[0].layout.shape) != input_of(pool, 0) ||
        found->is_repeat != pool->is_repeat) {
      return {};
    }
    const Shape& shape = values.access.layout.shape;
    const Shape flat{shape.numel()};
    const Access pooled{values.access.dtype, canonical(dense(shape))};
    const Reading masked{found->outputs[0], pooled};
    Step unpool =
        step_of(Op::unpool, found->operation.attributes, {masked, input_of(found, 1)}, last);
    unpool.operation.outputs = found->operation.outputs;

    Step& mask = graph_.steps[graph_.arrays[masked.array].producer];
    count_uses(mask, -1);
    mask = step_of(Op::if_positive, {},
                   {in_shape({pool->outputs[0], pooled}, flat), in_shape(values, flat)}, mask);
    mask.operation.outputs = {in_shape(masked, flat).access};
    count_uses(mask, 1);
    graph_.arrays[masked.array].bytes = bytes_of(shape.numel(), pooled.dtype);
    return unpool;
  }

  /// A right side that is only a float32 copy of bfloat16, element for element.
  std::optional<Step> widening_product(const Step& last) const {
    const Reading wide = input_of(&last, 1);
    const Reading narrow = input_of(producer_of(wide, Op::copy, uses_[wide.array]), 0);
    if (!narrow || narrow.access.dtype != DType::bfloat16 || wide.access.dtype != DType::float32 ||
        !is_dense(narrow.access.layout)) {
      return {};
    }
    Step fused = last;
    fused.inputs[1] = narrow.array;
    fused.operation.inputs[1].dtype = DType::bfloat16;
    fused.operation.inputs[1].layout.offset += narrow.access.layout.offset;
    return fused;
  }

  Graph& graph_;
  /// By array: its readers, and one more if it leaves the function.
  std::vector<int> uses_;
};

}  // namespace

void recognize(Graph& graph) { Recognizer(graph).run(); }

}  // namespace glia::ir
