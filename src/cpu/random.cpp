#include "cpu/random.hpp"

#include "cpu/kernels.hpp"

#include <array>

namespace glia::cpu {
namespace {

/// Philox 4x32 with ten rounds, by Salmon and others.
std::array<std::uint32_t, 4> philox(std::uint64_t block, std::uint64_t draw, std::uint64_t seed) {
  std::uint32_t a = block, b = block >> 32, c = draw, d = draw >> 32;
  std::uint32_t low_key = seed, high_key = seed >> 32;
#pragma GCC unroll 10
  for (int turn = 0; turn < 10; ++turn, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * a,
                        second = std::uint64_t{0xcd9e8d57} * c;
    a = second >> 32 ^ b ^ low_key;
    b = second;
    c = first >> 32 ^ d ^ high_key;
    d = first;
  }
  return {a, b, c, d};
}

}  // namespace

template <class T>
void draw_uniform(T* out, std::int64_t count, const ir::Stream& stream, const Shape& shape,
                  std::int64_t first) {
  constexpr std::uint64_t per_block = 16 / sizeof(T);
  const std::uint64_t per_sample = shape.empty() ? 0 : shape.numel() / shape[0];
  std::uint64_t position = stream.first_sample * per_sample + first;
  for (const T* const end = out + count; out != end;) {
    const auto words = philox(position / per_block, stream.draw, stream.seed);
    for (std::uint64_t i = position % per_block; i < per_block && out != end; ++i, ++position) {
      if constexpr (std::is_same_v<T, float>) {
        *out++ = static_cast<float>(words[i] >> 8) * 0x1p-24F;
      } else {
        *out++ =
            static_cast<double>((std::int64_t{words[2 * i]} << 21) | (words[2 * i + 1] >> 11)) *
            0x1p-53;
      }
    }
  }
}

template void draw_uniform(float*, std::int64_t, const ir::Stream&, const Shape&, std::int64_t);
template void draw_uniform(double*, std::int64_t, const ir::Stream&, const Shape&, std::int64_t);

std::unique_ptr<Kernel> prepare_uniform(const KernelSpec& spec) {
  const std::int64_t count = spec.head.outputs[0].layout.shape.numel();
  constexpr std::int64_t work_per_number = 32;
  return with_real_type(spec.head.outputs[0].dtype, [&]<class T>(T) {
    return kernel_over(count, parts_for(spec, count * work_per_number),
                       [head = spec.head](Range range, const Frame& frame) {
                         draw_uniform(output<T>(frame, head) + range.begin, range.size(),
                                      *input<ir::Stream>(frame, head, 0),
                                      head.outputs[0].layout.shape, range.begin);
                       });
  });
}

}  // namespace glia::cpu
