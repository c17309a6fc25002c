// A program of its own, since it replaces malloc.
#include <glia/glia.hpp>
#include <glia/linalg.hpp>

#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>

namespace {

std::atomic<std::int64_t> allocations = 0;

}  // namespace

#if defined(__GLIBC__) && !defined(GLIA_SANITIZE)
constexpr bool counts_allocations = true;

// All forms of `operator new` end in one of these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* old, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
void* calloc(std::size_t count, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_calloc(count, bytes);
}
void* realloc(void* old, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_realloc(old, bytes);
}
void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return memalign(alignment, bytes);
}
int posix_memalign(void** result, std::size_t alignment, std::size_t bytes) noexcept {
  *result = memalign(alignment, bytes);
  return *result == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#else
constexpr bool counts_allocations = false;
#endif

namespace glia::test {
namespace {

std::int64_t allocations_in(const std::function<void()>& action) {
  const std::int64_t before = allocations;
  action();
  return allocations - before;
}

/// The parameter is the thread count.
class Replay : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (!counts_allocations) GTEST_SKIP() << "malloc is a sanitizer's, or is not glibc's";
  }

  static void expect_no_allocation(const nn::Module& model, const Tensor& x, std::int64_t classes) {
    const ContextScope scope({.threads = GetParam()});
    const Tensor labels = randint(0, classes, {x.size(0)});
    const optim::Adam adam(model.parameters());
    const auto step = compile([&](const Tensor& inputs, const Tensor& targets) {
      Tensor loss = cross_entropy(model(inputs), targets);
      adam.step(grad(loss, model.parameters()));
      return loss;
    });
    Tensor loss;
    double latest = 0;
    const std::function<void()> five_steps = [&] {
      for (int i = 0; i < 5; ++i) {
        loss = step(x, labels);
        latest = loss.item<double>();
      }
    };
    EXPECT_GT(allocations_in(five_steps), 0);
    const double first = latest;
    EXPECT_EQ(allocations_in(five_steps), 0);
    EXPECT_LT(latest, first);
  }
};

TEST_P(Replay, OfAnMlpAllocatesNothing) {
  expect_no_allocation(nn::mlp({200, 128, 128, 10}, nn::ReLU()), randn({64, 200}), 10);
}

TEST_P(Replay, OfACnnAllocatesNothing) {
  const nn::Sequential model{nn::Conv2d(3, 16, 3), nn::BatchNorm(16), nn::ReLU(),
                             nn::MaxPool2d(2),     nn::Flatten(),     nn::Linear(784, 4)};
  expect_no_allocation(model, randn({16, 3, 16, 16}), 4);
}

TEST_P(Replay, OfATransformerWithDropoutAllocatesNothing) {
  const nn::Sequential model{nn::Embedding(11, 32), nn::DecoderBlock(32, 2, 0.01), nn::Mean(1),
                             nn::Linear(32, 4)};
  expect_no_allocation(model, randint(0, 11, {8, 40}), 4);
}

TEST_P(Replay, OfOneSampleInTheCallersMemoryAllocatesNothing) {
  const ContextScope scope({.threads = GetParam()});
  const nn::Module model = nn::mlp({32, 128, 128, 32}, nn::ReLU());
  const auto predict = compile([&](const Tensor& x) { return model(x); });
  std::array<float, 32> input{}, output{};
  const Tensor sample = wrap(input.data(), {1, 32});
  const std::function<void()> call = [&] { predict(sample).copy_to<float>(output); };
  call();
  input.fill(1);
  EXPECT_EQ(allocations_in(call), 0);
  EXPECT_NEAR(output[0], model(ones({1, 32})).to_vector<float>()[0], 1e-6);
}

TEST_P(Replay, OfSmallSolvesAllocatesNothing) {
  const ContextScope scope({.threads = GetParam()});
  const auto whiten = compile([](const Tensor& a) {
    return linalg::solve(linalg::cholesky(matmul(a, transpose(a)) + eye(16)), a);
  });
  const Tensor a = randn({50, 16, 16});
  const std::function<void()> call = [&] { whiten(a); };
  EXPECT_GT(allocations_in(call), 0);
  EXPECT_EQ(allocations_in(call), 0);
}

TEST_P(Replay, OfAForwardPassWithHistoryAllocatesNothing) {
  const ContextScope scope({.threads = GetParam()});
  const nn::Sequential model{nn::Linear(32, 128), nn::Dropout(0.5), nn::Linear(128, 4)};
  const auto forward = compile([&](const Tensor& x) { return model(x); });
  const Tensor x = randn({8, 32});
  Tensor last;
  const std::function<void()> five_calls = [&] {
    for (int i = 0; i < 5; ++i) last = forward(x);
  };
  five_calls();
  EXPECT_EQ(allocations_in(five_calls), 0);
  EXPECT_TRUE(has_history(last));
}

INSTANTIATE_TEST_SUITE_P(, Replay, ::testing::Values(1, 2));

}  // namespace
}  // namespace glia::test
