// Ranks with GPUs, by whichever route GLIA_COLLECTIVES and the number of GPUs lead to.
#include "support/gpu.hpp"

#include "dist/ranks.hpp"

namespace glia::test {
namespace {

using GpuRanks = NeedsGpu<>;

Device own_gpu() {
  static const Device device = dist::choose_device("cuda", mpi::world());
  return device;
}

TEST_F(GpuRanks, TakeTheGpusInTurnAndExchangeTensors) {
  const Device device = own_gpu();
  on_ranks(2, [&](const dist::Communicator& ranks) {
    const int rank = ranks.rank();
    EXPECT_EQ(device, Device::cuda(rank % cuda_device_count()));
    const Tensor own = full({rank + 1, 2}, rank + 1).to(device), row = own[0];
    expect_holds(ranks.sum(row), {3, 3});
    expect_holds(ranks.max(row.to(DType::int32)), {2, 2});
    expect_holds(ranks.all_gather(own, 0, {1, 2}), {1, 1, 2, 2, 2, 2});
    expect_holds(ranks.shift(row, 1, /*periodic=*/false), {1.0 * rank, 1.0 * rank});
    expect_near(ranks.broadcast(own, 0), ones({1, 2}).to(device));
    if (const std::int64_t* messages = emulated("NCCL_MESSAGES")) {
      EXPECT_EQ(*messages > 0,
                cuda_device_count() > 1 && std::getenv("GLIA_COLLECTIVES") == nullptr);
    }
  });
}

TEST_F(GpuRanks, TrainAsOneCpuDoes) {
  const Device device = own_gpu();
  on_ranks(2, [&](const dist::Communicator& ranks) {
    const Dataset data(numbers({19, 3}), numbers({19, 1}, 2));
    const TrainOptions options{.epochs = 2, .batch_size = 9, .validation = data, .seed = 1};
    const auto make_model = [](Device where) {
      manual_seed(0);
      nn::Sequential model{nn::Linear(3, 4), nn::Dropout(0.2), nn::Linear(4, 1)};
      model.to(DType::float64);
      model.to(where);
      return model;
    };
    const nn::Module alone = make_model(Device::cpu());
    const History expected = train(alone, data, optim::SGD(alone.parameters()), options);
    {
      const nn::Module model = make_model(device);
      const dist::DataParallel together(model, ranks);
      expect_same_history(train(model, data, optim::SGD(model.parameters()), options), expected,
                          1e-12);
    }
    const dist::Pipeline pipeline(make_model(device), dist::Grid(ranks, 2),
                                  {.micro_batches = 2, .cuts = {2}});
    expect_same_history(train(pipeline, data, optim::SGD(pipeline.parameters()), options), expected,
                        1e-12);
    expect_near(predict(pipeline, numbers({5, 3})), predict(alone, numbers({5, 3})), 1e-12);
  });
}

TEST_F(GpuRanks, HearOfAFailureWhileTheyWait) {
  const Device device = own_gpu();
  on_ranks(2, [&](const dist::Communicator& ranks) {
    const Tensor values = ones({4}).to(device);
    // The second check of indices makes a rank wait while its transfer is under way.
    const auto total = compile([&](const Tensor& at, const Tensor& other) {
      const Tensor sum = ranks.sum(index_select(values, 0, at));
      return sum * index_select(values, 0, other);
    });
    const auto pick = [&](std::int64_t index) {
      return total(tensor({index}).to(device), zeros({1}, DType::int64, device)).item<int>();
    };
    EXPECT_EQ(pick(0), 2);
    expect_failure([&] { pick(ranks.is_root() ? 0 : 9); }, {"index 9 is out of range"});
    expect_holds(values * 2, {2, 2, 2, 2});
  });
}

}  // namespace
}  // namespace glia::test
