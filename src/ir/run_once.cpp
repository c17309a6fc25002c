#include "ir/run_once.hpp"

#include <glia/context.hpp>
#include <glia/detail/per_thread.hpp>

#include "core/arithmetic.hpp"
#include "core/backend.hpp"
#include "core/transport.hpp"
#include "ir/lowering.hpp"
#include "ir/value.hpp"
#include "memory/turn.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// A thread's latest kernels on the CPU. Preparing one takes longer than a small operation does.
class KernelCache {
 public:
  std::shared_ptr<const Kernel> kernel_of(Operation operation, Device device) {
    const int threads = thread_count();
    const Primitive& rules = primitive(operation.op);
    // These would keep the user's objects, a communicator or a large table alive.
    if (device != Device::cpu() || rules.has_effects() || rules.may_fail ||
        operation.inputs.size() > 8)
      return backend_for(device).prepare(kernel_for(flattened(std::move(operation)), threads));
    if (rules.form == Form::elementwise) operation.attributes = {};  // The operands say it all.
    Entry& entry = entries_[hash_of(operation) % entries_.size()];
    if (!entry.kernel || entry.threads != threads || entry.instructions != instruction_set() ||
        entry.operation != operation) {
      std::shared_ptr<const Kernel> kernel =
          backend_for(device).prepare(kernel_for(flattened(operation), threads));
      entry = {std::move(operation), threads, instruction_set(), std::move(kernel)};
    }
    return entry.kernel;
  }

 private:
  struct Entry {
    Operation operation;
    int threads = 0;
    std::string_view instructions;
    std::shared_ptr<const Kernel> kernel;
  };

  static std::size_t hash_of(const Operation& operation) {
    auto hash = static_cast<std::size_t>(operation.op);
    for (const auto& [dtype, layout] : operation.inputs) {
      for (const Shape* sizes : {&layout.shape, &layout.strides}) {
        for (const std::int64_t size : *sizes) hash = hash * 1000003 + size;
      }
      hash = hash * 1000003 + layout.offset * 8 + static_cast<std::size_t>(dtype);
    }
    return hash;
  }

  std::array<Entry, 251> entries_;
};

}  // namespace

void run_once(Operation operation, std::vector<std::shared_ptr<Storage>> operands, Device device) {
  const std::size_t inputs = operation.inputs.size();
  const auto kernel = detail::per_thread<KernelCache>().kernel_of(std::move(operation), device);
  const int threads = std::min(kernel->parts, thread_count());
  const std::int64_t shared_bytes = round_up(kernel->shared_bytes, memory_alignment);
  const std::int64_t local_bytes = round_up(kernel->local_bytes, memory_alignment);
  const memory::Tier tier = tier_of(device);
  const std::int64_t scratch_bytes = shared_bytes + threads * local_bytes;
  std::int64_t bytes = scratch_bytes;
  for (const auto& storage : operands) bytes += storage->bytes();
  const memory::Turn turn(tier, bytes);
  std::vector<Pin> pins;
  pins.reserve(1 + operands.size());
  std::byte* const scratch = pins.emplace_back(Pin::scratch(scratch_bytes, tier)).data();
  for (std::size_t i = 0; i < operands.size(); ++i)
    pins.emplace_back(std::move(operands[i]), i < inputs ? Use::read : Use::write, tier);
  std::vector<std::byte*> buffers(pins.size());
  std::ranges::transform(pins, buffers.begin(), &Pin::data);
  std::vector<Launch> launches(kernel->phases);
  for (int phase = 0; phase < kernel->phases; ++phase) {
    launches[phase] = {.kernel = kernel.get(), .phase = phase, .waits = phase > 0};
  }
  try {
    backend_for(device).run(
        {launches, buffers.data(), threads, scratch + shared_bytes, local_bytes});
  } catch (...) {
    if (kernel->communicates) keep_forever(std::make_shared<std::vector<Pin>>(std::move(pins)));
    throw;
  }
}

}  // namespace glia::ir
