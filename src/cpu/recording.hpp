#pragma once

#include "ir/primitive.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

// A vector type for the formulas of "ir/elementwise_table.hpp" that computes nothing, and notes
// what they do.
namespace glia::cpu::recording {

/// One vector instruction. Its operands are earlier ones.
struct Step {
  enum class Kind : std::uint8_t {
    load,
    number,
    store,
    add,
    subtract,
    multiply,
    divide,
    sqrt,
    negate,
    abs,
    equal,
    less,
    less_equal,
    /// The second operand where the first is set, and else the third.
    select,
  };

  Kind kind;
  std::array<int, 3> operands = {-1, -1, -1};
  /// Of a load or a store.
  int slot = 0;
  double number = 0;
};
using Kind = Step::Kind;

struct Value {
  /// A number joins the list when it first meets a value that is on it.
  explicit Value(double only) : number(only) {}
  Value(std::vector<Step>& list, const Step& step)
      : steps(&list), place(static_cast<int>(list.size())) {
    list.push_back(step);
  }
  int place_in(std::vector<Step>& list) const {
    return steps != nullptr ? place : Value(list, {.kind = Kind::number, .number = number}).place;
  }

  std::vector<Step>* steps = nullptr;
  int place = -1;
  double number = 0;
};

struct Mask {
  Value bits;
  bool is_inverted = false;
};

inline Value note(Kind kind, const Value& a, const Value& b) {
  std::vector<Step>& list = a.steps != nullptr ? *a.steps : *b.steps;
  return {list, {kind, {a.place_in(list), b.place_in(list), -1}}};
}

inline Value operator+(const Value& a, const Value& b) { return note(Kind::add, a, b); }
inline Value operator-(const Value& a, const Value& b) { return note(Kind::subtract, a, b); }
inline Value operator*(const Value& a, const Value& b) { return note(Kind::multiply, a, b); }
inline Value operator/(const Value& a, const Value& b) { return note(Kind::divide, a, b); }
inline Value operator-(const Value& a) { return note(Kind::negate, a, Value(-0.0)); }
inline Value abs(const Value& a) { return note(Kind::abs, Value(-0.0), a); }
inline Value sqrt(const Value& a) { return {*a.steps, {Kind::sqrt, {a.place, -1, -1}}}; }
inline Mask operator<(const Value& a, const Value& b) { return {note(Kind::less, a, b)}; }
inline Mask operator<=(const Value& a, const Value& b) { return {note(Kind::less_equal, a, b)}; }

inline Value select(const Mask& mask, const Value& yes, const Value& no) {
  std::vector<Step>& list = *mask.bits.steps;
  const int set = (mask.is_inverted ? no : yes).place_in(list);
  const int clear = (mask.is_inverted ? yes : no).place_in(list);
  return {list, {Kind::select, {mask.bits.place, set, clear}}};
}

inline Value indicator(const Mask& mask) { return select(mask, Value(1), Value(0)); }

inline Mask operator==(const Value& a, const Value& b) {
  // A bool that was just made of a mask is 0 exactly where that mask is clear.
  const std::vector<Step>& list = *a.steps;
  const auto is_number = [&](int place, double number) {
    return list[place].kind == Kind::number && list[place].number == number;
  };
  const Step made = list[a.place];
  if (b.steps == nullptr && b.number == 0 && made.kind == Kind::select &&
      is_number(made.operands[1], 1) && is_number(made.operands[2], 0)) {
    Value bits = a;
    bits.place = made.operands[0];
    return {bits, true};
  }
  return {note(Kind::equal, a, b)};
}

// NOLINTBEGIN(misc-redundant-expression)
inline Value minimum(const Value& a, const Value& b) {
  return select(a == a, select(a <= b, a, b), a);
}
inline Value maximum(const Value& a, const Value& b) {
  return select(a == a, select(b <= a, a, b), a);
}
// NOLINTEND(misc-redundant-expression)

/// Nothing if the formula needs a function that is not above.
template <class V = Value>
std::optional<V> apply(ir::Op op, const V& a, const V& b, const V& c, const V& d, const V& e) {
#define GLIA_FORMULA(name, arity, kind, formula, gradient) \
  if constexpr (requires { formula; }) {                   \
    if (op == ir::Op::name) return formula;                \
  }
  GLIA_ELEMENTWISE_PRIMITIVES(GLIA_FORMULA)
#undef GLIA_FORMULA
  return {};
}

}  // namespace glia::cpu::recording
