// Plain numbers, with which a stored graph works out sizes that differ from call to call.
#include "core/fail.hpp"
#include "dispatch/rows.hpp"

#include <cmath>

namespace glia::dispatch {
namespace {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  power,
  min,
  max,
  divide,
  equal,
  less
};

Argument on_reals(Operator op, double a, double b) {
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::floor_divide:
      return std::floor(a / b);
    case Operator::modulo:
      return a - b * std::floor(a / b);
    case Operator::power:
      return std::pow(a, b);
    case Operator::min:
      return std::min(a, b);
    case Operator::max:
      return std::max(a, b);
    case Operator::divide:
      return a / b;
    case Operator::equal:
      return a == b;
    case Operator::less:
      break;
  }
  return a < b;
}

/// As in Python.
Argument arithmetic(const Given& symbol, Scalar a, Scalar b) {
  const auto op =
      symbol.among<Operator>({"+", "-", "*", "//", "%", "**", "min", "max", "/", "==", "<"});
  Argument real = on_reals(op, a.real(), b.real());
  const bool is_fraction = op == Operator::power && b.real() < 0;
  if (!a.is_integer() || !b.is_integer() || op >= Operator::divide || is_fraction) return real;
  // An operand is kept as it is, since the greatest integer stands for the end of an axis.
  if (op == Operator::min) return std::min(a.integer(), b.integer());
  if (op == Operator::max) return std::max(a.integer(), b.integer());
  const double result = *real.get_if<double>();
  if (!(std::max({std::abs(a.real()), std::abs(b.real()), std::abs(result)}) < 0x1p52)) {
    fail("{} {} {} is no size", a.integer(), symbol.as<std::string>(), b.integer());
  }
  return static_cast<Integer>(result);
}

}  // namespace

Operations size_operations() {
  return {
      GLIA_ROW(arithmetic),
      row(
          "size", +[](const Tensor& x, Integer axis) { return Argument(x.size(axis)); }),
      row(
          "floor_to_integer",
          +[](double number) { return Argument(Scalar(std::floor(number)).integer()); }),
      row(
          "require",
          +[](bool condition, const std::string& complaint) {
            if (!condition) fail<InputError>("{}", complaint);
            return Argument();
          }),
  };
}

}  // namespace glia::dispatch
