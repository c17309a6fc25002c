#include "compile/schedule.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace glia::ir {
namespace {

class Scheduler {
 public:
  Scheduler(std::vector<Task> tasks, std::vector<Array>& arrays)
      : tasks_(std::move(tasks)),
        arrays_(arrays),
        followers_(tasks_.size()),
        missing_(tasks_.size()) {
    link();
    hasten_transfers();
    for (Task& task : tasks_) {
      for (std::size_t i = 0; i < task.writes.size(); ++i) {
        if (arrays_[task.writes[i]].home == Home::cell && !overwrite_in_place(task, i))
          divert(task, i);
      }
      count_pending(task, 1);
    }
  }

  std::vector<Task> run() {
    std::vector<Task> ordered;
    ordered.reserve(tasks_.size());
    std::set<std::pair<int, int>> ready;
    for (int i = 0; i < std::ssize(tasks_); ++i) {
      if (missing_[i] == 0) ready.emplace(tasks_[i].position, i);
    }
    while (!ready.empty()) {
      auto next = tasks_[ready.begin()->second].is_repeat
                      ? ready.begin()
                      : std::find_if(ready.begin(), ready.end(), [&](auto entry) {
                          return !tasks_[entry.second].is_repeat &&
                                 first_early_write(tasks_[entry.second]) < 0;
                        });
      if (next == ready.end()) next = ready.begin();
      const int chosen = ready.extract(next).value().second;
      Task& task = tasks_[chosen];
      for (int early = 0; (early = first_early_write(task)) >= 0;) divert(task, early);
      count_pending(task, -1);
      ordered.push_back(std::move(task));
      for (const int follower : followers_[chosen]) {
        if (--missing_[follower] == 0) ready.emplace(tasks_[follower].position, follower);
      }
    }
    std::move(copies_.begin(), copies_.end(), std::back_inserter(ordered));
    return ordered;
  }

 private:
  void link() {
    std::vector<int> writers(arrays_.size(), -1);
    int last_effect = -1;
    for (int i = 0; i < std::ssize(tasks_); ++i) {
      const auto follow = [&](int earlier) {
        if (earlier < 0) return;
        followers_[earlier].push_back(i);
        ++missing_[i];
      };
      for (const int array : tasks_[i].reads) follow(writers[array]);
      for (const int array : tasks_[i].writes) writers[array] = i;
      if (tasks_[i].head().has_effects()) follow(std::exchange(last_effect, i));
    }
    // A task is as urgent as any that needs it. So an optimizer's rate is ready early, and each
    // weight is updated while the operands of its gradient are still in the cache.
    for (std::size_t i = tasks_.size(); i-- > 0;) {
      for (const int follower : followers_[i]) {
        tasks_[i].position = std::min(tasks_[i].position, tasks_[follower].position);
      }
    }
  }

  /// A transfer starts as soon as it can, to go on beside the work that remains. So does light work
  /// that only transfers need.
  void hasten_transfers() {
    constexpr int at_once = -1;
    const auto is_hastened = [&](int task) { return tasks_[task].position == at_once; };
    for (std::size_t i = tasks_.size(); i-- > 0;) {
      const Primitive& head = tasks_[i].head();
      const bool feeds_transfers = head.form != Form::product && head.form != Form::host &&
                                   !followers_[i].empty() &&
                                   std::ranges::all_of(followers_[i], is_hastened);
      if (head.communicates || feeds_transfers) tasks_[i].position = at_once;
    }
  }

  bool is_old_contents(int array) const {
    return arrays_[array].home == Home::cell && arrays_[array].producer < 0;
  }

  /// Whether a task can write a cell itself: if it reads it, then only the element that it
  /// replaces.
  bool overwrite_in_place(Task& task, std::size_t write) const {
    if (task.head().may_fail) return false;
    const Operation& head = task.spec.head;
    Program& program = task.spec.program;
    for (std::size_t i = 0; i < task.reads.size(); ++i) {
      const int array = task.reads[i];
      if (!is_old_contents(array) || arrays_[array].index != arrays_[task.writes[write]].index)
        continue;
      if (i == 0 && task.head().works_in_place && head.inputs[0].layout.offset == 0) continue;
      if (i < head.inputs.size() || write < head.outputs.size()) return false;
      const int load = static_cast<int>(i - head.inputs.size());
      Program::Store& store = program.stores[write - head.outputs.size()];
      if (program.loads[load] != store.access) return false;
      store.overwrites = load;
    }
    return true;
  }

  void count_pending(const Task& task, int change) {
    if (task.head().may_fail && !task.is_repeat) pending_failures_ += change;
    for (const int array : task.reads) {
      if (is_old_contents(array)) pending_reads_[arrays_[array].index] += change;
    }
  }

  /// The first write to a cell that must not happen yet, or -1.
  int first_early_write(const Task& task) {
    for (int i = 0; i < std::ssize(task.writes); ++i) {
      const Array& written = arrays_[task.writes[i]];
      if (written.home != Home::cell) continue;
      const auto own_reads = std::count_if(task.reads.begin(), task.reads.end(), [&](int array) {
        return is_old_contents(array) && arrays_[array].index == written.index;
      });
      if (pending_failures_ > 0 || pending_reads_[written.index] > own_reads) return i;
    }
    return -1;
  }

  void divert(const Task& task, std::size_t write) {
    const std::vector<Access>& outputs = task.spec.head.outputs;
    const DType dtype = write < outputs.size()
                            ? outputs[write].dtype
                            : task.spec.program.stores[write - outputs.size()].access.dtype;
    const int array = task.writes[write];
    const Array in_cell = arrays_[array];
    arrays_[array].home = Home::arena;
    arrays_.push_back(in_cell);
    const Access all{dtype, dense({in_cell.bytes / bytes_of(1, dtype)})};
    copies_.push_back(
        task_for({Op::copy, {}, {all}, {all}}, array, static_cast<int>(arrays_.size()) - 1));
  }

  std::vector<Task> tasks_;
  std::vector<Array>& arrays_;
  /// By task: those that need it, and how many of its own needs are still to run.
  std::vector<std::vector<int>> followers_;
  std::vector<int> missing_;
  /// What the tasks that are still to run do: read each cell's old contents, and perhaps fail.
  std::unordered_map<std::size_t, int> pending_reads_;
  int pending_failures_ = 0;
  std::vector<Task> copies_;
};

}  // namespace

std::vector<Task> schedule(std::vector<Task> tasks, std::vector<Array>& arrays) {
  return Scheduler(std::move(tasks), arrays).run();
}

}  // namespace glia::ir
