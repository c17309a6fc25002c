#include <glia/compile.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

namespace glia {

double PlanReport::flops() const {
  double total = 0;
  for (const KernelReport& kernel : kernels) total += kernel.flops;
  return total;
}

std::ostream& operator<<(std::ostream& out, const PlanReport& report) {
  KernelReport total{.name = fmt::format("all {} kernels", report.kernels.size())};
  const auto print = [&](const KernelReport& kernel, const std::string& shape) {
    const double rate = kernel.seconds > 0 ? kernel.flops / kernel.seconds * 1e-9 : 0;
    out << fmt::format("{:>11.1f} {:>8.1f} {:>13.0f} {:>12} {:>7}  {:<22} {}\n",
                       kernel.seconds * 1e6, rate, kernel.flops, kernel.bytes, kernel.threads,
                       shape, kernel.name);
  };
  out << fmt::format("{:>11} {:>8} {:>13} {:>12} {:>7}  {:<22} {}\n", "time, us", "GFLOP/s",
                     "FLOPs", "bytes", "threads", "shape", "kernel");
  for (const KernelReport& kernel : report.kernels) {
    print(kernel, to_string(kernel.shape));
    total.flops += kernel.flops;
    total.bytes += kernel.bytes;
    total.seconds += kernel.seconds;
    total.threads = std::max(total.threads, kernel.threads);
  }
  print(total, "");
  out << fmt::format("arena {} bytes, scratch {}, outputs {}, plan {}", report.arena_bytes,
                     report.scratch_bytes, report.output_bytes, report.plan_bytes);
  if (report.spill_bytes > 0) out << fmt::format(", on disk {}", report.spill_bytes);
  return out << '\n';
}

}  // namespace glia
