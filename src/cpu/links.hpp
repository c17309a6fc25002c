#pragma once

#include "core/arithmetic.hpp"
#include "cpu/routines.hpp"
#include "ops/windows.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace glia::cpu {

/// Which points meet which taps of which places, on three axes. The links start from "items", which
/// are the places or the points, and lead to the "others".
class Links {
 public:
  enum class From : std::uint8_t {
    /// Each place has a link to each point that it covers.
    places,
    /// The same, but points that are neighbours in memory share a link, and padding has links too.
    places_in_runs,
    /// Each point has a link to each place that covers it.
    points,
  };

  /// Like links of `count` items along the last axis, whose ends advance by the steps below.
  struct Link {
    /// The first ends, counted through the batch.
    std::int64_t item;
    std::int64_t other;
    std::int64_t count;
    std::int64_t tap;
    /// The length of a run.
    std::int64_t taps;
    bool is_padding;
    /// Whether its items have no earlier link.
    bool is_first;
  };

  Links(const ir::Windows& windows, std::int64_t channel_count, From from);

  /// Calls `visit(link)` for all links of the `items`. Each item's taps rise. It is inlined so that
  /// it takes on its caller's instruction set.
  template <class Visit>
  [[gnu::always_inline]] void walk(Range items, Visit visit) const {
    const std::int64_t line = items.begin / line_length_;
    std::int64_t y_at = line % std::ssize(rows_);
    std::int64_t z_at = line / std::ssize(rows_) % std::ssize(planes_);
    std::int64_t sample = line / std::ssize(rows_) / std::ssize(planes_);
    for (std::int64_t start = line * line_length_; start < items.end; start += line_length_) {
      for (const Link& z : planes_[z_at]) {
        for (const Link& y : rows_[y_at]) {
          for (const Link& x : line_) {
            const std::int64_t skipped = steps_to(items.begin - start - x.item);
            const std::int64_t count = std::min(steps_to(items.end - start - x.item), x.count);
            if (count <= skipped) continue;
            visit(Link{start + x.item + skipped * item_step,
                       sample * others_ + z.other + y.other + x.other + skipped * other_step,
                       count - skipped, z.tap + y.tap + x.tap, x.taps,
                       z.is_padding || y.is_padding || x.is_padding,
                       z.is_first && y.is_first && x.is_first});
          }
        }
      }
      if (++y_at < std::ssize(rows_)) continue;
      y_at = 0;
      if (++z_at < std::ssize(planes_)) continue;
      z_at = 0;
      ++sample;
    }
  }

  std::int64_t channels;
  std::int64_t taps = 1;
  std::int64_t item_step = 1;
  std::int64_t other_step = 1;

 private:
  std::int64_t steps_to(std::int64_t distance) const {
    if (distance <= 0) return 0;
    return item_step == 1 ? distance : ceil_divide(distance, item_step);
  }

  /// The links of each item along the first two axes, and of all along the last.
  std::vector<std::vector<Link>> planes_, rows_;
  std::vector<Link> line_;
  std::int64_t line_length_;
  /// The other ends in one sample.
  std::int64_t others_ = 1;
};

}  // namespace glia::cpu
