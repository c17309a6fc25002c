#include "control/loops.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/padding.hpp"
#include "ir/share.hpp"
#include "ops/constants.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

constexpr const char* cut_by_assignment =
    "the body of a loop assigns to it. Take the gradient inside the body, or carry the value in "
    "the loop's state";

void check_next_state(const LoopCall& call, const Tensors& results) {
  for (std::size_t i = call.has_condition; i < call.state.size(); ++i) {
    const Tensor &before = call.state[i], &after = results[i];
    if (before.shape() == after.shape() && before.dtype() == after.dtype()) continue;
    fail("{}: the body changes tensor {} of the state from {} to {}; each round must keep its type",
         call.name, i - call.has_condition, before.type(), after.type());
  }
}

NestedTrace trace_users_round(const LoopCall& call) {
  Tensors examples = call.state;
  for (const Tensor& sequence : call.sequences) examples.push_back(first_entry(sequence));
  NestedTrace trace(call.round, examples);
  check_next_state(call, trace.results);
  return trace;
}

/// As with stand-ins, a derivative by one argument does not pass through another.
Tensors as_variables(Tensors arguments) {
  const GradMode recording(true);
  for (Tensor& x : arguments) {
    if (has_history(x)) x = perform(Op::alias, {x});
  }
  return arguments;
}

LoopResult unrolled(const LoopCall& call) {
  std::vector<Tensors> entries, stacks;
  for (const Tensor& sequence : call.sequences) entries.push_back(unbind(sequence));
  Tensors state = call.state;
  for (std::int64_t round = 0; round < call.length; ++round) {
    const std::int64_t at = call.is_reversed ? call.length - 1 - round : round;
    for (const Tensors& each : entries) state.push_back(each[at]);
    state = call.round(as_variables(state));
    check_next_state(call, state);
    stacks.resize(state.size() - call.state.size(), Tensors(round == 0 ? call.length : 0));
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i][at] = state[call.state.size() + i];
    state.resize(call.state.size());
  }
  LoopResult result{scalar(call.length, DType::int64), state};
  for (const Tensors& each : stacks) result.stacks.push_back(stack(each));
  return result;
}

bool may_unroll(const LoopCall& call) {
  return call.is_fixed() && call.length > 0 && !Trace::is_literal();
}

/// Unrolled rounds fuse with each other, and keep what a gradient would have to compute again.
bool is_short(const LoopCall& call, const Body& body) {
  constexpr double most_operations = 4096, most_bytes = 256 << 20;
  const auto rounds = static_cast<double>(call.length);
  return rounds * static_cast<double>(body.operations) <= most_operations &&
         rounds * body.bytes <= most_bytes;
}

/// An output, with what the body's result says of padded rows and of the ranks' samples.
Tensor marked_like(const Tensor& output, const Tensor& result, const Tensors& inputs) {
  const bool is_stack = output.rank() > result.rank();
  Tensor marked = with_padding_like(output, broadcast_to(result, output.shape()));
  if (!Settings::current().replicas) return marked;
  Share share = share_of(output);
  share.axis = share_of(result).axis + (is_stack && share_of(result).axis >= 0 ? 1 : 0);
  share.is_reduction = share_outside(result, inputs)->is_reduction;
  return with_share(marked, std::move(share));
}

/// Gives the state any padded rows and samples that it gains in a round, and says if it has gained.
bool adopt_marks(Tensors& state, const Tensors& results) {
  bool has_gained = false;
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (paddings_of(results[i]).size() > paddings_of(state[i]).size()) {
      state[i] = with_padding_like(state[i], results[i]);
      has_gained = true;
    }
    Share share = share_of(state[i]);
    if (Settings::current().replicas && share.axis == Share::no_samples &&
        share_of(results[i]).axis != Share::no_samples) {
      share.axis = share_of(results[i]).axis;
      state[i] = with_share(state[i], std::move(share));
      has_gained = true;
    }
  }
  return has_gained;
}

void refuse_changing_round(const LoopCall& call, const NestedTrace& trace) {
  if (trace.close(/*hoists=*/false) == trace_users_round(call).close(/*hoists=*/false)) return;
  fail(
      "{}: the body does something else when it is called again. It is traced, and not called in "
      "each round, so a plain counter would be frozen; carry that in the state, as a tensor",
      call.name);
}

}  // namespace

Tensors joined(Tensors front, std::span<const Tensor> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Tensor first_entry(const Tensor& x) {
  if (x.size(0) > 0) return x[0];
  return constant(0, {x.shape().range(1, x.rank()), x.dtype(), x.device()});
}

TensorFunction carrying(const std::vector<Parameter>& cells, std::size_t place,
                        TensorFunction function) {
  return [cells, place, function = std::move(function)](Tensors arguments) {
    const auto first = arguments.begin() + place;
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i].assign(first[i]);
    arguments.erase(first, first + cells.size());
    Tensors results = function(arguments);
    for (std::size_t i = 0; i < cells.size(); ++i)
      results.insert(results.begin() + place + i, detach(cells[i].value()));
    return results;
  };
}

NestedTrace trace_round(const LoopCall& call) {
  NestedTrace trace = trace_users_round(call);
  if (!trace.assigned.empty())
    fail("{}: a rule for derivatives draws random numbers or assigns to a cell", call.name);
  return trace;
}

LoopResult run_loop(const LoopCall& call, const NestedTrace& trace) {
  if (!trace.effects.empty() && !call.is_fixed()) {
    fail(
        "{}: its function has a `host_call` or works with other ranks, which only a loop of a "
        "fixed length can do, such as `scan`",
        call.name);
  }
  if (!trace.effects.empty() && call.length > 0) return unrolled(call);
  // What a loop may skip must neither fail nor spoil a gradient, so it stays inside.
  const auto [body, captured] = trace.close(/*hoists=*/call.is_fixed() && call.length > 0);
  const Tensors given = joined(call.state, call.sequences);
  Tensors inputs{call.limit.defined() ? call.limit : scalar(call.length, DType::int64)};
  inputs = joined(joined(inputs, given), captured);
  const auto leader =
      std::ranges::find_if(inputs, [](const Tensor& x) { return x.device() != Device::cpu(); });
  if (leader != inputs.end()) {
    for (const Device device = leader->device(); Tensor & input : inputs) input = input.to(device);
  }
  const Loop loop{body,
                  call.state.size(),
                  call.sequences.size(),
                  call.length,
                  call.is_fixed(),
                  call.is_reversed,
                  call.has_condition};
  const Tensors outputs = perform_all(Op::loop, std::move(inputs), Attributes::of(loop));

  SharedCut cut;
  for (const Tensor& result : trace.results) cut = joined(cut, trace.cut_outside(result, given));
  const Tensors of_round = joined(trace.stand_ins, captured);
  LoopResult result{outputs[0]};
  for (std::size_t i = 0; i < trace.results.size(); ++i) {
    Value& output = Value::of(outputs[1 + i]);
    if (is_floating(output.type.dtype)) output.cut = joined(output.cut, cut);
    (i < loop.state ? result.state : result.stacks)
        .push_back(marked_like(outputs[1 + i], trace.results[i], of_round));
  }
  return result;
}

LoopResult run_loop(const LoopCall& call) {
  return may_unroll(call) && call.length == 1 ? unrolled(call) : run_loop(call, trace_round(call));
}

LoopResult run_users_loop(LoopCall call) {
  if (may_unroll(call) && call.length <= 2) return unrolled(call);
  const LoopCall as_given = call;
  const std::size_t own = call.state.size();
  NestedTrace trace = trace_users_round(call);
  std::vector<Parameter> cells;
  std::vector<std::unique_lock<std::recursive_mutex>> locks;
  // What is carried is no longer known, so the next trace may take further branches.
  while (true) {
    const std::size_t known = cells.size();
    const bool has_gained = adopt_marks(call.state, trace.results);
    for (const Parameter& cell : trace.assigned) {
      if (std::ranges::count(cells, cell.id(), &Parameter::id) > 0) continue;
      cells.push_back(cell);
      locks.push_back(CellState::of(cell)->lock());
      call.state.push_back(detach(cell.value()));
    }
    if (!has_gained && cells.size() == known) break;
    call.round = carrying(cells, own, as_given.round);
    trace = trace_users_round(call);
  }
  if (call.length > 1) refuse_changing_round(call, trace);
  for (std::size_t i = 0; i < trace.stand_ins.size(); ++i) {
    const std::size_t state = call.state.size();
    trace.refuse_partial_derivatives(
        call.name, i,
        i < state ? Tensors{call.state[i], trace.results[i]} : Tensors{call.sequences[i - state]});
  }
  if (may_unroll(call) && (!trace.effects.empty() || is_short(call, *trace.close(true).body)))
    return unrolled(as_given);

  LoopResult result = run_loop(call, trace);
  SharedCut cut;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cut = joined(cut, cut_of(cells[i].value(), cut_by_assignment));
    cells[i].assign(result.state[own + i]);
  }
  result.state.resize(own);
  for (const Tensor& output : joined(result.state, result.stacks)) {
    if (is_floating(output.dtype())) Value::of(output).cut = joined(Value::of(output).cut, cut);
  }
  return result;
}

}  // namespace glia::ir
