#pragma once

#include <glia/detail/packing.hpp>
#include <glia/tensor.hpp>

#include <functional>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// Loops, branches and maps whose functions are traced and planned once, eager or compiled. States,
// entries and results are tensors, or vectors, pairs, tuples and `TensorMap`s of them. The
// functions may capture tensors and modules, and gradients reach those too.
namespace glia {

struct ScanOptions {
  /// Goes from the last entry to the first. The stacks stay in the order of the entries.
  bool reverse = false;
};

struct WhileOptions {
  /// It is an error if the condition still holds after so many rounds.
  std::int64_t max_steps = 10'000;
};

namespace detail {

/// Takes the tensors of the state and of one entry. Gives the next state, and what is stacked.
using Round = std::function<std::pair<Packed, Packed>(Unpacker state, Unpacker entry)>;
using Map = std::function<Packed(Unpacker arguments)>;

/// A negative `length` stands for that of the sequence.
std::pair<Packed, Packed> scan(const Round& round, Packed state, const Packed& sequence,
                               std::int64_t length, const ScanOptions& options);
Packed while_loop(const std::function<Tensor(Unpacker)>& condition, const Map& body, Packed state,
                  const WhileOptions& options);
Packed cond(const Tensor& predicate, const std::function<Packed()>& if_true,
            const std::function<Packed()>& if_false);
Packed vmap(const Map& function, const Packed& arguments);
std::int64_t checked_rounds(std::int64_t rounds);

template <class... Values>
Packed packed(const Values&... values) {
  Packed all;
  (all.put(values), ...);
  return all;
}

/// A parameter or a buffer is passed as its value.
template <class T>
using Passed = std::conditional_t<std::is_convertible_v<T, Tensor>, Tensor, T>;

template <class State, class Step>
auto scan_as(const Step& step, const State& initial, const Packed& sequence, std::int64_t length,
             const ScanOptions& options) {
  using Result = std::invoke_result_t<Step, State, Unpacker>;
  constexpr bool stacks = !std::is_same_v<Result, State>;
  const auto round = [&](Unpacker state, Unpacker entry) {
    const Result result = step(state.take<State>(), entry);
    if constexpr (stacks) {
      static_assert(std::is_same_v<typename Result::first_type, State>,
                    "scan: the body must return the state, or a pair of that and what to stack");
      return std::pair(packed(result.first), packed(result.second));
    } else {
      return std::pair(packed(result), Packed());
    }
  };
  const auto [last, stacked] = scan(round, packed(initial), sequence, length, options);
  if constexpr (stacks) {
    return Result(Unpacker(last).template take<State>(),
                  Unpacker(stacked).template take<typename Result::second_type>());
  } else {
    return Unpacker(last).template take<State>();
  }
}

}  // namespace detail

/// Calls `body(state, entry)` for each entry along the first axis of `sequence`. The body returns
/// the next state, and `scan` then gives the last. If the body returns a pair of that and something
/// more, `scan` gives a pair too, with all of those stacked along a new first axis.
template <class Body, class State, class Sequence>
requires(!std::is_arithmetic_v<Sequence>) auto scan(const Body& body, const State& initial,
                                                    const Sequence& sequence,
                                                    const ScanOptions& options = {}) {
  using Own = detail::Passed<State>;
  const auto step = [&](Own state, detail::Unpacker entry) {
    return body(std::move(state), entry.take<detail::Passed<Sequence>>());
  };
  return detail::scan_as<Own>(step, initial, detail::packed(sequence), -1, options);
}

/// The same for so many calls of `body(state)`.
template <class Body, class State, std::integral Count>
auto scan(const Body& body, const State& initial, Count rounds) {
  using Own = detail::Passed<State>;
  const auto step = [&](Own state, detail::Unpacker /*none*/) { return body(std::move(state)); };
  return detail::scan_as<Own>(step, initial, {}, detail::checked_rounds(rounds), {});
}

/// Replaces the state by `body(state)` while `condition(state)`, which is one bool, holds.
template <class Condition, class Body, class State>
auto while_loop(const Condition& condition, const Body& body, const State& initial,
                const WhileOptions& options = {}) {
  using Own = detail::Passed<State>;
  const detail::Packed last = detail::while_loop(
      [&](detail::Unpacker state) -> Tensor { return condition(state.take<Own>()); },
      [&](detail::Unpacker state) { return detail::packed<Own>(body(state.take<Own>())); },
      detail::packed(initial), options);
  return detail::Unpacker(last).take<Own>();
}

/// `if_true()` if the one bool `predicate` holds, and else `if_false()`. The other is not run, and
/// takes no part in gradients. Both must give the same types.
template <class IfTrue, class IfFalse>
auto cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false) {
  using Result = detail::Passed<std::decay_t<std::invoke_result_t<IfTrue>>>;
  const detail::Packed result = detail::cond(
      predicate, [&] { return detail::packed<Result>(if_true()); },
      [&] { return detail::packed<Result>(if_false()); });
  return detail::Unpacker(result).take<Result>();
}

/// Turns a function of one sample into one of many. Its arguments and results gain a first axis of
/// samples, and what it captures is the same for all.
template <class Function>
auto vmap(Function function) {
  return [function = std::move(function)]<
             class... Arguments,
             class Result =
                 std::decay_t<std::invoke_result_t<const Function&, detail::Passed<Arguments>...>>>(
             const Arguments&... arguments)
      ->Result {
    using All = std::tuple<detail::Passed<Arguments>...>;
    const auto for_one = [&](detail::Unpacker sample) {
      return detail::packed(std::apply(function, sample.take<All>()));
    };
    const detail::Packed results = detail::vmap(for_one, detail::packed(arguments...));
    return detail::Unpacker(results).template take<Result>();
  };
}

}  // namespace glia

#pragma GCC visibility pop
