// Exports each case of the table to ONNX, with its derivatives, and reads it again.
#include <glia/onnx.hpp>

#include "ops/trial.hpp"
#include "support/expect.hpp"
#include "support/exports.hpp"
#include "support/scratch.hpp"

#ifdef GLIA_WITH_ONNX
namespace glia::test {
namespace {

using ExportTable = ::testing::TestWithParam<std::size_t>;

TensorMap numbered(const std::string& stem, const Tensors& tensors) {
  TensorMap named;
  for (const Tensor& each : tensors) named.set(stem + std::to_string(named.size()), each);
  return named;
}

TEST_P(ExportTable, IsReadBackUnlessRandomOrTheUsersOwn) {
  const Case& row = all_cases()[GetParam()];
  const Trial trial(row);
  const auto function = [&](const TensorMap& named) {
    Tensors x;
    for (const auto& [name, values] : named) x.push_back(values);
    return numbered("y", trial.evaluate(x, row.order));
  };
  const Scratch scratch;
  const DType dtype = row.dtypes.back() == DType::float64 ? row.dtypes[0] : row.dtypes.back();
  const TensorMap inputs = numbered("x", trial.inputs(dtype));
  const auto write = [&] { export_onnx(function, inputs, scratch.path("case.onnx")); };
  if (row.name.starts_with("linalg")) {
    EXPECT_TRUE(fails(write, {"ONNX has no operator that solves a linear system"}));
    return;
  }
  try {
    write();
  } catch (const InputError& error) {
    const std::string message = error.what();
    const bool is_random =
        message.find("random") != message.npos || message.find("'uniform'") != message.npos;
    EXPECT_TRUE(is_random || row.name.starts_with("SquareTimes")) << message;
    return;
  }
  EXPECT_TRUE(reproduces(scratch.path("case.onnx"), inputs, function(inputs)));
}

INSTANTIATE_TEST_SUITE_P(, ExportTable, ::testing::Range<std::size_t>(0, all_cases().size()),
                         name_of);

}  // namespace
}  // namespace glia::test
#endif
