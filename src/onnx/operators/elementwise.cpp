// Operators that work on each element by itself.
#include "ir/views.hpp"
#include "onnx/interpreter.hpp"
#include "ops/constants.hpp"

#include <cmath>

namespace glia::onnx {
namespace {

/// Before opset 7, the second operand lines up with the first from `axis` on.
Tensor second(const Call& call) {
  Tensor b = call[1];
  if (!call.flag("broadcast") || !call.has("axis")) return b;
  while (call.axis(0) + b.rank() < call[0].rank()) b = unsqueeze(b, -1);
  return b;
}

template <Tensor (*function)(const Tensor&)>
Tensor unary(const Call& call) {
  return function(call[0]);
}

template <Tensor (*function)(const Operand&, const Operand&)>
Operator binary(std::string_view name, FixedInputs fixed = {}) {
  return {name, "broadcast axis", [](const Call& call) { return function(call[0], second(call)); },
          fixed};
}

Tensor added(const Operand& a, const Operand& b) { return a + b; }

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor folded(const Call& call) {
  Tensor result = call[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) result = function(result, call[i]);
  return result;
}

/// Where an integer's quotient is negative and not whole, so that `floor_divide` rounds it from 0.
Tensor rounds_outward(const Tensor& x, const Tensor& y) {
  return logical_and(mod(x, y) != 0, logical_xor(x < 0, y < 0));
}

Tensor quotient(const Operand& a, const Operand& b) {
  const Tensor &x = a.tensor(), &y = b.tensor();
  return is_floating(x.dtype()) ? x / y : floor_divide(x, y) + rounds_outward(x, y).to(x.dtype());
}

Tensor power(const Operand& a, const Operand& b) {
  const Tensor &base = a.tensor(), &exponent = b.tensor();
  if (!is_floating(base.dtype())) return power(base.to(DType::float64), exponent).to(base.dtype());
  if (exponent.rank() == 0) {
    if (const auto number = ir::constant_value(exponent)) return pow(base, *number);
  }
  return pow(base, exponent.to(base.dtype()));
}

Tensor remainder(const Call& call) {
  const Tensor &x = call[0], &y = call[1];
  if (!call.flag("fmod")) return mod(x, y);
  return is_floating(x.dtype()) ? mod(abs(x), abs(y)) * sign(x)
                                : mod(x, y) - where(rounds_outward(x, y), y, 0);
}

Tensor clip(const Call& call) {
  Tensor x = call[0];
  if (call.opset() < 11) return clamp(x, call.real("min", -INFINITY), call.real("max", INFINITY));
  if (call.has(1)) x = where(x < call[1], call[1], x);
  return call.has(2) ? where(x > call[2], call[2], x) : x;
}

Tensor is_infinite(const Call& call) {
  const Tensor above = logical_and(call[0] == INFINITY, call.flag("detect_positive", true));
  return logical_or(above, logical_and(call[0] == -INFINITY, call.flag("detect_negative", true)));
}

Tensor shift_bits(const Call& call) {
  const Tensor factor = power(scalar(2, DType::int64, call[0].device()), minimum(call[1], 8));
  const Tensor x = call[0].to(DType::int64);
  const bool is_left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return (is_left ? mod(x * factor, 256) : floor_divide(x, factor)).to(call[0].dtype());
}

Tensor parametric_relu(const Call& call) {
  Tensor slope = call[1];
  // Before opset 7, a vector has a slope for each channel.
  while (call.opset() < 7 && call[1].rank() == 1 && slope.rank() + 1 < call[0].rank()) {
    slope = unsqueeze(slope, -1);
  }
  return where(call[0] > 0, call[0], call[0] * slope);
}

Tensor shrink(const Call& call) {
  const Tensor x = is_floating(call[0].dtype()) ? call[0] : call[0].to(DType::float64);
  const double bias = call.real("bias", 0), limit = call.real("lambd", 0.5);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).to(call[0].dtype());
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", "", unary<abs>},
      {"Acos", "", unary<acos>},
      {"Acosh", "", unary<acosh>},
      {"Asin", "", unary<asin>},
      {"Asinh", "", unary<asinh>},
      {"Atan", "", unary<atan>},
      {"Atanh", "", unary<atanh>},
      {"Ceil", "", unary<ceil>},
      {"Cos", "", unary<cos>},
      {"Cosh", "", unary<cosh>},
      {"Erf", "", unary<erf>},
      {"Exp", "", unary<exp>},
      {"Floor", "", unary<floor>},
      {"IsInf", "detect_negative detect_positive", is_infinite},
      {"IsNaN", "", unary<isnan>},
      {"Log", "", unary<log>},
      {"Neg", "", [](const Call& call) { return -call[0]; }},
      {"Not", "", unary<logical_not>},
      {"Reciprocal", "", unary<reciprocal>},
      {"Round", "", unary<round>},
      {"Sign", "", unary<sign>},
      {"Sin", "", unary<sin>},
      {"Sinh", "", unary<sinh>},
      {"Sqrt", "", unary<sqrt>},
      {"Tan", "", unary<tan>},

      binary<(operator+)>("Add"),
      binary<(operator-)>("Sub"),
      binary<(operator*)>("Mul"),
      binary<quotient>("Div"),
      binary<power>("Pow", constants_from(1)),
      binary<logical_and>("And"),
      binary<logical_or>("Or"),
      binary<logical_xor>("Xor"),
      binary<(glia::operator==)>("Equal"),
      binary<(operator<)>("Less"),
      binary<(operator<=)>("LessOrEqual"),
      binary<(operator>)>("Greater"),
      binary<(operator>=)>("GreaterOrEqual"),
      {"Mod", "fmod", remainder, constants_from(1)},
      {"BitShift", "direction", shift_bits},
      {"Max", "", folded<maximum>},
      {"Min", "", folded<minimum>},
      {"Sum", "", folded<added>},
      {"Mean", "", [](const Call& call) { return folded<added>(call) / call.inputs.size(); }},
      {"Clip", "min max", clip, constants_from(1)},
      {"Where", "", [](const Call& call) { return where(call[0], call[1], call[2]); }},
      {"Cast", "to saturate round_mode",
       [](const Call& call) { return call[0].to(call.dtype(call.integer("to"))); }},
      {"CastLike", "saturate round_mode",
       [](const Call& call) { return call[0].to(call[1].dtype()); }},

      {"Relu", "", unary<relu>},
      {"Sigmoid", "", unary<sigmoid>},
      {"Tanh", "", unary<tanh>},
      {"Softsign", "", unary<softsign>},
      {"Softplus", "", [](const Call& call) { return softplus(call[0]); }},
      {"Mish", "", [](const Call& call) { return call[0] * tanh(softplus(call[0])); }},
      {"Swish", "alpha",
       [](const Call& call) { return call[0] * sigmoid(call[0] * call.real("alpha", 1)); }},
      {"LeakyRelu", "alpha",
       [](const Call& call) { return leaky_relu(call[0], call.real("alpha", 0.01)); }},
      {"PRelu", "", parametric_relu},
      {"Elu", "alpha", [](const Call& call) { return elu(call[0], call.real("alpha", 1)); }},
      {"Celu", "alpha",
       [](const Call& call) {
         return call.real("alpha", 1) * elu(call[0] / call.real("alpha", 1));
       }},
      {"Selu", "alpha gamma",
       [](const Call& call) {
         return call.real("gamma", 1.0507009873554805) *
                elu(call[0], call.real("alpha", 1.6732632423543772));
       }},
      {"Gelu", "approximate",
       [](const Call& call) {
         return call.choice("approximate", {"none", "tanh"}) == "none" ? gelu(call[0])
                                                                       : gelu_tanh(call[0]);
       }},
      {"HardSigmoid", "alpha beta",
       [](const Call& call) {
         return clamp(call[0] * call.real("alpha", 0.2) + call.real("beta", 0.5), 0, 1);
       }},
      {"HardSwish", "", [](const Call& call) { return call[0] * relu6(call[0] + 3) / 6; }},
      {"ThresholdedRelu", "alpha",
       [](const Call& call) { return where(call[0] > call.real("alpha", 1), call[0], 0); }},
      {"Shrink", "bias lambd", shrink},
  };
}

}  // namespace glia::onnx
