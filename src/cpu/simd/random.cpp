// Philox 4x32 with ten rounds, by Salmon and others. Each 64-bit lane computes a block of its own.
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/random.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<std::uint64_t>;
constexpr std::int64_t wide_lanes = hn::MaxLanes(Wide());
/// Enough to hide the latency of a round, and few enough to stay in registers.
constexpr int together = 3;
constexpr std::int64_t blocks = together * wide_lanes;

/// Of the lower halves of the lanes. The upper halves may hold anything.
HWY_INLINE hn::Vec<Wide> full_product(hn::Vec<Wide> a, std::uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Wide(), (hn::GetLane(a) & 0xffffffff) * factor);
#else
  const hn::Repartition<std::uint32_t, Wide> halves;
  return hn::MulEven(hn::BitCast(halves, a), hn::Set(halves, factor));
#endif
}

/// The four words of each of `blocks` blocks, in pairs.
HWY_INLINE void philox(std::uint64_t* out, std::uint64_t first, std::uint64_t draw,
                       std::uint64_t seed) {
  const Wide tag;
  hn::Vec<Wide> a[together], b[together], c[together], d[together];
#pragma GCC unroll 4
  for (int i = 0; i < together; ++i) {
    a[i] = hn::Add(hn::Iota(tag, i * wide_lanes), hn::Set(tag, first));
    b[i] = hn::ShiftRight<32>(a[i]);
    c[i] = hn::Set(tag, draw);
    d[i] = hn::Set(tag, draw >> 32);
  }
#pragma GCC unroll 10
  for (std::uint32_t turn = 0; turn < 10; ++turn) {
    const auto low_key = hn::Set(tag, seed + turn * std::uint64_t{0x9e3779b9});
    const auto high_key = hn::Set(tag, (seed >> 32) + turn * std::uint64_t{0xbb67ae85});
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) {
      const auto one = full_product(a[i], 0xd2511f53), other = full_product(c[i], 0xcd9e8d57);
      a[i] = hn::Xor(hn::ShiftRight<32>(other), hn::Xor(b[i], low_key));
      b[i] = other;
      c[i] = hn::Xor(hn::ShiftRight<32>(one), hn::Xor(d[i], high_key));
      d[i] = one;
    }
  }
  const auto lower = hn::Set(tag, 0xffffffff);
#pragma GCC unroll 4
  for (int i = 0; i < together; ++i) {
    hn::StoreInterleaved2(hn::Or(hn::And(a[i], lower), hn::ShiftLeft<32>(b[i])),
                          hn::Or(hn::And(c[i], lower), hn::ShiftLeft<32>(d[i])), tag,
                          out + 2 * i * wide_lanes);
  }
}

template <class T>
void draw_numbers(T* out, std::int64_t count, std::uint64_t seed, std::uint64_t draw,
                  std::uint64_t position) {
  constexpr std::int64_t per_block = 16 / sizeof(T), most = blocks * per_block;
  std::int64_t skipped = static_cast<std::int64_t>(position % per_block);
  for (std::uint64_t block = position / per_block; count > 0; block += blocks, skipped = 0) {
    std::uint64_t pairs[2 * blocks];
    philox(pairs, block, draw, seed);
    std::uint32_t words[4 * blocks];
    hwy::CopyBytes<sizeof(words)>(pairs, words);
    const auto convert = [&](std::int64_t i) HWY_ATTR {
      if constexpr (std::is_same_v<T, float>) {
        return static_cast<float>(static_cast<std::int32_t>(words[i] >> 8)) * 0x1p-24F;
      } else {
        const std::int64_t bits = std::int64_t{words[2 * i]} << 21 | words[2 * i + 1] >> 11;
        return static_cast<double>(bits) * 0x1p-53;
      }
    };
    const std::int64_t taken = std::min(count, most - skipped);
#pragma omp simd
    for (std::int64_t i = 0; i < taken; ++i) out[i] = convert(skipped + i);
    out += taken;
    count -= taken;
  }
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Draw<T> draw_for() {
  return GLIA_DISPATCH(draw_numbers<T>);
}
template Draw<float> draw_for();
template Draw<double> draw_for();

}  // namespace glia::cpu
#endif
