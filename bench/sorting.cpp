#include "measure.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bench {

void time_sorting(const Options& options) {
  using namespace glia;
  const std::int64_t length = options.size.width > 0 ? options.size.width : 1'000'000;
  const std::int64_t rows = std::max<std::int64_t>(options.size.batch, 1);
  const Tensor x = randn({rows, length}, options.dtype).to(options.device);
  const auto time = [&](const char* name, std::int64_t count, const std::function<void()>& call) {
    const auto finished = [&] {
      call();
      Context{.device = options.device}.synchronize();
    };
    const double milliseconds = 1e3 * median(time_calls(finished, options.seconds));
    if (options.json) {
      fmt::print(R"({{"workload": "{}", "shape": [{}, {}], "count": {}, "step_ms": {:.4f}}})"
                 "\n",
                 name, rows, length, count, milliseconds);
    } else {
      fmt::print("{:8}{:8} of {} x {}{:9.3f} ms\n", name, count, rows, length, milliseconds);
    }
  };
  time("sort", length, [&] { sort(x); });
  time("argsort", length, [&] { argsort(x); });
  for (const std::int64_t share : {10'000, 100, 10}) {
    if (const std::int64_t count = length / share; count > 0)
      time("topk", count, [&] { topk(x, count); });
  }
}

}  // namespace bench
