#include "support/exports.hpp"

#include <glia/archive.hpp>
#include <glia/model_file.hpp>

#include "support/agrees.hpp"

#include <algorithm>
#include <filesystem>

namespace glia::test {

::testing::AssertionResult reproduces(const std::string& path, const TensorMap& inputs,
                                      const TensorMap& outputs) {
  if (const char* const folder = std::getenv("ONNX_EXPORTS")) {
    static int count = 0;
    std::string stem = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    std::ranges::replace(stem, '/', '_');
    stem = folder + ('/' + stem) + '_' + std::filesystem::path(path).stem().string();
    std::filesystem::copy_file(path, stem + ".onnx",
                               std::filesystem::copy_options::overwrite_existing);
    TensorMap all = inputs;
    for (const auto& [name, values] : outputs) all.set(name, values);
    save(all, stem + '.' + std::to_string(count++) + ".safetensors");
  }
  std::vector<Tensor> arguments;
  for (const auto& [name, values] : inputs) arguments.push_back(values);
  const std::vector<Tensor> results = load_model(path).without_signature().call(arguments);
  if (results.size() != outputs.size())
    return ::testing::AssertionFailure() << results.size() << " outputs";
  auto result = results.begin();
  for (const auto& [name, expected] : outputs) {
    if (auto same = agrees(*result++, expected, 1e-5); !same) return same << " in '" << name << "'";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace glia::test
