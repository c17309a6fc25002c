#include "compile/loop_kernel.hpp"
#include "cpu/kernels.hpp"
#include "cpu/team.hpp"

namespace glia::cpu {
namespace {

/// A thread's table of buffers follows the body's scratch in its own.
class CpuLoop final : public ir::LoopKernel {
 public:
  explicit CpuLoop(const KernelSpec& spec) : LoopKernel(spec, Device::cpu()) {
    local_bytes = body_local_bytes + static_cast<std::int64_t>(table_size() * sizeof(std::byte*));
    needs_team = parts > 1;
  }

  void run(int /*phase*/, int /*part*/, const Frame& frame) const override {
    run_loop_alone(*this, frame);
  }
};

}  // namespace

std::unique_ptr<Kernel> prepare_loop(const KernelSpec& spec) {
  return std::make_unique<CpuLoop>(spec);
}

}  // namespace glia::cpu
