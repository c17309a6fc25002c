// ONNX's own cases, from the folder that ONNX_TEST_DATA names.
#include <glia/glia.hpp>

#include "io/elements.hpp"
#include "onnx/element_types.hpp"

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <fstream>

namespace glia {
namespace {

namespace fs = std::filesystem;

std::vector<Tensor> stored_tensors(const fs::path& folder, const std::string& role) {
  std::vector<Tensor> tensors;
  while (std::ifstream file{folder / (role + std::to_string(tensors.size()) + ".pb"),
                            std::ios::binary}) {
    ::onnx::TensorProto stored;
    EXPECT_TRUE(stored.ParseFromIstream(&file));
    const Shape shape = std::vector<std::int64_t>(stored.dims().begin(), stored.dims().end());
    // The cases of bfloat16 were saved as uint16, which NumPy has.
    const std::int64_t code =
        stored.data_type() == stored.UINT16 ? stored.BFLOAT16 : stored.data_type();
    const onnx::ElementType& type = onnx::element_type(code);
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
  return tensors;
}

/// Within the tolerance of ONNX's own runner.
void expect_close(const Tensor& actual, const Tensor& expected, bool has_bfloat16) {
  ASSERT_EQ(actual.type(), expected.type());
  const Tensor a = actual.to(DType::float64), e = expected.to(DType::float64);
  const Tensor is_close = abs(a - e) <= 1e-7 + (has_bfloat16 ? 0x1p-6 : 1e-3) * abs(e);
  const Tensor is_same = logical_or(a == e, logical_and(isnan(a), isnan(e)));
  EXPECT_EQ(sum(logical_or(is_close, is_same)).item<std::int64_t>(), e.numel()) << actual << '\n'
                                                                                << expected;
}

/// False if the model is refused.
bool run_case(const fs::path& folder) {
  SCOPED_TRACE(folder.filename());
  try {
    const nn::Module model = load_model(folder / "model.onnx");
    for (const fs::path& data : fs::directory_iterator(folder)) {
      if (!fs::is_directory(data)) continue;
      const std::vector<Tensor> outputs = model.call(stored_tensors(data, "input_"));
      const std::vector<Tensor> expected = stored_tensors(data, "output_");
      EXPECT_EQ(outputs.size(), expected.size());
      for (std::size_t i = 0; i < std::min(outputs.size(), expected.size()); ++i) {
        expect_close(outputs[i], expected[i], expected[i].dtype() == DType::bfloat16);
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

TEST(OnnxSuite, EachCaseIsRightOrRefusedByName) {
  const char* const given = std::getenv("ONNX_TEST_DATA");
  const fs::path root = given != nullptr ? given : "/usr/share/libonnx-testdata/data";
  if (!fs::exists(root)) GTEST_SKIP() << "there are no cases in " << root;
  int cases = 0, passed = 0;
  for (const char* group : {"node", "pytorch-converted", "pytorch-operator"}) {
    for (const fs::path& folder : fs::directory_iterator(root / group)) {
      ++cases;
      passed += static_cast<int>(run_case(folder));
    }
  }
  std::printf("%d of %d cases pass\n", passed, cases);
  EXPECT_GE(passed, 900);
}

}  // namespace
}  // namespace glia
