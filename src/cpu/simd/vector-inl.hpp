// The vector types that the formulas in "ir/elementwise_table.hpp" are compiled for.
// Highway includes this once for each target.
#if defined(GLIA_CPU_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GLIA_CPU_VECTOR_INL
#undef GLIA_CPU_VECTOR_INL
#else
#define GLIA_CPU_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A register of float32 or float64.
template <class T>
struct Real {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  using Mask = hn::Mask<Tag>;
  static constexpr std::int64_t lanes = hn::MaxLanes(Tag());

  HWY_INLINE Real(hn::Vec<Tag> lanes_in) : v(lanes_in) {}
  HWY_INLINE explicit Real(double value = 0) : v(hn::Set(Tag(), static_cast<T>(value))) {}
  HWY_INLINE static Real load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void store(T* to) const { hn::StoreU(v, Tag(), to); }

  hn::Vec<Tag> v;
};

// These are not friends, since GCC would compile those for the baseline.
#define GLIA_LIFT(Result, name, Function)        \
  template <class T>                             \
  HWY_INLINE Result name(Real<T> a, Real<T> b) { \
    return hn::Function(a.v, b.v);               \
  }
GLIA_LIFT(Real<T>, operator+, Add)
GLIA_LIFT(Real<T>, operator-, Sub)
GLIA_LIFT(Real<T>, operator*, Mul)
GLIA_LIFT(Real<T>, operator/, Div)
GLIA_LIFT(Real<T>, copy_sign, CopySign)
GLIA_LIFT(auto, operator==, Eq)
GLIA_LIFT(auto, operator<, Lt)
GLIA_LIFT(auto, operator<=, Le)
#undef GLIA_LIFT

#define GLIA_LIFT(name, Function)      \
  template <class T>                   \
  HWY_INLINE Real<T> name(Real<T> a) { \
    return hn::Function(a.v);          \
  }
GLIA_LIFT(operator-, Neg)
GLIA_LIFT(abs, Abs)
GLIA_LIFT(sqrt, Sqrt)
GLIA_LIFT(round, Round)
GLIA_LIFT(ceil, Ceil)
GLIA_LIFT(floor, Floor)
#undef GLIA_LIFT

template <class T>
HWY_INLINE Real<T> select(typename Real<T>::Mask mask, Real<T> yes, Real<T> no) {
  return hn::IfThenElse(mask, yes.v, no.v);
}

template <class T>
HWY_INLINE Real<T> multiply_add(Real<T> a, Real<T> b, Real<T> c) {
  return hn::MulAdd(a.v, b.v, c.v);
}

template <class T>
HWY_INLINE bool any(typename Real<T>::Mask mask) {
  return !hn::AllFalse(typename Real<T>::Tag(), mask);
}

/// `a` with zeros in all but its last lanes.
template <class T>
HWY_INLINE Real<T> last_lanes(std::int64_t count, Real<T> a) {
  return hn::IfThenZeroElse(hn::FirstN(typename Real<T>::Tag(), Real<T>::lanes - count), a.v);
}

/// In every lane.
template <class T>
HWY_INLINE Real<T> sum_of_lanes(Real<T> a) {
  return hn::SumOfLanes(typename Real<T>::Tag(), a.v);
}

#if HWY_TARGET != HWY_SCALAR
/// A vector whose 128-bit blocks lie `stride` elements apart.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const T* from, std::int64_t stride) {
  constexpr std::int64_t blocks = hn::MaxLanes(Tag()) * sizeof(T) / 16;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}
#endif

/// Turns 128 bits from each of a vector's worth of columns into as many rows, `row` apart.
template <class T>
HWY_INLINE void transpose_columns(T* to, std::int64_t row, const T* from, std::int64_t stride) {
  constexpr std::int64_t side = 16 / sizeof(T);
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t k = 0; k < side; ++k) to[k * row] = from[k + 0 * stride];
#else
  const typename Real<T>::Tag tag;
  const auto first = load_blocks(tag, from, side * stride);
  const auto second = load_blocks(tag, from + stride, side * stride);
  if constexpr (side == 2) {
    hn::StoreU(hn::InterleaveLower(tag, first, second), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, first, second), tag, to + row);
  } else {
    const auto third = load_blocks(tag, from + 2 * stride, side * stride);
    const auto fourth = load_blocks(tag, from + 3 * stride, side * stride);
    const auto low_even = hn::InterleaveLower(tag, first, third);
    const auto low_odd = hn::InterleaveLower(tag, second, fourth);
    const auto high_even = hn::InterleaveUpper(tag, first, third);
    const auto high_odd = hn::InterleaveUpper(tag, second, fourth);
    hn::StoreU(hn::InterleaveLower(tag, low_even, low_odd), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, low_even, low_odd), tag, to + row);
    hn::StoreU(hn::InterleaveLower(tag, high_even, high_odd), tag, to + 2 * row);
    hn::StoreU(hn::InterleaveUpper(tag, high_even, high_odd), tag, to + 3 * row);
  }
#endif
}

/// One int64, with the same interface. Its arithmetic wraps, and dividing by 0 gives 0.
struct Whole {
  using Element = std::int64_t;
  using Mask = bool;
  static constexpr std::int64_t lanes = 1;

  explicit Whole(std::int64_t value = 0) : v(value) {}
  static Whole load(const Element* from) { return Whole(*from); }
  void store(Element* to) const { *to = v; }
  std::uint64_t bits() const { return v; }

  std::int64_t v;
};

inline Whole operator+(Whole a, Whole b) { return Whole(a.bits() + b.bits()); }
inline Whole operator-(Whole a, Whole b) { return Whole(a.bits() - b.bits()); }
inline Whole operator*(Whole a, Whole b) { return Whole(a.bits() * b.bits()); }
inline Whole operator-(Whole a) { return Whole(0) - a; }
inline bool operator==(Whole a, Whole b) { return a.v == b.v; }
inline bool operator<(Whole a, Whole b) { return a.v < b.v; }
inline bool operator<=(Whole a, Whole b) { return a.v <= b.v; }
inline Whole select(bool mask, Whole yes, Whole no) { return mask ? yes : no; }
inline Whole abs(Whole a) { return a.v < 0 ? -a : a; }

inline Whole floor_divide(Whole a, Whole b) {
  if (b.v == 0 || b.v == -1) return a * b;
  return Whole(a.v / b.v - static_cast<int>(a.v % b.v != 0 && (a.v < 0) != (b.v < 0)));
}

inline Whole mod(Whole a, Whole b) { return b.v == 0 ? b : a - b * floor_divide(a, b); }

template <class T>
using Vector = std::conditional_t<std::is_integral_v<T>, Whole, Real<T>>;

// NaN on either side wins, which the processors' own instructions do not promise.
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return select(a == a, select(a <= b, a, b), a);  // NOLINT(misc-redundant-expression)
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return select(a == a, select(b <= a, a, b), a);  // NOLINT(misc-redundant-expression)
}

/// Combines a vector's lanes in pairs.
template <class V, class Combine>
HWY_INLINE typename V::Element across_lanes(V a, Combine combine) {
  typename V::Element lanes[V::lanes];
  a.store(lanes);
#pragma GCC unroll 4
  for (std::int64_t half = V::lanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
