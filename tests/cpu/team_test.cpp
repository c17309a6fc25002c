#include <glia/glia.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

/// With more threads than cores, threads fall far behind each other. So parts change hands, and a
/// barrier that was wrongly left out would show.
TEST(Team, GivesTheSameBitsHoweverItsThreadsAreDelayed) {
  const nn::Module model = nn::mlp({48, 64, 64, 8}, nn::Tanh());
  const auto slopes = [&](const Tensor& x) {
    return grad(sum(square(model(x))), model.parameters());
  };
  for (const std::int64_t rows : {768, 12288}) {
    const Tensor x = randn({rows, 48});
    const std::vector<Tensor> expected = slopes(x);
    for (const int threads : {2, 3, 21}) {
      const ContextScope scope({.threads = threads});
      const auto compiled = compile(slopes);
      const std::vector<Tensor> first = compiled(x);
      for (std::size_t i = 0; i < first.size(); ++i)
        EXPECT_TRUE(near(first[i] / rows, expected[i] / rows, 1e-5));
      for (int call = 0; call < 3; ++call) EXPECT_TRUE(near(compiled(x)[0], first[0])) << threads;
    }
  }
}

}  // namespace
}  // namespace glia::test
