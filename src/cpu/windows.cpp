#include "ops/windows.hpp"

#include "cpu/kernels.hpp"

#include <array>
#include <vector>

namespace glia::cpu {
namespace {

/// Which points meet which taps of which places, on three axes.
class Links {
 public:
  enum class From : std::uint8_t { places, points };

  /// Lists for each place the points that it covers, or for each point the places that cover it.
  Links(const ir::Windows& windows, From from) {
    std::vector<ir::Slide> slides = windows.axes;
    slides.insert(slides.begin(), axes_.size() - slides.size(), {1, 1, 1, 1, 0, 1});
    std::int64_t taps_inside = 1;
    for (std::size_t i = axes_.size(); i-- > 0;) {
      const ir::Slide& slide = slides[i];
      axes_[i].resize(from == From::places ? slide.places : slide.size);
      for (std::int64_t place = 0; place < slide.places; ++place) {
        for (std::int64_t tap = 0; tap < slide.taps; ++tap) {
          std::array ends{place, slide.point(place, tap)};
          if (ends[1] < 0 || ends[1] >= slide.size) continue;
          if (from == From::points) std::swap(ends[0], ends[1]);
          axes_[i][ends[0]].push_back({ends[1] * others_, tap * taps_inside});
        }
      }
      taps_inside *= slide.taps;
      others_ *= from == From::places ? slide.size : slide.places;
    }
  }

  /// For each of the `items`, which run through the batch, calls `begin(item, number of links)` and
  /// then `visit(item, the other end, tap)` for each link. Taps rise if the items are places.
  template <class Begin, class Visit>
  void walk(Range items, Begin begin, Visit visit) const {
    std::array<std::size_t, 3> at{};
    std::int64_t sample = items.begin;
    for (std::size_t i = at.size(); i-- > 0; sample /= axes_[i].size())
      at[i] = sample % axes_[i].size();
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      begin(item, axes_[0][at[0]].size() * axes_[1][at[1]].size() * axes_[2][at[2]].size());
      for (const Link& z : axes_[0][at[0]]) {
        for (const Link& y : axes_[1][at[1]]) {
          const Link line{sample * others_ + z.other + y.other, z.tap + y.tap};
          for (const Link& x : axes_[2][at[2]]) visit(item, line.other + x.other, line.tap + x.tap);
        }
      }
      std::size_t i = at.size();
      for (; i > 0 && ++at[i - 1] == axes_[i - 1].size(); --i) at[i - 1] = 0;
      if (i == 0) ++sample;
    }
  }

 private:
  struct Link {
    std::int64_t other;
    std::int64_t tap;
  };

  std::array<std::vector<std::vector<Link>>, 3> axes_;
  /// The other ends in one sample.
  std::int64_t others_ = 1;
};

/// Deals out the first two axes of the result, and calls `body(links, items, in, out, frame)`.
template <class Body>
std::unique_ptr<Kernel> prepare_walk(const KernelSpec& spec, Links::From from, Body body) {
  const auto& windows = spec.head.attributes.as<ir::Windows>();
  const Shape& result = spec.head.outputs[0].layout.shape;
  const int parts =
      parts_for(spec, 2 * result[0] * windows.places() * windows.taps() * result.back());
  return with_real_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(
        result[0] * result[1], parts,
        [body, head = spec.head, links = Links(windows, from)](Range items, const Frame& frame) {
          body(links, items, input<T>(frame, head, 0), output<T>(frame, head), frame);
        });
  });
}

}  // namespace

std::unique_ptr<Kernel> prepare_patches(const KernelSpec& spec) {
  const std::int64_t taps = spec.head.outputs[0].layout.shape[2];
  const std::int64_t channels = spec.head.outputs[0].layout.shape[3];
  return prepare_walk(
      spec, Links::From::places,
      [=](const Links& links, Range places, auto* in, auto* out, const Frame&) {
        const auto pad = [=](std::int64_t place, std::int64_t inside) {
          if (inside < taps) std::fill_n(out + place * taps * channels, taps * channels, 0);
        };
        if (channels == 1) {
          return links.walk(places, pad,
                            [=](std::int64_t place, std::int64_t point, std::int64_t tap) {
                              out[place * taps + tap] = in[point];
                            });
        }
        links.walk(places, pad, [=](std::int64_t place, std::int64_t point, std::int64_t tap) {
          std::copy_n(in + point * channels, channels, out + (place * taps + tap) * channels);
        });
      });
}

std::unique_ptr<Kernel> prepare_fold(const KernelSpec& spec) {
  const std::int64_t taps = spec.head.inputs[0].layout.shape[2];
  const std::int64_t channels = spec.head.inputs[0].layout.shape[3];
  return prepare_walk(spec, Links::From::points,
                      [=](const Links& links, Range points, auto* in, auto* out, const Frame&) {
                        links.walk(
                            points,
                            [=](std::int64_t point, std::int64_t) {
                              std::fill_n(out + point * channels, channels, 0);
                            },
                            [=](std::int64_t point, std::int64_t place, std::int64_t tap) {
                              auto* const total = out + point * channels;
                              const auto* const term = in + (place * taps + tap) * channels;
#pragma omp simd
                              for (std::int64_t i = 0; i < channels; ++i) total[i] += term[i];
                            });
                      });
}

std::unique_ptr<Kernel> prepare_max_pool(const KernelSpec& spec) {
  const std::int64_t channels = spec.head.inputs[0].layout.shape[2];
  return prepare_walk(
      spec, Links::From::places,
      [=, head = spec.head](const Links& links, Range places, auto* in, auto* out,
                            const Frame& frame) {
        auto* const all_taps = output<std::int32_t>(frame, head, 1);
        bool is_first = true;
        links.walk(
            places, [&](std::int64_t, std::int64_t) { is_first = true; },
            [&](std::int64_t place, std::int64_t point, std::int32_t tap) {
              auto* const best = out + place * channels;
              auto* const taps = all_taps + place * channels;
              const auto* const x = in + point * channels;
              const std::int64_t count = channels;
              if (std::exchange(is_first, false)) {
                std::copy_n(x, count, best);
                std::fill_n(taps, count, tap);
                return;
              }
#pragma omp simd
              for (std::int64_t i = 0; i < count; ++i) {
                const auto value = x[i];
                const auto old = best[i];
                const std::int32_t old_tap = taps[i];
                const bool wins =
                    (value > old) | (value != value);  // NOLINT(misc-redundant-expression)
                best[i] = wins ? value : old;
                taps[i] = old_tap + ((tap - old_tap) & -static_cast<std::int32_t>(wins));
              }
            });
      });
}

}  // namespace glia::cpu
