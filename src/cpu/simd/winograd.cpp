// The transforms of Winograd's F(2x2, 3x3). Each applies a rule along one axis, and then the other.
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

// A rule gives entry `i` of its result from those of `x`.

struct OfPoints {
  static constexpr int from = 4, to = 4;
  template <class V>
  HWY_INLINE static V entry(int i, const V* x) {
    return i == 0 ? x[0] - x[2] : i == 1 ? x[1] + x[2] : i == 2 ? x[2] - x[1] : x[1] - x[3];
  }
};

struct OfWeights {
  static constexpr int from = 3, to = 4;
  template <class V>
  HWY_INLINE static V entry(int i, const V* x) {
    return i == 0 ? x[0] : i == 3 ? x[2] : (x[0] + x[2] + (i == 1 ? x[1] : -x[1])) * V(0.5);
  }
};

struct ToResults {
  static constexpr int from = 4, to = 2;
  template <class V>
  HWY_INLINE static V entry(int i, const V* x) {
    return i == 0 ? x[0] + x[1] + x[2] : x[1] - x[2] - x[3];
  }
};

// The gradients' rules are the transposes of the last two.

struct OfGradients {
  static constexpr int from = 2, to = 4;
  template <class V>
  HWY_INLINE static V entry(int i, const V* x) {
    return i == 0 ? x[0] : i == 1 ? x[0] + x[1] : i == 2 ? x[0] - x[1] : -x[1];
  }
};

struct ToWeights {
  static constexpr int from = 4, to = 3;
  template <class V>
  HWY_INLINE static V entry(int i, const V* x) {
    return i == 1 ? (x[1] - x[2]) * V(0.5) : x[i == 0 ? 0 : 3] + (x[1] + x[2]) * V(0.5);
  }
};

template <class T, class Rule>
bool transform(const typename WinogradTransforms<T>::Image& image,
               const typename WinogradTransforms<T>::Terms& terms, std::int64_t count,
               std::int64_t width) {
  using V = Real<T>;
  constexpr bool makes_terms = Rule::to == 4;
  const std::int64_t line = image.line, point = image.point, stride = terms.stride;
  V doubt;
  for (std::int64_t tile = 0; tile < count; ++tile) {
    T* in_image = image.data + image.tiles[tile];
    T* in_terms = &terms.first(tile, 0);
    for (std::int64_t i = 0; i < width; i += V::lanes, in_image += V::lanes, in_terms += V::lanes) {
      const auto place = [&](bool is_term, int y, int x) {
        return is_term ? in_terms + (4 * y + x) * stride : in_image + y * line + x * point;
      };
      hn::Vec<typename V::Tag> halfway[Rule::to][4];
#pragma GCC unroll 4
      for (int x = 0; x < Rule::from; ++x) {
        const auto load = [&](int y) HWY_ATTR {
          return V::load(place(!makes_terms, std::min(y, Rule::from - 1), x));
        };
        const V column[] = {load(0), load(1), load(2), load(3)};
#pragma GCC unroll 4
        for (int y = 0; y < Rule::to; ++y) halfway[y][x] = Rule::entry(y, column).v;
      }
      V total;
#pragma GCC unroll 4
      for (int y = 0; y < Rule::to; ++y) {
        const auto at = [&](int x)
                            HWY_ATTR -> V { return halfway[y][std::min(x, Rule::from - 1)]; };
        const V row[] = {at(0), at(1), at(2), at(3)};
#pragma GCC unroll 4
        for (int x = 0; x < Rule::to; ++x) {
          const V result = Rule::entry(x, row);
          result.store(place(makes_terms, y, x));
          if constexpr (!makes_terms) total = total + result;
        }
      }
      if constexpr (!makes_terms) doubt = multiply_add(total, V(), doubt);
    }
  }
  return hn::GetLane(sum_of_lanes(doubt).v) == 0;
}

template <class T>
WinogradTransforms<T> find_transforms() {
  return {transform<T, OfPoints>, transform<T, OfWeights>, transform<T, OfGradients>,
          transform<T, ToResults>, transform<T, ToWeights>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
WinogradTransforms<T> winograd_transforms_for() {
  return GLIA_DISPATCH(find_transforms<T>)();
}
template WinogradTransforms<float> winograd_transforms_for();
template WinogradTransforms<double> winograd_transforms_for();

}  // namespace glia::cpu
#endif
