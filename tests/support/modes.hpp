#pragma once

#include <glia/compile.hpp>
#include <glia/custom.hpp>

#include "cpu/backend.hpp"

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

// The ways in which one function can be run.
namespace glia::test {

using Tensors = std::vector<Tensor>;

enum class Mode : std::uint8_t { eager, compiled };

inline std::string to_string(Mode mode) { return mode == Mode::eager ? "eager" : "compiled"; }

inline Tensors run(Mode mode, const TensorFunction& function, const Tensors& arguments) {
  return mode == Mode::eager ? function(arguments) : compile(function)(arguments);
}

/// The fixture of tests that run once eager and once compiled.
class InBothModes : public ::testing::TestWithParam<Mode> {
 protected:
  static Tensors call(const TensorFunction& function, const Tensors& arguments) {
    return run(GetParam(), function, arguments);
  }
  static Tensor call(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
    return GetParam() == Mode::eager ? function(x) : compile(function)(x);
  }
};

#define GLIA_IN_BOTH_MODES(Suite)                                                   \
  using Suite = ::glia::test::InBothModes;                                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(Mode::eager, Mode::compiled), \
                           [](const auto& mode) { return to_string(mode.param); })

/// Selects the CPU kernels of one instruction set while it lives.
class InstructionSetScope {
 public:
  explicit InstructionSetScope(std::string_view name) { cpu::use_instruction_set(name); }
  ~InstructionSetScope() { cpu::use_instruction_set(cpu::supported_instruction_sets().front()); }
  InstructionSetScope(const InstructionSetScope&) = delete;
  InstructionSetScope& operator=(const InstructionSetScope&) = delete;
};

}  // namespace glia::test
