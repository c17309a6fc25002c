// Compares the CUDA back end with the CPU's, over the table of cases.
#include "ops/trial.hpp"
#include "support/agrees.hpp"
#include "support/gpu.hpp"
#include "support/modes.hpp"

namespace glia::test {
namespace {

using GpuTable = NeedsGpu<::testing::TestWithParam<std::size_t>>;

void compare_with_cpu(const Case& row, const Trial& trial, DType dtype,
                      const Arrangement& arrangement, Mode mode, int order) {
  Tensors inputs = trial.inputs(dtype, arrangement);
  // As in the CPU's own test, derivatives are compared with those in the widest dtype.
  const Tensors expected =
      trial.evaluate(order > 0 ? trial.inputs(row.dtypes.back()) : inputs, order);
  for (Tensor& input : inputs) input = input.to(gpu);
  const Tensors results = run(
      mode, [&](const Tensors& x) { return trial.evaluate(x, order); }, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    ASSERT_EQ(results[i].device(), gpu);
    ASSERT_TRUE(agrees(results[i], expected[i], tolerance(dtype)))
        << "result " << i << " of " << row.name << ", " << to_string(mode) << ", " << dtype << ", "
        << arrangement.name;
  }
}

TEST_P(GpuTable, MatchesTheCpu) {
  const Case& row = all_cases()[GetParam()];
  const Trial trial(row);
  if (!is_thorough()) {
    const std::size_t turn = GetParam();
    return compare_with_cpu(row, trial, row.dtypes[0], arrangements()[turn % arrangements().size()],
                            Mode::eager, row.order);
  }
  for (std::size_t a = 0; a < arrangements().size(); ++a) {
    const int order = a == GetParam() % arrangements().size() ? row.order : 0;
    for (const DType dtype : row.dtypes) {
      for (const Mode mode : {Mode::eager, Mode::compiled}) {
        compare_with_cpu(row, trial, dtype, arrangements()[a], mode, order);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuTable, ::testing::Range<std::size_t>(0, all_cases().size()), name_of);

}  // namespace
}  // namespace glia::test
