#pragma once

#include "cpu/routines.hpp"
#include "ops/windows.hpp"

#include <array>
#include <vector>

namespace glia::cpu {

/// Which points meet which taps of which places, on three axes.
class Links {
 public:
  enum class From : std::uint8_t {
    /// Each place has a link to each point that it covers.
    places,
    /// The same, but points that are neighbours in memory share one link.
    places_in_runs,
    /// Each point has a link to each place that covers it.
    points,
  };

  struct Link {
    /// The point or place at the other end, counted through the batch.
    std::int64_t other;
    std::int64_t tap;
    /// The length of a run.
    std::int64_t taps;
  };

  Links(const ir::Windows& windows, std::int64_t channel_count, From from);

  /// For each of the `items`, which run through the batch, calls `begin(item, misses some taps)`
  /// and then `visit(item, link)` for each link. Taps rise if the items are places. It is inlined
  /// so that it takes on its caller's instruction set.
  template <class Begin, class Visit>
  [[gnu::always_inline]] void walk(Range items, Begin begin, Visit visit) const {
    std::array<std::size_t, 3> at{};
    std::int64_t sample = items.begin;
    for (std::size_t i = at.size(); i-- > 0; sample /= axes_[i].size())
      at[i] = sample % axes_[i].size();
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const Stop& z_stop = axes_[0][at[0]];
      const Stop& y_stop = axes_[1][at[1]];
      const Stop& x_stop = axes_[2][at[2]];
      begin(item, z_stop.misses || y_stop.misses || x_stop.misses);
      for (const Link& z : z_stop.links) {
        for (const Link& y : y_stop.links) {
          const std::int64_t other = sample * others_ + z.other + y.other;
          const std::int64_t tap = z.tap + y.tap;
          for (const Link& x : x_stop.links)
            visit(item, Link{other + x.other, tap + x.tap, x.taps});
        }
      }
      std::size_t i = at.size();
      for (; i > 0 && ++at[i - 1] == axes_[i - 1].size(); --i) at[i - 1] = 0;
      if (i == 0) ++sample;
    }
  }

  std::int64_t channels;
  std::int64_t taps = 1;

 private:
  /// An item's part in one axis.
  struct Stop {
    std::vector<Link> links;
    bool misses = false;
  };

  std::array<std::vector<Stop>, 3> axes_;
  /// The other ends in one sample.
  std::int64_t others_ = 1;
};

}  // namespace glia::cpu
