#pragma once

#include "core/arithmetic.hpp"
#include "cpu/routines.hpp"
#include "ir/primitive.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

// What every kernel of this back end is made with.
namespace glia::cpu {

using ir::Frame;
using ir::Kernel;
using ir::KernelSpec;

std::unique_ptr<Kernel> prepare_elementwise(const KernelSpec& spec);
#define GLIA_PREPARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
GLIA_STRUCTURED_PRIMITIVES(GLIA_PREPARE)
#undef GLIA_PREPARE
std::unique_ptr<Kernel> prepare_pack(const KernelSpec& spec);

/// About a microsecond of work, which is what handing the data to another core costs.
constexpr std::int64_t grain = 16384;

/// The threads that are worth waking for `work`, counted in elements read, computed or written.
inline int parts_for(const KernelSpec& spec, std::int64_t work) {
  return static_cast<int>(std::clamp<std::int64_t>(work / grain, 1, spec.threads));
}

/// The same, but several parts for each thread if they are still long, so that a thread can help
/// another that was held up.
inline int finer_parts_for(const KernelSpec& spec, std::int64_t work) {
  if (spec.threads == 1) return 1;
  return parts_for(spec, work) *
         static_cast<int>(std::clamp<std::int64_t>(work / (32 * grain * spec.threads), 1, 8));
}

/// One part's even share of `count` items, which are cut only at multiples of `unit`.
inline Range share(std::int64_t count, std::int64_t part, std::int64_t parts,
                   std::int64_t unit = 1) {
  if (parts == 1) return {0, count};  // The divisions would show in a solver's small calls.
  const std::int64_t units = ceil_divide(count, unit);
  const auto cut = [&](std::int64_t at) {
    return std::min(count, (units / parts * at + units % parts * at / parts) * unit);
  };
  return {cut(part), cut(part + 1)};
}

/// Where each `share` ends, times `scale`.
inline std::vector<std::int64_t> ends_of_shares(std::int64_t count, int parts, std::int64_t unit,
                                                std::int64_t scale = 1) {
  std::vector<std::int64_t> ends(parts);
  for (int part = 0; part < parts; ++part) ends[part] = share(count, part, parts, unit).end * scale;
  return ends;
}

/// The stride for rows of `count` elements in scratch. A column of rows that lie a high power of
/// two apart would crowd into few sets of the cache.
template <class T>
std::int64_t padded_row(std::int64_t count, std::int64_t unit = memory_alignment / sizeof(T)) {
  count = round_up(count, unit);
  return count * sizeof(T) % 256 == 0 ? count + memory_alignment / sizeof(T) : count;
}

/// The size of equal blocks, each a multiple of `unit`, of which as few as possible cover `count`.
inline std::int64_t even_block(std::int64_t count, std::int64_t most, std::int64_t unit = 1) {
  count = std::max<std::int64_t>(count, 1);
  const std::int64_t blocks = ceil_divide(count, std::max(most / unit * unit, unit));
  return round_up(ceil_divide(count, blocks), unit);
}

/// The first element of an operand.
template <class T>
T* elements(const Frame& frame, std::size_t operand, const Access& access) {
  return reinterpret_cast<T*>(frame.operands[operand] +
                              bytes_of(access.layout.offset, access.dtype));
}

template <class T>
const T* input(const Frame& frame, const ir::Operation& head, std::size_t index) {
  return elements<const T>(frame, index, head.inputs[index]);
}

/// Of a kernel that has no program.
template <class T>
T* output(const Frame& frame, const ir::Operation& head, std::size_t index = 0) {
  return elements<T>(frame, head.inputs.size() + index, head.outputs[index]);
}

/// A kernel of one phase that deals out `items`: each part calls `body(range, frame)`.
template <class Body>
std::unique_ptr<Kernel> kernel_over(std::int64_t items, int parts, Body body) {
  class Dealer final : public Kernel {
   public:
    Dealer(std::int64_t count, Body work) : items_(count), body_(std::move(work)) {}
    void run(int /*phase*/, int part, const Frame& frame) const override {
      body_(share(items_, part, parts), frame);
    }

   private:
    std::int64_t items_;
    Body body_;
  };
  auto kernel = std::make_unique<Dealer>(items, std::move(body));
  kernel->parts = static_cast<int>(std::clamp<std::int64_t>(items, 1, parts));
  return kernel;
}

/// Calls `prepare` with a float or a double.
template <class Prepare>
std::unique_ptr<Kernel> with_real_type(DType dtype, Prepare prepare) {
  if (dtype == DType::float32) return prepare(float{});
  return prepare(double{});
}

/// Calls `prepare` with a float, a double or an int64.
template <class Prepare>
std::unique_ptr<Kernel> with_compute_type(DType dtype, Prepare prepare) {
  if (dtype == DType::int64) return prepare(std::int64_t{});
  return with_real_type(dtype, prepare);
}

}  // namespace glia::cpu
