// Compiled against eager on random programs: this is what finds a wrong fusion or memory plan.
#include <glia/autodiff.hpp>
#include <glia/context.hpp>
#include <glia/ops.hpp>

#include "compile/random_program.hpp"
#include "support/agrees.hpp"
#include "support/limits.hpp"
#include "support/modes.hpp"

#include <algorithm>

namespace glia::test {
namespace {

::testing::AssertionResult all_agree(const Tensors& actual, const Tensors& expected) {
  // A whole number that is off by one is far outside this.
  constexpr double tolerance = 2e-4;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual.at(i).dtype() != expected[i].dtype()) {
      return ::testing::AssertionFailure() << "number " << i << " is " << actual[i].dtype();
    }
    if (auto result = agrees(actual[i], expected[i], tolerance); !result) {
      return result << ", in number " << i;
    }
  }
  return ::testing::AssertionSuccess();
}

Tensors values_of(const std::vector<Cell>& cells) { return {cells.begin(), cells.end()}; }

void compare(const RandomProgram& program, std::uint32_t seed) {
  std::vector<Cell> eager_cells = program.make_cells();
  std::vector<Cell> cells = program.make_cells();
  const auto compiled = compile([&](const Tensors& x) { return program(x, cells); });
  std::mt19937 random(seed);
  Tensors earlier;
  Tensors earlier_expected;
  for (int call = 0; call < 4; ++call) {
    std::mt19937 same = random;
    const Tensors arguments = program.draw_arguments(random);
    const Tensors untouched = program.draw_arguments(same);
    // A cell whose value is held cannot be updated in place, so some calls hold none.
    if (call == 2) {
      for (const Cell& cell : cells) earlier.push_back(cell);
      for (const Cell& cell : eager_cells) earlier_expected.push_back(cell);
    }
    const Tensors expected = program(untouched, eager_cells);
    const Tensors results = compiled(arguments);
    ASSERT_TRUE(all_agree(results, expected)) << "results of call " << call;
    ASSERT_TRUE(all_agree(values_of(cells), values_of(eager_cells))) << "cells after call " << call;
    ASSERT_TRUE(all_agree(arguments, untouched)) << "arguments after call " << call;
    ASSERT_TRUE(all_agree(earlier, earlier_expected)) << "earlier values after call " << call;
    earlier = call == 2 ? Tensors() : results;
    earlier_expected = call == 2 ? Tensors() : expected;
  }
}

constexpr std::uint32_t batches = 20;
constexpr std::uint32_t batch_size = 100;
using RandomPrograms = ::testing::TestWithParam<std::uint32_t>;

// `--gtest_random_seed=N` gives other programs.
TEST_P(RandomPrograms, CompiledAgreesWithEager) {
  const std::uint32_t first = (GTEST_FLAG_GET(random_seed) * batches + GetParam()) * batch_size;
  const std::vector<std::string_view> sets = cpu::supported_instruction_sets();
  const InstructionSetScope set(sets[GetParam() % sets.size()]);
  for (std::uint32_t seed = first; seed < first + batch_size && !HasFailure(); ++seed) {
    constexpr std::array thread_counts{1, 2, 3, 2, 16};
    const int threads = thread_counts[seed % thread_counts.size()];
    const ContextScope scope({.threads = threads});
    const RandomProgram program = RandomProgram::make(seed);
    SCOPED_TRACE(::testing::Message()
                 << "seed " << seed << ", " << threads << " threads, " << instruction_set() << ":\n"
                 << program.text);
    EXPECT_NO_THROW(compare(program, seed));
  }
}

/// By the real arguments and the parameters.
Tensors gradients_of(const RandomProgram& program, std::uint32_t seed, Mode mode) {
  std::mt19937 random(seed);
  std::vector<Cell> cells = program.make_cells();
  Tensors arguments = program.draw_arguments(random), targets;
  for (Tensor& x : arguments) {
    if (is_floating(x.dtype())) targets.push_back(x = watch(x));
  }
  for (const Tensor& value : values_of(cells)) {
    if (has_history(value)) targets.push_back(value);
  }
  const Tensors results = run(
      mode, [&](const Tensors& x) { return program(x, cells); }, arguments);
  Tensor total = watch(scalar(0, DType::float64));
  for (const Tensor& y : results) total += sum(y.to(DType::float64));
  return grad(total, targets);
}

TEST_P(RandomPrograms, HaveTheSameGradientsThroughACall) {
  const std::uint32_t first = (GTEST_FLAG_GET(random_seed) * batches + GetParam()) * batch_size;
  int compared = 0;
  for (std::uint32_t seed = first; seed < first + batch_size / 2 && !HasFailure(); ++seed) {
    const RandomProgram program = RandomProgram::make(seed);
    // Leaves out training steps, what has no gradient, and gradients that round coarsely.
    const auto uses = [&](const char* word) {
      return program.text.find(word) != std::string::npos;
    };
    if (std::ranges::any_of(std::array{"assign", "host", "vjp", "bfloat16"}, uses)) continue;
    ++compared;
    EXPECT_TRUE(all_agree(gradients_of(program, seed, Mode::compiled),
                          gradients_of(program, seed, Mode::eager)))
        << "seed " << seed << ":\n"
        << program.text;
  }
  EXPECT_GT(compared, 0);
}

TEST_P(RandomPrograms, KeepTheirResultsUnderATightBudget) {
  const std::uint32_t first = (GTEST_FLAG_GET(random_seed) * batches + GetParam()) * batch_size;
  const ContextScope scope({.threads = 2});
  int tight_runs = 0;
  for (std::uint32_t seed = first; seed < first + batch_size / 10 && !HasFailure(); ++seed) {
    const RandomProgram program = RandomProgram::make(seed);
    SCOPED_TRACE(::testing::Message() << "seed " << seed << ":\n" << program.text);
    std::mt19937 random(seed);
    const Tensors arguments = program.draw_arguments(random);
    std::vector<Cell> free_cells = program.make_cells();
    const Tensors expected = program(arguments, free_cells);
    // Each budget is tighter, until one is refused. Every program fits the first.
    constexpr std::int64_t ample = 4 << 20;
    for (std::int64_t bytes = ample; bytes > 1024; bytes = bytes * 2 / 3) {
      std::vector<Cell> cells = program.make_cells();
      const Tensors initial = values_of(program.make_cells());
      Tensors results;
      try {
        const Budget budget({.host_budget = bytes});
        results = compile([&](const Tensors& x) { return program(x, cells); })(arguments);
      } catch (const Error& error) {
        ASSERT_NE(std::string(error.what()).find("budget"), std::string::npos) << error.what();
        ASSERT_LT(bytes, ample) << error.what();
        ASSERT_TRUE(all_agree(values_of(cells), initial)) << "cells after a refusal";
        break;
      }
      ASSERT_TRUE(all_agree(results, expected)) << "results in " << bytes << " bytes";
      ASSERT_TRUE(all_agree(values_of(cells), values_of(free_cells))) << "cells in " << bytes;
      tight_runs += static_cast<int>(bytes < 64 << 10);
    }
  }
  EXPECT_GT(tight_runs, 0) << "no program ran in less than 64 KiB";
}

INSTANTIATE_TEST_SUITE_P(, RandomPrograms, ::testing::Range<std::uint32_t>(0, batches));

}  // namespace
}  // namespace glia::test
