#include "cpu/backend.hpp"

#include "cpu/kernels.hpp"
#include "cpu/packer.hpp"
#include "cpu/team.hpp"

namespace glia::cpu {
namespace {

class Cpu final : public Backend {
 public:
  std::unique_ptr<Kernel> prepare(const KernelSpec& spec) const override {
#define GLIA_MATCH(name) \
  if (spec.head.op == ir::Op::name) return prepare_##name(spec);
    GLIA_STRUCTURED_PRIMITIVES(GLIA_MATCH)
#undef GLIA_MATCH
    return spec.head.op == ir::Op::pack ? prepare_pack(spec) : prepare_elementwise(spec);
  }

  std::optional<ir::Operation> packing_for(const KernelSpec& product) const override {
    const ir::Op op = product.head.op;
    if (op == ir::Op::convolve || op == ir::Op::depthwise) return packing_for_windows(product.head);
    return op == ir::Op::matmul ? packing_for_matmul(product) : std::nullopt;
  }

  void run(const ir::Sequence& sequence) const override { run_on_team(sequence); }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) const override {
    std::copy_n(from, bytes, to);
  }
  void enqueue(const std::function<void(void*)>& launch) const override { launch(nullptr); }
  void synchronize() const override {}
};

}  // namespace

const Backend& backend() {
  // Never destroyed: the destructors of a host's static objects may still run operations.
  static const Cpu* const instance = new Cpu;
  return *instance;
}

}  // namespace glia::cpu
