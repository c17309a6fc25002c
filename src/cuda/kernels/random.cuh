#pragma once

#include "elements.cuh"

namespace glia::device {

/// The numbers in [0, 1) that the CPU draws: Philox 4x32 with ten rounds.
template <class T>
struct Uniform {
  /// The seed, the draw, and the first sample.
  const Index* stream;
  Index per_sample;

  __device__ T operator()(Index position) const {
    using Bits = unsigned long long;
    constexpr Bits per_block = 16 / sizeof(T);
    const Bits seed = stream[0], draw = stream[1], place = stream[2] * per_sample + position;
    const Bits block = place / per_block;
    unsigned a = block, b = block >> 32, c = draw, d = draw >> 32;
    unsigned low_key = seed, high_key = seed >> 32;
#pragma unroll
    for (int turn = 0; turn < 10; ++turn, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
      const Bits first = Bits{0xd2511f53} * a, second = Bits{0xcd9e8d57} * c;
      a = second >> 32 ^ b ^ low_key;
      b = second;
      c = first >> 32 ^ d ^ high_key;
      d = first;
    }
    const int word = place % per_block;
    if constexpr (is_same<T, float>) {
      return ((word == 0 ? a : word == 1 ? b : word == 2 ? c : d) >> 8) * 0x1p-24F;
    } else {
      return (Bits{word == 0 ? a : c} << 21 | (word == 0 ? b : d) >> 11) * 0x1p-53;
    }
  }
};

}  // namespace glia::device
