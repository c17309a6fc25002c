#include "dist/ranks.hpp"

namespace glia::test {
namespace {

using dist::Communicator;
using dist::Sharded;

struct Product : ElementwiseOperator {
  std::string name() const override { return "product"; }
  std::vector<DType> output_dtypes(std::span<const DType> /*inputs*/) const override {
    return {DType::float64};
  }
  void forward(InputSpans inputs, OutputSpans outputs) const override {
    std::ranges::transform(inputs.get<double>(0), inputs.get<double>(1),
                           outputs.get<double>(0).begin(), std::multiplies());
  }
  void backward(InputSpans inputs, InputSpans gradients, OutputSpans results) const override {
    for (const int i : {0, 1}) {
      std::ranges::transform(inputs.get<double>(1 - i), gradients.get<double>(0),
                             results.get<double>(i).begin(), std::multiplies());
    }
  }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<Product>();
  }
};

TEST(Sharded, KnowsItsPlaceInTheWhole) {
  on_ranks(3, [](const Communicator& ranks) {
    const Tensor whole = numbers({2, 7});
    const Sharded even = Sharded::from_whole(whole, -1, ranks);
    EXPECT_EQ(even.sizes(), Shape({3, 2, 2}));
    expect_near(even.local(),
                slice(whole, 1, even.offset(), even.offset() + even.sizes()[ranks.rank()]));
    expect_near(even.whole(), whole);

    const Sharded uneven(split(whole, {5, 0, 2}, 1)[ranks.rank()], 1, ranks);
    EXPECT_EQ(uneven.shape(), whole.shape());
    expect_near(uneven.whole(), whole);
    expect_failure([&] { uneven.with_halo(1); }, {"[5, 0, 2]", "not 1"});
    expect_failure([&] { uneven.with_local(whole); }, {"along axis 1", "[2, 7]"});
    expect_failure(
        [&] {
          dist::elementwise(Product(), {even, uneven});
        },
        {"[3, 2, 2]", "[5, 0, 2]"});
    expect_failure(
        [&] {
          Sharded(zeros({1, ranks.rank()}), 0, ranks);
        },
        {"pieces differ", "rank 1"});
  });
}

TEST(Sharded, TakesAnElementwiseOperator) {
  on_ranks(3, [](const Communicator& ranks) {
    const Tensor a = numbers({7, 2}), b = numbers({7, 2}, 2);
    Sharded x = Sharded::from_whole(a, 0, ranks);
    x = x.with_local(watch(x.local()));
    const Sharded product = dist::elementwise(Product(), {x, Sharded::from_whole(b, 0, ranks)})[0];
    expect_near(product.whole(), a * b);
    expect_near(x.with_local(grad(sum(product.local()), x.local())).whole(), b);
  });
}

TEST(Sharded, AHaloGivesTheWholeConvolutionAndItsGradient) {
  for (const int count : {1, 2, 4}) {
    on_ranks(count, [](const Communicator& ranks) {
      const Tensor whole = watch(numbers({2, 3, 11})), kernel = numbers({2, 3, 5}, 2);
      for (const bool periodic : {false, true}) {
        const Tensor expected =
            conv(pad(whole, 2, 2, 2, periodic ? PadMode::circular : PadMode::constant), kernel);
        const Sharded field = Sharded::from_whole(detach(whole), 2, ranks);
        const auto [result, gradient] = compile([&](Tensor own) {
          own = watch(own);
          const Tensor y = conv(field.with_local(own).with_halo(2, periodic), kernel);
          return std::pair(y, grad(sum(sin(y)), own));
        })(field.local());
        expect_near(field.with_local(result).whole(), expected, 1e-13);
        expect_near(field.with_local(gradient).whole(), grad(sum(sin(expected)), whole), 1e-13);
      }
    });
  }
}

}  // namespace
}  // namespace glia::test
