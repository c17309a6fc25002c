#include "cpu/boxes.hpp"

#include <cstring>

namespace glia::cpu {
namespace {

/// Replaces each offset by `count` of them, which lie `step` apart.
void subdivide(std::vector<std::int64_t>& offsets, std::int64_t count, std::int64_t step) {
  std::vector<std::int64_t> finer;
  finer.reserve(offsets.size() * count);
  for (const std::int64_t offset : offsets) {
    for (std::int64_t i = 0; i < count; ++i) finer.push_back(offset + i * step);
  }
  offsets = std::move(finer);
}

}  // namespace

std::int64_t points_per_place(const ir::Windows& windows) {
  std::int64_t count = 1;
  for (const ir::Slide& axis : windows.axes)
    count *= std::min(axis.taps, axis.stride + (axis.taps - 1) * axis.dilation / axis.places);
  return count;
}

std::int64_t Boxes::Axis::extent(std::int64_t count) const {
  return is_sparse ? count * taps : (count - 1) * stride + (taps - 1) * dilation + 1;
}

std::int64_t Boxes::Axis::source(std::int64_t first_place, std::int64_t i) const {
  std::int64_t at = is_sparse ? point(first_place + i / taps, i % taps) : point(first_place, 0) + i;
  if (spread > 1) at = at % spread == 0 ? at / spread : -1;
  return at >= 0 && at < size ? at : -1;
}

Boxes::Boxes(const Access& x, const ir::Windows& windows, std::int64_t wanted, std::int64_t room,
             const Shape& spreads)
    : place_offsets{0},
      tap_offsets{0},
      element_bytes_(bytes_of(1, x.dtype)),
      offset_(x.layout.offset),
      channel_step_(x.layout.strides[2]),
      transfer_(transfer_for(x.dtype, x.dtype)) {
  const std::int64_t batch = x.layout.shape[0];
  axes_.fill({{1, 1, 1, 1, 0, 1}});
  axes_[0] = {{batch, 1, 1, 1, 0, batch}};
  for (std::size_t i = 0; i < windows.axes.size(); ++i)
    axes_[4 - windows.axes.size() + i] = {windows.axes[i], spreads.empty() ? 1 : spreads[i]};

  std::int64_t source_step = x.layout.strides[1], step = room;
  for (std::size_t i = axes_.size(); i-- > 0;) {
    Axis& axis = axes_[i];
    axis.length = even_block(axis.places, std::max<std::int64_t>(wanted, 1));
    wanted = axis.length == axis.places ? (wanted + axis.places / 2) / axis.places : 0;
    axis.is_sparse = 2 * axis.length * axis.taps <= axis.extent(axis.length) + 1;
    axis.source_step = i == 0 ? x.layout.strides[0] : source_step;
    axis.step = step;
    source_step *= axis.size;
    step *= axis.extent(axis.length);
    count_ *= ceil_divide(axis.places, axis.length);
  }
  for (const Axis& axis : axes_) {
    subdivide(place_offsets, axis.length, (axis.is_sparse ? axis.taps : axis.stride) * axis.step);
    subdivide(tap_offsets, axis.taps, (axis.is_sparse ? 1 : axis.dilation) * axis.step);
  }
}

Boxes::Corner Boxes::corner_of(std::int64_t box) const {
  Corner corner;
  for (std::size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    const std::int64_t boxes = ceil_divide(axis.places, axis.length);
    const std::int64_t first = box % boxes * axis.length;
    corner[i] = {first, std::min(first + axis.length, axis.places)};
    box /= boxes;
  }
  return corner;
}

Range Boxes::places(std::int64_t box) const {
  const Corner corner = corner_of(box);
  std::int64_t first = 0, count = 1;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    first = first * axes_[i].places + corner[i].begin;
    count *= corner[i].size();
  }
  return {first, first + count};
}

void Boxes::fill(std::byte* to, const std::byte* x, std::int64_t box, Range channels) const {
  const Corner corner = corner_of(box);
  const auto& [batch, planes, lines, points] = axes_;
  const std::int64_t line_bytes = points.extent(corner[3].size()) * points.step * element_bytes_;
  for (std::int64_t n = 0; n < corner[0].size(); ++n) {
    for (std::int64_t z = 0; z < planes.extent(corner[1].size()); ++z) {
      const std::int64_t plane = planes.source(corner[1].begin, z);
      for (std::int64_t y = 0; y < lines.extent(corner[2].size()); ++y) {
        const std::int64_t line = lines.source(corner[2].begin, y);
        std::byte* const target =
            to + (n * batch.step + z * planes.step + y * lines.step) * element_bytes_;
        if (plane < 0 || line < 0) {
          std::memset(target, 0, line_bytes);
          continue;
        }
        const std::int64_t source = offset_ + (corner[0].begin + n) * batch.source_step +
                                    plane * planes.source_step + line * lines.source_step +
                                    channels.begin * channel_step_;
        fill_line(target, x + source * element_bytes_, corner[3], channels.size());
      }
    }
  }
}

void Boxes::fill_line(std::byte* to, const std::byte* from, Range places,
                      std::int64_t channels) const {
  const Axis& axis = axes_[3];
  const std::int64_t extent = axis.extent(places.size()), point_bytes = axis.step * element_bytes_;
  const auto copy = [&](std::int64_t entry, std::int64_t count, std::int64_t gap) {
    const Grid target{to + entry * point_bytes, gap * axis.step};
    const Grid source{const_cast<std::byte*>(from) +
                          axis.source(places.begin, entry) * axis.source_step * element_bytes_,
                      axis.source_step, channel_step_};
    const bool is_one_run =
        target.row_stride == channels && source.row_stride == channels && channel_step_ == 1;
    transfer_(target, source, is_one_run ? 1 : count, is_one_run ? count * channels : channels);
  };
  if (axis.is_sparse) {
    for (std::int64_t i = 0; i < extent; ++i) {
      if (axis.source(places.begin, i) >= 0) {
        copy(i, 1, 1);
      } else {
        std::memset(to + i * point_bytes, 0, point_bytes);
      }
    }
    return;
  }
  const std::int64_t start = axis.point(places.begin, 0);
  const std::int64_t first = round_up(std::max<std::int64_t>(start, 0), axis.spread) - start;
  const std::int64_t end = std::min(extent, (axis.size - 1) * axis.spread + 1 - start);
  if (axis.spread > 1 || first >= end) {
    std::memset(to, 0, extent * point_bytes);
  } else {
    std::memset(to, 0, first * point_bytes);
    std::memset(to + end * point_bytes, 0, (extent - end) * point_bytes);
  }
  if (first < end) copy(first, ceil_divide(end - first, axis.spread), axis.spread);
}

}  // namespace glia::cpu
