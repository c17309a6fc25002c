// What a trace freezes, what a plan reads anew, and what a call leaves alone.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/custom.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor counting(const Shape& shape) {
  return reshape(arange(shape.numel(), DType::float32), shape);
}

TEST(Guards, EachShapeDTypeAndLayoutIsTracedOnce) {
  int traces = 0;
  const auto row_sums = compile([&](const Tensor& x) {
    ++traces;
    return sum(x, -1);
  });
  const Tensor x = counting({2, 2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(holds(row_sums(x), {1, 5}));
    EXPECT_TRUE(holds(row_sums(x + 1), {3, 7}));
    EXPECT_TRUE(holds(row_sums(transpose(x)), {2, 4}));
    EXPECT_TRUE(holds(row_sums(counting({1, 4})), {6}));
    EXPECT_TRUE(near(row_sums(x.to(DType::float64)), tensor({1.0, 5.0})));
    EXPECT_EQ(traces, 4);
  }
}

TEST(Guards, SlicesAtOtherOffsetsShareAPlan) {
  int traces = 0;
  const auto doubled = compile([&](const Tensor& x) {
    ++traces;
    return std::pair(2 * x, slice(x, 0, 1, 3));
  });
  const Tensor rows = counting({4, 3});
  for (int row = 0; row < 4; ++row) {
    const auto [twice, tail] = doubled(rows[row]);
    EXPECT_TRUE(near(twice, 2 * rows[row]));
    EXPECT_TRUE(holds(tail, {3.0 * row + 1, 3.0 * row + 2}));
  }
  EXPECT_EQ(traces, 1);
}

TEST(Guards, OneTensorForTwoArgumentsDoesNotTieThem) {
  const auto difference = compile([](const Tensor& a, const Tensor& b) { return a - b; });
  const Tensor x = counting({2});
  EXPECT_TRUE(holds(difference(x, x), {0, 0}));
  EXPECT_TRUE(holds(difference(x, x + 1), {-1, -1}));
}

TEST(Guards, IntegersNamesAndAbsentArgumentsSelectThePlan) {
  const auto shifted = compile([](const Batch& batch, const Tensor& shift, int times) {
    const Tensor x = batch.contains("x") ? batch["x"] : -batch["y"];
    return TensorMap{{"z", shift.defined() ? x + times * shift : x}};
  });
  const Tensor one = scalar(1);
  EXPECT_TRUE(holds(shifted({{"x", one}}, one, 2)["z"], {3}));
  EXPECT_TRUE(holds(shifted({{"x", one}}, one, 3)["z"], {4}));
  EXPECT_TRUE(holds(shifted({{"y", one}}, one, 3)["z"], {2}));
  EXPECT_TRUE(holds(shifted({{"y", one}}, {}, 3)["z"], {-1}));
}

TEST(Guards, RealNumbersAndEnumsSelectThePlan) {
  int traces = 0;
  const auto scaled = compile([&](const Tensor& x, double factor, float shift, DType dtype) {
    ++traces;
    return std::pair((x * factor + shift).to(dtype), factor / 2);
  });
  for (const double factor : {0.5, 0.25, 0.5}) {
    const auto [y, half] = scaled(scalar(4), factor, 1.5f, DType::float64);
    EXPECT_TRUE(near(y, scalar(4 * factor + 1.5, DType::float64)));
    EXPECT_EQ(half, factor / 2);
  }
  EXPECT_EQ(traces, 2);
}

TEST(Guards, EachSettingOfAFlagThatWasReadHasAPlan) {
  const Flag negates;
  const Flag unread;
  int traces = 0;
  const auto function = compile([&](const Tensor& x) {
    ++traces;
    return negates.get() ? -x : x;
  });
  for (const bool setting : {false, true, false, true}) {
    negates.set(setting);
    EXPECT_TRUE(holds(function(scalar(1)), {setting ? -1.0 : 1.0}));
    unread.set(!unread.get());
  }
  EXPECT_EQ(traces, 2);
}

TEST(Guards, AFlagThatTheFunctionSetsIsSetByEachCall) {
  const Flag flag;
  const auto raise = compile([&] { flag.set(true); });
  raise.build();
  for (int call = 0; call < 2; ++call) {
    EXPECT_FALSE(flag.get());
    raise();
    EXPECT_TRUE(flag.get());
    flag.set(false);
  }
}

TEST(Guards, FreezingAParameterIsHonoured) {
  const Parameter a(scalar(2)), b(scalar(3));
  const auto gradients = compile([&] { return stack(grad(a * b, {a, b})); });
  EXPECT_TRUE(holds(gradients(), {3, 2}));
  a.set_trainable(false);
  EXPECT_TRUE(holds(gradients(), {0, 2}));
}

TEST(Guards, TheGradModeIsHonoured) {
  const auto function = compile([] { return scalar(GradMode::recording()); });
  EXPECT_TRUE(holds(function(), {1}));
  const NoGrad no_grad;
  EXPECT_TRUE(holds(function(), {0}));
}

TEST(Guards, ACellOfANewTypeIsTracedAgain) {
  const Buffer cell(counting({2}));
  const auto total = compile([&] { return sum(cell); });
  EXPECT_TRUE(holds(total(), {1}));
  cell.reset(arange(100));
  EXPECT_TRUE(near(total(), scalar(4950, DType::int64)));
}

TEST(Guards, TheCacheIsBoundedAndKeepsWhatIsInUse) {
  int traces = 0;
  const auto total = compile([&](const Tensor& x) {
    ++traces;
    return sum(x);
  });
  constexpr int sizes = 2000;
  for (int size = 1; size <= sizes; ++size) {
    ASSERT_TRUE(holds(total(ones({size})), {static_cast<double>(size)}));
    total(ones({1}));
  }
  EXPECT_EQ(traces, sizes);
  total(ones({2}));
  EXPECT_EQ(traces, sizes + 1);
}

TEST(Tracing, CapturesAreFrozenAndCellsAreNot) {
  double number = 1;
  Tensor captured = tensor({10.0f, 10.0f});
  const Buffer cell(scalar(100));
  const auto function = compile([&](const Tensor& x) { return x + number + captured + cell; });
  EXPECT_TRUE(holds(function(zeros({2})), {111, 111}));
  number = 2;
  captured.write<float>()[0] = 20;
  cell.assign(scalar(200));
  EXPECT_TRUE(holds(function(zeros({2})), {211, 211}));
}

TEST(Tracing, WrappedMemoryIsReadAnew) {
  std::vector<float> memory(4);
  Tensor grid = wrap(memory.data(), {2, 2}, {1, 2});
  const Tensor number = wrap(memory.data(), {});
  const Buffer cell(zeros({2}));
  int traces = 0;
  const auto function = compile([&](const Tensor& x) {
    ++traces;
    cell.assign(grid[1]);
    return Tensors{grid, to_flat({matmul(grid, x), sum(2 * grid), x * number, pow(2 * x, number)})};
  });
  for (const double first : {1, 3}) {
    memory = {static_cast<float>(first), 2, 3, static_cast<float>(4 * first)};
    const Tensors results = function(ones({2}));
    EXPECT_TRUE(holds(results[0], {first, 3, 2, 4 * first}));
    EXPECT_TRUE(holds(results[1],
                      {first + 3, 2 + 4 * first, 10 + 10 * first, first, first, std::exp2(first),
                       std::exp2(first)},
                      1e-6));
    EXPECT_TRUE(holds(cell, {2, 4 * first}));
  }
  EXPECT_EQ(traces, 1);

  const std::vector<float> other{5, 6, 7, 8};
  grid = wrap(other.data(), {2, 2});
  EXPECT_TRUE(holds(function(ones({2}))[0], {5, 6, 7, 8}));
}

TEST(Tracing, MemoryThatTheFunctionWrapsOrReadsItselfIsNotFrozenEither) {
  float number = 0;
  const Tensor borrowed = wrap(&number, {});
  const auto wraps = compile([&] {
    const std::vector<float> local{number, 1};
    return wrap(&number, {}) + wrap(local.data(), {2});
  });
  const auto reads = compile([&] { return scalar(borrowed.item<float>()); });
  for (const float value : {1.0f, 2.0f}) {
    number = value;
    EXPECT_TRUE(holds(wraps(), {2 * value, value + 1}));
    EXPECT_TRUE(holds(reads(), {value}));
  }
}

TEST(Tracing, ChangesNoState) {
  const Buffer count(scalar(0));
  const Generator generator(1);
  const Tensor before = generator.state();
  int host_calls = 0;
  const auto step = compile([&](const Tensor& x) {
    count.assign(count + 1);
    host_call([&](const Tensors&) { return ++host_calls, Tensors(); }, {}, {});
    return x + generator.normal({3});
  });
  const PlanReport report = step.build(placeholder({{3}}));
  EXPECT_EQ(report.outputs, std::vector{TensorType{{3}}});
  EXPECT_TRUE(holds(count, {0}));
  EXPECT_TRUE(near(generator.state(), before));
  EXPECT_EQ(host_calls, 0);
  step(zeros({3}));
  EXPECT_TRUE(holds(count, {1}));
  EXPECT_EQ(host_calls, 1);
}

TEST(Tracing, ReadingAValueThrowsAndLeavesNoTraceBehind) {
  const Buffer cell(scalar(1));
  bool reads = true;
  const auto function = compile([&](const Tensor& x) {
    EXPECT_TRUE(is_tracing());
    EXPECT_EQ(to_string(x), "traced float32 []");
    cell.assign(x);
    return reads && x.item<float>() > 0 ? x : -x;
  });
  EXPECT_TRUE(fails([&] { function(scalar(5)); }, {"cannot read", "compiled", "where"}));
  EXPECT_FALSE(is_tracing());
  EXPECT_TRUE(holds(cell, {1}));
  reads = false;
  EXPECT_TRUE(holds(function(scalar(5)), {-5}));
}

TEST(Tracing, MisuseIsRefused) {
  Tensor escaped;
  const auto leak = compile([&](const Tensor& x) { return escaped = x + 1; });
  leak(scalar(1));
  const Buffer cell(scalar(0));
  EXPECT_TRUE(fails([&] { escaped.item<float>(); }, {"traced"}));
  EXPECT_TRUE(fails([&] { cell.assign(escaped); }, {"traced"}));
  EXPECT_THROW(compile([&](const Tensor& x) { return x + escaped; })(scalar(1)), Error);
  EXPECT_THROW(leak(placeholder({})), Error);
  EXPECT_THROW(Compiled<void()>()(), Error);
  EXPECT_TRUE(fails([&] { compile([&] { cell.reset(zeros({2})); })(); }, {"reset", "assign"}));
}

TEST(Tracing, ACompiledFunctionIsInlinedIntoAnother) {
  const Buffer calls(scalar(0));
  const auto cube = compile([&](const Tensor& x) {
    calls.assign(calls + 1);
    return x * x * x;
  });
  const auto slope = compile([&](const Tensor& at) {
    const Tensor x = watch(at);
    return grad(cube(x) + cube(2 * x), x);
  });
  EXPECT_TRUE(holds(slope(scalar(1)), {27}));
  EXPECT_TRUE(holds(slope(scalar(2)), {108}));
  EXPECT_TRUE(holds(calls, {4}));
}

TEST(Results, OutliveLaterCallsAndTheFunction) {
  Tensors results;
  {
    const Buffer count(zeros({2}));
    const auto next = compile([&] {
      const Tensor old = count;
      count.assign(old + 1);
      return Tensors{old, count, 10 * old};
    });
    for (int call = 0; call < 5; ++call) {
      for (const Tensor& result : next()) results.push_back(result[0]);
    }
  }
  EXPECT_TRUE(holds(stack(results), {0, 1, 0, 1, 2, 10, 2, 3, 20, 3, 4, 30, 4, 5, 40}));
}

TEST(Results, CanBeWrittenToAndPassedBack) {
  const Tensor constant = counting({2});
  const auto function = compile([&](const Tensor& x) {
    const Tensor y = flip(x, 0) + 1;
    return Tensors{y, y, x, constant};
  });
  Tensor x = counting({2});
  for (std::size_t written = 0; written < 4; ++written) {
    Tensors results = function(x);
    results[written].write<float>()[0] = 9;
    EXPECT_TRUE(holds(results[written == 0 ? 1 : 0], {2, 1}));
    EXPECT_TRUE(holds(stack({x, constant, function(x)[3]}), {0, 1, 0, 1, 0, 1}));
  }
  for (int call = 0; call < 4; ++call) x = function(x)[0];
  EXPECT_TRUE(holds(x, {4, 5}));
}

TEST(Cells, NeverKeepBorrowedMemory) {
  std::vector<float> memory{1, 2};
  const Buffer cell(zeros({2}));
  const auto keep = compile([&](const Tensor& x) { cell.assign(x); });
  keep(wrap(memory.data(), {2}));
  memory[0] = 5;
  EXPECT_TRUE(holds(cell, {1, 2}));
  compile([&] { cell.assign(cell + 1); })();
  EXPECT_EQ(memory, (std::vector<float>{5, 2}));
}

TEST(Cells, MayAlsoBeArgumentsOrShareTheirValue) {
  const Tensor initial = counting({40, 40});
  const Buffer a(initial), b(initial);
  const auto step = compile([&](const Tensor& x) {
    a.assign(a + transpose(x));
    b.assign(2 * b);
  });
  step(a);
  step(a);
  EXPECT_TRUE(near(a, 2 * (initial + transpose(initial))));
  EXPECT_TRUE(near(b, 4 * counting({40, 40})));
  EXPECT_TRUE(near(initial, counting({40, 40})));
}

TEST(Faults, LeaveEveryCellUnchanged) {
  const Buffer early(zeros({3})), late(zeros({2}));
  const Flag flag;
  bool host_throws = false;
  const auto guard = [&](const Tensors& x) { return host_throws ? throw Error("no solver") : x; };
  const auto step = compile([&](const Tensor& picks) {
    early.assign(early + 1);
    flag.set(true);
    const Tensor picked = index_select(early, 0, picks);
    late.assign(host_call(guard, {picked}, {picked.type()})[0]);
  });
  for (int call = 0; call < 2; ++call) {
    const auto count = static_cast<double>(call);
    flag.set(false);
    EXPECT_TRUE(fails([&] { step(tensor({0, 7})); }, {"index_select", "7", "3"}));
    host_throws = true;
    EXPECT_TRUE(fails([&] { step(tensor({0, 1})); }, {"no solver"}));
    host_throws = false;
    EXPECT_TRUE(holds(concat({early, late}), std::vector(5, count)));
    EXPECT_FALSE(flag.get());
    step(tensor({0, 1}));
  }
}

TEST(HostCalls, RunInOrderOnEveryCallEvenIfUnused) {
  std::vector<double> seen;
  Tensors kept;
  const auto log = [&](const Tensors& x) {
    seen.push_back(x[0].item<double>());
    kept.push_back(x[0]);
    return x;
  };
  const auto function = compile([&](const Tensor& x) {
    host_call(log, {3 * x}, {x.type()});
    host_call(log, {x}, {x.type()});
    const Tensor y = host_call(log, {x}, {x.type()})[0];
    host_call(log, {scalar(0)}, {x.type()});
    return y + 1;
  });
  EXPECT_TRUE(holds(function(scalar(1)), {2}));
  EXPECT_TRUE(holds(function(scalar(2)), {3}));
  const std::vector<double> expected{3, 1, 1, 0, 6, 2, 2, 0};
  EXPECT_EQ(seen, expected);
  EXPECT_TRUE(holds(stack(kept), expected));
}

TEST(HostCalls, MayCallCompiledFunctions) {
  const auto inner = compile([](const Tensors& x) { return Tensors{exp(x[0] * 0) + x[0]}; });
  const auto outer = compile([&](const Tensor& x) {
    const Tensor twice = 2 * x;
    return host_call(inner, {twice}, {x.type()})[0] * twice;
  });
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(holds(outer(counting({3})), {0, 6, 20}));
}

}  // namespace
}  // namespace glia::test
