#include "compile/barriers.hpp"

#include <algorithm>

namespace glia::ir {

void Barriers::place(Launch& launch, const std::vector<Touch>& touches) {
  const int threads = static_cast<int>(loads_.size());
  if (threads == 1) return;
  const int parts = launch.kernel != nullptr ? launch.kernel->parts : 0;
  constexpr int any = -1;
  const int required = parts == 1 && launch.kernel->communicates ? 0 : any;
  int first = required;  // Where the launch must start, to follow its threads' own work.
  constexpr std::size_t longest_search = 512;  // One more barrier keeps planning linear.
  launch.waits = launch.kernel == nullptr || open_.size() > longest_search;
  for (const auto& [earlier, thread, earlier_parts] : open_) {
    for (const Touch& touch : touches) {
      const bool overlaps = touch.begin < earlier.end && earlier.begin < touch.end;
      if (!overlaps || !(touch.writes || earlier.writes)) continue;
      const bool has_same_cuts =
          !touch.cuts.empty() && touch.begin == earlier.begin && touch.cuts == earlier.cuts;
      const bool follows_itself =
          parts == earlier_parts && parts <= threads && (parts == 1 || has_same_cuts);
      launch.waits |= !follows_itself || (first != any && first != thread);
      first = thread;
    }
  }
  if (launch.waits) {
    open_.clear();
    first = required;
    std::fill(loads_.begin(), loads_.end(), 0);
  }
  if (launch.kernel == nullptr) return;  // A host call runs between parallel regions.
  launch.thread = first != any ? first : idlest(parts);
  for (int part = 0; part < std::min(parts, threads); ++part)
    ++loads_[(launch.thread + part) % threads];
  for (const Touch& touch : touches) open_.push_back({touch, launch.thread, parts});
}

/// So that launches which need few threads run side by side.
int Barriers::idlest(int parts) const {
  const int last = std::max(static_cast<int>(loads_.size()) - parts, 0);
  return static_cast<int>(std::min_element(loads_.begin(), loads_.begin() + last + 1) -
                          loads_.begin());
}

}  // namespace glia::ir
