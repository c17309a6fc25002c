#include "compile/rematerialize.hpp"

#include "memory/arena.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

namespace glia::ir {
namespace {

/// In operations that take as long: a byte's trip to a fast disk and back, and to the processor.
constexpr double cost_of_spilled_byte = 320;
constexpr double cost_of_touched_byte = 16;
/// Moving less would cost a meeting of all threads, and gain nothing.
constexpr std::int64_t least_moved = 1024;

class Rematerializer {
 public:
  Rematerializer(const std::vector<Task>& tasks, std::vector<Array> arrays, std::int64_t limit,
                 bool may_recompute)
      : tasks_(tasks),
        lives_(arrays.size()),
        timeline_{std::move(arrays)},
        limit_(limit),
        may_recompute_(may_recompute) {
    for (int time = 0; time < std::ssize(tasks); ++time) {
      for (const int array : tasks[time].reads) lives_[array].uses.push_back(time);
      for (const int array : tasks[time].writes) {
        lives_[array].birth = time;
        if (info(array).home == Home::cell) overwritten_at_[info(array).index] = time;
      }
      if (tasks[time].head().form == Form::host) host_calls_.push_back(time);
    }
  }

  Timeline run() {
    for (now_ = 0; now_ < std::ssize(tasks_); ++now_) {
      perform(now_);
      for (const auto* operands : {&tasks_[now_].reads, &tasks_[now_].writes}) {
        for (const int array : *operands) {
          last_use(array) <= now_ ? bury(array) : enlist(array, now_ + 1);
        }
      }
    }
    timeline_.spill_bytes = disk_.size();
    return std::move(timeline_);
  }

 private:
  /// Of one of the tasks' arrays. Times are positions among the tasks.
  struct Life {
    int birth = -1;
    std::vector<int> uses;
    /// The array of the timeline that has the contents now, or -1.
    int holder = -1;
    std::int64_t spilled_at = -1;
    /// While it is neither held nor spilled: the work to get it back.
    double debt = 0;
    /// Until then, the recomputation of another array has counted on getting this one cheaply.
    int promised_until = -1;
    int locks = 0;
    /// Its next use, while it is among the `movable_`.
    int due = -1;
  };

  const Array& info(int array) const { return timeline_.arrays[array]; }
  bool is_in_arena(int array) const { return info(array).home == Home::arena; }
  int last_use(int array) const {
    return lives_[array].uses.empty() ? -1 : lives_[array].uses.back();
  }

  /// Files a held array under its first use from that time on.
  void enlist(int array, int from) {
    Life& life = lives_[array];
    if (life.holder < 0 || info(array).bytes < least_moved || last_use(array) < from) return;
    movable_.erase({-life.due, array});
    life.due = *std::ranges::lower_bound(life.uses, from);
    movable_.emplace(-life.due, array);
  }

  int new_array(int like) {
    timeline_.arrays.push_back({.bytes = info(like).bytes});
    return static_cast<int>(timeline_.arrays.size()) - 1;
  }

  int admit(int array) {
    used_ += info(array).bytes;
    lives_[array].debt = 0;
    lives_[array].holder = new_array(array);
    enlist(array, now_);
    return lives_[array].holder;
  }

  void dismiss(int array) {
    movable_.erase({-lives_[array].due, array});
    if (std::exchange(lives_[array].holder, -1) >= 0) used_ -= info(array).bytes;
  }

  void bury(int array) {
    dismiss(array);
    const std::int64_t spilled_at = std::exchange(lives_[array].spilled_at, -1);
    if (spilled_at >= 0) disk_.give_back(spilled_at, info(array).bytes);
  }

  void perform(int time) {
    const Task& task = tasks_[time];
    Action action{.task = &task, .is_repeat = time != now_};
    for (const int array : task.reads) ++lives_[array].locks;
    for (const int array : task.reads) {
      // An array that no task writes is empty.
      const bool moves = is_in_arena(array) && lives_[array].birth >= 0;
      action.reads.push_back(moves ? restore(array) : array);
    }
    std::int64_t needed = task.kernel != nullptr ? task.kernel->shared_bytes : 0;
    for (const int array : task.writes) needed += is_in_arena(array) ? info(array).bytes : 0;
    make_room(needed);
    for (const int array : task.writes) {
      const bool is_wanted =
          !action.is_repeat || (lives_[array].holder < 0 && last_use(array) >= now_);
      action.writes.push_back(!is_in_arena(array) ? array
                              : is_wanted         ? admit(array)
                                                  : new_array(array));
    }
    for (const int array : task.reads) --lives_[array].locks;
    timeline_.actions.push_back(std::move(action));
  }

  int restore(int array) {
    Life& life = lives_[array];
    if (life.holder >= 0) return life.holder;
    if (life.spilled_at < 0) {
      perform(life.birth);
    } else {
      make_room(info(array).bytes);
      timeline_.actions.push_back({.writes = {admit(array)}, .spilled_at = life.spilled_at});
    }
    return life.holder;
  }

  void make_room(std::int64_t bytes) {
    while (used_ + bytes > limit_) {
      const auto unlocked = std::ranges::find_if(
          movable_, [&](const auto& entry) { return lives_[entry.second].locks == 0; });
      if (unlocked == movable_.end()) return;
      const int latest = unlocked->second;
      if (lives_[latest].spilled_at < 0 && !leave_to_recompute(latest)) spill(latest);
      dismiss(latest);
    }
  }

  void spill(int array) {
    Life& life = lives_[array];
    life.spilled_at = disk_.take(info(array).bytes);
    timeline_.actions.push_back({.reads = {life.holder}, .spilled_at = life.spilled_at});
  }

  /// Whether an operand that a task read at one time is still to be had at a later one.
  bool lasts(int array, int from, int until) const {
    if (is_in_arena(array)) return last_use(array) >= until;
    if (info(array).home != Home::cell) return true;
    // The user's code may assign to cells.
    const auto host_call = std::ranges::lower_bound(host_calls_, from);
    if (host_call != host_calls_.end() && *host_call < until) return false;
    const auto overwritten = overwritten_at_.find(info(array).index);
    return info(array).producer >= 0 || overwritten == overwritten_at_.end() ||
           overwritten->second >= until;
  }

  /// Only from operands that are kept anyway, so that no life grows longer.
  bool leave_to_recompute(int array) {
    Life& life = lives_[array];
    const Task& task = tasks_[life.birth];
    const int due = life.due;
    if (!may_recompute_ || life.promised_until >= now_ || task.head().has_effects() ||
        task.head().may_fail ||
        !std::ranges::all_of(task.writes, [&](int output) { return is_in_arena(output); }) ||
        !std::ranges::all_of(task.reads,
                             [&](int input) { return lasts(input, life.birth, due); })) {
      return false;
    }
    double debt = task.report.flops + cost_of_touched_byte * task.report.bytes;
    for (const int input : task.reads) debt += lives_[input].debt;
    if (debt > cost_of_spilled_byte * info(array).bytes) return false;
    life.debt = debt;
    for (const int input : task.reads) {
      lives_[input].promised_until = std::max(lives_[input].promised_until, due);
    }
    return true;
  }

  const std::vector<Task>& tasks_;
  std::vector<Life> lives_;
  Timeline timeline_;
  const std::int64_t limit_;
  const bool may_recompute_;
  /// By cell.
  std::unordered_map<std::size_t, int> overwritten_at_;
  std::vector<int> host_calls_;

  int now_ = 0;
  /// The held arrays that are worth moving, those that are needed latest first.
  std::set<std::pair<int, int>> movable_;
  std::int64_t used_ = 0;
  Arena disk_{/*reuses=*/true};
};

}  // namespace

Timeline plain_timeline(const std::vector<Task>& tasks, std::vector<Array> arrays) {
  Timeline timeline{std::move(arrays)};
  timeline.actions.reserve(tasks.size());
  for (const Task& task : tasks) timeline.actions.push_back({&task, task.reads, task.writes});
  return timeline;
}

Timeline rematerialize(const std::vector<Task>& tasks, std::vector<Array> arrays,
                       std::int64_t limit, bool may_recompute) {
  return Rematerializer(tasks, std::move(arrays), limit, may_recompute).run();
}

}  // namespace glia::ir
