#include "compile/plan.hpp"

#include "compile/budget.hpp"
#include "compile/packed_weights.hpp"
#include "compile/recognize.hpp"
#include "compile/schedule.hpp"
#include "core/arithmetic.hpp"
#include "ir/loop.hpp"
#include "memory/manager.hpp"
#include "ops/collectives.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace glia::ir {
namespace {

#ifdef GLIA_SANITIZE
constexpr bool reuses_memory = false;
#else
constexpr bool reuses_memory = true;
#endif

/// The tasks whose kernels are prepared, by the hash of their specs.
using Prepared = std::unordered_map<std::size_t, std::vector<const Task*>>;

std::size_t hash_of(const Task& task) {
  std::size_t hash = std::hash<std::string>()(task.report.name) + task.report.bytes;
  for (const auto* operands : {&task.spec.head.inputs, &task.spec.program.loads}) {
    for (const Access& operand : *operands) hash = hash * 1000003 + operand.layout.offset;
  }
  return hash;
}

/// An unrolled loop has thousands of tasks, and few that differ in more than their arrays.
const Kernel* kernel_of(Plan& plan, const Task& task, Prepared& prepared) {
  if (!task.head().has_effects()) {
    std::vector<const Task*>& alike = prepared[hash_of(task)];
    for (const Task* other : alike) {
      if (other->spec == task.spec) return other->kernel;
    }
    constexpr std::size_t longest_search = 16;  // Keeps planning linear.
    if (alike.size() < longest_search) alike.push_back(&task);
  }
  return plan.kernels.emplace_back(plan.backend->prepare(task.spec)).get();
}

/// An estimate of the memory that the plan's tables and kernels take.
std::int64_t bytes_to_describe(const std::vector<Task>& tasks) {
  std::unordered_set<const Kernel*> kernels;
  std::size_t bytes = 0;
  for (const Task& task : tasks) {
    const std::size_t operands = task.reads.size() + task.writes.size() + 1;
    bytes += sizeof(Launch) + sizeof(KernelReport) + task.report.name.size() +
             operands * (sizeof(Stage::Place) + sizeof(std::byte*));
    if (kernels.insert(task.kernel).second) bytes += operands * 2 * sizeof(Layout);
  }
  return static_cast<std::int64_t>(bytes);
}

/// Prepares the task's kernel, and notes what it means for the plan as a whole.
void adopt(Plan& plan, Task& task, const std::vector<Array>& arrays, int threads,
           Prepared& prepared) {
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
  task.kernel = kernel_of(plan, task, prepared);
  task.report.threads = std::min(task.kernel->parts, threads);
  plan.threads = std::max(plan.threads, task.report.threads);
  plan.local_bytes =
      std::max(plan.local_bytes, round_up(task.kernel->local_bytes, memory_alignment));
}

}  // namespace

Plan make_plan(const Trace& trace, const Tensors& arguments, const Tensors& results, int threads,
               std::optional<BodyOfLoop> body) {
  Graph graph = make_graph(trace, arguments, results);
  if (body)
    std::tie(graph.device, graph.first_invariant) = std::pair(body->device, body->first_invariant);
  recognize(graph);
  Plan plan{
      .device = graph.device, .tier = tier_of(graph.device), .backend = &backend_for(graph.device)};
  plan.budget = body ? 0 : memory::Manager::instance().plan_budget(plan.tier);
  std::vector<Task> tasks = make_tasks(graph, fuse(graph));
  if (plan.budget == 0) plan.packed = pack_weights(tasks, graph, trace, *plan.backend, threads);
  tasks = schedule(std::move(tasks), graph.arrays);
  plan.constants = std::move(graph.constants);
  for (const Trace::CellUse& use : trace.cells)
    plan.cells.push_back({use.cell, use.initial.type()});
  for (const Tensor& result : results) {
    plan.outputs.push_back(result.defined() ? std::optional(result.type()) : std::nullopt);
    if (!result.defined()) continue;
    plan.report.outputs.push_back(result.type());
    plan.report.output_bytes += bytes_of(result.numel(), result.dtype());
  }
  Prepared prepared;
  for (Task& task : tasks) adopt(plan, task, graph.arrays, threads, prepared);
  plan.is_self_contained = plan.tier == memory::Tier::host && plan.transports.empty() &&
                           std::ranges::none_of(tasks, [](const Task& task) {
                             const Operation& head = task.spec.head;
                             return calls_user(head.op, head.attributes);
                           });
  plan.report.scratch_bytes = plan.threads * plan.local_bytes;
  plan.report.plan_bytes = bytes_to_describe(tasks);
  plan.entry = memory::Manager::instance().enter_plan(plan.report.plan_bytes);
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
