#include <glia/fft.hpp>

#include "measure.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bench {

void time_transforms(const Options& options) {
  using namespace glia;
  // Powers of two, other smooth lengths, and primes.
  Shape lengths{64, 97, 100, 256, 1000, 1009, 1024, 4096, 4099, 10007, 16384, 30011, 30030};
  if (options.size.width > 0) lengths = {options.size.width};
  for (const std::int64_t length : lengths) {
    const std::int64_t batch =
        options.size.batch > 0 ? options.size.batch : std::max<std::int64_t>((1 << 19) / length, 1);
    const auto draw = [&] { return randn({batch, length}, options.dtype).to(options.device); };
    const ComplexTensor z{draw(), draw()}, half = fft::rfft(z.real);
    const std::pair<const char*, std::function<void()>> transforms[] = {
        {"fft", [&] { fft::fft(z); }},
        {"rfft", [&] { fft::rfft(z.real); }},
        {"irfft", [&] { fft::irfft(half, {.length = length}); }}};
    for (const auto& transform : transforms) {
      const auto call = [&] {
        transform.second();
        Context{.device = options.device}.synchronize();
      };
      const double ms = 1e3 * median(time_calls(call, options.seconds / (3 * lengths.size())));
      if (options.json) {
        fmt::print(R"({{"workload": "fft", "transform": "{}", "length": {}, "batch": {}, )"
                   R"("step_ms": {:.5g}}})"
                   "\n",
                   transform.first, length, batch, ms);
      } else {
        fmt::print("{:5} {:5} x{:6}{:9.3f} ms\n", transform.first, batch, length, ms);
      }
    }
  }
}

}  // namespace bench
