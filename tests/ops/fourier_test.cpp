// Complex numbers and Fourier transforms: all lengths, extreme values, memory and refusals.
#include <glia/autodiff.hpp>
#include <glia/fft.hpp>
#include <glia/nn/graph.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/gpu.hpp"
#include "support/modes.hpp"

#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

using namespace std::complex_literals;

ComplexTensor random_complex(const Shape& shape, DType dtype = DType::float64) {
  return {randn(shape).to(dtype), randn(shape).to(dtype)};
}

double relative_error(const ComplexTensor& actual, const ComplexTensor& expected) {
  const Tensor pairs = to_interleaved(expected);
  return (norm(to_interleaved(actual).to(DType::float64).to(Device::cpu()) - pairs) / norm(pairs))
      .item<double>();
}

/// Compares some entries of the transforms along the last axis with plain sums.
void check_length(std::int64_t n, std::int64_t batch, Device device = {}) {
  SCOPED_TRACE(std::to_string(batch) + " signals of length " + std::to_string(n));
  const ComplexTensor z = random_complex({batch, n});
  const Tensor k = n <= 40 ? arange(n) : concat({randint(0, n, {6}), tensor({n / 2, n - 1})});
  const Tensor turns = mod(unsqueeze(arange(n), 1) * k, n).to(DType::float64) / n;
  const ComplexTensor waves = polar(1, -2 * std::numbers::pi * turns);
  const auto at = [&](const ComplexTensor& spectrum, const Tensor& places) {
    return spectrum.map([&](const Tensor& x) { return index_select(x.to(Device()), -1, places); });
  };
  const Tensor low = mod(k, n / 2 + 1);
  for (const DType dtype : {DType::float32, DType::float64}) {
    const double bound = dtype == DType::float32 ? 1e-6 : 1e-14;
    const ComplexTensor x = z.map([&](const Tensor& part) { return part.to(dtype).to(device); });
    const ComplexTensor spectrum = fft::fft(x), half = fft::rfft(x.real);
    EXPECT_LT(relative_error(at(spectrum, k), matmul(z, waves)), bound);
    EXPECT_LT(relative_error(fft::ifft(spectrum), z), bound);
    EXPECT_LT(relative_error(at(half, low), at(fft::fft(z.real), low)), bound);
    // A real signal has no imaginary parts at the ends of its spectrum, so those are ignored.
    const Tensor is_end = (mod(2 * arange(n / 2 + 1), n) == 0).to(device);
    const Tensor back =
        fft::irfft(ComplexTensor{half.real, where(is_end, NAN, half.imag)}, {.length = n});
    EXPECT_LT(relative_error({back, back}, {z.real, z.real}), bound);
  }
}

TEST(Fourier, EveryKindOfLengthAndBatchGivesThePlainSums) {
  for (const std::string_view name : cpu::supported_instruction_sets()) {
    const InstructionSetScope set(name);
    for (std::int64_t n = 1; n <= 36; ++n) check_length(n, n % 2 == 0 ? n : 37 - n);
    for (const std::int64_t n : {127, 131, 262, 512, 1009, 1001}) check_length(n, 3);
  }
  const ContextScope several({.threads = 3});
  check_length(120, 301);
  for (const std::int64_t n : {16384, 30011, 30030}) check_length(n, 2);
}

using GpuFourier = NeedsGpu<>;

TEST_F(GpuFourier, EveryKindOfLengthGivesThePlainSums) {
  for (const std::int64_t n : {1, 7, 210, 262}) check_length(n, 2, gpu);
}

TEST(Fourier, MemoryIsLinear) {
  const ContextScope serial({.threads = 1});
  for (const std::int64_t n : {30011, 30030}) {
    const Tensor x = placeholder({{1, n}});
    const PlanReport plan =
        compile([](const ComplexTensor& z) { return fft::fft(z); }).build({x, x});
    EXPECT_LT(plan.arena_bytes + plan.scratch_bytes + plan.plan_bytes, 20 * n * 8);
  }
}

TEST(Fourier, ChannelsStayLastAndAreNotCopied) {
  const auto transform = compile([](const Tensor& x) {
    return fft::rfft2(move_axis(x, -1, 1)).map([](const Tensor& y) { return move_axis(y, 1, -1); });
  });
  EXPECT_EQ(transform.build(placeholder({{2, 8, 6, 5}})).kernels.size(), 2);
}

TEST(Fourier, OneSampleNeverSpoilsAnother) {
  for (const std::int64_t n : {16, 15, 131}) {
    const Tensor clean = randn({4, n}), is_bad = unsqueeze(arange(4) == 1, 1);
    const auto round_trip = [&](const Tensor& x) {
      return where(is_bad, 0, fft::irfft(fft::rfft(x), {.length = n}));
    };
    EXPECT_TRUE(near(round_trip(where(is_bad, NAN, clean)), round_trip(clean)));
    EXPECT_TRUE(all(isnan(fft::rfft(where(is_bad, NAN, clean)).real[1])).item<bool>());
  }
}

TEST(Fourier, TakesEmptyTensorsAndBfloat16) {
  EXPECT_EQ(fft::rfft(zeros({0, 6})).shape(), (Shape{0, 4}));
  for (const std::int64_t n : {4, 5, 131}) {
    const Tensor nothing = watch(zeros({2, 0}));
    const ComplexTensor spectrum = fft::rfft(nothing, {.length = n});
    EXPECT_TRUE(near(abs(spectrum), zeros({2, n / 2 + 1})));
    EXPECT_EQ(grad(sum(spectrum.real), nothing).shape(), (Shape{2, 0}));
  }
  const Tensor narrow = randn({3, 6, 10}).to(DType::bfloat16);
  EXPECT_TRUE(near(fft::rfft2(narrow).imag,
                   fft::rfft2(narrow.to(DType::float32)).imag.to(DType::bfloat16)));
}

TEST(Fourier, RefusesWhatItCannotTransform) {
  const Tensor x = zeros({2, 3});
  EXPECT_TRUE(fails([] { fft::fft(arange(4)); }, {"fft", "int64"}));
  EXPECT_TRUE(fails([] { fft::ifft(1.5); }, {"ifft", "not a number"}));
  EXPECT_TRUE(fails([] { fft::fftn(scalar(1)); }, {"fftn", "no axis"}));
  EXPECT_TRUE(fails([] { fft::rfft(zeros({2, 0})); }, {"rfft", "is 0 for axis 1 of [2, 0]"}));
  EXPECT_TRUE(fails([] { fft::irfft(zeros({1})); }, {"irfft", "is 0"}));
  EXPECT_TRUE(fails([&] { fft::fft(x, {.axis = 2}); }, {"fft", "[2, 3]"}));
  EXPECT_TRUE(fails([&] { fft::fft(x, {.length = -2}); }, {"fft", "-2"}));
  EXPECT_TRUE(fails([&] { fft::fft2(x, {.axes = {1, -1}}); }, {"fft2"}));
  EXPECT_TRUE(fails([&] { fft::rfftn(x, {.lengths = {2, 2, 2}}); }, {"rfftn", "[2, 2, 2]"}));
  EXPECT_TRUE(fails([&] { fft::fft(ComplexTensor{x, x[0]}); }, {"fft", "[2, 3]", "[3]"}));
  EXPECT_TRUE(fails([] { fft::fftfreq(4, 0); }, {"fftfreq", "spacing"}));

  const Tensor nodes = nn::Graph{randn({9, 4}), arange(9), arange(9)}.padded().nodes;
  EXPECT_TRUE(fails([&] { fft::fft(nodes, {.axis = 0}); }, {"fft", "padded rows"}));
  EXPECT_TRUE(
      near(mean(fft::fft(nodes + 1).real), mean(fft::fft(slice(nodes, 0, 0, 9) + 1).real), 1e-6));
}

TEST(Fourier, TheJacobianKeepsSamplesApartUnlessItTransformsThem) {
  const Tensor x = watch(randn({3, 4}));
  EXPECT_TRUE(near(jacobian(fft::irfft(fft::rfft(x)), x), broadcast_to(eye(4), {3, 4, 4}), 1e-6));
  EXPECT_TRUE(fails([&] { jacobian(fft::fft(x, {.axis = 0}).real, x); }, {"sample"}));
}

TEST(ComplexTensors, MixWithTensorsCellsAndNumbers) {
  using Values = std::vector<std::complex<double>>;
  const Values values{1.0 + 2i, -3i};
  ComplexTensor z = tensor(values);
  const Buffer two(scalar(2, DType::float64));
  EXPECT_EQ((1 - z * two).to_vector<double>(), (Values{-1.0 - 4i, 1.0 + 6i}));
  EXPECT_EQ((1i * z.real + 2i).to_vector<double>(), (Values{3i, 2i}));
  EXPECT_EQ((z.imag / 2i).to_vector<double>(), (Values{-1i, 1.5i}));
  EXPECT_EQ((zeros({3, 1}, DType::float64) - z).imag.shape(), (Shape{3, 2}));
  z *= z;
  z /= 2;
  EXPECT_EQ(z.to_vector<double>(), (Values{-1.5 + 2i, -4.5}));
  EXPECT_EQ(sum(z, 0, true).shape(), Shape{1});
  const ComplexTensor narrow = z.map([](const Tensor& x) { return x.to(DType::bfloat16); });
  EXPECT_EQ((narrow * 1i + 1).imag.dtype(), DType::bfloat16);
}

TEST(ComplexTensors, BorrowMemoryAndPassThroughCompile) {
  std::vector<std::complex<float>> values{{1, 2}, {3, 4}, {5, 6}, {7, 8}};
  const ComplexTensor z = wrap(values.data(), {2, 2}, column_major({2, 2}));
  const auto turn = compile([](const ComplexTensor& given) { return given * 1i; });
  EXPECT_TRUE(holds(to_interleaved(turn(z)), {-2, 1, -6, 5, -4, 3, -8, 7}));
  values[0] = 0;
  EXPECT_TRUE(holds(turn(z).real, {0, -6, -4, -8}));
}

TEST(ComplexTensors, SizesAndQuotientsNeitherOverflowNorVanish) {
  const Tensor unit = tensor<float>({1e37, 1e-37, 0, INFINITY, NAN});
  const ComplexTensor z{watch(3 * unit), 4 * unit};
  EXPECT_TRUE(
      holds(abs(z) / tensor<float>({1e37, 1e-37, 1, 1, 1}), {5, 5, 0, INFINITY, NAN}, 1e-6));
  EXPECT_TRUE(holds(slice(grad(sum(abs(z)), z.real), 0, 0, 3), {0.6, 0.6, 0}, 1e-6));
  EXPECT_TRUE(holds((unit / z).imag, {-0.16, -0.16, NAN, NAN, NAN}, 1e-6));
  EXPECT_EQ((1 / z).real[3].item<float>(), 0);
}

TEST(ComplexTensors, TheExponentialOfARealNumberStaysRealWhenItOverflows) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor turn = watch(tensor({0.0, 0.0, -1.0, 0.0}).to(dtype));
    const ComplexTensor power =
        exp(ComplexTensor{tensor({1e3, HUGE_VAL, 1e3, 0.0}).to(dtype), turn});
    EXPECT_TRUE(holds(power.real, {INFINITY, INFINITY, INFINITY, 1}));
    EXPECT_TRUE(holds(power.imag, {0, 0, -INFINITY, 0}));
    EXPECT_TRUE(holds(grad(sum(power.imag), turn), {INFINITY, INFINITY, INFINITY, 1}));
  }
}

TEST(ComplexTensors, RefusePartsThatDoNotGoTogether) {
  const Tensor x = zeros({2});
  const ComplexTensor z{x, x};
  EXPECT_TRUE(fails([&] { ComplexTensor{x} * 2; }, {"multiply", "imaginary part"}));
  EXPECT_TRUE(fails([&] { abs(ComplexTensor{x, zeros({3})}); }, {"abs", "[2]", "[3]"}));
  EXPECT_TRUE(fails([&] { z + x.to(DType::bfloat16); }, {"add", "float32", "bfloat16"}));
  EXPECT_TRUE(fails([] { arange(2) * 1i; }, {"multiply", "int64"}));
  EXPECT_TRUE(fails([] { from_interleaved(zeros({2, 3})); }, {"from_interleaved", "[2, 3]"}));
}

TEST(ComplexTensors, LeaveTheRealFunctionsAsTheyAre) {
  const Tensor x = tensor<float>({-1, 2});
  EXPECT_TRUE(holds(compile(glia::abs)(x), {1, 2}));
  EXPECT_TRUE(holds(compile(glia::matmul)(x, x), {5}));
  EXPECT_EQ(tensor<double>({1, 2}).shape(), Shape{2});
  EXPECT_EQ(2.0 * 1i, 2i);
}

}  // namespace
}  // namespace glia::test
