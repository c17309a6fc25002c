// ONNX's own cases. Each is right or refused, and as many pass as the docs say.
#include <glia/glia.hpp>

#include "io/elements.hpp"
#include "onnx/element_types.hpp"
#include "support/scratch.hpp"

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <fstream>

namespace glia {
namespace {

namespace fs = std::filesystem;

struct Stored {
  std::vector<Tensor> tensors;
  /// That of ONNX's own runner. Results in 16 bits were rounded at each step, and get two units.
  double tolerance = 1e-3;
};

Stored stored_tensors(const fs::path& folder, const std::string& role) {
  Stored all;
  auto& [tensors, tolerance] = all;
  while (std::ifstream file{folder / (role + std::to_string(tensors.size()) + ".pb"),
                            std::ios::binary}) {
    ::onnx::TensorProto stored;
    EXPECT_TRUE(stored.ParseFromIstream(&file));
    const Shape shape = std::vector<std::int64_t>(stored.dims().begin(), stored.dims().end());
    // The cases of bfloat16 were saved as uint16, which NumPy has.
    const std::int64_t code =
        stored.data_type() == stored.UINT16 ? stored.BFLOAT16 : stored.data_type();
    const onnx::ElementType& type = onnx::element_type(code);
    if (type.size == 2) tolerance = code == stored.BFLOAT16 ? 0x1p-6 : 0x1p-9;
    std::string bytes = stored.raw_data();
    const auto append = [&](const auto& numbers) {
      for (const auto& number : numbers)
        bytes.append(reinterpret_cast<const char*>(&number), type.size);
    };
    append(stored.float_data());
    append(stored.double_data());
    append(stored.int32_data());
    append(stored.int64_data());
    io::MemorySource source(folder, bytes);
    tensors.push_back(io::read_elements(source, {shape, io::safetensors_encoding(type.encoding)}));
  }
  return all;
}

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance, double floor) {
  ASSERT_EQ(actual.type(), expected.type());
  const Tensor a = actual.to(DType::float64), e = expected.to(DType::float64);
  const Tensor is_close = abs(a - e) <= floor + tolerance * abs(e);
  const Tensor is_same = logical_or(a == e, logical_and(isnan(a), isnan(e)));
  EXPECT_EQ(sum(logical_or(is_close, is_same)).item<std::int64_t>(), e.numel()) << actual << '\n'
                                                                                << expected;
}

/// False if the model is refused.
bool run_case(const fs::path& folder) {
  SCOPED_TRACE(folder.filename());
  // The newest of these expect NumPy's rounding error of 1.9e-7, where the result is 0.
  const double floor = folder.filename().string().starts_with("test_dft_inverse") ? 2e-7 : 1e-7;
  try {
    const nn::Module model = load_model(folder / "model.onnx");
    for (const fs::path& data : fs::directory_iterator(folder)) {
      if (!fs::is_directory(data)) continue;
      const std::vector<Tensor> outputs = model.call(stored_tensors(data, "input_").tensors);
      const auto [expected, tolerance] = stored_tensors(data, "output_");
      EXPECT_EQ(outputs.size(), expected.size());
      for (std::size_t i = 0; i < std::min(outputs.size(), expected.size()); ++i) {
        expect_close(outputs[i], expected[i], tolerance, floor);
      }
    }
    return true;
  } catch (const InputError& error) {
    const std::string message = error.what();
    // Four cases of CastLike have data of another shape than their model declares.
    EXPECT_TRUE(message.find("not supported") != message.npos ||
                message.find("'like' must be") != message.npos)
        << message;
    testing::Test::RecordProperty(folder.filename(), message);
    return false;
  }
}

std::string with_comma(int count) {
  std::string digits = std::to_string(count);
  return count < 1000 ? digits : digits.insert(digits.size() - 3, ",");
}

void expect_documented_count(const char* variable, const char* usual,
                             const std::vector<std::string>& groups) {
  const char* const given = std::getenv(variable);
  const fs::path root = given != nullptr ? given : usual;
  ASSERT_TRUE(fs::exists(root)) << "there are no cases in " << root << "; see docs/onnx.md";
  int cases = 0, passed = 0;
  for (const std::string& group : groups) {
    for (const fs::path& folder : fs::directory_iterator(root / group)) {
      ++cases;
      passed += static_cast<int>(run_case(folder));
    }
  }
  const std::string claim = "| " + with_comma(passed) + " of " + with_comma(cases) + " pass";
  EXPECT_TRUE(test::contents("../../docs/onnx.md").find(claim) != std::string::npos)
      << "docs/onnx.md does not say: " << claim;
}

TEST(OnnxSuite, DebiansCasesAreRightOrRefusedByName) {
  expect_documented_count("ONNX_TEST_DATA", "/usr/share/libonnx-testdata/data",
                          {"node", "pytorch-converted", "pytorch-operator"});
}

// It has a command of its own, since tools/onnx/node_cases.py has to write its data first.
TEST(OnnxSuite, DISABLED_TheNewestCasesAreRightOrRefusedByName) {
  expect_documented_count("ONNX_NEWEST_DATA", "../../build/onnx-cases", {"node"});
}

}  // namespace
}  // namespace glia
