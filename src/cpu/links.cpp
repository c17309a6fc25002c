#include "cpu/links.hpp"

namespace glia::cpu {

Links::Links(const ir::Windows& windows, std::int64_t channel_count, From from)
    : channels(channel_count) {
  std::vector<ir::Slide> slides = windows.axes;
  slides.insert(slides.begin(), axes_.size() - slides.size(), {1, 1, 1, 1, 0, 1});
  for (std::size_t i = axes_.size(); i-- > 0;) {
    const ir::Slide& slide = slides[i];
    axes_[i].resize(from == From::points ? slide.size : slide.places);
    for (std::int64_t place = 0; place < slide.places; ++place) {
      for (std::int64_t tap = 0; tap < slide.taps; ++tap) {
        std::array ends{place, slide.point(place, tap)};
        if (ends[1] < 0 || ends[1] >= slide.size) continue;
        if (from == From::points) std::swap(ends[0], ends[1]);
        axes_[i][ends[0]].links.push_back({ends[1] * others_, tap * taps, 1});
      }
    }
    const bool has_runs = from == From::places_in_runs && i == 2 && slide.dilation == 1;
    for (auto& [links, misses] : axes_[i]) {
      misses = std::ssize(links) < slide.taps;
      if (has_runs && !links.empty()) links = {{links[0].other, links[0].tap, std::ssize(links)}};
    }
    taps *= slide.taps;
    others_ *= from == From::points ? slide.places : slide.size;
  }
}

}  // namespace glia::cpu
