#include "compile/assemble.hpp"

#include "compile/barriers.hpp"
#include "memory/arena.hpp"

#include <algorithm>
#include <deque>
#include <map>

namespace glia::ir {
namespace {

std::vector<int> operands_of(const Action& action) {
  std::vector<int> operands = action.reads;
  operands.insert(operands.end(), action.writes.begin(), action.writes.end());
  return operands;
}

class Assembler {
 public:
  Assembler(const Timeline& timeline, const AssemblyOptions& options, PlanReport& report)
      : timeline_(timeline),
        arrays_(timeline.arrays),
        options_(options),
        report_(report),
        offsets_(arrays_.size()),
        uses_left_(arrays_.size()),
        arena_(options.reuses_memory),
        barriers_(options.threads) {}

  Executable run() {
    for (const Action& action : timeline_.actions) {
      for (const int array : operands_of(action)) ++uses_left_[array];
    }
    report_.kernels.clear();
    executable_.stages.emplace_back();
    for (const Action& action : timeline_.actions) action.task ? add(action) : add_move(action);
    finish_transfers(under_way_.size());
    report_.arena_bytes = arena_.size();
    report_.spill_bytes = timeline_.spill_bytes;
    return std::move(executable_);
  }

 private:
  /// A task that has begun, and the memory that it holds.
  struct Running {
    const Action* action;
    Launch launch;
    std::vector<Touch> touches;
    std::int64_t shared;
    std::int64_t shared_bytes;
  };
  using HolderKey = std::pair<Home, std::size_t>;

  Stage& stage() { return executable_.stages.back(); }
  HolderKey key_of(int array) const { return {arrays_[array].home, arrays_[array].index}; }

  void begin_stage() {
    finish_transfers(under_way_.size());
    executable_.stages.push_back({.first_launch = executable_.launches.size()});
    holders_.clear();
    barriers_ = Barriers(options_.threads);
  }

  void add_move(const Action& action) {
    if (stage().launches > 0) begin_stage();
    take_room(action);
    const int array = operands_of(action)[0];
    stage().moves.push_back({offsets_[array], action.spilled_at, arrays_[array].bytes,
                             /*spills=*/action.writes.empty()});
    release(action);
  }

  void add(const Action& action) {
    const Task& task = *action.task;
    if (stage().launches > 0 && bytes_pinned_with(action) > options_.stage_bytes) begin_stage();
    finish_transfers(transfers_before(action));
    take_room(action);
    const std::int64_t shared_bytes = task.kernel != nullptr ? task.kernel->shared_bytes : 0;
    const std::int64_t shared = arena_.take(shared_bytes);
    Running running{
        &action, {task.kernel, 0, stage().places.size()}, touches_of(action), shared, shared_bytes};
    if (shared_bytes > 0) running.touches.push_back({shared, shared + shared_bytes, true});
    task.kernel != nullptr ? bind(action, shared) : bind_host_call(action);
    launch_phase(running);
    KernelReport& kernel = report_.kernels.emplace_back(task.report);
    if (action.is_repeat)
      std::tie(kernel.name, kernel.flops) = std::pair(kernel.name + " again", 0);
    if (task.head().communicates) return under_way_.push_back(std::move(running));
    finish(running);
    if (task.kernel == nullptr) begin_stage();
  }

  void take_room(const Action& action) {
    for (const int array : action.writes) {
      if (arrays_[array].home == Home::arena) offsets_[array] = arena_.take(arrays_[array].bytes);
    }
  }

  void release(const Action& action) {
    for (const int array : operands_of(action)) {
      if (--uses_left_[array] == 0 && arrays_[array].home == Home::arena) {
        arena_.give_back(offsets_[array], arrays_[array].bytes);
      }
    }
  }

  std::int64_t bytes_pinned_with(const Action& action) {
    std::int64_t bytes = stage().pinned_bytes;
    for (const int array : operands_of(action)) {
      if (arrays_[array].home == Home::arena || holders_.contains(key_of(array))) continue;
      bytes += arrays_[array].bytes;
    }
    return bytes;
  }

  void bind(const Action& action, std::int64_t shared) {
    const auto add_place = [&](int array, bool writes) {
      const auto& [home, index, bytes, producer] = arrays_[array];
      if (home == Home::arena) return stage().places.push_back({0, offsets_[array]});
      const auto [known, is_new] = holders_.try_emplace(key_of(array), stage().holders.size());
      if (is_new) {
        stage().holders.push_back({{home, index}, Use::read});
        stage().pinned_bytes += bytes;
      }
      // A cell keeps its old contents if a kernel before this one fails.
      if (writes)
        stage().holders[known->second].use = home == Home::cell ? Use::update : Use::write;
      stage().places.push_back({known->second + 1, 0});
    };
    stage().places.push_back({0, shared});
    for (const int array : action.reads) add_place(array, false);
    for (const int array : action.writes) add_place(array, true);
  }

  void bind_host_call(const Action& action) {
    HostStep& step = stage().host_call.emplace(HostStep{action.task->spec.head});
    for (const int array : operands_of(action)) {
      const auto& [home, index, bytes, producer] = arrays_[array];
      step.operands.push_back({home, home == Home::arena ? offsets_[array] : index});
    }
  }

  void launch_phase(Running& running) {
    barriers_.place(executable_.launches.emplace_back(running.launch), running.touches);
    if (running.launch.kernel != nullptr) ++stage().launches;
    ++running.launch.phase;
  }

  void finish(Running& running) {
    const Kernel* kernel = running.launch.kernel;
    while (kernel != nullptr && running.launch.phase < kernel->phases) launch_phase(running);
    arena_.give_back(running.shared, running.shared_bytes);
    release(*running.action);
  }

  /// How many of the transfers under way must end before the task begins. All must before a cell
  /// changes, since any may fail.
  std::size_t transfers_before(const Action& action) const {
    constexpr std::size_t most_under_way = 8;  // Each holds on to its input.
    const Primitive& head = action.task->head();
    const auto is_cell = [&](int array) { return arrays_[array].home == Home::cell; };
    std::size_t count = under_way_.size();
    if (head.form == Form::host || std::ranges::any_of(action.writes, is_cell)) return count;
    const std::size_t least = head.communicates && count == most_under_way ? 1 : 0;
    while (count > least &&
           std::ranges::count(action.reads, under_way_[count - 1].action->writes[0]) == 0) {
      --count;
    }
    return count;
  }

  void finish_transfers(std::size_t count) {
    for (; count > 0; --count) {
      finish(under_way_.front());
      under_way_.pop_front();
      report_.kernels.push_back({.name = "wait"});
    }
  }

  /// The arena has the offsets from 0 on. Below lies the record of faults, and then cells and
  /// outputs in turn.
  std::vector<Touch> touches_of(const Action& action) const {
    std::vector<Touch> touches;
    const auto touch_below = [&](std::size_t place, bool writes) {
      const auto end = -static_cast<std::int64_t>(place);
      touches.push_back({end - 1, end, writes});
    };
    const Kernel* kernel = action.task->kernel;
    const bool has_cuts =
        kernel != nullptr && kernel->parts > 1 && kernel->parts <= options_.threads;
    if (action.task->head().may_fail) touch_below(0, true);
    const std::vector<int> operands = operands_of(action);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto& [home, index, bytes, producer] = arrays_[operands[i]];
      const std::int64_t offset = offsets_[operands[i]];
      const bool writes = i >= action.reads.size();
      if (home == Home::arena && bytes > 0) {
        touches.push_back({offset, offset + bytes, writes});
        if (has_cuts) touches.back().cuts = kernel->cuts(i);
      }
      if (home == Home::cell) touch_below(1 + 2 * index, writes);
      if (home == Home::output) touch_below(2 + 2 * index, writes);
      if (home == Home::cell && writes) touch_below(0, false);
    }
    return touches;
  }

  const Timeline& timeline_;
  const std::vector<Array>& arrays_;
  const AssemblyOptions& options_;
  PlanReport& report_;
  Executable executable_;
  std::vector<std::int64_t> offsets_;
  std::vector<int> uses_left_;
  Arena arena_;
  Barriers barriers_;
  std::deque<Running> under_way_;
  /// Positions among those of the last stage.
  std::map<HolderKey, std::size_t> holders_;
};

}  // namespace

Executable assemble(const Timeline& timeline, const AssemblyOptions& options, PlanReport& report) {
  return Assembler(timeline, options, report).run();
}

}  // namespace glia::ir
