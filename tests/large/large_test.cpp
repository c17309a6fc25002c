// These need up to 5 GB of memory.
#include <glia/files.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"
#include "support/scratch.hpp"

namespace glia::test {
namespace {

GLIA_IN_BOTH_MODES(Large);

TEST_P(Large, TheLastOfMoreThan2To31ElementsIsRight) {
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 5;
  Tensor x = zeros({count}, DType::uint8);
  x.write<std::uint8_t>()[count - 1] = 7;
  const Tensors results = call(
      [](const Tensors& in) {
        const Tensor y = in[0] + 2;
        return Tensors{y, max(in[0]), index_select(y, 0, in[1])};
      },
      {x, tensor({count - 1})});
  EXPECT_TRUE(holds(slice(results[0], 0, -2, count), {2, 9}));
  EXPECT_TRUE(holds(results[1], {7}));
  EXPECT_TRUE(holds(results[2], {9}));
}

TEST_P(Large, TheMeanOfTwentyMillionStoredRows) {
  const auto column_means = [](const Tensor& x) { return mean(x, 0); };
  EXPECT_TRUE(holds(call(column_means, ones({20'000'000, 2})), {1, 1}));
}

TEST(LargeTable, ARowBeyondTheLimitIsRefused) {
  const Scratch scratch;
  const std::string text = "a,b\n1,\"2\n" + std::string(1 << 30, '3') + "\"\n";
  const std::string path = scratch.write("data.csv", text);
  EXPECT_TRUE(fails([&] { read_table(path, {.separator = ','}); },
                    {"data.csv:2: the row is longer than 1 GiB"}));
}

}  // namespace
}  // namespace glia::test
