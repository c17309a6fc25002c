#include "dist/ranks.hpp"

namespace glia::test {
namespace {

TEST(SharedBatchNorm, RefusesOneSampleInAllAndKeepsItsStatisticsForNone) {
  for (const bool is_compiled : {false, true}) {
    on_ranks(3, [&](const dist::Communicator& ranks) {
      const nn::BatchNorm norm(2);
      norm.to(DType::float64);
      const dist::DataParallel together(norm, ranks);
      std::function<Tensor(const Tensor&)> pass = [&](const Tensor& x) { return norm(x); };
      if (is_compiled) pass = compile(pass);
      pass(numbers({0, 2}));
      expect_holds(norm.running_var, {1, 1});
      expect_holds(norm.num_batches_tracked, {0});
      pass(own_rows(numbers({2, 2}), {1, 0, 1}, ranks));
      const Tensor lone = own_rows(numbers({1, 2}), {0, 1, 0}, ranks);
      expect_failure([&] { pass(lone); }, {"more than one value"});
      expect_holds(norm.num_batches_tracked, {1});
    });
  }
}

}  // namespace
}  // namespace glia::test
