// Runs the table of cases in every way that a kernel can be reached.
#include <glia/autodiff.hpp>
#include <glia/context.hpp>

#include "ir/value.hpp"
#include "ops/trial.hpp"
#include "support/agrees.hpp"
#include "support/modes.hpp"
#include "support/sanitizer.hpp"

#include <set>

namespace glia::test {
namespace {

using Table = ::testing::TestWithParam<std::size_t>;

TEST_P(Table, MatchesTheReference) {
  const Case& row = all_cases()[GetParam()];
  const ContextScope serial({.threads = 1});
  const Trial trial(row);
  if (row.order > 0) {
    trial.check_derivatives();
    trial.check_transforms();
  }
  Tensors expected{trial.expected};
  if (row.order > 0) {
    expected = trial.evaluate(trial.inputs(row.dtypes.back()), row.order);
    expected[0] = trial.expected;
  }

  // Each arrangement meets each instruction set, and the other settings take turns.
  const std::vector<std::string_view> sets = cpu::supported_instruction_sets();
  constexpr std::array thread_counts{1, 3, 16};
  for (std::size_t s = 0; s < sets.size(); ++s) {
    const InstructionSetScope set(sets[s]);
    for (std::size_t a = 0; a < arrangements().size(); ++a) {
      const int threads = thread_counts[(s + a) % thread_counts.size()];
      const int order = a == (s + GetParam()) % arrangements().size() ? row.order : 0;
      // The sanitizers are too slow for all, and each arrangement still meets some set.
      if (is_sanitized() && order == 0 && (s + a + GetParam()) % sets.size() != 0) continue;
      const ContextScope scope({.threads = threads});
      for (const DType dtype : row.dtypes) {
        const Tensors inputs = trial.inputs(dtype, arrangements()[a]);
        for (const Mode mode : {Mode::eager, Mode::compiled}) {
          const Tensors results = run(
              mode, [&](const Tensors& x) { return trial.evaluate(x, order); }, inputs);
          for (std::size_t i = 0; i < results.size(); ++i) {
            ASSERT_TRUE(agrees(results[i], expected[i], tolerance(dtype)))
                << "result " << i << " of " << row.name << ", " << to_string(mode) << ", " << dtype
                << ", " << sets[s] << ", " << threads << " threads, " << arrangements()[a].name;
          }
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Table, ::testing::Range<std::size_t>(0, all_cases().size()), name_of);

void collect_primitives(const Tensors& tensors, std::set<const ir::Node*>& seen,
                        std::set<std::string_view>& names) {
  for (const Tensor& tensor : tensors) {
    const ir::Node* node = ir::Value::of(tensor).node;
    if (node == nullptr || !seen.insert(node).second) continue;
    names.insert(ir::primitive(node->op).name);
    collect_primitives(node->inputs, seen, names);
  }
}

TEST(Primitives, EachHasACase) {
  std::set<std::string_view> reached{"collective"};  // It needs ranks: see tests/dist.
  for (const Case& row : all_cases()) {
    Tensors inputs;
    for (const Input& input : row.inputs) {
      inputs.push_back(placeholder({input.shape, input.dtype.value_or(row.dtypes[0])}));
    }
    const auto trace = [&](Tensors x) {
      Tensors results{row.function(x)};
      if (row.order > 0) {
        Tensors watched;
        for (Tensor& input : x) {
          if (is_floating(input.dtype())) watched.push_back(input = watch(input));
        }
        results = grad(sum(square(row.function(x))), watched);
        results.push_back(row.function(x));
      }
      std::set<const ir::Node*> seen;
      collect_primitives(results, seen, reached);
    };
    compile(trace).build(inputs);
  }
#define EXPECT_CASE(name, ...) EXPECT_TRUE(reached.contains(#name)) << "no case reaches " #name;
  GLIA_ELEMENTWISE_PRIMITIVES(EXPECT_CASE)
  GLIA_STRUCTURED_PRIMITIVES(EXPECT_CASE)
#undef EXPECT_CASE
}

}  // namespace
}  // namespace glia::test
