#include "onnx/export/formulas.hpp"

#include <cmath>
#include <numbers>

namespace glia::onnx {
namespace {
namespace formulas {

/// A value of the graph, or a number that takes the dtype of what it meets.
struct V {
  explicit V(double value = 0) : number(value) {}
  V(Writer* to, std::string value, DType type) : writer(to), name(std::move(value)), dtype(type) {}

  std::string as(const V& other) const {
    return writer == nullptr ? other.writer->number(number, other.dtype)
                             : writer->cast(name, dtype, other.dtype);
  }
  V retyped(DType type) const { return {writer, writer->cast(name, dtype, type), type}; }
  bool is_bool() const { return writer != nullptr && dtype == DType::boolean; }

  Writer* writer = nullptr;
  std::string name;
  DType dtype = DType::float32;
  double number = 0;
};

V apply(const char* op, const V& a) { return {a.writer, a.writer->emit(op, {a.name}), a.dtype}; }

V apply(const char* op, const V& a, const V& b, const Config& attributes = Config::table()) {
  const V& leader = a.writer != nullptr ? a : b;
  return {leader.writer, leader.writer->emit(op, {a.as(leader), b.as(leader)}, attributes),
          leader.dtype};
}

/// A bool value, or its negation, and the dtype of what was compared.
struct Mask {
  V test;
  bool is_negated;
  DType compared;
};

Mask compare(const char* op, const V& a, const V& b) {
  V test = apply(op, a.is_bool() ? a.retyped(DType::int32) : a, b);
  const DType compared = std::exchange(test.dtype, DType::boolean);
  return {test, false, compared};
}

Mask operator<(const V& a, const V& b) { return compare("Less", a, b); }
Mask operator<=(const V& a, const V& b) { return compare("LessOrEqual", a, b); }
Mask operator==(const V& a, const V& b) {
  return a.is_bool() && b.writer == nullptr ? Mask{a, b.number == 0, a.dtype}
                                            : compare("Equal", a, b);
}

V indicator(const Mask& mask) { return mask.is_negated ? apply("Not", mask.test) : mask.test; }

V select(const Mask& mask, const V& a, const V& b) {
  if (mask.is_negated) return select({mask.test, false, mask.compared}, b, a);
  V leader = a.writer != nullptr   ? a
             : b.writer != nullptr ? b
                                   : V(mask.test.writer, "", mask.compared);
  if (leader.is_bool()) leader.dtype = DType::int32;  // Runtimes have no Where for bools.
  return {leader.writer, leader.writer->emit("Where", {mask.test.name, a.as(leader), b.as(leader)}),
          leader.dtype};
}

V operator-(const V& a) { return apply("Neg", a); }
V operator+(const V& a, const V& b) { return apply("Add", a, b); }
V operator-(const V& a, const V& b) { return apply("Sub", a, b); }
V operator*(const V& a, const V& b) { return apply("Mul", a, b); }
V operator/(const V& a, const V& b) { return apply("Div", a, b); }
V pow(const V& a, const V& b) { return apply("Pow", a, b); }
V minimum(const V& a, const V& b) { return apply(a.is_bool() ? "And" : "Min", a, b); }
V maximum(const V& a, const V& b) { return apply(a.is_bool() ? "Or" : "Max", a, b); }

V abs(const V& a) { return apply("Abs", a); }
V round(const V& a) { return apply("Round", a); }
V ceil(const V& a) { return apply("Ceil", a); }
V floor(const V& a) { return apply("Floor", a); }
V sqrt(const V& a) { return apply("Sqrt", a); }
V exp(const V& a) { return apply("Exp", a); }
V log(const V& a) { return apply("Log", a); }
V sin(const V& a) { return apply("Sin", a); }
V tanh(const V& a) { return apply("Tanh", a); }
V sigmoid(const V& a) { return apply("Sigmoid", a); }

// ONNX lacks these two. They keep their digits near 0.
V expm1(const V& a) { return tanh(a * V(0.5)) * (exp(a) + V(1)); }

V log1p(const V& a) {
  const V sum = a + V(1);
  return select(sum == V(1), a, select(a < V(1), log(sum) * (a / (sum - V(1))), log(sum)));
}

/// ONNX Runtime has these only for float32, so float64 gets them from those above.
namespace wide {

V square(const V& a) { return a * a; }
V at_most(const V& a, double limit) { return select(V(limit) < a, V(limit), a); }

/// An odd function, from its values for positive numbers.
template <class Function>
V odd(const V& a, Function of_positive) {
  const V sign = select(a < V(0), V(-1), V(1));
  return sign * of_positive(sign * a);
}

V cos(const V& a) { return V(1) - V(2) * square(sin(a * V(0.5))); }
V tan(const V& a) { return sin(a) / cos(a); }

/// The float32 result, and the tangent of what it lacks.
V atan(const V& a) {
  return odd(a, [](const V& size) {
    const V x = at_most(size, 1e30), y = apply("Atan", x.retyped(DType::float32)).retyped(x.dtype);
    return y + (x * cos(y) - sin(y)) / (cos(y) + x * sin(y));
  });
}

V asin(const V& a) { return atan(a / sqrt((V(1) - a) * (V(1) + a))); }
V acos(const V& a) { return V(2) * atan(sqrt((V(1) - a) / (V(1) + a))); }

V cosh(const V& a) {
  const V up = exp(a * V(0.5)), down = exp(a * V(-0.5));
  return V(0.5) * up * up + V(0.5) * down * down;
}

V sinh(const V& a) { return tanh(a) * cosh(a); }

/// From 1e8 on, both inverses are log(2x).
V beyond_1e8(const V& x) { return log(select(x < V(1e8), V(1e8), x) / V(1e8)); }

V asinh(const V& a) {
  return odd(a, [](const V& size) {
    const V x = at_most(size, 1e8);
    return log1p(x + x * x / (V(1) + sqrt(V(1) + x * x))) + beyond_1e8(size);
  });
}

V acosh(const V& a) {
  const V x = at_most(a, 1e8);
  return log1p(x - V(1) + sqrt(x - V(1)) * sqrt(x + V(1))) + beyond_1e8(a);
}

V atanh(const V& a) { return V(0.5) * (log1p(a) - log1p(-a)); }

/// Taylor's series below 1/2. Above, the trapezoidal rule with a step of 1/2 on an integral for the
/// complement, less the share of its pole.
V erf(const V& a) {
  return odd(a, [](const V& size) {
    constexpr int terms = 12;
    const V small = at_most(size, 0.5), x = select(size < V(0.5), V(0.5), at_most(size, 6));
    V series(1.0 / (2 * terms + 1)), nodes = V(0.5) / square(x);
    for (int k = terms; k > 0; --k) {
      series = V(1.0 / (2 * k - 1)) + series * square(small) / V(-k);
      nodes = nodes + V(std::exp(-k * k / 4.0)) / (square(x) + V(k * k / 4.0));
    }
    const V complement = x * exp(-square(x)) * nodes * V(std::numbers::inv_pi) -
                         V(2) / (exp(x * V(4 * std::numbers::pi)) - V(1));
    return select(size < V(0.5), small * series * V(2 * std::numbers::inv_sqrtpi),
                  V(1) - complement);
  });
}

}  // namespace wide

V either(const char* op, V (*for_float64)(const V&), const V& a) {
  return a.dtype == DType::float64 ? for_float64(a) : apply(op, a);
}

V cos(const V& a) { return either("Cos", wide::cos, a); }
V tan(const V& a) { return either("Tan", wide::tan, a); }
V asin(const V& a) { return either("Asin", wide::asin, a); }
V acos(const V& a) { return either("Acos", wide::acos, a); }
V atan(const V& a) { return either("Atan", wide::atan, a); }
V sinh(const V& a) { return either("Sinh", wide::sinh, a); }
V cosh(const V& a) { return either("Cosh", wide::cosh, a); }
V asinh(const V& a) { return either("Asinh", wide::asinh, a); }
V acosh(const V& a) { return either("Acosh", wide::acosh, a); }
V atanh(const V& a) { return either("Atanh", wide::atanh, a); }
V erf(const V& a) { return either("Erf", wide::erf, a); }

V linear_at_0(const V& /*a*/, const V& result) { return result; }
V sigmoid_slope(const V& a) { return sigmoid(a) * sigmoid(-a); }
V normal_cdf(const V& a) { return V(0.5) * (V(1) + erf(a / V(std::numbers::sqrt2))); }
V normal_pdf(const V& a) {
  return exp(V(-0.5) * a * a) * V(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

/// Newton's method, from Winitzki's approximation.
V erfinv(const V& a) {
  constexpr double shape = 0.147;
  const V logarithm = log1p(-a * a), half = V(2 / (std::numbers::pi * shape)) + V(0.5) * logarithm;
  const V guess = apply("Sign", a) * sqrt(abs(sqrt(half * half - logarithm / V(shape)) - half));
  V y = guess;
  for (int step = 0; step < 3; ++step)
    y = y - (erf(y) - a) * exp(y * y) / V(2 * std::numbers::inv_sqrtpi);
  return select(abs(a) < V(1), y, guess);
}

/// An integer divided by 0 gives 0 in Glia, and stops a runtime.
V safe_divisor(const V& b) { return select(b == V(0), V(1), b); }

V mod(const V& a, const V& b) {
  if (!is_floating(a.dtype)) return apply("Mod", a, safe_divisor(b));
  const V rest = apply("Mod", a, b, {{"fmod", 1}});
  return select(apply("Sign", rest) * b < V(0), rest + b, rest);
}

V floor_divide(const V& a, const V& b) {
  if (is_floating(a.dtype)) return select(b == V(0), a / b, round((a - mod(a, b)) / b));
  return select(b == V(0), V(0), (a - mod(a, b)) / safe_divisor(b));
}

V evaluate(ir::Op op, const V& a, const V& b, const V& c, const V& d, const V& e) {
  if (op == ir::Op::relu && is_floating(a.dtype)) return apply("Relu", a);  // Runtimes fuse it.
#define GLIA_FORMULA(name, arity, kind, formula, gradient) \
  if (op == ir::Op::name) return formula;
  GLIA_ELEMENTWISE_PRIMITIVES(GLIA_FORMULA)
#undef GLIA_FORMULA
  return a;
}

}  // namespace formulas
}  // namespace

std::string write_formula(Writer& writer, ir::Op op, const Names& operands,
                          const std::vector<DType>& dtypes, DType dtype) {
  std::vector<formulas::V> given(ir::Program::most_arguments);
  for (std::size_t i = 0; i < operands.size(); ++i) given[i] = {&writer, operands[i], dtypes[i]};
  return formulas::evaluate(op, given[0], given[1], given[2], given[3], given[4])
      .retyped(dtype)
      .name;
}

}  // namespace glia::onnx
