#pragma once

#include "cuda/emulator/device.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

// Stands in for NVIDIA's driver, cuBLASLt, cuDNN and NCCL, when it is preloaded. It is as strict as
// their documentation allows: work runs as late as it may, the host cannot read device memory, and
// a broken rule ends the process.
namespace emulator {

/// Held in each call.
using Lock = std::scoped_lock<std::recursive_mutex>;
std::recursive_mutex& mutex();

void require(bool holds, const char* rule);
void require_context();

/// A count that tests read, or a setting. It starts as GLIA_EMULATOR_<NAME> or else as `usual`.
std::int64_t& number(const std::string& name, std::int64_t usual = 0);

/// Returns false to be tried again later.
using Work = std::function<bool()>;
void enqueue(void* stream, Work work);
bool is_capturing(void* stream);
/// From now on, work also runs when nobody waits for it, as other ranks need that.
void run_in_background();

std::byte* allocate(std::size_t bytes);
void release(const void* device);
/// Where the emulator keeps this much device memory, which must lie in one allocation.
std::byte* reach(const void* device, std::size_t bytes);
/// The same for a word that may be a pointer.
std::uint64_t translate(std::uint64_t word);

/// Runs `thread` for each thread of each block.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread);

/// The kernel in what the emulated NVRTC gave. The host's compiler builds it on first use.
class Module;
Module* load_module(const char* image);
std::size_t job_bytes(const Module& module);
using Entry = void (*)(void** arguments);
Entry entry_in(Module& module);

/// As tensor cores cut a factor.
float to_tf32(float value);

}  // namespace emulator
