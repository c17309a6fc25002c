#include "compile/plan.hpp"

#include "compile/arena.hpp"
#include "compile/barriers.hpp"
#include "compile/schedule.hpp"
#include "core/arithmetic.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

#ifdef GLIA_SANITIZE
constexpr bool reuses_memory = false;
#else
constexpr bool reuses_memory = true;
#endif

/// Turns ordered tasks into launches, and gives each array its offset for as long as it is needed.
class Assembler {
 public:
  Assembler(Plan& plan, const std::vector<Array>& arrays)
      : plan_(plan),
        arrays_(arrays),
        offsets_(arrays.size()),
        uses_left_(arrays.size()),
        barriers_(plan.threads) {}

  void add(std::vector<Task> tasks, std::vector<std::unique_ptr<Kernel>> kernels) {
    for (const Task& task : tasks) {
      for (const int array : operands_of(task)) ++uses_left_[array];
    }
    for (std::size_t i = 0; i < tasks.size(); ++i) add(tasks[i], kernels[i].get());
    plan_.kernels = std::move(kernels);
    plan_.report.arena_bytes = arena_.size();
  }

 private:
  static std::vector<int> operands_of(const Task& task) {
    std::vector<int> operands = task.reads;
    operands.insert(operands.end(), task.writes.begin(), task.writes.end());
    return operands;
  }

  void add(Task& task, const Kernel* kernel) {
    for (const int array : task.writes) {
      const Array& written = arrays_[array];
      if (written.home == Home::arena) offsets_[array] = arena_.take(written.bytes);
      if (written.home == Home::cell) plan_.cells[written.index].is_written = true;
    }
    const std::int64_t shared_bytes = kernel != nullptr ? kernel->shared_bytes : 0;
    const std::int64_t shared = arena_.take(shared_bytes);
    std::vector<Touch> touches = touches_of(task);
    if (shared_bytes > 0) touches.push_back({shared, shared + shared_bytes, true});
    for (int phase = 0; phase < (kernel != nullptr ? kernel->phases : 1); ++phase) {
      barriers_.place(plan_.launches.emplace_back(Launch{kernel, phase, plan_.places.size()}),
                      touches);
    }

    plan_.places.push_back({Home::arena, static_cast<std::size_t>(shared)});
    arena_.give_back(shared, shared_bytes);
    for (const int array : operands_of(task)) {
      const auto& [home, index, bytes, producer] = arrays_[array];
      plan_.places.push_back({home, home == Home::arena ? offsets_[array] : index});
      if (--uses_left_[array] == 0 && home == Home::arena) arena_.give_back(offsets_[array], bytes);
    }
    if (kernel == nullptr) plan_.host_calls.push_back(std::move(task.spec.head));
    plan_.report.kernels.push_back(std::move(task.report));
  }

  /// The arena has the offsets from 0 on. Below lie the record of faults, the cells and the
  /// outputs.
  std::vector<Touch> touches_of(const Task& task) const {
    std::vector<Touch> touches;
    const auto touch_below = [&](std::size_t place, bool writes) {
      const auto end = -static_cast<std::int64_t>(place);
      touches.push_back({end - 1, end, writes});
    };
    if (task.head().may_fail) touch_below(0, true);
    const std::vector<int> operands = operands_of(task);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto& [home, index, bytes, producer] = arrays_[operands[i]];
      const std::int64_t offset = offsets_[operands[i]];
      const bool writes = i >= task.reads.size();
      if (home == Home::arena && bytes > 0) touches.push_back({offset, offset + bytes, writes});
      if (home == Home::output) touch_below(1 + plan_.cells.size() + index, writes);
      if (home == Home::cell) touch_below(1 + index, writes);
      if (home == Home::cell && writes) touch_below(0, false);
    }
    return touches;
  }

  Plan& plan_;
  const std::vector<Array>& arrays_;
  std::vector<std::int64_t> offsets_;
  std::vector<int> uses_left_;
  Arena arena_{reuses_memory};
  Barriers barriers_;
};

}  // namespace

Plan make_plan(const Trace& trace, const Tensors& arguments, const Tensors& results, int threads) {
  Graph graph = make_graph(trace, arguments, results);
  std::vector<Task> tasks = schedule(make_tasks(graph, fuse(graph)), graph.arrays);

  Plan plan{.backend = &backend_for(Device::cpu()), .constants = std::move(graph.constants)};
  for (const Trace::CellUse& use : trace.cells)
    plan.cells.push_back({use.cell, use.initial.type()});
  for (const Tensor& result : results) {
    plan.outputs.push_back(result.defined() ? std::optional(result.type()) : std::nullopt);
    if (!result.defined()) continue;
    plan.report.outputs.push_back(result.type());
    plan.report.output_bytes += bytes_of(result.numel(), result.dtype());
  }
  std::vector<std::unique_ptr<Kernel>> kernels(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].head().form == Form::host) continue;
    tasks[i].spec.threads = threads;
    kernels[i] = plan.backend->prepare(tasks[i].spec);
    tasks[i].report.threads = kernels[i]->parts;
    plan.threads = std::max(plan.threads, kernels[i]->parts);
    plan.local_bytes =
        std::max(plan.local_bytes, round_up(kernels[i]->local_bytes, memory_alignment));
  }
  plan.report.scratch_bytes = plan.threads * plan.local_bytes;
  Assembler(plan, graph.arrays).add(std::move(tasks), std::move(kernels));
  return plan;
}

}  // namespace glia::ir
