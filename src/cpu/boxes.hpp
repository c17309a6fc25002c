#pragma once

#include "cpu/kernels.hpp"
#include "ops/windows.hpp"

#include <array>
#include <vector>

namespace glia::cpu {

/// The bytes of each point that a depthwise convolution takes at once.
constexpr std::int64_t widest_depthwise = 512;

/// About how many points a box holds for each of its places.
std::int64_t points_per_place(const ir::Windows& windows);

/// A convolution's places, cut into boxes of consecutive ones. A thread copies the points that a
/// box covers into its scratch, with the padding and with the channels last. There, the point under
/// any tap of any place lies at the sum of two offsets, so a product reads the patches in place.
class Boxes {
 public:
  /// `x` is [batch, points, channels]. A box has about `wanted` places, and a point takes `room`
  /// elements. With `spreads`, the points of an axis lie so far apart, with zeros between them.
  Boxes(const Access& x, const ir::Windows& windows, std::int64_t wanted, std::int64_t room,
        const Shape& spreads = {});

  std::int64_t count() const { return count_; }
  /// Counted through the batch.
  Range places(std::int64_t box) const;
  std::int64_t most_places() const { return std::ssize(place_offsets); }
  std::int64_t elements() const { return axes_[0].step * axes_[0].extent(axes_[0].length); }
  /// The distance between two lines of points in a box.
  std::int64_t line() const { return axes_[2].step; }
  /// `x` is the input's buffer.
  void fill(std::byte* to, const std::byte* x, std::int64_t box, Range channels) const;

  std::vector<std::int64_t> place_offsets, tap_offsets;

 private:
  struct Axis : ir::Slide {
    std::int64_t extent(std::int64_t count) const;
    /// The point that entry `i` of a box holds, or -1.
    std::int64_t source(std::int64_t first_place, std::int64_t i) const;

    std::int64_t spread = 1;
    /// The places in a whole box.
    std::int64_t length = 1;
    /// Whether a box holds each place's taps by themselves, since most points lie under none.
    bool is_sparse = false;
    /// In the input, and in a box.
    std::int64_t source_step = 0, step = 0;
  };
  using Corner = std::array<Range, 4>;

  Corner corner_of(std::int64_t box) const;
  void fill_line(std::byte* to, const std::byte* from, Range places, std::int64_t channels) const;

  /// The batch, and three of space.
  std::array<Axis, 4> axes_;
  std::int64_t count_ = 1;
  std::int64_t element_bytes_, offset_, channel_step_;
  Transfer transfer_;
};

}  // namespace glia::cpu
