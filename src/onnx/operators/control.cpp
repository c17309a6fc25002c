// Branches and loops. They are planned once where their types allow, and are followed round by
// round otherwise.
#include <glia/compile.hpp>
#include <glia/control.hpp>

#include "control/loops.hpp"
#include "ir/value.hpp"
#include "onnx/interpreter.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <optional>

namespace glia::onnx {
namespace {

bool is_known(const Tensor& x) { return !ir::Value::of(x).is_traced(); }

Tensors tensors_of(std::span<const Value> values) {
  Tensors tensors;
  for (const Value& value : values) {
    if (!value.tensor.defined())
      fail("a sequence cannot pass through a loop or a branch that depends on the data");
    tensors.push_back(value.tensor);
  }
  return tensors;
}

Values values_of(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

/// Without a round, the only entry is a trial's, which shows the type.
Tensor stacked(const Tensors& entries, Integer rounds) {
  if (rounds > 0) return stack(entries);
  const Tensor trial = unsqueeze(entries[0], 0);
  return zeros(slice(trial, 0, 0, 0).shape(), trial.dtype(), trial.device());
}

Values branch(const Call& call) {
  const auto side = [&](const char* name) { return run(call.body(name), {}, call.scope.inner()); };
  if (is_known(call[0])) return side(call.only_integer(0) != 0 ? "then_branch" : "else_branch");
  return values_of(cond(
      call[0], [&] { return tensors_of(side("then_branch")); },
      [&] { return tensors_of(side("else_branch")); }));
}

/// The body gives the condition, the state and the entries.
Values run_round(const Call& call, const Tensor& number, std::span<const Value> state) {
  Values inputs{number, scalar(true, DType::boolean)};
  inputs.insert(inputs.end(), state.begin(), state.end());
  Values results = run(call.body("body"), inputs, call.scope.inner());
  if (results.size() <= state.size()) fail("its body gives too few outputs");
  return results;
}

bool is_sure_to_hold(const Tensor& condition) {
  return is_known(condition) && condition.item<bool>();
}

/// Without a limit, it is an error if the loop has not ended after so many rounds.
constexpr Integer most_rounds = 1 << 30;

/// Throws if the state changes its types, or if the count of rounds would decide a shape.
Values planned_loop(const Call& call, bool is_fixed) {
  const std::size_t carried = call.inputs.size() - 2;
  const Tensor limit = call.has(0) ? reshape(call[0], {}) : scalar(most_rounds, DType::int64);
  const Tensor holds = call.has(1) ? reshape(call[1], {}) : scalar(true, DType::boolean);
  // The state starts with the condition and the number of the round.
  const auto round = [&](const Tensors& x) {
    Tensors next = tensors_of(run_round(call, x[1], values_of({x.begin() + 2, x.end()})));
    next[0] = call.has(1) ? reshape(next[0], {}) : holds;
    if (is_fixed ? !is_sure_to_hold(next[0]) : next.size() > 1 + carried)
      fail("its rounds are not known");
    next.insert(next.begin() + 1, x[1] + 1);
    return next;
  };
  const ir::LoopCall rounds{
      .name = "Loop",
      .round = round,
      .state = ir::joined({holds, scalar(0, DType::int64)},
                          tensors_of(std::span(call.inputs).subspan(2))),
      .length = is_known(limit) ? std::clamp<Integer>(limit.item<Integer>(), 0, most_rounds)
                                : most_rounds,
      .limit = is_fixed ? Tensor() : minimum(limit, most_rounds),
      .has_condition = !is_fixed};
  const ir::LoopResult result = ir::run_users_loop(rounds);
  Tensors outputs = ir::joined({result.state.begin() + 2, result.state.end()}, result.stacks);
  for (Tensor& y : is_fixed ? std::span<Tensor>() : outputs)
    y = ir::requiring(y, result.rounds < most_rounds, "Loop: it does not end{sample}");
  return values_of(outputs);
}

/// Throws if the condition is not known, or if it holds for more than `most` rounds.
Values followed_loop(const Call& call, Integer most = INT64_MAX) {
  const Integer limit = call.has(0) ? call.only_integer(0) : INT64_MAX;
  // The condition is the first part of the state.
  Values state(call.inputs.begin() + 1, call.inputs.end());
  const auto goes_on = [&] {
    return !call.has(1) || Call{call.node, call.scope, {{}, state[0]}}.only_integer(1) != 0;
  };
  std::vector<Tensors> entries(call.body("body").outputs.size() -
                               std::min(call.body("body").outputs.size(), state.size()));
  const auto add_round = [&](const Tensor& number) {
    const Values results = run_round(call, number, std::span(state).subspan(1));
    for (std::size_t i = 0; i < entries.size(); ++i)
      entries[i].push_back(results[state.size() + i].tensor);
    return Values(results.begin(), results.begin() + state.size());
  };
  Integer rounds = 0;
  for (; rounds < limit && goes_on(); ++rounds) {
    if (rounds == most) fail("it is long");
    state = add_round(scalar(rounds, DType::int64));
  }
  // Without a round, the stacks have no rows, and a trial shows their types.
  try {
    if (rounds == 0 && !entries.empty()) add_round(scalar(0, DType::int64));
  } catch (const Error&) {  // It looks up an entry that is not there.
    add_round(placeholder({{}, DType::int64}));
  }
  state.erase(state.begin());
  for (const Tensors& each : entries) state.emplace_back(stacked(each, rounds));
  return state;
}

/// Nothing if the way does not apply or fails. The last way meets any real fault again.
template <class Way>
auto attempt(bool applies, const Way& way) -> std::optional<decltype(way())> try {
  return applies ? std::optional(way()) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

Values loop(const Call& call) {
  if (call.inputs.size() < 2 || (!call.has(0) && !call.has(1)))
    fail("a loop without an end is not supported");
  const bool may_be_fixed = call.has(0) && is_known(call[0]) &&
                            call.only_integer(0) <= most_rounds &&
                            (!call.has(1) || is_sure_to_hold(call[1]));
  // A loop over sizes and constants must give results that a trace can read.
  const auto is_data = [&](std::string_view name) {
    const Value* value = call.scope.find(name);
    return value != nullptr && value->tensor.defined() && !is_known(value->tensor);
  };
  const bool meets_data = std::ranges::any_of(call.node.inputs, is_data) ||
                          std::ranges::any_of(names_read_by(call.body("body")), is_data);
  const bool is_planned = may_be_fixed && (meets_data || call.only_integer(0) <= 0);
  if (const auto found = attempt(is_planned, [&] { return planned_loop(call, true); }))
    return *found;
  // The counters of a short loop stay known, as shapes may need them.
  if (const auto found = attempt(meets_data, [&] { return followed_loop(call, 64); }))
    return *found;
  if (const auto found = attempt(meets_data, [&] { return planned_loop(call, false); }))
    return *found;
  return followed_loop(call);
}

/// For a body that needs the elements of its inputs. Gives the state and the stacks.
template <class Round>
std::pair<Tensors, Tensors> followed_scan(const Round& round, Tensors state,
                                          const Tensors& sequences) {
  const Integer length = sequences[0].size(0);
  std::vector<Tensors> entries;
  for (Integer at = 0; at < std::max<Integer>(length, 1); ++at) {
    Tensors given;
    for (const Tensor& x : sequences) {
      if (x.size(0) != length) fail("its inputs have {} and {} entries", length, x.size(0));
      given.push_back(at < length ? x[at] : ir::first_entry(x));
    }
    const auto [next, found] = round(state, given);
    if (at < length) state = next;
    entries.resize(found.size());
    for (std::size_t i = 0; i < found.size(); ++i) entries[i].push_back(found[i]);
  }
  Tensors stacks;
  for (const Tensors& each : entries) stacks.push_back(stacked(each, length));
  return {state, stacks};
}

Values scanned(const Call& call) {
  if (call.opset() < 9) fail("it is not supported before opset 9");
  const Integer count = call.integer("num_scan_inputs"), carried = std::ssize(call.inputs) - count;
  if (count < 1 || carried < 0) fail("it cannot scan {} inputs", count);
  const auto setting = [&](const char* key, std::size_t i) {
    const Shape values = call.node.attributes.get<Axes>(key, {});
    return i < values.size() ? values[i] : 0;
  };
  Tensors sequences;
  for (Integer i = 0; i < count; ++i) {
    const Tensor x = move_axis(call[carried + i], setting("scan_input_axes", i), 0);
    sequences.push_back(setting("scan_input_directions", i) != 0 ? flip(x, 0) : x);
  }
  const auto round = [&](const Tensors& state, const Tensors& entries) {
    const Tensors results = tensors_of(
        run(call.body("body"), values_of(ir::joined(state, entries)), call.scope.inner()));
    if (std::ssize(results) < carried) fail("its body gives too few outputs");
    return std::pair(Tensors(results.begin(), results.begin() + carried),
                     Tensors(results.begin() + carried, results.end()));
  };
  const Tensors start = tensors_of(std::span(call.inputs).first(carried));
  const auto planned = attempt(true, [&] { return scan(round, start, sequences); });
  auto [results, stacks] = planned ? *planned : followed_scan(round, start, sequences);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Tensor y = setting("scan_output_directions", i) != 0 ? flip(stacks[i], 0) : stacks[i];
    results.push_back(move_axis(y, 0, setting("scan_output_axes", i)));
  }
  return values_of(results);
}

}  // namespace

Operators control_operators() {
  return {{"If", "", branch},
          {"Loop", "", loop},
          {"Scan",
           "num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
           "scan_output_directions",
           scanned}};
}

}  // namespace glia::onnx
