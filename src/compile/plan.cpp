#include "compile/plan.hpp"

#include "compile/arena.hpp"
#include "compile/barriers.hpp"
#include "compile/schedule.hpp"
#include "core/arithmetic.hpp"
#include "ops/collectives.hpp"

#include <algorithm>
#include <deque>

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
    finish_transfers(under_way_.size());
    plan_.kernels = std::move(kernels);
    plan_.report.arena_bytes = arena_.size();
  }

 private:
  static std::vector<int> operands_of(const Task& task) {
    std::vector<int> operands = task.reads;
    operands.insert(operands.end(), task.writes.begin(), task.writes.end());
    return operands;
  }

  /// A task that has begun, and the memory that it holds.
  struct Running {
    const Task* task;
    Launch launch;
    std::vector<Touch> touches;
    std::int64_t shared;
    std::int64_t shared_bytes;
  };

  void add(Task& task, const Kernel* kernel) {
    finish_transfers(transfers_before(task));
    for (const int array : task.writes) {
      const Array& written = arrays_[array];
      if (written.home == Home::arena) offsets_[array] = arena_.take(written.bytes);
      if (written.home == Home::cell) plan_.cells[written.index].is_written = true;
    }
    const std::int64_t shared_bytes = kernel != nullptr ? kernel->shared_bytes : 0;
    const std::int64_t shared = arena_.take(shared_bytes);
    Running running{
        &task, {kernel, 0, plan_.places.size()}, touches_of(task), shared, shared_bytes};
    if (shared_bytes > 0) running.touches.push_back({shared, shared + shared_bytes, true});
    plan_.places.push_back({Home::arena, static_cast<std::size_t>(shared)});
    for (const int array : operands_of(task)) {
      const auto& [home, index, bytes, producer] = arrays_[array];
      plan_.places.push_back({home, home == Home::arena ? offsets_[array] : index});
    }

    launch_phase(running);
    plan_.report.kernels.push_back(std::move(task.report));
    if (task.head().communicates) {
      plan_.transports.insert(task.spec.head.attributes.as<Collective>().ranks);
      under_way_.push_back(std::move(running));
      return;
    }
    finish(running);
    if (kernel == nullptr) plan_.host_calls.push_back(std::move(task.spec.head));
  }

  void launch_phase(Running& running) {
    barriers_.place(plan_.launches.emplace_back(running.launch), running.touches);
    ++running.launch.phase;
  }

  void finish(Running& running) {
    const Kernel* kernel = running.launch.kernel;
    while (kernel != nullptr && running.launch.phase < kernel->phases) launch_phase(running);
    arena_.give_back(running.shared, running.shared_bytes);
    for (const int array : operands_of(*running.task)) {
      if (--uses_left_[array] == 0 && arrays_[array].home == Home::arena) {
        arena_.give_back(offsets_[array], arrays_[array].bytes);
      }
    }
  }

  /// How many of the transfers under way must end before the task begins. All must before a cell
  /// changes, since any may fail.
  std::size_t transfers_before(const Task& task) const {
    constexpr std::size_t most_under_way = 8;  // Each holds on to its input.
    const auto is_cell = [&](int array) { return arrays_[array].home == Home::cell; };
    std::size_t count = under_way_.size();
    if (task.head().form == Form::host || std::ranges::any_of(task.writes, is_cell)) return count;
    const std::size_t least = task.head().communicates && count == most_under_way ? 1 : 0;
    while (count > least &&
           std::ranges::count(task.reads, under_way_[count - 1].task->writes[0]) == 0) {
      --count;
    }
    return count;
  }

  void finish_transfers(std::size_t count) {
    for (; count > 0; --count) {
      finish(under_way_.front());
      under_way_.pop_front();
      plan_.report.kernels.push_back({.name = "wait"});
    }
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
  std::deque<Running> under_way_;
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
