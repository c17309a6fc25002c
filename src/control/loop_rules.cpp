#include "control/loop_rules.hpp"

#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "autodiff/forward.hpp"
#include "control/loops.hpp"
#include "control/vmap.hpp"
#include "ir/index_bounds.hpp"
#include "ir/share.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// Another loop over the same rounds, which is yet to get its own round.
LoopCall call_like(const Loop& loop, const Tensor& limit, const Tensors& inputs) {
  const auto sequences = inputs.begin() + loop.state;
  return {.name = "a loop's derivative",
          .state = {inputs.begin(), sequences},
          .sequences = {sequences, sequences + loop.sequences},
          .length = loop.length,
          .limit = loop.is_fixed ? Tensor() : limit,
          .is_reversed = loop.is_reversed,
          .has_condition = loop.has_condition};
}

/// Under `vmap`, a sequence and a stack have the samples on their second axis.
Tensor swapped_if(bool is_batched, const Tensor& x) { return is_batched ? transpose(x, 0, 1) : x; }

/// All samples take the same rounds.
Tensors loop_in_step(const Loop& loop, const Tensor& limit, Batched inputs) {
  LoopCall call = call_like(loop, limit, inputs.values);
  std::vector<bool> is_batched;
  call.round = [&](const Tensors& x) {
    std::ranges::copy(x, inputs.values.begin());
    Batched results = map_samples([&](const Tensors& one) { return loop.round(one); }, inputs);
    for (std::size_t i = 0; i < loop.state; ++i) {
      if (inputs.is_batched[i]) results.values[i] = results.whole(i);
    }
    is_batched = results.is_batched;
    return results.values;
  };
  const auto [rounds, state, stacks] = run_loop(call);
  Tensors outputs = joined({rounds}, state);
  for (const Tensor& stack : stacks)
    outputs.push_back(swapped_if(is_batched[outputs.size() - 1], stack));
  return outputs;
}

/// Rounds go on while any sample needs them. One that is done stands in for one that is not, so
/// that it meets only values that are safe to compute with, and keeps its own state.
Tensors loop_out_of_step(const Loop& loop, const Tensor& limits, Batched inputs) {
  const WithinGradient no_reduction_counts;
  const Tensor most = max(of_other_samples(limits)),
               samples = arange(inputs.size, DType::int64, limits.device());
  const auto active_at = [&](const Tensor& place, const Tensors& state) {
    return loop.has_condition ? logical_and(place < limits, state[0]) : place < limits;
  };
  // The state starts with whether to go on, the place in the sequences, and each sample's rounds.
  constexpr std::size_t own = 3;
  LoopCall call = call_like(loop, most, inputs.values);
  const Tensor start = loop.is_reversed ? most - 1 : zeros_like(most);
  call.state =
      joined({max(of_other_samples(active_at(start, call.state))), start, zeros_like(samples)},
             call.state);
  call.round = [&](const Tensors& x) {
    const Tensors given(x.begin() + own, x.end());
    const Tensor is_active = active_at(x[1], given);
    const Tensor sources =
        as_good_as(samples, where(is_active, samples, argmax(of_other_samples(is_active))));
    Batched used = inputs;
    std::ranges::copy(given, used.values.begin());
    for (std::size_t i = 0; i < used.values.size(); ++i) {
      if (used.is_batched[i]) used.values[i] = index_select(used.values[i], 0, sources);
    }
    const Batched found =
        map_samples([&](const Tensors& one) { return loop.round(one); }, used, is_active);
    Tensors results;
    for (std::size_t i = 0; i < found.values.size(); ++i) {
      const Tensor next = found.whole(i);
      results.push_back(
          where(by_sample(is_active, next), next, i < loop.state ? Operand(given[i]) : Operand(0)));
    }
    const Tensor place = x[1] + (loop.is_reversed ? -1 : 1);
    return joined({max(of_other_samples(active_at(place, results))), place,
                   x[2] + is_active.to(DType::int64)},
                  results);
  };
  const LoopResult result = run_loop(call);
  Tensors outputs(result.state.begin() + own - 1, result.state.end());
  for (const Tensor& stack : result.stacks) outputs.push_back(transpose(stack, 0, 1));
  return outputs;
}

}  // namespace

Tensor of_other_samples(const Tensor& x) { return as_good_as(constant(0, x.type()), x); }

Primitive describe_loop() {
  return {.infer =
              [](const Attributes& attributes, const Tensors&) {
                const auto& loop = attributes.as<Loop>();
                std::vector<Access> results{{DType::int64, dense({})}};
                for (std::size_t i = 0; i < loop.results(); ++i) {
                  Shape shape = loop.type_of(i).shape;
                  if (i >= loop.state) shape.insert(0, loop.length);
                  results.push_back({loop.type_of(i).dtype, dense(shape)});
                }
                return results;
              },
          .gradient = loop_gradient,
          .tangent = loop_tangent,
          .batched = loop_batched,
          .flops =
              [](const Operation& operation) {
                const auto& loop = operation.attributes.as<Loop>();
                return loop.body->flops * static_cast<double>(loop.is_fixed ? loop.length : 1);
              },
          .may_fail = true};
}

/// One loop carries the state and its tangents, so it needs no more memory for more rounds.
Tensors loop_tangent(const Forward& at) {
  const auto& loop = at.attributes.as<Loop>();
  const Tensors inputs = of_round(at.inputs), tangents = of_round(at.tangents);
  const std::vector<bool> needs = of_round(at.needs);
  std::vector<bool> moves = are_defined(tangents);
  loop.spread(moves, /*by_history=*/true);

  LoopCall call = call_like(loop, at.inputs[0], inputs);
  for (std::size_t i = 0; i < loop.state + loop.sequences; ++i) {
    if (moves[i])
      (i < loop.state ? call.state : call.sequences).push_back(or_zeros(tangents[i], inputs[i]));
  }
  const auto is_given = [&](std::size_t result) {
    return result < loop.state ? moves[result] : needs[result];
  };
  call.round = [&](const Tensors& x) {
    Tensors values = inputs, directions = tangents;
    auto next = x.begin();
    const auto take = [&](std::size_t first, std::size_t count) {
      for (std::size_t i = first; i < first + count; ++i) values[i] = *next++;
      for (std::size_t i = first; i < first + count; ++i)
        directions[i] = moves[i] ? *next++ : Tensor();
    };
    take(0, loop.state);
    take(loop.state, loop.sequences);
    const auto [results, changes] =
        with_tangents([&](const Tensors& one) { return loop.round(one); }, values, directions);
    Tensors all(results.begin(), results.begin() + loop.state);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_given(i)) all.push_back(or_zeros(changes[i], results[i]));
    }
    return all;
  };
  const LoopResult result = run_loop(call);
  const Tensors all = joined(result.state, result.stacks);
  Tensors found(at.outputs.size());
  for (std::size_t i = 0, next = loop.state; i < loop.results(); ++i) {
    if (is_given(i)) found[1 + i] = all[next++];
  }
  return found;
}

Tensors loop_batched(const Batch& at) {
  const auto& loop = at.attributes.as<Loop>();
  Batched inputs{at.size, of_round(at.inputs), of_round(at.is_batched)};
  loop.spread(inputs.is_batched, /*by_history=*/false);
  const bool is_in_step = !at.is_batched[0] && !(loop.has_condition && inputs.is_batched[0]);
  for (std::size_t i = 0; i < loop.state + loop.sequences; ++i) {
    if (i < loop.state && !is_in_step) inputs.is_batched[i] = true;
    if (inputs.is_batched[i]) inputs.values[i] = swapped_if(i >= loop.state, at[1 + i]);
  }
  return is_in_step ? loop_in_step(loop, at.inputs[0], inputs)
                    : loop_out_of_step(loop, at[0], inputs);
}

}  // namespace glia::ir
