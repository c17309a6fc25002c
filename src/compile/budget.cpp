#include "compile/budget.hpp"

#include "core/fail.hpp"
#include "memory/manager.hpp"

#include <algorithm>
#include <memory_resource>
#include <set>

namespace glia::ir {
namespace {

/// The memory that some tasks touch.
class Footprint {
 public:
  explicit Footprint(const std::vector<Array>& arrays) : arrays_(arrays) {}

  Footprint& add(const Task& task) {
    if (task.kernel != nullptr) in_arena += task.kernel->shared_bytes;
    for (const auto* operands : {&task.reads, &task.writes}) {
      for (const int array : *operands) {
        const auto& [home, index, bytes, producer] = arrays_[array];
        const bool is_inside = home == Home::arena;
        if (seen_.emplace(home, is_inside ? array : index).second) {
          (is_inside ? in_arena : outside) += bytes;
        }
      }
    }
    return *this;
  }

  std::int64_t in_arena = 0;
  std::int64_t outside = 0;

 private:
  const std::vector<Array>& arrays_;
  std::pmr::monotonic_buffer_resource entries_;
  std::pmr::set<std::pair<Home, std::size_t>> seen_{&entries_};
};

/// A plan's tables cannot be spilled, so they take their room from the arena, but never all of it.
std::int64_t tables_in_budget(const Plan& plan) {
  return plan.tier == memory::Tier::host ? std::min(plan.report.plan_bytes, plan.budget / 4) : 0;
}

class Fitter {
 public:
  Fitter(Plan& plan, const std::vector<Task>& tasks, const std::vector<Array>& arrays)
      : plan_(plan),
        tasks_(tasks),
        arrays_(arrays),
        room_(plan.budget - plan.report.scratch_bytes - tables_in_budget(plan)) {}

  void run() {
    Footprint all(arrays_);
    std::int64_t widest = 0;
    for (const Task& task : tasks_) {
      all.add(task);
      widest = std::max(widest, Footprint(arrays_).add(task).outside);
    }
    if (fits(room_ - all.outside, INT64_MAX, true)) {
      plan_.claim = plan_.report.arena_bytes + plan_.report.scratch_bytes + all.outside;
      return;
    }
    plan_.swaps_cells = true;
    plan_.claim = plan_.budget;
    // Short stages leave most of the room to the cells that were used last.
    const std::int64_t stage = std::max(widest, room_ / 8);
    if (fits((room_ - stage) / 2, stage, true) || fits(room_ - widest, widest, true) ||
        fits(room_ - widest, widest, false)) {
      return;
    }
    refuse(widest);
  }

 private:
  std::int64_t try_out(const Timeline& timeline, std::int64_t stage_bytes) {
    plan_.executable = assemble(timeline, {plan_.threads, stage_bytes}, plan_.report);
    return plan_.report.arena_bytes;
  }

  /// Gaps make an arena larger than what it holds, so the limit is lowered until they fit too.
  bool fits(std::int64_t arena_bytes, std::int64_t stage_bytes, bool may_recompute) {
    if (arena_bytes < 0) return false;
    if (try_out(plain_timeline(tasks_, arrays_), stage_bytes) <= arena_bytes) return true;
    for (const int percent : {100, 95, 90, 85, 80, 70, 60, 50, 30, 0}) {
      const Timeline timeline =
          rematerialize(tasks_, arrays_, arena_bytes / 100 * percent, may_recompute);
      if (try_out(timeline, stage_bytes) <= arena_bytes) return true;
    }
    return false;
  }

  [[noreturn]] void refuse(std::int64_t widest) {
    const auto bytes_of_task = [&](const Task& task) {
      Footprint footprint(arrays_);
      footprint.add(task);
      return footprint.in_arena + footprint.outside;
    };
    const Task& largest = *std::ranges::max_element(tasks_, {}, bytes_of_task);
    const std::int64_t least = try_out(rematerialize(tasks_, arrays_, 0, false), widest) + widest;
    const memory::Options budgets = memory::options();
    fail(
        "the {} budget of {} bytes is too small: it leaves {} to a compiled function that needs "
        "{} at once. Its largest kernel, {} of {}, works on {} bytes",
        memory::name_of(plan_.tier),
        plan_.tier == memory::Tier::host ? budgets.host_budget : budgets.device_budget,
        plan_.budget, least + plan_.budget - room_, largest.report.name, largest.report.shape,
        bytes_of_task(largest));
  }

  Plan& plan_;
  const std::vector<Task>& tasks_;
  const std::vector<Array>& arrays_;
  const std::int64_t room_;
};

}  // namespace

void fit_to_budget(Plan& plan, const std::vector<Task>& tasks, const std::vector<Array>& arrays) {
  Fitter(plan, tasks, arrays).run();
}

}  // namespace glia::ir
