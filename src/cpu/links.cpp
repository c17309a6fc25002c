#include "cpu/links.hpp"

#include <tuple>

namespace glia::cpu {
namespace {

using Link = Links::Link;

/// The links of each item along one axis, as if there were no other.
std::vector<std::vector<Link>> links_along(const ir::Slide& slide, Links::From from,
                                           bool has_runs) {
  std::vector<std::vector<Link>> all(from == Links::From::points ? slide.size : slide.places);
  for (std::int64_t tap = 0; tap < slide.taps; ++tap) {
    for (std::int64_t place = 0; place < slide.places; ++place) {
      std::int64_t item = place;
      std::int64_t other = slide.point(place, tap);
      const bool is_padding = other < 0 || other >= slide.size;
      if (is_padding && from != Links::From::places_in_runs) continue;
      if (from == Links::From::points) std::swap(item, other);
      std::vector<Link>& links = all[item];
      if (has_runs && !links.empty() && links.back().is_padding == is_padding) {
        ++links.back().taps;
      } else {
        links.push_back({item, other, 1, tap, 1, is_padding, links.empty()});
      }
    }
  }
  return all;
}

/// Joins the like links of items that lie `step` apart, in the order of their taps.
std::vector<Link> joined(const std::vector<std::vector<Link>>& by_item, std::int64_t step,
                         std::int64_t taps) {
  const auto kind = [](const Link& link) {
    return std::tie(link.taps, link.is_padding, link.is_first);
  };
  std::vector<std::vector<Link>> by_tap(taps);
  for (const std::vector<Link>& links : by_item) {
    for (const Link& link : links) {
      std::vector<Link>& row = by_tap[link.tap];
      if (!row.empty() && kind(row.back()) == kind(link) &&
          row.back().item + row.back().count * step == link.item) {
        ++row.back().count;
      } else {
        row.push_back(link);
      }
    }
  }
  std::vector<Link> all;
  for (const std::vector<Link>& row : by_tap) all.insert(all.end(), row.begin(), row.end());
  return all;
}

}  // namespace

Links::Links(const ir::Windows& windows, std::int64_t channel_count, From from)
    : channels(channel_count) {
  std::vector<ir::Slide> slides = windows.axes;
  slides.insert(slides.begin(), 3 - slides.size(), {1, 1, 1, 1, 0, 1});
  const ir::Slide& last = slides[2];
  (from == From::points ? item_step : other_step) = last.stride;
  const auto by_item = links_along(last, from, from == From::places_in_runs && last.dilation == 1);
  line_ = joined(by_item, item_step, last.taps);
  line_length_ = std::ssize(by_item);

  const auto count_axis = [&](const ir::Slide& slide) {
    taps *= slide.taps;
    others_ *= from == From::points ? slide.places : slide.size;
  };
  count_axis(last);
  for (const auto& [axis, slide] : {std::pair(&rows_, slides[1]), std::pair(&planes_, slides[0])}) {
    *axis = links_along(slide, from, false);
    for (std::vector<Link>& links : *axis) {
      for (Link& link : links) {
        link.other *= others_;
        link.tap *= taps;
      }
    }
    count_axis(slide);
  }
}

}  // namespace glia::cpu
