// A loop for each elementwise primitive, from its formula.
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"
#include "ir/primitive.hpp"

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

template <class V, V (*formula)(V, V, V, V, V)>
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
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < columns; i += V::lanes) {
      formula(V::load(&a(row, 0) + i), V::load(&b(row, 0) + i), V::load(&c(row, 0) + i),
              V::load(&d(row, 0) + i), V::load(&e(row, 0) + i))
          .store(&out(row, 0) + i);
    }
  }
}

template <class V>
Instruction instruction_on(ir::Op op) {
#define GLIA_MATCH(name, ...) \
  if (op == ir::Op::name) return apply<V, Formulas<V>::of_##name>;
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
