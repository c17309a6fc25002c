#include "cpu/random.hpp"

#include "cpu/kernels.hpp"

#include <Random123/philox.h>

namespace glia::cpu {

template <class T>
void draw_uniform(T* out, std::int64_t count, const ir::Stream& stream, const Shape& shape,
                  std::int64_t first) {
  constexpr std::uint64_t per_block = 16 / sizeof(T);
  const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  const auto high = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); };
  const std::uint64_t per_sample = shape.empty() ? 0 : shape.numel() / shape[0];
  std::uint64_t position = stream.first_sample * per_sample + first;
  for (const T* const end = out + count; out != end;) {
    const std::uint64_t block = position / per_block;
    const auto words =
        r123::Philox4x32()({{low(block), high(block), low(stream.draw), high(stream.draw)}},
                           {{low(stream.seed), high(stream.seed)}});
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
