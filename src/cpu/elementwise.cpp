// The kernels that are all evaluator: fused elementwise work, and pieces copied into a whole.
#include "cpu/evaluator.hpp"
#include "ir/lowering.hpp"
#include "ir/views.hpp"

#include <cstring>

namespace glia::cpu {
namespace {

/// Parts start at whole cache lines of any dtype.
constexpr std::int64_t unit = memory_alignment;

class Elementwise final : public Kernel {
 public:
  explicit Elementwise(const KernelSpec& spec)
      : evaluator_(spec.program), count_(spec.program.count), loads_(spec.program.loads.size()) {
    parts = finer_parts_for(spec, evaluator_.work());
    local_bytes = evaluator_.local_bytes();
  }

  void run(int /*phase*/, int part, const Frame& frame) const override {
    Evaluator::Run(evaluator_, frame.operands, frame.operands + loads_, frame.local)
        .evaluate(share(count_, part, parts, unit));
  }

  std::vector<std::int64_t> cuts(std::size_t operand) const override {
    return evaluator_.cuts(operand, ends_of_shares(count_, parts, unit));
  }

 private:
  Evaluator evaluator_;
  std::int64_t count_;
  std::size_t loads_;
};

/// If the pieces leave gaps, a first phase fills the whole with zeros.
class Place final : public Kernel {
 public:
  explicit Place(const KernelSpec& spec) : whole_(spec.head.outputs[0]) {
    const auto& cut = spec.head.attributes.as<ir::Pieces>();
    std::int64_t covered = 0;
    for (std::size_t i = 0; i < cut.pieces.size(); ++i) {
      const Access target{whole_.dtype, canonical(cut.layout_of(cut.pieces[i], whole_.layout))};
      const ir::Program program =
          ir::kernel_for(ir::flattened({ir::Op::copy, {}, {spec.head.inputs[i]}, {target}}), 1)
              .program;
      copies_.emplace_back(Evaluator(program), program.count);
      local_bytes = std::max(local_bytes, copies_.back().first.local_bytes());
      covered += cut.pieces[i].count;
    }
    phases = covered == cut.size ? 1 : 2;
    parts = parts_for(spec, 2 * whole_.layout.shape.numel());
  }

  void run(int phase, int part, const Frame& frame) const override {
    if (phase < phases - 1) {
      const Range bytes =
          share(bytes_of(whole_.layout.shape.numel(), whole_.dtype), part, parts, unit);
      std::memset(elements<std::byte>(frame, copies_.size(), whole_) + bytes.begin, 0,
                  bytes.size());
      return;
    }
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      const auto& [evaluator, count] = copies_[i];
      Evaluator::Run(evaluator, frame.operands + i, frame.operands + copies_.size(), frame.local)
          .evaluate(share(count, part, parts, unit));
    }
  }

 private:
  Access whole_;
  std::vector<std::pair<Evaluator, std::int64_t>> copies_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_elementwise(const KernelSpec& spec) {
  return std::make_unique<Elementwise>(spec);
}

std::unique_ptr<Kernel> prepare_place(const KernelSpec& spec) {
  return std::make_unique<Place>(spec);
}

}  // namespace glia::cpu
