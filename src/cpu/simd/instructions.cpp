// A loop for each elementwise primitive, from its formula.
#if !defined(__clang__) && !defined(GLIA_SANITIZE)
// GCC interleaves independent chains of instructions only if it is asked to.
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"
#include "ir/primitive.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/instructions.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

template <class V>
struct Formulas {
#define GLIA_FORMULA(name, arity, kind, formula, gradient)                       \
  HWY_INLINE static V of_##name(V a, [[maybe_unused]] V b, [[maybe_unused]] V c, \
                                [[maybe_unused]] V d, [[maybe_unused]] V e) {    \
    return formula;                                                              \
  }
  GLIA_ELEMENTWISE_PRIMITIVES(GLIA_FORMULA)
#undef GLIA_FORMULA

  HWY_INLINE static V indicator(typename V::Mask mask) { return select(mask, V(1), V(0)); }
};

/// The vectors that are computed side by side. A long formula would otherwise wait for its own
/// results.
constexpr int together_for(ir::Op op) {
  using ir::Op;
  constexpr std::array long_ones{Op::exp,  Op::tanh,         Op::sigmoid,     Op::gelu,
                                 Op::silu, Op::through_gelu, Op::through_silu};
  return std::ranges::count(long_ones, op) > 0 ? 4 : 1;
}

template <class V, V (*formula)(V, V, V, V, V), int together>
void apply(const Grid* slots, int result, const Arguments& arguments, std::int64_t rows,
           std::int64_t columns) {
  using T = typename V::Element;
  // The compiler drops the arguments that the formula leaves alone.
  const auto a = slots[arguments[0]].as<const T>();
  const auto b = slots[arguments[1]].as<const T>();
  const auto c = slots[arguments[2]].as<const T>();
  const auto d = slots[arguments[3]].as<const T>();
  const auto e = slots[arguments[4]].as<const T>();
  const auto out = slots[result].as<T>();
  if (together > 1 && a.row_stride == columns && b.row_stride == columns &&
      out.row_stride == columns)
    columns *= std::exchange(rows, 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto at = [&](std::int64_t i) HWY_ATTR __attribute__((always_inline)) {
      return formula(V::load(&a(row, 0) + i), V::load(&b(row, 0) + i), V::load(&c(row, 0) + i),
                     V::load(&d(row, 0) + i), V::load(&e(row, 0) + i));
    };
    T* const to = &out(row, 0);
    std::int64_t i = 0;
    if constexpr (together > 1) {
      for (; i + together * V::lanes <= columns; i += together * V::lanes) {
        hn::Vec<typename V::Tag> results[together];
#pragma GCC unroll 4
        for (int n = 0; n < together; ++n) results[n] = at(i + n * V::lanes).v;
#pragma GCC unroll 4
        for (int n = 0; n < together; ++n) V(results[n]).store(to + i + n * V::lanes);
      }
    }
    for (; i < columns; i += V::lanes) at(i).store(to + i);
  }
}

template <class V>
Instruction instruction_on(ir::Op op) {
  constexpr bool is_float = std::is_same_v<V, Real<float>> && V::lanes > 1;
#define GLIA_MATCH(name, ...) \
  if (op == ir::Op::name)     \
    return apply < V, Formulas<V>::of_##name, is_float ? together_for(ir::Op::name) : 1 > ;
  GLIA_EXACT_PRIMITIVES(GLIA_MATCH)
  if constexpr (!std::is_same_v<V, Whole>) {
    GLIA_REAL_PRIMITIVES(GLIA_MATCH)
  }
#undef GLIA_MATCH
  return nullptr;
}

Instruction find_instruction(ir::Op op, DType dtype) {
  if (dtype == DType::int64) return instruction_on<Whole>(op);
  return dtype == DType::float32 ? instruction_on<Real<float>>(op)
                                 : instruction_on<Real<double>>(op);
}

std::int64_t find_lanes(DType dtype) {
  if (dtype == DType::int64) return Whole::lanes;
  return dtype == DType::float32 ? Real<float>::lanes : Real<double>::lanes;
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

Instruction instruction_for(ir::Op op, DType dtype) {
  return GLIA_DISPATCH(find_instruction)(op, dtype);
}

std::int64_t lanes_for(DType dtype) { return GLIA_DISPATCH(find_lanes)(dtype); }

}  // namespace glia::cpu
#endif
