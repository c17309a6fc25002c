// What nvcc makes of `parallel_for` for the device, on emulated threads.
#include "cuda/emulator/emulator.hpp"

#include <gtest/gtest.h>

#define __CUDA_ARCH__ 900
#include <glia/parallel_for.hpp>

namespace glia::test {
namespace {

TEST(KernelBlock, ThreadsShareItsPointsAndItsScratch) {
  constexpr std::int64_t rows = 5, columns = 7, size = 16;
  std::vector<int> reversed(rows * columns);
  std::array<int, size> scratch{};
  const KernelBlock<2> all({rows, columns}, 0, 0, rows * columns, nullptr);
  for (const unsigned threads : {3, 16}) {
    emulator::run_grid(3, threads, [&] {
      const auto block =
          detail::GpuBlocks::cut(all, blockIdx.x, size, reinterpret_cast<std::byte*>(&scratch));
      int* const shared = block.scratch<int>();
      block.for_each([&](auto place, auto i, auto j) { shared[place] = i * columns + j; });
      block.for_each([&](auto place, auto i, auto j) {
        reversed[i * columns + j] = shared[block.size() - 1 - place];
      });
    });
    for (int i = 0; i < rows * columns; ++i) {
      const int first = i / size * size, last = std::min(first + size, rows * columns) - 1;
      EXPECT_EQ(reversed[i], first + last - i);
    }
  }
}

}  // namespace
}  // namespace glia::test
