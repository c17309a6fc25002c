// Turns the table of elementwise primitives into their checks, shape rules and gradient rules.
#include <glia/autodiff.hpp>
#include <glia/ops/activations.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/dtypes.hpp"
#include "ops/elementwise.hpp"
#include "ops/replicas.hpp"

#include <algorithm>
#include <numbers>

namespace glia::ir {
namespace {

/// What operands may be. Those of `comparison` are any and give bools; `choice` starts with a bool.
enum class Kind : std::uint8_t { floats, numbers, any, comparison, choice };

#define GLIA_KIND(name, arity, kind, ...) Kind::kind,
constexpr std::array kinds{GLIA_ELEMENTWISE_PRIMITIVES(GLIA_KIND)};
#undef GLIA_KIND

/// The result follows its inputs through memory, and repeats where all of them do.
Layout result_layout(const Tensors& inputs) {
  const Shape& shape = inputs[0].shape();
  Shape computed = Shape::filled(shape.size(), 1);
  const Value* leader = nullptr;
  std::int64_t most_axes = -1;
  for (const Tensor& input : inputs) {
    const Value& value = Value::of(input);
    std::int64_t axes = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (value.strides[axis] == 0) continue;
      computed[axis] = shape[axis];
      ++axes;
    }
    if (axes > most_axes) std::tie(leader, most_axes) = std::pair(&value, axes);
  }
  Layout layout = canonical(dense(computed, memory_order(leader->layout())));
  layout.shape = shape;
  return layout;
}

template <Kind kind>
std::vector<Access> infer(const Attributes& /*none*/, const Tensors& inputs) {
  return {
      {kind == Kind::comparison ? DType::boolean : inputs.back().dtype(), result_layout(inputs)}};
}

std::vector<Access> infer_copy(const Attributes& attributes, const Tensors& inputs) {
  const auto& copy = attributes.as<Copy>();
  return {{copy.dtype, copy.row_major ? dense(inputs[0].shape()) : result_layout(inputs)}};
}

// What the table's gradients use besides the public functions.

constexpr double two_by_root_pi = 2 * std::numbers::inv_sqrtpi;

Tensor if_positive(const Tensor& x, const Tensor& g) {
  return elementwise(Op::if_positive, {x, g});
}
Tensor through_tanh(const Tensor& g, const Tensor& y) {
  return elementwise(Op::through_tanh, {g, y});
}
Tensor through_gelu(const Tensor& g, const Tensor& x) {
  return elementwise(Op::through_gelu, {g, x});
}
Tensor through_silu(const Tensor& g, const Tensor& x) {
  return elementwise(Op::through_silu, {g, x});
}

/// All of `g` where `x` is the greater, and half of it at a tie.
Tensor to_greater(const Tensor& g, const Tensor& x, const Tensor& other) {
  return where(x < other, 0, where(x == other, g * 0.5, g));
}

// The power is 1 for the exponent 0, and 0 for the base 0, whatever the other operand does.
Tensor slope_by_base(const Tensor& base, const Tensor& exponent) {
  if (constant_value(exponent)) return exponent * pow(base, where(exponent == 0, 0, exponent - 1));
  return exponent * pow(where(logical_and(base == 0, exponent == 0), 1, base), exponent - 1);
}

Tensor slope_by_exponent(const Tensor& base, const Tensor& exponent, const Tensor& power) {
  return power * log(where(logical_and(base == 0, exponent >= 0), 1, base));
}

Tensor gelu_curvature(const Tensor& x) {
  const Tensor density = exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return 2 * density - density * x * x;
}

Tensor silu_curvature(const Tensor& x) {
  const Tensor rising = sigmoid(x), falling = sigmoid(-x);
  return rising * falling * (2 + x * (falling - rising));
}

Tensor adaptive_step_slope(std::size_t argument, const Tensor& direction, const Tensor& moment,
                           const Tensor& rate, const Tensor& eps) {
  const Tensor root = sqrt(moment);
  if (argument == 1) return -rate / (root + eps);
  if (argument == 3) return -direction / (root + eps);
  const Tensor by_eps = rate * direction / square(root + eps);
  return argument == 4 ? by_eps : by_eps / (2 * root);
}

/// The names that a gradient in the table may use.
struct Terms {
  Tensor a, b, c, d, e, y, g, none;

#define GLIA_GRADIENT(name, arity, kind, formula, gradient) \
  Tensor gradient_of_##name([[maybe_unused]] std::size_t i) const { return gradient; }
  GLIA_ELEMENTWISE_PRIMITIVES(GLIA_GRADIENT)
#undef GLIA_GRADIENT
};

Tensors differentiate(const Backward& backward, Tensor (Terms::*rule)(std::size_t) const) {
  Tensors in = backward.inputs;
  Tensors gradients(in.size());
  in.resize(Program::most_arguments);
  const Terms terms{in[0], in[1], in[2], in[3], in[4], backward.outputs[0], backward.gradients[0]};
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (backward.needs[i]) gradients[i] = (terms.*rule)(i);
  }
  return gradients;
}

/// Each element depends on one of each operand, so the gradient's formula serves here too.
Tensors push_through(const Forward& forward, Tensor (Terms::*rule)(std::size_t) const) {
  const Tensor& y = forward.outputs[0];
  if (rule == &Terms::gradient_of_copy) return {forward.tangents[0].to(y.dtype())};
  Tensors in = forward.inputs;
  in.resize(Program::most_arguments);
  Tensor total;
  for (std::size_t i = 0; i < forward.inputs.size(); ++i) {
    if (!forward.tangents[i].defined()) continue;
    const Tensor term = (Terms{in[0], in[1], in[2], in[3], in[4], y, forward.tangents[i]}.*rule)(i);
    if (term.defined()) total = total.defined() ? total + term : term;
  }
  return {total};
}

double one_per_element(const Operation& operation) {
  return static_cast<double>(operation.outputs[0].layout.shape.numel());
}

/// The traced operand that an operation would only repeat, as in `x * 1`; otherwise null.
const Tensor* unchanged_operand(Op op, const Tensors& inputs) {
  const bool commutes = op == Op::add || op == Op::multiply;
  if (!commutes && op != Op::subtract && op != Op::divide) return nullptr;
  // A sum over one sample must still show as their mean.
  if (op == Op::divide && replicas()) return nullptr;
  const double neutral = op == Op::add || op == Op::subtract ? 0 : 1;
  for (int kept = 0; kept <= static_cast<int>(commutes); ++kept) {
    if (Value::of(inputs[kept]).is_traced() && constant_value(inputs[1 - kept]) == neutral) {
      return &inputs[kept];
    }
  }
  return nullptr;
}

bool is_lost_in_bfloat16(const Operand& operand) {
  const auto number = static_cast<float>(operand.number().real());
  return operand.is_number() && static_cast<float>(BFloat16(number)) != number;
}

}  // namespace

std::vector<Primitive> describe_elementwise() {
#define GLIA_ROW(op, arity, kind, ...)                                                         \
  {.name = #op,                                                                                \
   .form = Form::elementwise,                                                                  \
   .infer = Op::op == Op::copy ? infer_copy : infer<Kind::kind>,                               \
   .gradient = [](const Backward& at) { return differentiate(at, &Terms::gradient_of_##op); }, \
   .tangent = [](const Forward& at) { return push_through(at, &Terms::gradient_of_##op); },    \
   .batched = batched_elements<Op::op>,                                                        \
   .flops = Op::op == Op::copy ? nullptr : one_per_element},
  return {GLIA_ELEMENTWISE_PRIMITIVES(GLIA_ROW)};
#undef GLIA_ROW
}

Tensor elementwise(Op op, std::initializer_list<Operand> operands) {
  const std::string_view name = primitive(op).name;
  const Kind kind = kinds[static_cast<std::size_t>(op)];
  const Operand* condition = kind == Kind::choice ? operands.begin() : nullptr;
  TensorType type;
  const Tensor* first = nullptr;
  for (const Operand& operand : operands) {
    if (operand.is_number()) continue;
    const Tensor& tensor = operand.tensor();
    if (!tensor.defined()) fail("{}: an operand is an undefined tensor", name);
    type.shape = broadcast_shapes(name, type.shape, tensor.shape());
    if (type.device == Device::cpu()) type.device = tensor.device();
    if (&operand == condition) {
      if (tensor.dtype() != DType::boolean)
        fail("where: the condition is {}, not bool", tensor.type());
      continue;
    }
    if (first == nullptr) first = &tensor;
    check_same_dtype(name, *first, tensor);
    type.dtype = tensor.dtype();
    if (kind == Kind::floats) check_floating(name, tensor);
    if (kind == Kind::numbers && type.dtype == DType::boolean) {
      fail("{}: needs numbers, not {}; convert it with `to`", name, tensor.type());
    }
  }

  // In bfloat16 a count of 257 would be 256, and a factor of 0.999 would be 1.
  const bool widens = type.dtype == DType::bfloat16 &&
                      (kind == Kind::floats || kind == Kind::numbers) &&
                      std::ranges::any_of(operands, is_lost_in_bfloat16);
  if (widens) type.dtype = DType::float32;

  Tensors inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) {
    if (!operand.is_number()) {
      inputs.push_back(
          broadcast_to(widens ? widened(operand.tensor()) : operand.tensor(), type.shape));
      continue;
    }
    try {
      inputs.push_back(constant(operand.number(), type));
    } catch (const Error& error) {
      fail("{} of {}: {}", name, type, error.what());
    }
  }
  const Tensor* same = unchanged_operand(op, inputs);
  Tensor result = same != nullptr && same->device() == type.device ? perform(Op::alias, {*same})
                                                                   : perform(op, std::move(inputs));
  if (widens) result = result.to(DType::bfloat16);
  return result;
}

}  // namespace glia::ir
