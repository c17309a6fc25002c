#pragma once

#include "ir/primitive.hpp"

#include <limits>
#include <type_traits>

namespace glia::cpu {

/// `add`, `multiply`, `minimum` or `maximum` on single elements. NaN wins, and integers wrap.
template <ir::Op op>
struct Combine {
  template <class T>
  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if (op == ir::Op::add) return 0;
    if (op == ir::Op::multiply) return 1;
    if (op == ir::Op::minimum) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }

  template <class T>
  T operator()(T a, T b) const {
    if constexpr (op == ir::Op::minimum || op == ir::Op::maximum) {
      const bool keeps = op == ir::Op::minimum ? a <= b : a >= b;
      return (keeps | (a != a)) ? a : b;  // NOLINT(misc-redundant-expression)
    } else if constexpr (std::is_integral_v<T>) {
      const auto wrapping = static_cast<std::make_unsigned_t<T>>(a);
      return op == ir::Op::add ? wrapping + b : wrapping * b;
    } else {
      return op == ir::Op::add ? a + b : a * b;
    }
  }
};

}  // namespace glia::cpu
