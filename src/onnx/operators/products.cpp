// Products of matrices, in real and in quantised numbers.
#include <glia/linalg.hpp>

#include "nn/weights.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

Tensor any_matmul(const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype())) return matmul(a, b);
  return matmul(a.to(DType::float64), b.to(DType::float64)).to(a.dtype());
}

Tensor general_product(const Call& call) {
  const auto factor = [&](std::size_t input, const char* key) {
    return call.flag(key) ? transpose(call[input]) : call[input];
  };
  const auto scaled = [&](const Tensor& x, const char* key) {
    return call.real(key, 1) == 1 ? x : x * call.real(key, 1);
  };
  const Tensor y = scaled(any_matmul(factor(0, "transA"), factor(1, "transB")), "alpha");
  return call.has(2) && call.real("beta", 1) != 0 ? y + scaled(call[2], "beta") : y;
}

Tensor einstein_sum(const Call& call) {
  return einsum(call.node.attributes.get<std::string>("equation"), call.all());
}

/// A scale or a zero point: one number, or one for each entry along an axis. 0 if it is left out.
Tensor level(const Call& call, std::size_t input, Integer axis, const Tensor& x) {
  if (!call.has(input)) return scalar(0, DType::float64, x.device());
  const Tensor values = call[input].to(DType::float64);
  if (values.rank() > 1) fail("scales and zero points of {} are not supported", values.shape());
  return values.numel() == 1 ? reshape(values, {})
                             : nn::along(values, checked_axis(axis, x), x.rank());
}

Tensor centred_levels(const Call& call, std::size_t input, std::size_t zero, Integer axis) {
  return call[input].to(DType::float64) - level(call, zero, axis, call[input]);
}

Tensor to_levels(const Tensor& x, const Tensor& zero) {
  return clamp(round(x).to(DType::float64) + zero, 0, 255).to(DType::uint8);
}

Tensor quantized(const Call& call) {
  if (call.has(2) && call[2].dtype() != DType::uint8) fail("{} is not supported", call[2].dtype());
  const Integer axis = call.integer("axis", 1);
  const Tensor x = call[0].to(call[1].dtype());
  return to_levels(x / level(call, 1, axis, x).to(x.dtype()), level(call, 2, axis, x));
}

Tensor dequantized(const Call& call) {
  const Integer axis = call.integer("axis", 1);
  return (centred_levels(call, 0, 2, axis) * level(call, 1, axis, call[0])).to(call[1].dtype());
}

Values quantized_to_fit(const Call& call) {
  const Tensor low = minimum(min(call[0]), 0), span = maximum(max(call[0]), 0) - low;
  const Tensor scale = where(span == 0, 1, span / 255);
  const Tensor zero = to_levels(-low / scale, scalar(0, DType::float64));
  return {to_levels(call[0] / scale, zero.to(DType::float64)), scale, zero};
}

/// The sums of a "QLinear" operator as its result. The weights' scales run along `axis`.
Tensor requantized(const Call& call, const Tensor& sums, Integer left_axis, Integer axis) {
  const Tensor scale = level(call, 1, left_axis, sums) * level(call, 4, axis, sums) /
                       level(call, 6, left_axis, sums);
  return to_levels(sums * scale, level(call, 7, left_axis, sums));
}

}  // namespace

Operators product_operators() {
  constexpr std::string_view of_convolutions = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"MatMul", "", [](const Call& call) { return any_matmul(call[0], call[1]); }},
      {"Gemm", "alpha beta broadcast transA transB", general_product},
      {"Einsum", "equation", einstein_sum},
      {"Det", "", [](const Call& call) { return linalg::det(call[0]); }},
      {"QuantizeLinear", "axis saturate", quantized, constants_from(1)},
      {"DequantizeLinear", "axis", dequantized, constants_from(1)},
      {"DynamicQuantizeLinear", "", quantized_to_fit},
      {"MatMulInteger", "",
       [](const Call& call) {
         return matmul(centred_levels(call, 0, 2, -2), centred_levels(call, 1, 3, -1))
             .to(DType::int32);
       }},
      {"ConvInteger", of_convolutions,
       [](const Call& call) {
         return convolution(call, centred_levels(call, 0, 2, 1), centred_levels(call, 1, 3, 0), {})
             .to(DType::int32);
       }},
      {"QLinearMatMul", "",
       [](const Call& call) {
         return requantized(
             call, matmul(centred_levels(call, 0, 2, -2), centred_levels(call, 3, 5, -1)), -2, -1);
       },
       constants_from(1)},
      {"QLinearConv", of_convolutions,
       [](const Call& call) {
         const Tensor bias = call.has(8) ? call[8].to(DType::float64) : Tensor();
         return requantized(
             call,
             convolution(call, centred_levels(call, 0, 2, 1), centred_levels(call, 3, 5, 0), bias),
             1, 1);
       },
       constants_from(1)}};
}

}  // namespace glia::onnx
