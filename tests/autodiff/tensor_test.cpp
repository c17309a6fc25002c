// Uses of a `Tensor` that would compile and mislead.
#include <glia/compile.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

template <class T>
concept Writable = requires(T x) {
  std::forward<T>(x).template write<float>();
};

// `x[0]` and `slice(...)` are temporaries.
static_assert(std::is_assignable_v<Tensor&, Tensor> && Writable<Tensor&>);
static_assert(!std::is_assignable_v<Tensor, Tensor> &&
              !std::is_assignable_v<Tensor, const Tensor&>);
static_assert(!Writable<Tensor>);

TEST(Reading, RefusesValuesThatTheTypeCannotHold) {
  const auto real = [](double value) { return scalar(value, DType::float64); };
  for (const double value : {3e9, -3e9, double{NAN}, double{INFINITY}, 0x1p31}) {
    EXPECT_TRUE(fails([&] { real(value).item<int>(); }, {"int32", "cannot hold"}));
  }
  EXPECT_TRUE(fails([&] { real(0x1p63).item<std::int64_t>(); }, {"int64"}));
  EXPECT_TRUE(fails([&] { real(1e300).item<float>(); }, {"float32", "1e+300"}));
  EXPECT_TRUE(fails([] { tensor({1, 300}).to_vector<std::uint8_t>(); }, {"uint8", "300"}));
  EXPECT_TRUE(fails([] { tensor({-1}).to_vector<std::uint8_t>(); }, {"uint8", "-1"}));
  EXPECT_EQ(real(-0x1p31).item<int>(), INT32_MIN);
  EXPECT_EQ(real(255.9).item<std::uint8_t>(), 255);
  EXPECT_EQ(real(-INFINITY).item<float>(), -INFINITY);
  EXPECT_TRUE(real(NAN).item<bool>());
}

TEST(Reading, AShapeOutlivesAnAssignmentATemporaryAndATrace) {
  const Parameter weight(ones({2, 3}));
  const Shape &of_cell = weight.shape(), &of_temporary = (weight * 2).shape();
  const Shape* of_traced = nullptr;
  compile([&] { of_traced = &weight.shape(); })();
  weight.assign(weight * 2);
  for (const Shape* shape : {&of_cell, &of_temporary, of_traced}) EXPECT_EQ(*shape, (Shape{2, 3}));
}

}  // namespace
}  // namespace glia::test
