// The C API inside a host program that has threads and traps of its own.
#include "c/models.hpp"

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cmath>
#include <thread>

namespace glia::test {
namespace {

TEST(CGuest, PredictsFromManyThreadsWithChangingCounts) {
  const ModelPointer model = made_by(glia_create, description);
  const Flow flow(600);
  glia_fit_normalization(model.get(), &flow.in, 1, &flow.wanted, 1);
  const ModelPointer twin = made_by(glia_create, description);
  glia_fit_normalization(twin.get(), &flow.in, 1, &flow.wanted, 1);
  const std::vector<double> expected = predicted(twin, flow).to_vector<double>();
  int faults = 0;
#pragma omp parallel for num_threads(8) schedule(dynamic) reduction(+ : faults)
  for (int call = 0; call < 200; ++call) {
    const std::int64_t first = call, count = call * 37 % 400;
    std::vector<double> outputs(2 * count);
    const glia_array in{nullptr, &flow.inputs[3 * first], GLIA_FLOAT64, count, 3},
        out = array_of(outputs, 2);
    faults += glia_predict(model.get(), &in, 1, &out, 1);
    for (std::int64_t i = 0; i < 2 * count; ++i)
      faults += std::abs(outputs[i] - expected[2 * first + i]) < 1e-9 ? 0 : 1;
    // Each thread has its own message.
    const std::string name = std::to_string(call);
    const glia_array wrong = array_of(outputs, 2, name.c_str());
    faults += is_refused(glia_predict(model.get(), &in, 1, &wrong, 1), "'" + name + "'") ? 0 : 1;
  }
  EXPECT_EQ(faults, 0);
}

TEST(CGuest, FourThreadsLoadPredictAndFree) {
  const Scratch scratch;
  const std::string path = scratch.path("model.safetensors");
  const Flow flow(5);
  const ModelPointer model = made_by(glia_create, description);
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  ASSERT_TRUE(succeeds(glia_save(model.get(), path.c_str())));
  const Tensor expected = predicted(model, flow);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int turn = 0; turn < 250; ++turn) {
        const ModelPointer own = made_by(glia_load, path);
        if (turn % 5 > 0) continue;
        EXPECT_TRUE(near(predicted(own, flow), expected, 1e-13));
        EXPECT_TRUE(near(predicted(model, flow), expected, 1e-13));
        made_by(glia_create, description);
      }
    });
  }
}

TEST(CGuest, PredictsWhileAnotherThreadTrains) {
  const ModelPointer model = made_by(glia_create, description);
  const ModelPointer twin = made_by(glia_create, description);
  const auto train_on_ever_new_samples = [](const ModelPointer& which) {
    for (int step = 1; step <= 30; ++step) {
      const Flow flow(8, step);
      EXPECT_TRUE(succeeds(glia_train_step(which.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
    }
  };
  const Flow flow(3);
  std::jthread reader([&](const std::stop_token& stop) {
    for (std::int32_t flags[3]; !stop.stop_requested();) {
      EXPECT_TRUE(isfinite(sum(predicted(model, flow))).item<bool>());
      EXPECT_TRUE(succeeds(glia_in_range(model.get(), &flow.in, 1, flags, 3)));
    }
  });
  train_on_ever_new_samples(model);
  reader = {};
  train_on_ever_new_samples(twin);
  EXPECT_TRUE(near(predicted(model, flow), predicted(twin, flow), 1e-12));
}

TEST(CGuest, LeavesTheHostsRandomNumbersAlone) {
  const Scratch scratch;
  const std::string path = scratch.path("model.safetensors");
  const Flow flow(5);
  manual_seed(7);
  const Tensor first = randn({3}), second = randn({3});
  manual_seed(7);
  EXPECT_TRUE(near(randn({3}), first));
  const ModelPointer model = made_by(glia_create, description);
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  ASSERT_TRUE(succeeds(glia_save(model.get(), path.c_str())));
  const ModelPointer loaded = made_by(glia_load, path);
  ASSERT_TRUE(succeeds(glia_train_step(loaded.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  predicted(loaded, flow);
  EXPECT_TRUE(near(randn({3}), second));
}

TEST(CGuest, LeavesTrapsOnAndRaisesNone) {
  const Flow flow(9);
  const std::vector<double> wild{1e308, -1e308, 0, INFINITY, NAN, 1e-310};
  std::vector<float> outputs(12);
  std::int32_t flags[2];
  const glia_array in = array_of(wild, 3), out{nullptr, outputs.data(), GLIA_FLOAT32, 2, 2},
                   slopes = array_of(outputs, 6);
  constexpr int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  std::feclearexcept(FE_ALL_EXCEPT);
  // Most ARM processors cannot trap.
  const int enabled = feenableexcept(traps) == -1 ? 0 : traps;
  const ModelPointer model = made_by(glia_create, description);
  const glia_status statuses[] = {
      glia_fit_normalization(model.get(), &flow.in, 1, &flow.wanted, 1),
      glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, nullptr),
      glia_predict(model.get(), &in, 1, &out, 1), glia_jacobian(model.get(), &in, 1, &slopes),
      glia_in_range(model.get(), &in, 1, flags, 2)};
  EXPECT_EQ(std::fetestexcept(traps), 0);
  EXPECT_EQ(fedisableexcept(traps), enabled);
  for (const glia_status status : statuses) EXPECT_TRUE(succeeds(status));
}

#ifndef GLIA_SANITIZE
TEST(CGuest, AForkedChildPredictsWhateverOtherThreadsWereDoing) {
  const ModelPointer model = made_by(glia_create, description);
  const Flow flow(8);
  const auto train = [&] { return glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, {}); };
  const auto predict = [&] {
    double outputs[16];
    const glia_array out{nullptr, outputs, GLIA_FLOAT64, 8, 2};
    return glia_predict(model.get(), &flow.in, 1, &out, 1);
  };
  const auto repeat = [](const std::stop_token& stop, const std::function<glia_status()>& call) {
    while (!stop.stop_requested()) EXPECT_EQ(call(), GLIA_OK);
  };
  ASSERT_TRUE(succeeds(train()));
  const std::jthread trainer(repeat, train), predictor(repeat, predict);
  for (int turn = 0; turn < 20; ++turn) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(30);
      _exit(predict() + train());
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(CGuest, AForkedChildsExitHandlerTrainsPredictsAndSaves) {
  const Scratch scratch;
  static glia_model* model = nullptr;
  static const std::string* path = nullptr;
  static const auto use = [] {
    const Flow flow(8);
    double outputs[16];
    const glia_array out{nullptr, outputs, GLIA_FLOAT64, 8, 2};
    return glia_train_step(model, &flow.in, 1, &flow.wanted, 1, {}) +
           glia_predict(model, &flow.in, 1, &out, 1) + glia_save(model, path->c_str()) +
           (is_refused(glia_save(model, nullptr), "path") ? 0 : 1);
  };
  const std::string file = scratch.path("model.safetensors");
  const pid_t child = fork();
  if (child == 0) {
    path = &file;
    std::atexit([] { _exit(use()); });
    model = made_by(glia_create, description).release();
    use();
    std::exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CGuest, MemoryIsFlatOverAMillionCalls) {
  const ModelPointer model = made_by(glia_create, description);
  const Flow flow(4);
  std::vector<double> outputs(8);
  const auto call = [&](int times) {
    for (int i = 0; i < times; ++i) {
      const glia_array in{nullptr, flow.inputs.data(), GLIA_FLOAT64, 1 << i % 3, 3},
          out{nullptr, outputs.data(), GLIA_FLOAT64, in.samples, 2};
      ASSERT_EQ(glia_predict(model.get(), &in, 1, &out, 1), GLIA_OK);
    }
  };
  call(300);
  const std::size_t before = mallinfo2().uordblks;
  call(1'000'002);
  EXPECT_LE(mallinfo2().uordblks, before);
}
#endif

}  // namespace
}  // namespace glia::test
