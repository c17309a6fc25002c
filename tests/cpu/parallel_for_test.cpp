#include "support/expect.hpp"

#include <glia/compile.hpp>
#include <glia/context.hpp>
#include <glia/ops.hpp>
#include <glia/parallel_for.hpp>

namespace glia::test {
namespace {

using Index = std::int64_t;

TEST(ParallelFor, VisitsEachPointOnce) {
  for (const int threads : {1, 3, 16}) {
    for (const Index block_size : {1, 7, 256}) {
      const ContextScope scope({.threads = threads});
      Tensor visits = zeros({2, 3, 1, 4, 5}, DType::int64);
      {
        const KernelViews<Index> views(visits);
        const KernelArray<Index> out = views[0];
        parallel_for({2, 3, 1, 4, 5},
                     [=] GLIA_KERNEL(Index a, Index b, Index c, Index d, Index e) {
                       out(a, b, c, d, e) += ((a * 3 + b + c) * 4 + d) * 5 + e;
                     },
                     {.block_size = block_size});
        parallel_for({120}, [=] GLIA_KERNEL(Index i) { ++out.data()[i]; }, {block_size, 0, false});
        parallel_for({3, 0}, [=] GLIA_KERNEL(Index, Index) { ++out.data()[0]; });
      }
      EXPECT_TRUE(near(flatten(visits), arange(120) + 1));
    }
  }
}

TEST(ParallelFor, ABlockSharesItsScratch) {
  const ContextScope scope({.threads = 3});
  Tensor x = arange(10, DType::float64);
  {
    const KernelViews<double> views(x);
    const auto reverse = [values = views[0]] GLIA_KERNEL(const KernelBlock<1>& block) {
      auto* const shared = block.scratch<double>();
      block.for_each(
          [&](Index place, Index i) { shared[place] = values(i) + 100 * block.index(); });
      block.for_each([&](Index place, Index i) { values(i) = shared[block.size() - 1 - place]; });
    };
    parallel_for_blocks({10}, reverse, {.block_size = 4, .scratch_bytes = 4 * sizeof(double)});
  }
  EXPECT_TRUE(holds(x, {3, 2, 1, 0, 107, 106, 105, 104, 209, 208}));
}

TEST(ParallelFor, IndexesAListOfTensors) {
  const Tensor square = reshape(arange(4, DType::float32), {2, 2});
  const std::vector<Tensor> inputs{square, transpose(square), ones({2, 3})};
  Tensor ends = zeros({3, 2});
  {
    const KernelViews<const float> in(inputs);
    const KernelViews<float> views(ends);
    parallel_for({3, 2}, [list = in.list(), out = views[0]] GLIA_KERNEL(Index k, Index row) {
      out(k, row) = list[k](row, list[k].size(1) - 1);
    });
  }
  EXPECT_TRUE(holds(ends, {1, 3, 2, 3, 1, 1}));
}

TEST(ParallelFor, PassesErrorsOn) {
  const ContextScope scope({.threads = 3});
  const auto nothing = [](Index) {};
  const auto trip = [](Index i) {
    if (i == 900) throw Error("point 900");
  };
  EXPECT_TRUE(fails([&] { parallel_for({1000}, trip); }, {"point 900"}));
  EXPECT_TRUE(fails([&] { parallel_for({-1}, nothing); }, {"parallel_for", "-1"}));
  EXPECT_TRUE(fails([&] { parallel_for({1}, nothing, {.block_size = 0}); }, {"block_size"}));
  EXPECT_TRUE(fails([&] { compile([&] { parallel_for({1}, nothing); })(); }, {"host_call"}));
}

}  // namespace
}  // namespace glia::test
