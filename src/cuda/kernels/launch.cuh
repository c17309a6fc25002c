#pragma once

// What the host and the kernels must agree on. NVRTC has no standard library, so no file in this
// folder includes any of it.
//
// A kernel runs a job: a struct of eight-byte words, which has a `run` for each thread. The host
// fills it in the order of its members. Sizes are among them, so one kernel serves all shapes.
namespace glia::device {

using Index = long long;

constexpr int block_threads = 256;
constexpr int warp_threads = 32;

/// The first bad index that a sequence has met. Once there is one, its later kernels do nothing.
struct Fault {
  /// The serial number of the check that has failed, or 0.
  Index check;
  Index value;
  /// While a check runs: how far from the end the first bad index is, or 0.
  unsigned long long from_end;
};

}  // namespace glia::device
