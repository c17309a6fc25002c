#include "compile/plan.hpp"

#include "compile/budget.hpp"
#include "compile/schedule.hpp"
#include "core/arithmetic.hpp"
#include "memory/manager.hpp"
#include "ops/collectives.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

#ifdef GLIA_SANITIZE
constexpr bool reuses_memory = false;
#else
constexpr bool reuses_memory = true;
#endif

/// Prepares the task's kernel, and notes what it means for the plan as a whole.
void adopt(Plan& plan, Task& task, const std::vector<Array>& arrays, int threads) {
  for (const int array : task.writes) {
    if (arrays[array].home != Home::cell) continue;
    plan.cells[arrays[array].index].is_written = true;
    task.spec.writes_cell = true;
  }
  if (task.head().form == Form::host) return;
  if (task.head().communicates) {
    plan.transports.insert(task.spec.head.attributes.as<Collective>().ranks);
  }
  task.spec.threads = threads;
  task.kernel = plan.kernels.emplace_back(plan.backend->prepare(task.spec)).get();
  task.report.threads = task.kernel->parts;
  plan.threads = std::max(plan.threads, task.kernel->parts);
  plan.local_bytes =
      std::max(plan.local_bytes, round_up(task.kernel->local_bytes, memory_alignment));
}

}  // namespace

Plan make_plan(const Trace& trace, const Tensors& arguments, const Tensors& results, int threads) {
  Graph graph = make_graph(trace, arguments, results);
  std::vector<Task> tasks = schedule(make_tasks(graph, fuse(graph)), graph.arrays);

  Plan plan{.device = graph.device,
            .tier = tier_of(graph.device),
            .backend = &backend_for(graph.device),
            .constants = std::move(graph.constants)};
  for (const Trace::CellUse& use : trace.cells)
    plan.cells.push_back({use.cell, use.initial.type()});
  for (const Tensor& result : results) {
    plan.outputs.push_back(result.defined() ? std::optional(result.type()) : std::nullopt);
    if (!result.defined()) continue;
    plan.report.outputs.push_back(result.type());
    plan.report.output_bytes += bytes_of(result.numel(), result.dtype());
  }
  for (Task& task : tasks) adopt(plan, task, graph.arrays, threads);
  plan.report.scratch_bytes = plan.threads * plan.local_bytes;
  plan.budget = memory::Manager::instance().plan_budget(plan.tier);
  if (plan.budget > 0 && !tasks.empty()) {
    fit_to_budget(plan, tasks, graph.arrays);
  } else {
    plan.executable =
        assemble(plain_timeline(tasks, std::move(graph.arrays)),
                 {.threads = plan.threads, .reuses_memory = reuses_memory}, plan.report);
  }
  return plan;
}

}  // namespace glia::ir
