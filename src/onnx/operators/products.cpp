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

/// A tensor with a label for each axis. Those of an ellipsis are digits, counted from the end.
struct Term {
  Tensor values;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }

  /// With just these axes, of which those that it lacks have size 1.
  Tensor arranged(const std::string& wanted) const {
    Term term = *this;
    for (std::size_t axis = labels.size(); axis-- > 0;) {
      if (wanted.find(labels[axis]) != std::string::npos) continue;
      term.values = sum(term.values, axis).to(values.dtype());
      term.labels.erase(axis, 1);
    }
    Shape order;
    for (const char label : wanted) {
      if (!term.has(label)) term = {unsqueeze(term.values, -1), term.labels + label};
      order.push_back(term.labels.find(label));
    }
    return permute(term.values, order);
  }
};

std::string with_ellipsis_spelled_out(std::string labels, Integer count) {
  const std::size_t place = labels.find("...");
  if (place == std::string::npos) return labels;
  constexpr std::string_view digits = "9876543210";
  if (count < 0 || count > digits.size()) fail("an ellipsis of {} axes is not supported", count);
  return labels.replace(place, 3, digits.substr(digits.size() - count));
}

Term term_of(const Tensor& x, const std::string& given) {
  Term term{x, with_ellipsis_spelled_out(given, x.rank() + 3 - std::ssize(given))};
  if (term.labels.size() != x.rank()) fail("'{}' does not fit {}", given, x.shape());
  for (std::size_t axis = term.labels.size(); axis-- > 0;) {
    const Integer twin = term.labels.find(term.labels[axis]);
    if (twin == axis) continue;
    const Tensor on_diagonal =
        positions_along(term.values, axis) == positions_along(term.values, twin);
    term.values = sum(where(on_diagonal, term.values, 0), axis).to(x.dtype());
    term.labels.erase(axis, 1);
  }
  return term;
}

/// The product, summed over all labels but the `needed` ones.
Term multiplied(const Term& a, const Term& b, const std::string& needed) {
  std::string batch, rows, columns, summed;
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label)) (is_needed(label) ? batch : summed) += label;
    if (!b.has(label) && is_needed(label)) rows += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label) && is_needed(label)) columns += label;
  }
  const std::size_t first = batch.size();
  const Tensor left = a.arranged(batch + rows + summed),
               right = b.arranged(batch + summed + columns);
  const auto matrices = [&](const Tensor& x, std::size_t cut) {
    Shape shape = x.shape().range(0, first);
    shape.push_back(x.shape().range(first, cut).numel());
    shape.push_back(x.shape().range(cut, x.rank()).numel());
    return reshape(x, shape);
  };
  const std::size_t left_cut = first + rows.size(), right_cut = first + summed.size();
  const Tensor y = any_matmul(matrices(left, left_cut), matrices(right, right_cut));
  return {unflatten(unflatten(y, -1, right.shape().range(right_cut, right.rank())), first,
                    left.shape().range(first, left_cut)),
          batch + rows + columns};
}

Tensor einstein_sum(const Call& call) {
  auto equation = call.node.attributes.get<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Term> terms;
  std::string all_labels, rest = equation.substr(0, arrow) + ',';
  for (std::size_t comma; (comma = rest.find(',')) != std::string::npos; rest.erase(0, comma + 1)) {
    terms.push_back(term_of(call[terms.size()], rest.substr(0, comma)));
    all_labels += terms.back().labels;
  }
  Integer ellipsis = 0;
  while (ellipsis < 10 && std::ranges::count(all_labels, '0' + ellipsis) > 0) ++ellipsis;
  std::string result = arrow != std::string::npos ? equation.substr(arrow + 2) : "...";
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label) {
    if (std::ranges::count(equation, label) == 1) result += label;
  }
  result = with_ellipsis_spelled_out(result, ellipsis);

  Term product = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    product = multiplied(product, terms[i], needed);
  }
  return product.arranged(result);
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
