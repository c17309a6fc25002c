#include "cpu/backend.hpp"

#include "cpu/kernels.hpp"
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
    return prepare_elementwise(spec);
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
