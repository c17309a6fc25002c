// The gradient of a loop is a loop in the other direction, which does each round again from a
// checkpoint of its state.
#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "control/loop_rules.hpp"
#include "control/loops.hpp"
#include "core/arithmetic.hpp"
#include "core/elements.hpp"
#include "ir/usage.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// The inputs of a round that lie between something that `needs` a gradient and something that has
/// one.
std::vector<bool> inputs_on_the_way(const Loop& loop, std::vector<bool> needs,
                                    const Tensors& gradients) {
  loop.spread(needs, /*by_history=*/true);
  std::vector<bool> leads_on(needs.size());
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (std::size_t result = 0; result < loop.results(); ++result) {
      const bool is_state = result < loop.state;
      if (!gradients[result].defined() && !(is_state && leads_on[result])) continue;
      for (std::size_t i = 0; i < needs.size(); ++i) {
        if (!needs[i] || leads_on[i]) continue;
        if (loop.comes_from(result, i, /*by_history=*/true) || (is_state && i == result))
          leads_on[i] = has_grown = true;
      }
    }
  }
  return leads_on;
}

/// The outputs of the primitive, from a loop of loops of at most `rounds` each.
Tensors in_segments(const Loop& loop, std::int64_t rounds, const Tensors& inputs) {
  const std::int64_t segments = ceil_divide(loop.length, rounds);
  Loop inner = loop;
  inner.length = rounds = ceil_divide(loop.length, segments);
  inner.is_fixed = false;
  const Tensor &limit = inputs[0], used = floor_divide(limit + (rounds - 1), rounds);
  const std::span state = std::span(inputs).subspan(1, loop.state);
  const std::span sequences = std::span(inputs).subspan(1 + loop.state, loop.sequences);

  // The state ends with the place where the segment starts, and the rounds so far.
  const Tensor none = zeros_like(limit);
  LoopCall call{.name = "a loop's gradient",
                .state = joined({state.begin(), state.end()},
                                Tensors{loop.is_reversed ? (used - 1) * rounds : none, none}),
                .length = segments,
                .limit = used,
                .is_reversed = loop.is_reversed,
                .has_condition = loop.has_condition};
  for (const Tensor& x : sequences)
    call.sequences.push_back(
        unflatten(pad(x, 0, 0, segments * rounds - loop.length), 0, {segments, rounds}));
  call.round = [&](const Tensors& x) {
    const auto own = x.begin() + loop.state;
    Tensors given = inputs;
    given[0] = minimum(limit - own[0], rounds);
    std::copy(own + 2, x.end(), std::copy(x.begin(), own, given.begin() + 1));
    const Tensors outputs = perform_all(Op::loop, given, Attributes::of(inner));
    Tensors results = of_round(outputs);
    results.insert(results.begin() + loop.state,
                   {own[0] + (loop.is_reversed ? -rounds : rounds), own[1] + outputs[0]});
    return results;
  };
  const LoopResult result = run_loop(call);
  Tensors outputs = joined({result.state.back()}, std::span(result.state).first(loop.state));
  for (const Tensor& stack : result.stacks)
    outputs.push_back(slice(flatten(stack, 0, 1), 0, 0, loop.length));
  return outputs;
}

class Reversal {
 public:
  explicit Reversal(const Backward& at)
      : at_(at),
        loop_(at.attributes.as<Loop>()),
        inputs_(of_round(at.inputs)),
        gradients_(of_round(at.gradients)),
        needs_(inputs_on_the_way(loop_, of_round(at.needs), gradients_)) {
    for (std::size_t i = 0; i < loop_.state; ++i) keepable_.push_back(i);
    // A round that is done again need not work out its decisions again.
    for (std::size_t i = 0; i < loop_.body->results.size(); ++i) {
      if (!is_floating(loop_.type_of(i).dtype)) keepable_.push_back(loop_.state + i);
    }
  }

  Tensors run() const {
    if (std::ranges::count(needs_, true) == 0) return {};
    LoopCall call = reversed_call();
    const NestedTrace trace = trace_round(call);
    Loop keeper = loop_;
    std::vector<std::size_t> places;
    std::int64_t bytes = 1;
    for (std::size_t i = 0; i < keepable_.size(); ++i) {
      if (!trace.uses(call.state.size() + i)) continue;
      keeper.kept.push_back(keepable_[i]);
      places.push_back(i);
      const Tensor& entry = trace.stand_ins[call.state.size() + i];
      bytes += bytes_of(entry.numel(), entry.dtype());
    }
    // Beyond this, only the start of each segment is kept, and its rounds are done once more.
    constexpr std::int64_t most_bytes = 32 << 20, least_rounds = 16;
    // An export has one form for all sizes, so only a bound on the rounds is cut, and always alike.
    const std::int64_t exported = loop_.is_fixed ? loop_.length : 128;
    const auto rounds = Trace::is_literal() ? exported : std::max(most_bytes / bytes, least_rounds);
    if (loop_.length > rounds) {
      const auto nested = [&](const Tensors& x) {
        const GradMode recording(true);
        return in_segments(loop_, rounds, x);
      };
      return propagate_through(nested, at_.inputs, at_.needs, at_.gradients);
    }
    // A plan does this and the loop itself as one.
    const Tensors kept =
        places.empty() ? Tensors() : perform_all(Op::loop, at_.inputs, Attributes::of(keeper));
    for (std::size_t i = 0; i < places.size(); ++i)
      call.sequences[places[i]] = kept[at_.outputs.size() + i];

    const LoopResult result = run_loop(call, trace);
    auto total = result.state.begin(), stack = result.stacks.begin();
    Tensors found(at_.inputs.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!needs_[i]) continue;
      found[1 + i] = loop_.is_sequence(i) ? *stack++ : total++->to(inputs_[i].dtype());
      // A parameter of a branch that is not taken is unused, as after an `if`.
      const Node* maker = Value::of(inputs_[i]).node;
      if (!loop_.is_fixed && i >= loop_.state && maker != nullptr &&
          maker->op == Op::read_parameter)
        found[1 + i] = used_if(found[1 + i], at_.outputs[0] > 0);
    }
    return found;
  }

 private:
  /// Its state is the gradients of the state and of the captured values. Its sequences are what may
  /// be kept, as zeros for now, then the loop's own, and then the gradients of the stacks.
  LoopCall reversed_call() const {
    LoopCall call{.name = "a loop's gradient",
                  .round = [this](const Tensors& x) { return reversed_round(x); },
                  .length = loop_.length,
                  .limit = loop_.is_fixed ? Tensor() : at_.outputs[0],
                  .is_reversed = !loop_.is_reversed};
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!needs_[i] || loop_.is_sequence(i)) continue;
      TensorType wide = inputs_[i].type();
      wide.dtype = compute_dtype(wide.dtype);
      call.state.push_back(i < loop_.state ? or_zeros(gradients_[i], inputs_[i])
                                           : constant(0, wide));
    }
    for (const std::size_t i : keepable_) {
      TensorType type = loop_.type_of(i < loop_.state ? i : i - loop_.state);
      type.shape.insert(0, loop_.length);
      call.sequences.push_back(constant(0, type));
    }
    call.sequences =
        joined(call.sequences, std::span(inputs_).subspan(loop_.state, loop_.sequences));
    for (const Tensor& gradient : std::span(gradients_).subspan(loop_.state)) {
      if (gradient.defined()) call.sequences.push_back(gradient);
    }
    return call;
  }

  Tensors reversed_round(const Tensors& x) const {
    auto next = x.begin();
    Tensors totals(inputs_.size()), values = inputs_, known(loop_.body->results.size()), cotangents;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (needs_[i] && !loop_.is_sequence(i)) totals[i] = *next++;
    }
    for (const std::size_t i : keepable_)
      (i < loop_.state ? values[i] : known[i - loop_.state]) = *next++;
    for (std::size_t i = 0; i < loop_.sequences; ++i) values[loop_.state + i] = *next++;
    for (std::size_t i = 0; i < loop_.results(); ++i)
      cotangents.push_back(i < loop_.state           ? totals[i]
                           : gradients_[i].defined() ? *next++
                                                     : Tensor());

    const Tensors found = propagate_through(
        [&](const Tensors& one) { return loop_.round(one, known); }, values, needs_, cotangents);
    Tensors state, stacks;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!needs_[i]) continue;
      const Tensor own = or_zeros(found[i], values[i]);
      (loop_.is_sequence(i) ? stacks : state)
          .push_back(i < loop_.state + loop_.sequences ? own
                                                       : totals[i] + own.to(totals[i].dtype()));
    }
    return joined(state, stacks);
  }

  const Backward& at_;
  const Loop& loop_;
  /// Those of a round.
  Tensors inputs_, gradients_;
  std::vector<bool> needs_;
  /// What `Loop::kept` may get.
  std::vector<std::size_t> keepable_;
};

}  // namespace

Tensors loop_gradient(const Backward& at) { return Reversal(at).run(); }

}  // namespace glia::ir
