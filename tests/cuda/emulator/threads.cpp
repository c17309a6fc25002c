// Blocks, warps and barriers. A thread runs until it must wait, and only then needs a stack of its
// own.
#undef _FORTIFY_SOURCE  // It refuses jumps between stacks.
#include "cuda/emulator/emulator.hpp"

#include <ucontext.h>

#include <array>
#include <cmath>
#include <csetjmp>
#include <memory>
#include <numbers>
#include <vector>

emulator::Coordinate threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned lanes = 32;

/// A place where threads wait for each other.
struct Meeting {
  unsigned arrived = 0, round = 0;
};

struct Fiber {
  std::jmp_buf resume_at;
  std::vector<char> stack = std::vector<char>(64 << 10);
  bool has_begun = false;
};

struct Block {
  const std::function<void()>* thread;
  /// A missing barrier shows in only one of the two orders, so launches alternate.
  bool is_reversed;
  unsigned started = 0, ended = 0, arrivals = 0;
  Meeting barrier = {};
  std::array<Meeting, lanes> warps = {};
};

Block block;
std::array<std::array<unsigned long long, lanes * lanes>, 2> swapped;
std::jmp_buf scheduler;
Fiber* running = nullptr;
bool is_running_idle = false;

// `swapcontext` would make a system call each time.
[[gnu::noinline]] void leave_fiber() {
  if (_setjmp(running->resume_at) == 0) _longjmp(scheduler, 1);
}

void run_threads() {
  while (true) {
    while (block.started < blockDim.x) {
      const unsigned turn = block.started++;
      threadIdx.x = block.is_reversed ? blockDim.x - 1 - turn : turn;
      (*block.thread)();
      ++block.ended;
    }
    is_running_idle = true;
    leave_fiber();
  }
}

/// False once it has no thread left.
[[gnu::noinline]] bool enter(Fiber& fiber) {
  running = &fiber;
  is_running_idle = false;
  if (_setjmp(scheduler) != 0) return !is_running_idle;
  if (fiber.has_begun) _longjmp(fiber.resume_at, 1);
  fiber.has_begun = true;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&start, run_threads, 0);
  return setcontext(&start) == 0;
}

void meet(Meeting& meeting, unsigned threads) {
  const unsigned own = threadIdx.x, round = meeting.round;
  ++block.arrivals;
  if (++meeting.arrived == threads) meeting = {0, round + 1};
  while (meeting.round == round) leave_fiber();
  threadIdx.x = own;
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread) {
  static auto& fibers = *new std::vector<std::unique_ptr<Fiber>>;
  static bool is_reversed = false;
  require(blocks > 0 && threads > 0 && threads <= lanes * lanes, "a grid has a valid size");
  is_reversed = !is_reversed;
  gridDim.x = blocks;
  blockDim.x = threads;
  std::vector<Fiber*> waiting;
  for (unsigned turn = 0; turn < blocks; ++turn) {
    blockIdx.x = is_reversed ? blocks - 1 - turn : turn;
    block = {&thread, is_reversed};
    for (std::size_t next = 0; block.started < threads; ++next) {
      if (next == fibers.size()) fibers.push_back(std::make_unique<Fiber>());
      if (enter(*fibers[next])) waiting.push_back(fibers[next].get());
    }
    while (!waiting.empty()) {
      const unsigned progress = block.arrivals + block.ended;
      std::erase_if(waiting, [](Fiber* fiber) { return !enter(*fiber); });
      require(block.arrivals + block.ended > progress, "all threads reach a barrier or a shuffle");
    }
  }
}

unsigned long long swap_in_warp(unsigned long long word, int distance) {
  Meeting& warp = block.warps[threadIdx.x / lanes];
  auto& words = swapped[warp.round % 2];
  words[threadIdx.x] = word;
  meet(warp, lanes);
  return words[threadIdx.x ^ distance];
}

double inverse_erf(double y) {
  if (!(std::abs(y) < 1)) return std::abs(y) == 1 ? y * INFINITY : NAN;
  // From 0, Newton's steps approach the root from one side.
  long double x = 0;
  for (int step = 0; step < 50; ++step) {
    const long double excess =
        std::abs(y) < 0.5 ? std::erf(x) - std::abs(y) : 1 - std::abs(y) - std::erfc(x);
    x -= excess * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi_v<long double>);
  }
  return std::copysign(static_cast<double>(x), y);
}

}  // namespace emulator

void __syncthreads() { emulator::meet(emulator::block.barrier, blockDim.x); }
