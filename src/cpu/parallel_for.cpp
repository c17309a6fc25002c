#include <glia/compile.hpp>
#include <glia/parallel_for.hpp>

#include "cpu/kernels.hpp"
#include "cpu/team.hpp"
#include "ir/checks.hpp"
#include "memory/storage.hpp"

#include <climits>

namespace glia {
namespace {

void run_on_gpu(std::int64_t blocks, const ParallelForOptions& options,
                const detail::GpuLaunch& launch) {
  if (!launch) {
    fail("parallel_for: {} needs a GLIA_KERNEL lambda, which nvcc compiles with --extended-lambda",
         options.device);
  }
  if (blocks > INT_MAX) fail("parallel_for: {} blocks are too many; raise block_size", blocks);
  const Backend& backend = backend_for(options.device);
  backend.enqueue([&](void* stream) { launch(blocks, stream); });
  if (options.wait) backend.synchronize();
}

}  // namespace

void detail::run_blocks(const Shape& extents, const ParallelForOptions& options,
                        const BlockBody& body, const GpuLaunch& launch_on_gpu) {
  constexpr std::size_t most_scratch_bytes = 1 << 30;
  if (is_tracing()) fail("parallel_for: cannot be compiled; call it in a `host_call`");
  ir::check_shape("parallel_for", extents);
  const std::int64_t points = extents.numel();
  const std::int64_t size = options.block_size;
  if (size < 1) fail("parallel_for: block_size must be at least 1, not {}", size);
  if (options.scratch_bytes > most_scratch_bytes) {
    fail("parallel_for: a block's scratch is at most 1 GiB, not {} bytes", options.scratch_bytes);
  }
  if (points == 0) return;
  const std::int64_t count = (points - 1) / size + 1;
  if (options.device != Device::cpu()) return run_on_gpu(count, options, launch_on_gpu);

  const auto kernel =
      cpu::kernel_over(count, thread_count(), [&](cpu::Range blocks, const ir::Frame& frame) {
        for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
          body(block, block * size, std::min(size, points - block * size), frame.local);
        }
      });
  const std::int64_t local_bytes = round_up(options.scratch_bytes, memory_alignment);
  const Pin scratch = Pin::scratch(kernel->parts * local_bytes);
  const ir::Launch launch{kernel.get()};
  std::byte* const no_shared_scratch = nullptr;
  cpu::run_on_team({{&launch, 1}, &no_shared_scratch, kernel->parts, scratch.data(), local_bytes});
}

}  // namespace glia
