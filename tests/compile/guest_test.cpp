// Compiled functions among a host's threads and settings.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/context.hpp>
#include <glia/custom.hpp>
#include <glia/float_mode.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/limits.hpp"
#include "support/modes.hpp"

#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <limits>
#include <thread>

namespace glia::test {
namespace {

/// Large enough to be split, and with values in the arena.
Tensor cubed(const Tensor& x) { return sum(matmul(matmul(x, x), x) + 1, 0); }

bool is_right(const std::function<Tensor(const Tensor&)>& function, std::int64_t size, int fill) {
  const Tensor result = function(full({size, size}, fill, DType::float64));
  return near(result, full({size}, size * size * size * fill * fill * fill + size, DType::float64));
}

TEST(Guest, ConcurrentCallsDoNotDisturbEachOther) {
  const auto function = compile(cubed);
  std::atomic<int> right = 0;
  std::vector<std::thread> threads(4);
  for (int t = 0; t < 4; ++t) {
    threads[t] = std::thread([&, t] {
      const ContextScope scope({.threads = 1 + t % 2});
      for (int call = 0; call < 50; ++call) right += is_right(function, 96 - call % 3, t + call);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 200);
}

TEST(Guest, AFunctionThatAssignsRefusesASecondCallMeanwhile) {
  const Buffer count(scalar(0));
  Compiled<void()> step;
  bool intrudes = true;
  const auto intrude = [&](const Tensors&) {
    if (std::exchange(intrudes, false)) std::thread([&] { EXPECT_THROW(step(), Error); }).join();
    return Tensors();
  };
  step = compile([&] {
    host_call(intrude, {}, {});
    count.assign(count + 1);
  });
  step();
  step();
  EXPECT_TRUE(holds(count, {2}));
}

TEST(Guest, WorksInsideTheHostsParallelRegion) {
  const auto function = compile(cubed);
  const ContextScope scope({.threads = 3});
  EXPECT_TRUE(is_right(function, 96, 1));
  std::atomic<int> right = 0;
#pragma omp parallel for num_threads(3)
  for (int fill = 0; fill < 12; ++fill) {
    right += is_right(function, 96, fill) && is_right(cubed, 96, fill);
  }
  EXPECT_EQ(right, 12);
}

TEST(Guest, WorksWhenOpenMPGivesFewerThreadsThanAskedFor) {
  const int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(0);
  const ContextScope scope({.threads = 4});
  EXPECT_TRUE(is_right(compile(cubed), 200, 2));
  EXPECT_TRUE(is_right(cubed, 200, 2));
  omp_set_max_active_levels(levels);
}

bool keeps_denormals() {
  volatile float tiny = std::numeric_limits<float>::min();
  tiny = tiny / 4;
  return tiny * 4 == std::numeric_limits<float>::min();
}

TEST(Guest, LeavesOpenMPAndFloatingPointSettingsAsFound) {
  const std::thread::id caller = std::this_thread::get_id();
  const auto observe = [&](const Tensors& x) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_FALSE(omp_in_parallel());
    EXPECT_TRUE(keeps_denormals());
    return x;
  };
  const auto function = compile([&](const Tensor& x, const Tensor& picks) {
    const Tensor y = cubed(x);
    return index_select(host_call(observe, {y}, {y.type()})[0], 0, picks);
  });
  const int most_threads = omp_get_max_threads();
  for (const int threads : {1, 3}) {
    const ContextScope scope({.threads = threads});
    std::fesetround(FE_UPWARD);
    function(ones({200, 200}), tensor({0}));
    EXPECT_THROW(function(ones({200, 200}), tensor({200})), Error);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(omp_get_max_threads(), most_threads);
    // The host's next region gets the same threads.
    std::atomic<bool> all_keep = true;
#pragma omp parallel num_threads(3)
    if (!keeps_denormals()) all_keep = false;
    EXPECT_TRUE(all_keep);
  }
}

thread_local int solver_data = 0;

/// The host's team has more threads than Glia uses, and keeps data in each.
int threads_that_keep_their_data(int hosts, int own) {
#pragma omp parallel num_threads(hosts)
  solver_data = 100 * hosts + omp_get_thread_num();
  const ContextScope scope({.threads = own});
  EXPECT_TRUE(is_right(compile(cubed), 200, 2));
  EXPECT_TRUE(is_right(cubed, 200, 2));
  int kept = 0;
#pragma omp parallel num_threads(hosts) reduction(+ : kept)
  kept += solver_data == 100 * hosts + omp_get_thread_num() ? 1 : 0;
  return kept;
}

TEST(Guest, TheHostsThreadsKeepTheirData) {
  std::jthread([] {
    omp_set_num_threads(4);
    EXPECT_EQ(threads_that_keep_their_data(4, 2), 4);
    EXPECT_EQ(threads_that_keep_their_data(4, 3), 4);
  });
}

#ifndef KMP_VERSION_MAJOR  // Only libgomp ends spare threads.
TEST(Guest, TheHostsThreadsKeepTheirDataWhenOnlyAClauseSizesItsTeam) {
  // A thread that is not OpenMP's must not be taken for one.
  std::atomic<bool> is_done = false;
  const std::jthread other([&] { is_done.wait(false); });
  for (const int hosts : {4, 5, 7}) {
    for (const int own : {2, 3, 8}) EXPECT_EQ(threads_that_keep_their_data(hosts, own), hosts);
    EXPECT_EQ(threads_that_keep_their_data(hosts + 8, 2), hosts + 8);
  }
  is_done = true;
  is_done.notify_one();
#pragma omp parallel num_threads(2)  // Gives the other tests a small pool again.
  solver_data = 0;
}
#endif

TEST(Guest, ThreadsThatGliaStartsHaveTheHostsFloatingPointMode) {
  // A new thread has no pool yet.
  std::jthread([] {
    std::fesetround(FE_UPWARD);
    {
      const FloatMode as_in_the_c_api(/*flush_denormals=*/false);
      const ContextScope scope({.threads = 3});
      EXPECT_TRUE(is_right(cubed, 200, 2));
    }
    int as_host = 0;
#pragma omp parallel num_threads(3) reduction(+ : as_host)
    {
      const volatile float one = 1;
      as_host += one + 1e-20F > one ? 1 : 0;
    }
    EXPECT_EQ(as_host, 3);
  });
}

/// Starts a child, which runs `check` once `meanwhile` has run here. Gives whether it held.
bool holds_in_child(
    const std::function<bool()>& check, const std::function<void()>& meanwhile = [] {}) {
  int gate[2];
  if (pipe(gate) != 0) return false;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    close(gate[1]);
    char none = 0;
    _exit(read(gate[0], &none, 1) == 0 && check() ? 0 : 1);
  }
  meanwhile();
  close(gate[0]);
  close(gate[1]);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Guest, AForkedChildWorksOnOneThread) {
  const ContextScope scope({.threads = 3});
  const auto function = compile(cubed);
  EXPECT_TRUE(is_right(function, 200, 1));
  EXPECT_TRUE(holds_in_child([&] {
    return thread_count() == 1 && is_right(function, 200, 2) && is_right(cubed, 200, 3);
  }));
  EXPECT_EQ(thread_count(), 3);
  EXPECT_TRUE(is_right(function, 200, 2));
}

TEST(Guest, AForkedChildAndItsParentKeepTheirOwnSpilledTensors) {
  const Budget budget({.host_budget = 1 << 20});
  const auto spilled = [](int fill) {
    Tensor x = arange(5000) * 0 + fill;
    memory::evict(x);
    return x;
  };
  const auto is_filled = [](const Tensor& x, int fill) {
    return sum(x).item<int>() == 5000 * fill;
  };
  Tensor childs = spilled(1), parents = spilled(2);
  // Each reuses the room on disk of the tensor that only the other needs.
  EXPECT_TRUE(holds_in_child(
      [&] {
        parents = {};
        return is_filled(spilled(3), 3) && is_filled(childs, 1);
      },
      [&] {
        childs = {};
        childs = spilled(4);
      }));
  EXPECT_TRUE(is_filled(parents, 2));
  EXPECT_TRUE(is_filled(childs, 4));
}

TEST(Guest, TheSameSeedAndThreadCountGiveTheSameBits) {
  const auto train = [] {
    const Generator generator(3);
    const Parameter weight(generator.normal({50, 300}));
    const auto step = compile([&] {
      const Tensor y = tanh(linear(generator.normal({700, 300}), weight));
      const Tensor loss = mean(square(segment_sum(y, generator.integers(0, 9, {700}), 9)));
      weight.assign(weight - 0.1 * grad(loss, weight));
    });
    for (int call = 0; call < 3; ++call) step();
    return weight.value();
  };
  const ContextScope scope({.threads = 3});
  EXPECT_TRUE(near(train(), train()));
}

}  // namespace
}  // namespace glia::test
