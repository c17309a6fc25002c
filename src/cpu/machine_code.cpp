#include "cpu/machine_code.hpp"

#ifdef __x86_64__

#include "cpu/recording.hpp"

#include <xbyak/xbyak.h>

#include <bit>
#include <map>
#include <memory>
#include <mutex>

namespace glia::cpu {
namespace {

using recording::Kind;
using Recording = std::vector<recording::Step>;

Recording record(const Chain& chain) {
  Recording steps;
  std::map<int, recording::Value> slots;
  const auto value_in = [&](int slot) {
    if (!slots.contains(slot))
      slots.emplace(slot, recording::Value(steps, {.kind = Kind::load, .slot = slot}));
    return slots.at(slot);
  };
  for (const auto& [op, in, slot, is_kept] : chain.links) {
    recording::Value result = recording::apply(op, value_in(in[0]), value_in(in[1]),
                                               value_in(in[2]), value_in(in[3]), value_in(in[4]))
                                  .value();
    // A load is done anew at each use, but the memory of a copy's source may change before that.
    if (steps[result.place].kind == Kind::load) result = -(-result);
    slots.emplace(slot, result);
    if (is_kept) steps.push_back({Kind::store, {result.place, -1, -1}, slot});
  }
  return steps;
}

/// An `Instruction` in AVX2, which machines with AVX-512 run too. It throws `Xbyak::Error` if
/// registers run out.
class Loop final : public Xbyak::CodeGenerator {
 public:
  explicit Loop(const Chain& chain)
      : CodeGenerator(2 * Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::DontSetProtectRWE),
        steps_(record(chain)),
        uniform_(chain.uniform),
        is_double_(chain.dtype == DType::float64),
        last_use_(steps_.size(), -1),
        registers_(steps_.size(), -1) {
    find_uses();
    write_loops();
    setProtectModeRE();
  }

 private:
  static constexpr int vector_bytes = 32;

  void find_uses() {
    for (int place = static_cast<int>(steps_.size()) - 1; place >= 0; --place) {
      const recording::Step& step = steps_[place];
      if (step.kind == Kind::store) last_use_[place] = place;
      if (last_use_[place] < 0) continue;
      for (const int operand : step.operands) {
        if (operand >= 0) last_use_[operand] = std::max(last_use_[operand], place);
      }
      if (step.kind == Kind::load || step.kind == Kind::store) pointers_.try_emplace(step.slot);
    }
  }

  /// The arguments come in rdi (the slots), rcx (the rows) and r8 (the columns).
  void write_loops() {
    const std::array free{rsi, rdx, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
    constexpr std::size_t first_saved = 5;
    if (pointers_.size() > free.size()) throw Xbyak::Error(Xbyak::ERR_BAD_COMBINATION);
    const int element_bytes = is_double_ ? 8 : 4;
    for (std::size_t i = first_saved; i < pointers_.size(); ++i) push(free[i]);
    imul(r8, r8, element_bytes);
    for (std::size_t i = 0; auto& [slot, pointer] : pointers_) {
      pointer = free[i++];
      mov(pointer, ptr[rdi + slot * sizeof(Grid) + offsetof(Grid, data)]);
    }
    Xbyak::Label row, vector;
    L(row);
    xor_(eax, eax);
    L(vector);
    for (int place = 0; place < std::ssize(steps_); ++place) write_step(place);
    add(rax, vector_bytes);
    cmp(rax, r8);
    jl(vector, T_NEAR);
    for (const auto& [slot, pointer] : pointers_) {
      if (uniform_.contains(slot)) continue;
      mov(rax, ptr[rdi + slot * sizeof(Grid) + offsetof(Grid, row_stride)]);
      lea(pointer, ptr[pointer + rax * element_bytes]);
    }
    dec(rcx);
    jg(row, T_NEAR);
    for (std::size_t i = pointers_.size(); i-- > first_saved;) pop(free[i]);
    vzeroupper();
    ret();
    align(vector_bytes);
    for (auto& [bits, label] : numbers_) {
      L(label);
      for (int i = 0; i < vector_bytes / 8; ++i) dq(bits);
    }
  }

  Xbyak::Address memory_of(const recording::Step& step) {
    if (step.kind != Kind::number) {
      const Xbyak::Reg64& pointer = pointers_.at(step.slot);
      return uniform_.contains(step.slot) ? ptr[pointer] : ptr[pointer + rax];
    }
    const auto narrow = static_cast<float>(step.number);
    return ptr[rip +
               numbers_[is_double_ ? std::bit_cast<std::uint64_t>(step.number)
                                   : std::bit_cast<std::uint64_t>(std::array{narrow, narrow})]];
  }

  Xbyak::Ymm take_register() {
    const int index = std::countr_one(in_use_);
    if (index >= 16) throw Xbyak::Error(Xbyak::ERR_BAD_COMBINATION);
    in_use_ |= 1U << index;
    return Xbyak::Ymm(index);
  }

  bool is_zero(int place) const {
    return steps_[place].kind == Kind::number &&
           std::bit_cast<std::uint64_t>(steps_[place].number) == 0;
  }

  /// Loads and numbers hold a register only for the step that reads them.
  void write_step(int place) {
    const recording::Step& step = steps_[place];
    if (last_use_[place] < 0 || step.kind == Kind::load || step.kind == Kind::number) return;
    std::array<Xbyak::Ymm, 3> in;
    unsigned done = 0;
    for (std::size_t i = 0; i < in.size() && step.operands[i] >= 0; ++i) {
      const int operand = step.operands[i];
      const bool is_held = registers_[operand] >= 0;
      in[i] = is_held ? Xbyak::Ymm(registers_[operand]) : take_register();
      if (!is_held &&
          (step.kind != Kind::select || !is_zero(operand) || is_zero(step.operands[3 - i])))
        vmovups(in[i], memory_of(steps_[operand]));
      if (!is_held || last_use_[operand] == place) done |= 1U << in[i].getIdx();
    }
    in_use_ &= ~done;
    if (step.kind == Kind::store) return vmovups(memory_of(step), in[0]);
    const Xbyak::Ymm out = take_register();
    registers_[place] = out.getIdx();
    write_instruction(step, out, in[0], in[1], in[2]);
  }

  void write_instruction(const recording::Step& step, const Xbyak::Ymm& out, const Xbyak::Ymm& a,
                         const Xbyak::Ymm& b, const Xbyak::Ymm& c) {
    const auto compare = [&](std::uint8_t how) {
      is_double_ ? vcmppd(out, a, b, how) : vcmpps(out, a, b, how);
    };
    constexpr std::uint8_t equal = 0x00, less = 0x11, less_equal = 0x12;  // False for NaN.
    switch (step.kind) {
      case Kind::add:
        return is_double_ ? vaddpd(out, a, b) : vaddps(out, a, b);
      case Kind::subtract:
        return is_double_ ? vsubpd(out, a, b) : vsubps(out, a, b);
      case Kind::multiply:
        return is_double_ ? vmulpd(out, a, b) : vmulps(out, a, b);
      case Kind::divide:
        return is_double_ ? vdivpd(out, a, b) : vdivps(out, a, b);
      case Kind::sqrt:
        return is_double_ ? vsqrtpd(out, a) : vsqrtps(out, a);
      case Kind::negate:
        return vxorps(out, a, b);
      case Kind::abs:
        return vandnps(out, a, b);
      case Kind::equal:
        return compare(equal);
      case Kind::less:
        return compare(less);
      case Kind::less_equal:
        return compare(less_equal);
      default:
        if (is_zero(step.operands[1])) return vandnps(out, a, c);
        return is_zero(step.operands[2]) ? vandps(out, a, b) : vblendvps(out, c, b, a);
    }
  }

  Recording steps_;
  std::set<int> uniform_;
  bool is_double_;
  /// By step: the last that reads it, or -1 if none does, and the register that holds it.
  std::vector<int> last_use_, registers_;
  unsigned in_use_ = 0;
  /// By slot.
  std::map<int, Xbyak::Reg64> pointers_;
  /// By the bits of their first lanes.
  std::map<std::uint64_t, Xbyak::Label> numbers_;
};

std::vector<int> key_of(const Chain& chain) {
  std::vector<int> key{static_cast<int>(chain.dtype), static_cast<int>(chain.links.size())};
  for (const auto& [op, arguments, slot, is_kept] : chain.links) {
    key.insert(key.end(), {static_cast<int>(op), slot, static_cast<int>(is_kept)});
    key.insert(key.end(), arguments.begin(), arguments.end());
  }
  key.insert(key.end(), chain.uniform.begin(), chain.uniform.end());
  return key;
}

}  // namespace

bool has_machine_code(ir::Op op, DType dtype) {
  if (!is_floating(dtype) || instruction_set() == "baseline") return false;
  Recording steps;
  const recording::Value x(steps, {Kind::load});
  return recording::apply(op, x, x, x, x, x).has_value();
}

Instruction machine_code_for(const Chain& chain) {
  // A model has tens of chains. A program that makes new ones without end gets the interpreter.
  constexpr std::size_t most_loops = 4096;
  static std::mutex mutex;
  static std::map<std::vector<int>, std::unique_ptr<Loop>> loops;
  std::vector<int> key = key_of(chain);
  const std::lock_guard lock(mutex);
  if (loops.size() == most_loops && !loops.contains(key)) return nullptr;
  const auto [entry, is_new] = loops.try_emplace(std::move(key));
  try {
    if (is_new) entry->second = std::make_unique<Loop>(chain);
  } catch (const Xbyak::Error&) {
    return nullptr;
  }
  return entry->second ? entry->second->getCode<Instruction>() : nullptr;
}

}  // namespace glia::cpu

#else

bool glia::cpu::has_machine_code(ir::Op /*op*/, DType /*dtype*/) { return false; }
glia::cpu::Instruction glia::cpu::machine_code_for(const Chain& /*chain*/) { return nullptr; }

#endif
