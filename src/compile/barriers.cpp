#include "compile/barriers.hpp"

#include <algorithm>

namespace glia::ir {

void Barriers::place(Launch& launch, const std::vector<Touch>& touches) {
  if (loads_.size() == 1) return;
  const bool is_small = launch.kernel != nullptr && launch.kernel->parts == 1;
  const int required = is_small && launch.kernel->communicates ? 0 : all_threads;
  int bound_to = required;  // The one thread whose work this launch follows, if there is one.
  constexpr std::size_t longest_search = 512;  // One more barrier keeps planning linear.
  launch.waits = launch.kernel == nullptr || open_.size() > longest_search;
  for (const auto& [earlier, thread] : open_) {
    for (const Touch& touch : touches) {
      const bool overlaps = touch.begin < earlier.end && earlier.begin < touch.end;
      if (!overlaps || !(touch.writes || earlier.writes)) continue;
      const bool follows_two = bound_to != all_threads && bound_to != thread;
      launch.waits |= !is_small || thread == all_threads || follows_two;
      bound_to = thread;
    }
  }
  if (launch.waits) {
    open_.clear();
    bound_to = required;
    std::fill(loads_.begin(), loads_.end(), 0);
  }
  if (launch.kernel == nullptr) return;  // A host call runs between parallel regions.
  if (is_small) {
    const auto idlest = std::min_element(loads_.begin(), loads_.end()) - loads_.begin();
    launch.thread = bound_to != all_threads ? bound_to : static_cast<int>(idlest);
    ++loads_[launch.thread];
  }
  for (const Touch& touch : touches)
    open_.emplace_back(touch, is_small ? launch.thread : all_threads);
}

}  // namespace glia::ir
