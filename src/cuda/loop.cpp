// The host drives a loop, and waits for the GPU only to read a condition or a check.
#include "compile/loop_kernel.hpp"
#include "cuda/memory.hpp"
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"
#include "cuda/sequences.hpp"

namespace glia::cuda {
namespace {

class DeviceCrew final : public ir::Crew {
 public:
  DeviceCrew(std::byte* local, std::int64_t bytes) : local_(local), bytes_(bytes) {}

  bool run(std::span<const ir::Launch> launches, std::byte* const* buffers) override {
    run_sequence({launches, buffers, 1, local_, bytes_});
    return true;
  }
  void fetch(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    device_memory().download(to, from, bytes);
  }
  void store(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    device_memory().upload(to, from, bytes);
  }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    if (bytes > 0) copy_on_device(to, from, bytes, Turn().stream());
  }
  void clear(std::byte* to, std::int64_t bytes) override {
    if (bytes > 0) fill_with_zeros(to, bytes, Turn().stream());
  }

 private:
  std::byte* local_;
  std::int64_t bytes_;
};

class DeviceLoop final : public ir::LoopKernel {
 public:
  explicit DeviceLoop(const KernelSpec& spec)
      : LoopKernel(spec, Device::cuda(gpu().index)),
        local_(std::exchange(shared_bytes, shared_bytes + body_local_bytes)) {}

  void run(int /*phase*/, int /*part*/, const ir::Frame& frame) const override {
    DeviceCrew crew(frame.shared + local_, body_local_bytes);
    std::vector<std::byte*> table(table_size());
    run_rounds(frame, crew, table.data());
  }

 private:
  /// Where the body's record of faults lies in the scratch.
  std::int64_t local_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_loop(const KernelSpec& spec) {
  return std::make_unique<DeviceLoop>(spec);
}

}  // namespace glia::cuda
