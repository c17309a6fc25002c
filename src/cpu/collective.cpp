#include "cpu/kernels.hpp"
#include "ops/collectives.hpp"

#include <cstring>

namespace glia::cpu {
namespace {

class Collective final : public Kernel {
 public:
  explicit Collective(ir::Operation head) : head_(std::move(head)) {
    phases = 2;
    communicates = true;
    shared_bytes = sizeof(ir::Exchange);
  }

  void run(int phase, int /*part*/, const Frame& frame) const override {
    auto* const exchange = reinterpret_cast<ir::Exchange*>(frame.shared);
    if (phase == 1) return exchange->wait();
    auto* const result = output<std::byte>(frame, head_);
    if (head_.attributes.as<ir::Collective>().gives_zeros()) {
      const auto& [dtype, layout] = head_.outputs[0];
      std::memset(result, 0, bytes_of(layout.shape.numel(), dtype));
    }
    std::construct_at(exchange, head_, input<std::byte>(frame, head_, 0), result);
  }

 private:
  ir::Operation head_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_collective(const KernelSpec& spec) {
  return std::make_unique<Collective>(spec.head);
}

}  // namespace glia::cpu
