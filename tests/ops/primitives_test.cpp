// Runs the table of cases in every way that a kernel can be reached.
#include <glia/autodiff.hpp>
#include <glia/context.hpp>

#include "ops/cases.hpp"
#include "ops/value.hpp"
#include "ops/views.hpp"
#include "support/agrees.hpp"
#include "support/modes.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <random>
#include <set>

namespace glia::test {
namespace {

const Cases& all_cases() {
  static const Cases all = [] {
    Cases rows;
    for (const auto part : {elementwise_cases, reduction_cases, movement_cases, product_cases,
                            norm_cases, spatial_cases, attention_cases, random_cases}) {
      for (Case& row : part()) rows.push_back(std::move(row));
    }
    return rows;
  }();
  return all;
}

/// One value from the middle of each of as many equal intervals, so that none are nearly tied.
Array sample(const Input& input, bool whole, std::mt19937& random) {
  Array array(input.shape);
  const double width = (input.high - input.low) / static_cast<double>(array.values.size());
  for (std::size_t i = 0; i < array.values.size(); ++i) {
    const double place = static_cast<double>(i) + 0.25 + 0x1p-33 * static_cast<double>(random());
    const double value = input.low + place * width;
    array.values[i] = whole ? std::round(value) : static_cast<float>(value);
    std::swap(array.values[i], array.values[random() % (i + 1)]);
  }
  return array;
}

Tensor to_tensor(const Array& array) { return tensor(array.values, array.shape); }

// Each of these gives the same values in another layout.

Tensor by_rows(const Tensor& x) { return x; }

Tensor by_columns(const Tensor& x) { return x.rank() < 2 ? x : transpose(ir::copy(transpose(x))); }

Tensor channels_last(const Tensor& x) {
  return x.rank() < 2 ? x : move_axis(ir::copy(move_axis(x, x.rank() > 2, -1)), -1, x.rank() > 2);
}

Tensor with_gaps(const Tensor& x) {
  const Tensor unwanted = full_like(x, is_floating(x.dtype()) ? std::nan("") : 1);
  return select(ir::copy(stack({unwanted, x}, -1)), -1, 1);
}

Tensor backwards(const Tensor& x) { return x.rank() == 0 ? x : flip(ir::copy(flip(x, -1)), -1); }

struct Arrangement {
  std::string name;
  /// For the inputs at even and at odd places.
  std::array<Tensor (*)(const Tensor&), 2> arrange;
};

const std::vector<Arrangement>& arrangements() {
  static const std::vector<Arrangement> all{{"by rows", {by_rows, by_rows}},
                                            {"by columns", {by_columns, by_columns}},
                                            {"by rows and by columns", {by_rows, by_columns}},
                                            {"channels last and by rows", {channels_last, by_rows}},
                                            {"with gaps and backwards", {with_gaps, backwards}},
                                            {"backwards and with gaps", {backwards, with_gaps}}};
  return all;
}

/// A case with its data.
class Trial {
 public:
  explicit Trial(const Case& row) : row_(row) {
    const bool whole = !std::all_of(row.dtypes.begin(), row.dtypes.end(), is_floating);
    std::mt19937 random(1);
    Arrays arrays;
    for (const Input& input : row.inputs) {
      arrays.push_back(sample(input, whole || input.dtype, random));
      inputs_.push_back(to_tensor(arrays.back()));
      if (!input.dtype && row.order > 0) {
        moving_.push_back(arrays.size() - 1);
        directions_.push_back(to_tensor(sample({input.shape, -1, 1}, false, random)));
      }
    }
    expected = to_tensor(row.expected(arrays));
    target_ = to_tensor(sample({expected.shape()}, false, random));
  }

  Tensors inputs(DType dtype, const Arrangement& arrangement = arrangements()[0]) const {
    Tensors result;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor converted = inputs_[i].to(row_.inputs[i].dtype.value_or(dtype));
      result.push_back(arrangement.arrange[i % 2](converted));
    }
    return result;
  }

  /// The result; the gradients of `loss`; and then their derivatives along the directions.
  Tensors evaluate(Tensors x, int order) const {
    Tensors watched;
    for (const std::size_t i : moving_) watched.push_back(x[i] = watch(x[i]));
    Tensors results{row_.function(x)};
    if (order == 0) return results;
    const Tensors gradients = grad(loss(results[0]), watched);
    results.insert(results.end(), gradients.begin(), gradients.end());
    if (order == 1) return results;
    Tensor slope = scalar(0, results[0].dtype());
    for (std::size_t i = 0; i < gradients.size(); ++i) slope += along(i, gradients[i]);
    for (const Tensor& curvature : grad(slope, watched)) results.push_back(curvature);
    return results;
  }

  /// Compares the derivatives with central differences, in float64.
  void check_derivatives() const {
    constexpr double step = 0x1p-22;
    const Tensors centre = inputs(DType::float64);
    const Tensors exact = evaluate(centre, row_.order);
    Tensors all_ahead = centre;
    Tensors all_behind = centre;
    for (std::size_t k = 0; k < moving_.size(); ++k) {
      const std::size_t i = moving_[k];
      Tensors ahead = centre;
      Tensors behind = centre;
      ahead[i] = all_ahead[i] += step * directions_[k];
      behind[i] = all_behind[i] -= step * directions_[k];
      // The chain rule, since a difference of two whole losses would lose digits.
      const Tensor change = (row_.function(ahead) - row_.function(behind)) / (2 * step);
      EXPECT_TRUE(agrees(along(k, exact[1 + k]), sum((exact[0] - target_) * change), 1e-6))
          << "first derivative by input " << i;
    }
    if (row_.order < 2) return;
    const Tensors ahead = evaluate(all_ahead, 1);
    const Tensors behind = evaluate(all_behind, 1);
    for (std::size_t k = 1; k <= moving_.size(); ++k) {
      EXPECT_TRUE(agrees(exact[moving_.size() + k], (ahead[k] - behind[k]) / (2 * step), 1e-6))
          << "second derivative by input " << moving_[k - 1];
    }
  }

  Tensor expected;

 private:
  /// Not linear, so that even a linear function has second derivatives to check.
  Tensor loss(const Tensor& y) const { return sum(square(y - target_.to(y.dtype()))) / 2; }
  Tensor along(std::size_t k, const Tensor& gradient) const {
    return sum(gradient * directions_[k].to(gradient.dtype()));
  }

  const Case& row_;
  Tensors inputs_;
  /// The inputs that derivatives are taken by, and a direction for each.
  std::vector<std::size_t> moving_;
  Tensors directions_;
  Tensor target_;
};

double tolerance(DType dtype) {
  if (dtype == DType::bfloat16) return 0x1p-8;
  return dtype == DType::float32 ? 1e-5 : dtype == DType::float64 ? 1e-12 : 0;
}

using Table = ::testing::TestWithParam<std::size_t>;

TEST_P(Table, MatchesTheReference) {
  const Case& row = all_cases()[GetParam()];
  const ContextScope serial({.threads = 1});
  const Trial trial(row);
  if (row.order > 0) trial.check_derivatives();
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
#ifdef GLIA_SANITIZE
      // The sanitizers are too slow for all, and each arrangement still meets some set.
      if (order == 0 && (s + a + GetParam()) % sets.size() != 0) continue;
#endif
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

/// Such as "matmul_5_7_7_15_N123".
std::string name_of(const ::testing::TestParamInfo<std::size_t>& info) {
  const Case& row = all_cases()[info.param];
  std::string text = row.name;
  for (const Input& input : row.inputs) text += to_string(input.shape);
  std::string name;
  for (const char letter : text) {
    if (std::isalnum(letter) != 0) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  return name + 'N' + std::to_string(info.param);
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
