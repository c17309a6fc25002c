// Which functions the solvers take for many samples at once.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/control.hpp>
#include <glia/numerics.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

using StateMap = std::function<Tensor(const Tensor&)>;

Tensor three_states() { return tensor(std::vector{0.1, 0.7, 0.9, 0.2, 0.4, 0.3}, {3, 2}); }

Tensor settled(const StateMap& part, const Tensor& start) {
  return fixed_point([&](const Tensor& x) { return 0.3 + 0.01 * part(x); }, start);
}

Tensor place_of_largest(const Tensor& x) { return unsqueeze(argmax(x, 1), 1); }

Tensor halved_until_small(const Tensor& x) {
  return while_loop([](const Tensor& y) { return max(y) > 0.11; },
                    [](const Tensor& y) { return y / 2; }, x);
}

Tensor branch_on_sum(const Tensor& x) {
  return cond(
      sum(x) > 1, [&] { return sin(x); }, [&] { return -x; });
}

Tensor twice(const StateMap& step, const Tensor& x) {
  return scan([&](const Tensor& y, const Tensor&) { return std::pair(step(y), y); }, x, zeros({2}))
      .first;
}

TEST(SamplesInSolvers, AreFollowedThroughLookupsLoopsAndSolvers) {
  const Tensor places = tensor(std::vector<std::int64_t>{1, 0, 0, 0, 1, 1}, {3, 2});
  const StateMap largest = [](const Tensor& x) { return x * gather(x, 1, place_of_largest(x)); };
  const StateMap parts[] = {
      largest,
      [&](const Tensor& x) { return gather(x, 1, places); },
      [](const Tensor& x) { return scatter_add(x, 1, place_of_largest(x), sum(x, 1, true)); },
      [](const Tensor& x) { return index_copy(x, 1, arange(1), sum(x, 1, true)); },
      [&](const Tensor& x) { return twice(largest, x); },
      [](const Tensor& x) {
        return vmap([](const Tensor& one) { return one * index_select(one, 0, argmax(one)); })(x);
      },
      [](const Tensor& x) { return vmap(branch_on_sum)(x); },
      [](const Tensor& x) { return vmap(halved_until_small)(x); },
      [](const Tensor& x) {
        return find_root([&](const Tensor& r) { return r * r * r + r - x; }, x);
      },
      [](const Tensor& x) { return settled([&](const Tensor& y) { return y + x; }, x); },
      [](const Tensor& x) {
        return odeint([](const Tensor&, const Tensor& y) { return -y; }, x,
                      tensor(std::vector{0.0, 0.1}))[1];
      }};
  for (const StateMap& part : parts) {
    const Tensor found = settled(part, three_states());
    EXPECT_TRUE(near(found, 0.3 + 0.01 * part(found), 1e-9)) << "function " << &part - parts;
  }
}

TEST(SamplesInSolvers, AreRefusedIfTheyMeetOnlyFarFromTheStart) {
  const StateMap alarm = [](const Tensor& x) { return where(any(x > 5), -x, x); };
  const StateMap parts[] = {
      [](const Tensor& x) {
        return relu(reshape(index_select(flatten(x), 0, 5 - arange(6)), {3, 2}) - 5);
      },
      [](const Tensor& x) {
        return gather(x, 0, (x > 5).to(DType::int64) * unsqueeze(arange(3), 1));
      },
      [](const Tensor& x) {
        return scatter_add(x, 0, zeros({3, 2}, DType::int64), relu(x - 5));
      },
      [](const Tensor& x) {
        return twice([](const Tensor& y) { return y + relu(flip(y, 0) - 5); }, x);
      },
      [&](const Tensor& x) { return twice(alarm, x); },
      [&](const Tensor& x) { return vmap(branch_on_sum)(alarm(x)); },
      branch_on_sum,
      halved_until_small};
  for (const StateMap& part : parts) {
    EXPECT_TRUE(fails([&] { settled(part, three_states()); }, {"mixes", "`vmap`"}))
        << "function " << &part - parts;
  }
}

TEST(SamplesInSolvers, TheWayOutOfARefusalWorks) {
  const StateMap part = [](const Tensor& x) {
    return scatter(x, 1, place_of_largest(x), sum(x, 1, true));
  };
  EXPECT_TRUE(
      fails([&] { settled(part, three_states()); }, {"whole call of fixed_point in `vmap`"}));
  const Tensor found =
      vmap([&](const Tensor& x) { return settled(part, unsqueeze(x, 0))[0]; })(three_states());
  EXPECT_TRUE(near(found, 0.3 + 0.01 * part(found), 1e-9));
}

TEST(SamplesInSolvers, IndicesMayBeArgumentsOfACompiledFunction) {
  const auto solve = [](const Tensor& start, const Tensor& places) {
    return settled([&](const Tensor& x) { return gather(x, 1, places); }, start);
  };
  const Tensor places = tensor(std::vector<std::int64_t>{1, 0, 0, 0, 1, 1}, {3, 2});
  EXPECT_TRUE(near(compile(solve)(three_states(), places), solve(three_states(), places), 1e-12));
}

}  // namespace
}  // namespace glia::test
