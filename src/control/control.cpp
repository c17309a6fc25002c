// `scan`, `while_loop` and `cond`, as calls of one kind of loop.
#include <glia/control.hpp>
#include <glia/ops.hpp>

#include "control/loops.hpp"
#include "control/structure.hpp"
#include "core/fail.hpp"
#include "ops/constants.hpp"
#include "ops/indexing.hpp"

namespace glia::detail {

using ir::Tensors;

namespace {

Tensor checked_predicate(std::string_view operation, const Tensor& x) {
  if (x.dtype() != DType::boolean || x.numel() != 1) {
    fail(
        "{}: the condition must be one bool, not {}; use `any` or `all`, or `vmap` to let each "
        "sample go its own way",
        operation, x.type());
  }
  return reshape(x, {});
}

Tensors next_state(std::string_view operation, const Structure& state, const Packed& next) {
  if (Structure(next) == state) return tensors_in(next);
  fail(
      "{}: the body changes a plain number in the state, or its lengths or names; only its tensors "
      "may change",
      operation);
}

}  // namespace

std::int64_t checked_rounds(std::int64_t rounds) {
  if (rounds < 0) fail("scan: the number of rounds must not be negative, but is {}", rounds);
  return rounds;
}

std::pair<Packed, Packed> scan(const Round& round, Packed state, const Packed& sequence,
                               std::int64_t length, const ScanOptions& options) {
  const Structure of_state(state), of_entry(sequence);
  Structure of_stack;
  ir::LoopCall call{.name = "scan",
                    .state = tensors_in(state),
                    .sequences = tensors_in(sequence),
                    .length = length < 0 ? common_length("scan", tensors_in(sequence)) : length,
                    .is_reversed = options.reverse};
  call.round = [&, own = call.state.size()](const Tensors& x) {
    const auto [next, entry] = round(Unpacker(of_state.holding(std::span(x).first(own))),
                                     Unpacker(of_entry.holding(std::span(x).subspan(own))));
    of_stack = Structure(entry);
    return ir::joined(next_state("scan", of_state, next), tensors_in(entry));
  };
  const ir::LoopResult result = ir::run_users_loop(call);
  return {of_state.holding(result.state), of_stack.holding(result.stacks)};
}

Packed while_loop(const std::function<Tensor(Unpacker)>& condition, const Map& body, Packed state,
                  const WhileOptions& options) {
  if (options.max_steps < 0)
    fail("while_loop: max_steps must not be negative, but is {}", options.max_steps);
  constexpr std::int64_t beyond_any_run = 1LL << 40;
  const Structure structure(state);
  const auto with_condition = [&](const Tensors& x) {
    return ir::joined({checked_predicate("while_loop", condition(Unpacker(structure.holding(x))))},
                      x);
  };
  const auto round = [&](const Tensors& x) {
    const Packed next = body(Unpacker(structure.holding(std::span(x).subspan(1))));
    return with_condition(next_state("while_loop", structure, next));
  };
  Tensors last = ir::run_users_loop({.name = "while_loop",
                                     .round = round,
                                     .state = with_condition(tensors_in(state)),
                                     .length = std::min(options.max_steps, beyond_any_run),
                                     .has_condition = true})
                     .state;
  const Tensor has_ended = logical_not(last[0]);
  const std::string complaint = fmt::format(
      "while_loop: the condition still holds{{sample}} after max_steps = {}", options.max_steps);
  for (Tensor& x : last) x = ir::requiring(x, has_ended, complaint);
  return structure.holding(std::span(last).subspan(1));
}

Packed cond(const Tensor& predicate, const std::function<Packed()>& if_true,
            const std::function<Packed()>& if_false) {
  const Tensor holds = checked_predicate("cond", predicate);
  if (!ir::Value::of(holds).is_traced() && !ir::Trace::is_literal())
    return holds.item<bool>() ? if_true() : if_false();

  // Each branch is a loop of one round or none, which replaces the result so far.
  Packed example;
  const ir::NestedTrace types([&](const Tensors&) { return tensors_in(example = if_true()); }, {});
  const Structure structure(example);
  Tensors results;
  for (const Tensor& x : types.results) results.push_back(ir::constant(0, x.type()));
  for (const bool is_first : {true, false}) {
    const auto round = [&](const Tensors&) {
      const Packed own = is_first ? if_true() : if_false();
      if (Structure(own) != structure)
        fail("cond: the branches give other lengths, names or plain numbers");
      Tensors found = tensors_in(own);
      for (std::size_t i = 0; i < found.size(); ++i) {
        if (found[i].shape() == results[i].shape() && found[i].dtype() == results[i].dtype())
          continue;
        fail("cond: the branches give {} and {} as tensor {}", results[i].type(), found[i].type(),
             i);
      }
      return found;
    };
    const Tensor rounds = (is_first ? holds : logical_not(holds)).to(DType::int64);
    results = ir::run_users_loop({"cond", round, results, {}, 1, rounds}).state;
  }
  return structure.holding(results);
}

}  // namespace glia::detail
