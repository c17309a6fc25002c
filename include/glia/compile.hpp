#pragma once

#include <glia/detail/packing.hpp>
#include <glia/tensor.hpp>

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

struct KernelReport {
  /// The fused operations, such as "matmul+add+relu".
  std::string name;
  Shape shape;
  double flops = 0;
  /// Operands read and written, each counted once.
  std::int64_t bytes = 0;
  /// The median time; 0 unless the report comes from `profile`.
  double seconds = 0;
  /// The threads that share its work.
  int threads = 1;
};

/// What a compiled function does for one set of argument types.
struct PlanReport {
  std::vector<KernelReport> kernels;
  std::vector<TensorType> outputs;
  /// Memory for all intermediate values. Arguments, outputs and cells lie outside it.
  std::int64_t arena_bytes = 0;
  /// The working memory of all threads together.
  std::int64_t scratch_bytes = 0;
  std::int64_t output_bytes = 0;
  /// The room on disk for intermediate values that a memory budget keeps out of the arena.
  std::int64_t spill_bytes = 0;
  /// The host memory of the plan's own kernels and tables, which also counts against a budget.
  std::int64_t plan_bytes = 0;

  double flops() const;
};

/// A table with a row per kernel.
std::ostream& operator<<(std::ostream& out, const PlanReport& report);

/// A tensor that has a type and no elements, to pass to `Compiled::build`.
Tensor placeholder(const TensorType& type);

/// Whether this thread is tracing a function for `compile`.
bool is_tracing();

namespace detail {

class PlanCache;
struct Internals;
/// Unpacks the arguments, calls the user's function and packs its result.
using PackedFunction = std::function<void(Unpacker arguments, Packed& result)>;
std::shared_ptr<PlanCache> make_plan_cache(PackedFunction function);

/// One call of a compiled function. It borrows its lists, so that a replay allocates nothing.
class Call {
 public:
  explicit Call(PlanCache* cache);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Packed& arguments();
  Unpacker run();
  PlanReport build();
  PlanReport profile(int repeats);

  struct Lists;

 private:
  PlanCache& cache_;
  Lists& lists_;
};

}  // namespace detail

template <class Signature>
class Compiled;

/// A function that is traced once for each set of argument types, and then replayed.
///
/// Arguments and results are tensors, `TensorMap`s, and vectors, pairs and tuples of them. A plain
/// number, bool or enum is part of the trace: each value gets a plan. Cells, flags and wrapped
/// memory are read on every call; all else that the function captures is frozen. Gradients flow
/// through a call to its arguments and its parameters, unless the function is a training step.
template <class Result, class... Arguments>
class Compiled<Result(Arguments...)> {
 public:
  Compiled() = default;
  explicit Compiled(std::function<Result(Arguments...)> function)
      : cache_(detail::make_plan_cache(
            [function = std::move(function)](detail::Unpacker packed, detail::Packed& result) {
              auto arguments = packed.take<std::tuple<std::decay_t<Arguments>...>>();
              if constexpr (std::is_void_v<Result>) {
                std::apply(function, std::move(arguments));
              } else {
                result.put(std::apply(function, std::move(arguments)));
              }
            })) {}

  Result operator()(const std::decay_t<Arguments>&... arguments) const {
    detail::Call call(cache_.get());
    (call.arguments().put(arguments), ...);
    [[maybe_unused]] detail::Unpacker result = call.run();
    if constexpr (!std::is_void_v<Result>) return result.take<Result>();
  }

  /// Traces and plans for such arguments, which may be placeholders, and runs nothing.
  PlanReport build(const std::decay_t<Arguments>&... arguments) const {
    detail::Call call(cache_.get());
    (call.arguments().put(arguments), ...);
    return call.build();
  }

  /// Calls the function `repeats` times, assignments included, and times each kernel.
  PlanReport profile(int repeats, const std::decay_t<Arguments>&... arguments) const {
    detail::Call call(cache_.get());
    (call.arguments().put(arguments), ...);
    return call.profile(repeats);
  }

 private:
  friend struct detail::Internals;
  std::shared_ptr<detail::PlanCache> cache_;
};

template <class Signature>
Compiled(std::function<Signature>) -> Compiled<Signature>;

/// Compiles a function or lambda whose parameter types are spelled out.
template <class Function>
requires requires(Function function) { std::function(function); }
auto compile(Function function) { return Compiled(std::function(std::move(function))); }

}  // namespace glia

#pragma GCC visibility pop
