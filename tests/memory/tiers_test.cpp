#include "memory/manager.hpp"
#include "support/expect.hpp"
#include "support/limits.hpp"
#include "support/scratch.hpp"

#include <glia/context.hpp>
#include <glia/ops.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <thread>

namespace glia::test {
namespace {

using memory::is_resident;
using memory::Tier;

constexpr std::int64_t elements = 25'000, block = elements * sizeof(float);

Tensor filled(float value) {
  Tensor x = zeros({elements});
  std::ranges::fill(x.overwrite<float>(), value);
  return x;
}

bool is_filled(const Tensor& x, float value) {
  return std::ranges::count(x.read<float>(), value) == elements;
}

/// Room for so many blocks, and for the small tensors that are alive.
std::int64_t room_for(int blocks) { return blocks * block + block / 2; }

/// Separate memory, which holds every byte inverted so that a missing transfer shows.
struct TestDevice final : memory::DeviceMemory {
  TestDevice() { memory::Manager::instance().attach(this); }
  ~TestDevice() override { memory::Manager::instance().attach(nullptr); }

  std::byte* allocate(std::int64_t bytes) override { return new std::byte[bytes]; }
  void release(std::byte* data, std::int64_t) override { delete[] data; }
  void upload(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    std::transform(from, from + bytes, to, std::bit_not());
  }
  void download(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    upload(to, from, bytes);
  }
};

TEST(Tiers, TheLeastRecentlyUsedGoesFirstAndPinsStay) {
  const Budget budget({.host_budget = room_for(3)});
  const Tensor pinned = filled(1), used = filled(2), idle = filled(3);
  memory::pin(pinned);
  EXPECT_TRUE(is_filled(idle, 3) && is_filled(used, 2));
  const Tensor newest = filled(4);
  EXPECT_TRUE(is_resident(pinned, Tier::host) && is_resident(used, Tier::host));
  EXPECT_TRUE(is_resident(idle, Tier::disk) && !is_resident(idle, Tier::host));
  EXPECT_TRUE(fails([&] { memory::evict(pinned); }, {"pinned"}));
  memory::unpin(pinned);
  memory::evict(pinned);
  EXPECT_TRUE(is_filled(idle, 3) && is_filled(pinned, 1));
  EXPECT_LE(memory::report().host.peak_bytes, room_for(3));
  EXPECT_GE(memory::report().disk.peak_bytes, 2 * block);
}

TEST(Tiers, WithoutABudgetThereIsOneCopyAndNoTransfer) {
  std::ostringstream log;
  const Budget budget({.log = &log});
  EXPECT_TRUE(is_filled(filled(1) + filled(2), 3));
  EXPECT_EQ(log.str(), "");
  EXPECT_EQ(memory::report().disk.peak_bytes + memory::report().device.peak_bytes, 0);
}

TEST(Tiers, AViewRefreshesItsCopyAndAWriteOutdatesTheOthers) {
  const TestDevice device;
  std::ostringstream log;
  const Budget budget({.log = &log});
  Tensor x = tensor(std::vector<std::uint8_t>(block, 1));
  EXPECT_EQ(x.read<std::uint8_t>(Device::cuda())[0], 254);
  EXPECT_TRUE(is_resident(x, Tier::host) && is_resident(x, Tier::device));
  x.write<std::uint8_t>(Device::cuda())[0] = 250;
  EXPECT_FALSE(is_resident(x, Tier::host));
  EXPECT_TRUE(holds(slice(x, 0, 0, 2), {5, 1}));
  x.write<std::uint8_t>()[0] = 6;
  std::ranges::fill(x.overwrite<std::uint8_t>(Device::cuda()), 255);
  EXPECT_EQ(log.str(), "host to device: 100000 bytes\ndevice to host: 100000 bytes\n");
  EXPECT_TRUE(holds(max(x), {0}));
}

TEST(Tiers, AFullDeviceEvictsToTheHostAndThatToDisk) {
  const TestDevice device;
  const Budget budget({.host_budget = room_for(2), .device_budget = room_for(2)});
  std::vector<Tensor> all;
  for (int i = 0; i < 8; ++i) all.emplace_back(filled(i)).write<float>(Device::cuda());
  EXPECT_TRUE(is_resident(all[0], Tier::disk) && !is_resident(all[0], Tier::device));
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(is_filled(all[i], i));
  const auto first = all[0].read<float>(Device::cuda()),
             second = all[1].read<float>(Device::cuda());
  EXPECT_TRUE(fails([&] { all[2].read<float>(Device::cuda()); },
                    {"device budget of 250000", "100000 more", "200000 are in use"}));
}

TEST(Tiers, AFullSpillDiskIsAnErrorAndNothingIsLost) {
  const Scratch scratch;
  for (const bool has_disk_budget : {true, false}) {
    const Budget budget({.host_budget = room_for(2),
                         .disk_budget = has_disk_budget ? room_for(2) : 0,
                         .spill_dir = scratch.path()});
    std::vector<Tensor> all;
    const auto fill_up = [&] {
      const FileSizeLimit limit(has_disk_budget ? RLIM_INFINITY : room_for(2));
      while (all.size() < 10) all.push_back(filled(all.size()));
    };
    EXPECT_TRUE(fails(fill_up, {"cannot spill", scratch.path(),
                                has_disk_budget ? "disk budget is 250000" : "File too large"}));
    memory::configure({});
    EXPECT_GE(all.size(), 3);
    for (std::size_t i = 0; i < all.size(); ++i) EXPECT_TRUE(is_filled(all[i], i));
  }
}

bool survives_churn(float first) {
  std::vector<Tensor> own;
  own.reserve(6);
  for (int i = 0; i < 6; ++i) own.push_back(filled(first + i));
  for (int round = 0; round < 20; ++round) {
    for (Tensor& x : own) x = x + 1;
  }
  return std::ranges::all_of(own, [&](const Tensor& x) { return is_filled(x, 20 + first++); });
}

TEST(Tiers, ThreadsShareABudget) {
  const Budget budget({.host_budget = room_for(10)});
  const Tensor shared = filled(-1);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] { EXPECT_TRUE(survives_churn(100 * i) && is_filled(shared, -1)); });
  }
  threads.clear();
  EXPECT_LE(memory::report().host.peak_bytes, room_for(10));
}

TEST(Tiers, TwoProcessesShareASpillFolderAndLeaveNothing) {
  const Scratch scratch;
  const ContextScope no_threads({.threads = 1});
  const Budget budget({.host_budget = room_for(3), .spill_dir = scratch.path()});
  const pid_t other = fork();
  const bool is_whole = survives_churn(other == 0 ? 0 : 100);
  if (other == 0) _exit(is_whole ? 0 : 1);
  int status = -1;
  waitpid(other, &status, 0);
  EXPECT_TRUE(is_whole && status == 0);
  EXPECT_TRUE(scratch.list().empty());
}

TEST(Tiers, SizesAreReadAsPeopleWriteThem) {
  EXPECT_EQ(memory::parse_bytes("8GiB"), 8LL << 30);
  EXPECT_EQ(memory::parse_bytes("1.5 GB"), 1'500'000'000);
  EXPECT_EQ(memory::parse_bytes("512M"), 512 << 20);
  EXPECT_EQ(memory::parse_bytes("4096"), 4096);
  for (const char* text : {"", "-1GB", "GB", "1 bushel", "nan", "1e30"}) {
    EXPECT_TRUE(fails([&] { memory::parse_bytes(text); }, {"not a size"})) << text;
  }
}

}  // namespace
}  // namespace glia::test
