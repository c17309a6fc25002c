#pragma once

// The elementwise primitives, a row each: X(name, arguments, operand kind, formula, gradient).
//
// The formula is what a back end computes from the elements `a` to `e`, with the functions of its
// own vector type `V`. The gradient is made of tensors: it is that of argument `i`, given the
// arguments, the result `y` and the result's gradient `g`; `none` stands for zeros.

// clang-format off

/// These also run on integers.
#define GLIA_EXACT_PRIMITIVES(X)                                                                   \
  X(copy,         1, any,        a,                   g.to(a.dtype()))                             \
  X(negate,       1, numbers,    -a,                  -g)                                          \
  X(abs,          1, numbers,    abs(a),              g * sign(a))                                 \
  X(sign,         1, numbers,    select(a < V(0), V(-1), select(V(0) < a, V(1), a)), none)         \
  X(add,          2, numbers,    a + b,               g)                                           \
  X(subtract,     2, numbers,    a - b,               i == 0 ? g : -g)                             \
  X(multiply,     2, numbers,    a * b,               g * (i == 0 ? b : a))                        \
  X(floor_divide, 2, numbers,    floor_divide(a, b),  none)                                        \
  X(mod,          2, numbers,    mod(a, b),           i == 0 ? g : -g * floor_divide(a, b))        \
  X(minimum,      2, any,        minimum(a, b),       i == 0 ? to_greater(g, b, a)                 \
                                                             : to_greater(g, a, b))                \
  X(maximum,      2, any,        maximum(a, b),       i == 0 ? to_greater(g, a, b)                 \
                                                             : to_greater(g, b, a))                \
  X(equal,        2, comparison, indicator(a == b),   none)                                        \
  X(not_equal,    2, comparison, select(a == b, V(0), V(1)), none)                                 \
  X(less,         2, comparison, indicator(a < b),    none)                                        \
  X(less_equal,   2, comparison, indicator(a <= b),   none)                                        \
  X(where,        3, choice,     select(a == V(0), c, b),                                          \
                                                      i == 1 ? where(a, g, 0) : where(a, 0, g))    \
  X(relu,         1, numbers,    select(a <= V(0), V(0), a), if_positive(y, g))                    \
  X(if_positive,  2, numbers,    select(a <= V(0), V(0), b), i == 0 ? none : if_positive(a, g))

#define GLIA_REAL_PRIMITIVES(X)                                                                    \
  X(divide,       2, floats,     a / b,               i == 0 ? g / b : -(g / b) * y)               \
  X(pow,          2, floats,     pow(a, b),           i == 0 ? g * slope_by_base(a, b)             \
                                                             : g * slope_by_exponent(a, b, y))     \
  X(round,        1, floats,     round(a),            none)                                        \
  X(ceil,         1, floats,     ceil(a),             none)                                        \
  X(floor,        1, floats,     floor(a),            none)                                        \
  X(sqrt,         1, floats,     sqrt(a),             g / (y + y))                                 \
  X(exp,          1, floats,     exp(a),              g * y)                                       \
  X(expm1,        1, floats,     expm1(a),            g * exp(a))                                  \
  X(log,          1, floats,     log(a),              g / a)                                       \
  X(log1p,        1, floats,     linear_at_0(a, log1p(a)), g / (a + 1))                            \
  X(sin,          1, floats,     sin(a),              g * cos(a))                                  \
  X(cos,          1, floats,     cos(a),              -g * sin(a))                                 \
  X(tan,          1, floats,     linear_at_0(a, tan(a)), g * (1 + y * y))                          \
  X(asin,         1, floats,     asin(a),             g / sqrt((1 - a) * (1 + a)))                 \
  X(acos,         1, floats,     acos(a),             -g / sqrt((1 - a) * (1 + a)))                \
  X(atan,         1, floats,     atan(a),             g / (1 + a * a))                             \
  X(sinh,         1, floats,     sinh(a),             g * cosh(a))                                 \
  X(cosh,         1, floats,     cosh(a),             g * sinh(a))                                 \
  X(tanh,         1, floats,     tanh(a),             through_tanh(g, y))                          \
  X(asinh,        1, floats,     linear_at_0(a, asinh(a)), g / cosh(y))                            \
  X(acosh,        1, floats,     acosh(a),            g / sinh(y))                                 \
  X(atanh,        1, floats,     atanh(a),            g / ((1 - a) * (1 + a)))                     \
  X(erf,          1, floats,     erf(a),              g * two_by_root_pi * exp(-a * a))            \
  X(erfinv,       1, floats,     erfinv(a),           g / two_by_root_pi * exp(y * y))             \
  X(sigmoid,      1, floats,     sigmoid(a),          g * y * sigmoid(-a))                         \
  X(gelu,         1, floats,     a * normal_cdf(a),   through_gelu(g, a))                          \
  X(silu,         1, floats,     a * sigmoid(a),      through_silu(g, a))                          \
  X(through_tanh, 2, floats,     a * (V(1) - b * b),  i == 0 ? through_tanh(g, b)                  \
                                                             : -2 * g * a * b)                     \
  X(through_gelu, 2, floats,     a * (normal_cdf(b) + b * normal_pdf(b)),                          \
                                                      i == 0 ? through_gelu(g, b)                  \
                                                             : g * a * gelu_curvature(b))          \
  X(through_silu, 2, floats,     a * (sigmoid(b) + b * sigmoid_slope(b)),                          \
                                                      i == 0 ? through_silu(g, b)                  \
                                                             : g * a * silu_curvature(b))          \
  X(lerp,         3, floats,     a + c * (b - a),     g * (i == 0 ? 1 - c : i == 1 ? c : b - a))   \
  X(lerp_square,  3, floats,     a + c * (b * b - a),                                              \
                                 g * (i == 0 ? 1 - c : i == 1 ? 2 * b * c : b * b - a))            \
  X(adaptive_step, 5, floats,    a - d * b / (sqrt(c) + e),                                        \
                                 i == 0 ? g : g * adaptive_step_slope(i, b, c, d, e))

#define GLIA_ELEMENTWISE_PRIMITIVES(X) GLIA_EXACT_PRIMITIVES(X) GLIA_REAL_PRIMITIVES(X)

// clang-format on
