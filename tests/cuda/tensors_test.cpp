// Tensors on a GPU, and what can go wrong with them.
#include "cuda/fixture.hpp"
#include "support/limits.hpp"

#include <bit>
#include <cmath>
#include <thread>

namespace glia::test {
namespace {

using GpuTensors = NeedsGpu<>;
using EmulatedTensors = NeedsEmulator;

TEST_F(GpuTensors, MoveWithTheirGradients) {
  const Tensor x = watch(tensor({1.0F, 2.0F, 3.0F})), factor = watch(scalar(2));
  const Tensor y = sum(square(x.to(gpu)) * factor);
  EXPECT_EQ(y.device(), gpu);
  EXPECT_TRUE(near(grad(y, x), tensor({4.0F, 8.0F, 12.0F})));
  EXPECT_TRUE(near(grad(y, factor), scalar(14)));
  EXPECT_EQ(to_string(x.to(gpu)), to_string(x));
}

TEST_F(GpuTensors, OnDifferentDevicesAreRefused) {
  const Tensor here = ones({3, 3}), there = here.to(gpu);
  EXPECT_TRUE(fails([&] { here + there; }, {"add", "different devices", "on cpu", "on cuda:0"}));
  EXPECT_TRUE(fails([&] { matmul(there, here); }, {"matmul", "different devices"}));
  EXPECT_TRUE(fails([&] { compile([&](const Tensor& x) {
                            return concat({x, there});
                          })(here); },
                    {"different devices"}));
  EXPECT_TRUE(fails([&] { here.to(Device::cuda(1)); }, {"cuda:1", "one GPU"}));
  EXPECT_EQ(sum(there).item<int>(), 9);
}

TEST_F(GpuTensors, ConvertAsOnTheCpu) {
  const Tensor values =
      tensor<double>({0, -0.0, 1.00390625, 2.5, -300.7, 3e9, 1e30, -1e30, INFINITY, NAN});
  for (const DType dtype :
       {DType::bfloat16, DType::int64, DType::int32, DType::uint8, DType::boolean}) {
    EXPECT_TRUE(near(values.to(gpu).to(dtype), values.to(dtype).to(gpu))) << dtype;
  }
}

TEST_F(GpuTensors, HaveTheCpusSpecialValues) {
  const Tensor special =
      tensor<float>({0, -0.0F, 1, -1, 2.5, -2.5, 1e30, INFINITY, -INFINITY, NAN});
  const auto all = compile([](const Tensor& x) {
    const Tensor y = unsqueeze(x, 1);
    return std::vector{maximum(x, y), minimum(x, y), mod(x, y), floor_divide(x, y),
                       relu(x),       sign(x),       round(x),  sigmoid(x),
                       tanh(x),       max(x)};
  });
  const std::vector<Tensor> expected = all(special), actual = all(special.to(gpu));
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(near(actual[i], expected[i].to(gpu), 1e-6)) << i;
  const Tensor whole = tensor<std::int64_t>({0, 1, -1, 7, -7, INT64_MIN});
  const auto divide = compile([](const Tensor& x) {
    const Tensor divisors = unsqueeze(slice(x, 0, 1, 6), 1);
    return std::pair(floor_divide(x, divisors), mod(x, divisors));
  });
  EXPECT_TRUE(near(divide(whole.to(gpu)).first, divide(whole).first.to(gpu)));
  EXPECT_TRUE(near(divide(whole.to(gpu)).second, divide(whole).second.to(gpu)));
  EXPECT_TRUE(fails([&] { divide(flip(whole, 0).to(gpu)); }, {"divided by 0"}));
  const Tensor row = linspace(-1, 2, 40), unit = layer_norm(row, {}, {}, 0).to(gpu);
  for (const double scale : {1e-25, 1e25}) {
    EXPECT_TRUE(near(layer_norm((row * scale).to(gpu), {}, {}, 0), unit, 1e-5)) << scale;
  }
}

TEST_F(GpuTensors, DrawTheCpusNumbersAndScatterInItsOrder) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    manual_seed(5);
    const Tensor expected = dropout(ones({37, 9}, dtype), 0.5);
    manual_seed(5);
    EXPECT_TRUE(near(dropout(ones({37, 9}, dtype, gpu), 0.5), expected.to(gpu)));
  }
  const Tensor values = randn({2500, 3}), segments = randint(0, 7, {2500});
  EXPECT_TRUE(near(segment_sum(values.to(gpu), segments.to(gpu), 8),
                   segment_sum(values, segments, 8).to(gpu)));
}

TEST_F(GpuTensors, UseLessPrecisionOnlyOnRequest) {
  const Tensor x = randn({2, 16, 6, 6}), w = randn({16, 16, 3, 3}), a = randn({20, 64});
  const auto both = [&](Device device, Precision precision) {
    const PrecisionScope scope(precision);
    return std::vector{matmul(a.to(device), transpose(a.to(device))),
                       conv(x.to(device), w.to(device))};
  };
  for (const Precision precision : {Precision::full, Precision::bfloat16, Precision::tf32}) {
    const std::vector<Tensor> expected = both(Device::cpu(), precision),
                              actual = both(gpu, precision);
    const bool is_cut = precision == Precision::tf32;
    for (const int i : {0, 1}) {
      EXPECT_TRUE(agrees(actual[i], expected[i], is_cut ? 3e-3 : 2e-6));
      // A real library is free to keep all the bits.
      if (is_cut && emulated("LAUNCHES") != nullptr) {
        EXPECT_FALSE(agrees(actual[i], expected[i], 2e-6));
      }
    }
  }
}

TEST_F(GpuTensors, WrapMemoryOnEitherSide) {
  Tensor owner = reshape(arange(12, DType::float32, gpu), {3, 4}) + 0.5;
  const View<const float> on_gpu = owner.read<float>(gpu);
  const Tensor backwards = wrap(on_gpu.data() + 11, {{4}, DType::float32, gpu}, {-2});
  EXPECT_EQ(backwards.read<float>().size(), 4);
  EXPECT_TRUE(holds(backwards * 2, {23, 19, 15, 11}));
  const Tensor whole = wrap(on_gpu.data(), owner.type(), {4, 1});
  EXPECT_EQ(whole.read<float>(gpu).data(), on_gpu.data());
  EXPECT_TRUE(near(whole, owner));

  std::vector<float> host{1, 2, 3, 4};
  const auto total = compile([](const Tensor& x) { return sum(x.to(gpu)); });
  const Tensor borrowed = wrap(&host.back(), TensorType{Shape{2}}, {-2});
  EXPECT_EQ(total(borrowed).item<int>(), 6);
  host[1] = 20;
  EXPECT_EQ(total(borrowed).item<int>(), 24);
}

TEST_F(GpuTensors, LargeUploadsArriveWhole) {
  const Tensor x = arange(5'000'000);
  Tensor there = x.to(gpu);
  there.write<std::int64_t>(gpu);
  EXPECT_FALSE(memory::is_resident(there, memory::Tier::host));
  EXPECT_TRUE(min(there.to(Device::cpu()) == x).item<bool>());
}

TEST_F(GpuTensors, ServeSeveralThreads) {
  const auto twice = compile([](const Tensor& x) { return sum(x) * 2; });
  std::vector<std::jthread> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.emplace_back([&, id] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(twice(full({50}, id + i).to(gpu)).item<int>(), 100 * (id + i));
    });
  }
}

TEST_F(GpuTensors, AreEvictedToTheHostUnderABudget) {
  const Budget budget({.device_budget = memory::report().device.bytes + 100'000});
  std::vector<Tensor> all;
  all.reserve(10);
  for (int i = 0; i < 10; ++i) all.push_back(full({10'000}, i, DType::float32, gpu));
  EXPECT_FALSE(memory::is_resident(all[0], memory::Tier::device));
  for (int i = 0; i < 10; ++i) EXPECT_EQ(sum(all[i]).item<int>(), 10'000 * i);
  EXPECT_TRUE(fails([] { ones({1 << 28}, DType::float32, gpu); }, {"device budget", "1073741824"}));
}

TEST_F(GpuTensors, RunningOutOfMemoryLeavesTheProcessUsable) {
  const Tensor kept = ones({5000}, DType::float32, gpu) * 3;
  EXPECT_TRUE(
      fails([] { ones({1LL << 40}, DType::float32, gpu); }, {"out of memory", "on the device"}));
  EXPECT_EQ(sum(kept).item<int>(), 15'000);
}

TEST_F(GpuTensors, FollowTheCallersStream) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...), 0)
        << name;
  };
  Tensor x = ones({5000}, DType::float32, gpu) * 3;
  void *context = nullptr, *stream = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxPushCurrent_v2", context);
  call("cuStreamCreate", &stream, /*non-blocking*/ 1U);
  {
    const ContextScope scope({.device = gpu, .stream = stream});
    x = x * 2;
    call("cuMemsetD8Async", x.write<float>(gpu).data(), std::uint8_t{0}, 1000 * sizeof(float),
         stream);
    x = x * 2;
  }
  call("cuCtxPopCurrent_v2", &context);
  EXPECT_EQ(sum(x).item<int>(), 48'000);
}

TEST_F(EmulatedTensors, ProductsNeedNoLibrary) {
  const Tensor x = randn({2, 3, 6, 6}), w = randn({4, 3, 3, 3});
  const auto gradient = [&](Device device) {
    const Tensor weights = watch(w.to(device));
    return grad(sum(square(conv(x.to(device), weights))), weights);
  };
  EXPECT_EQ(count_of("CONVOLUTIONS", [&] { gradient(gpu); }), 2);
  const Emulating declines("DECLINES", 1);
  EXPECT_EQ(count_of("CONVOLUTIONS",
                     [&] { EXPECT_TRUE(agrees(gradient(gpu), gradient(Device::cpu()), 1e-5)); }),
            0);
}

class Scale : public ElementwiseOperator {
 public:
  explicit Scale(std::string source) : source_(std::move(source)) {}

  std::string name() const override { return "scale"; }
  std::vector<double> settings() const override { return {3}; }
  std::string device_source() const override { return source_; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<Scale>(*this);
  }
  std::vector<DType> output_dtypes(std::span<const DType> inputs) const override {
    return {inputs[0]};
  }
  void forward(InputSpans in, OutputSpans out) const override {
    for (std::size_t i = 0; i < in.length(); ++i)
      out.get<float>(0)[i] = 3 * in.get<float>(0)[i] * in.get<int>(1)[i];
  }
  void backward(InputSpans in, InputSpans by_out, OutputSpans by_in) const override {
    for (std::size_t i = 0; i < in.length(); ++i)
      by_in.get<float>(0)[i] = 3 * by_out.get<float>(0)[i] * in.get<int>(1)[i];
  }

 private:
  std::string source_;
};

TEST_F(GpuTensors, RunOperatorsWithOrWithoutADeviceForm) {
  const std::string source = R"(
      __device__ void forward(const double* settings, float x, int n, float& y) { y = settings[0] * x * n; }
      __device__ void backward(const double* settings, float, int n, float dy, float& dx, int&) { dx = settings[0] * dy * n; })";
  const Tensor counts = tensor<int>({9, 1, 2}).to(gpu), x = watch(tensor({5.0F, 7.0F}).to(gpu));
  for (const std::string& form : {source, std::string()}) {
    const Tensor y = Scale(form)({x, slice(counts, 0, 1, 3)})[0];
    EXPECT_TRUE(holds(y, {15, 42}));
    EXPECT_TRUE(holds(grad(sum(y), x), {3, 6}));
  }
  EXPECT_TRUE(fails(
      [&] {
        Scale("\nnonsense")({x, x});
      },
      {"scale: a kernel does not compile", "device_source(2)"}));
}

TEST_F(GpuTensors, OpenForKernels) {
  std::vector<Tensor> tensors{ones({3}), ones({2, 2})};
  const KernelViews<float> views(tensors, gpu);
  const Tensor list = wrap(views.list(), {{2, sizeof(KernelArray<float>) / 8}, DType::int64, gpu},
                           {sizeof(KernelArray<float>) / 8, 1});
  EXPECT_EQ(list[1][0].item<std::int64_t>(), std::bit_cast<std::int64_t>(views[1].data()));
  EXPECT_TRUE(fails([] { parallel_for({3}, [](std::int64_t) {}, {.device = gpu}); }, {"nvcc"}));
}

}  // namespace
}  // namespace glia::test
