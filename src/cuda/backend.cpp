#include "core/fail.hpp"
#include "cuda/memory.hpp"
#include "cuda/module.hpp"
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"
#include "cuda/sequences.hpp"
#include "memory/manager.hpp"

namespace glia::cuda {
namespace {

class Cuda final : public Backend {
 public:
  explicit Cuda(int index) {
    open_gpu(index);
    memory::Manager::instance().attach(&device_memory());
  }

  std::unique_ptr<Kernel> prepare(const KernelSpec& spec) const override {
#define GLIA_MATCH(name) \
  if (spec.head.op == ir::Op::name) return prepare_##name(spec);
    GLIA_STRUCTURED_PRIMITIVES(GLIA_MATCH)
#undef GLIA_MATCH
    return prepare_elementwise(spec);
  }

  void run(const ir::Sequence& sequence) const override { run_sequence(sequence); }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) const override {
    copy_on_device(to, from, bytes, Turn().stream());
  }
  void enqueue(const std::function<void(void*)>& launch) const override { launch(Turn().stream()); }
  void synchronize() const override { Turn().finish(); }
};

const Backend& open_backend(int index) {
  // Never destroyed: the destructors of a host's static objects may still run operations.
  static const Cuda* const instance = new Cuda(index);
  if (index != gpu().index) fail("a process has one GPU, and this one uses cuda:{}", gpu().index);
  return *instance;
}

}  // namespace
}  // namespace glia::cuda

extern "C" const glia::cuda::Module glia_cuda_module{glia::cuda::count_gpus,
                                                     glia::cuda::open_backend};
