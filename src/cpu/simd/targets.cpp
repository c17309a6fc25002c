#include "cpu/simd/targets.hpp"

#include <glia/context.hpp>

#include "core/fail.hpp"
#include "cpu/backend.hpp"

#include <hwy/targets.h>

#include <array>
#include <atomic>

namespace glia::cpu {
namespace {

std::string_view name_of(Target target) {
  constexpr std::array<std::string_view, 3> names{"avx512", "avx2", "baseline"};
  return names[static_cast<std::size_t>(target)];
}

std::vector<Target> supported_targets() {
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<Target> targets;
  if ((usable & HWY_AVX3) != 0) targets.push_back(Target::avx512);
  if ((usable & HWY_AVX2) != 0) targets.push_back(Target::avx2);
  targets.push_back(Target::baseline);
  return targets;
}

std::atomic<Target>& setting() {
  static std::atomic<Target> target = supported_targets().front();
  return target;
}

}  // namespace

Target current_target() { return setting(); }

std::vector<std::string_view> supported_instruction_sets() {
  std::vector<std::string_view> names;
  for (const Target target : supported_targets()) names.push_back(name_of(target));
  return names;
}

void use_instruction_set(std::string_view name) {
  for (const Target target : supported_targets()) {
    if (name_of(target) != name) continue;
    setting() = target;
    return;
  }
  fail<InputError>("the instruction set '{}' is not available here", name);
}

}  // namespace glia::cpu

std::string_view glia::instruction_set() { return cpu::name_of(cpu::current_target()); }

bool glia::has_bfloat16_instructions() {
#if HWY_ARCH_X86
  return cpu::current_target() == cpu::Target::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}
