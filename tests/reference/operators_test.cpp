#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

template <Tensor (*binary)(const Operand&, const Operand&)>
Tensors with_numbers(X a, X b) {
  return {binary(a, b), binary(a, 1.5), binary(1.5, b)};
}

template <Tensor (*over_all)(X), Tensor (*over_axes)(X, const Axes&, bool)>
Tensors reduced(X x) {
  return {over_all(x), over_axes(x, -1, false), over_axes(x, 0, false), over_axes(x, {0, 2}, true)};
}

Tensor unbiased_variance(X x, const Axes& axes, bool keep_dims) {
  return variance(x, axes, keep_dims);
}

Tensors whole_powers(X x) {
  return {pow(x, 0), pow(x, 1), pow(x, 2), pow(x, 3), pow(x, -1), pow(x, -2)};
}

Tensors fills(X x) {
  return {full({2, 3}, 1.5, x.dtype(), x.device()), zeros({4}, x.dtype(), x.device()),
          ones({1, 2}, x.dtype(), x.device())};
}

Tensors standardized(X x) {
  const Standardized result = standardize(x, {0, 2});
  return {result.values, result.mean, result.deviation};
}

Tensor attend(X q, X k, X v, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(q, k, v, options);
}

Tensor masked_attention(X q, X k, X v, X mask) { return attend(q, k, v, {.mask = mask}); }

/// Gives a derivative by `x` of a small layer, whether or not `x` is watched already.
template <class Derivative>
Tensor of_layer(X x, X weight, Derivative derivative) {
  const Tensor watched = has_history(x) ? x : watch(x);
  return derivative(tanh(linear(watched, weight)), watched);
}

const FunctionTable operators = {
    {"neg", [](X x) { return -x; }},
    {"abs", abs},
    {"sign", sign},
    {"round", round},
    {"ceil", ceil},
    {"floor", floor},
    {"reciprocal", reciprocal},
    {"safe_reciprocal", safe_reciprocal},
    {"square", square},
    {"sqrt", sqrt},
    {"rsqrt", rsqrt},
    {"exp", exp},
    {"expm1", expm1},
    {"log", log},
    {"log1p", log1p},
    {"sin", sin},
    {"cos", cos},
    {"tan", tan},
    {"asin", asin},
    {"acos", acos},
    {"atan", atan},
    {"sinh", sinh},
    {"cosh", cosh},
    {"tanh", tanh},
    {"asinh", asinh},
    {"acosh", acosh},
    {"atanh", atanh},
    {"erf", erf},
    {"erfinv", erfinv},
    {"logical_not", logical_not},
    {"relu", relu},
    {"relu6", relu6},
    {"relu1", relu1},
    {"selu", selu},
    {"gelu", gelu},
    {"gelu_tanh", gelu_tanh},
    {"silu", silu},
    {"sigmoid", sigmoid},
    {"log_sigmoid", log_sigmoid},
    {"softsign", softsign},
    {"leaky_relu", [](X x) { return leaky_relu(x); }},
    {"leaky_relu.slope", [](X x) { return leaky_relu(x, 0.3); }},
    {"elu", [](X x) { return elu(x); }},
    {"elu.alpha", [](X x) { return elu(x, 0.4); }},
    {"softplus", [](X x) { return softplus(x); }},
    {"softplus.beta", [](X x) { return softplus(x, 2.5); }},
    {"relu.zeros", relu},
    {"abs.zeros", abs},
    {"round.halves", round},
    {"isnan", [](X x) { return isnan(log(x)); }},
    {"isfinite", [](X x) { return isfinite(log(x)); }},
    {"to.int32", [](X x) { return x.to(DType::int32); }},
    {"to.bool", [](X x) { return x.to(DType::boolean); }},
    {"to.bfloat16", [](X x) { return detach(x).to(DType::bfloat16).to(x.dtype()); }},

    {"add", with_numbers<(operator+)>},
    {"subtract", with_numbers<(operator-)>},
    {"multiply", with_numbers<(operator*)>},
    {"divide", with_numbers<(operator/)>},
    {"floor_divide", with_numbers<floor_divide>},
    {"mod", with_numbers<mod>},
    {"pow", with_numbers<pow>},
    {"squared_difference", with_numbers<squared_difference>},
    {"minimum", with_numbers<minimum>},
    {"maximum", with_numbers<maximum>},
    {"add.integers", [](X a, X b) { return a + b; }},
    {"subtract.integers", [](X a, X b) { return a - b; }},
    {"multiply.integers", [](X a, X b) { return a * b; }},
    {"floor_divide.integers", floor_divide},
    {"mod.integers", mod},
    {"minimum.integers", minimum},
    {"maximum.integers", maximum},
    {"minimum.ties", minimum},
    {"maximum.ties", maximum},
    {"pow.whole", whole_powers},
    {"pow.roots",
     [](X x) {
       return Tensors{pow(x, 0.5), pow(x, -0.5)};
     }},
    {"safe_divide", safe_divide},
    {"clamp", [](X x) { return clamp(x, -0.5, 0.8); }},
    {"clamp.tensors", clamp},
    {"lerp", lerp},
    {"where", where},
    {"where.number", [](X condition, X x) { return where(condition, x, 2); }},
    {"eq", [](X a, X b) { return a == b; }},
    {"ne", [](X a, X b) { return a != b; }},
    {"lt", [](X a, X b) { return a < b; }},
    {"le", [](X a, X b) { return a <= b; }},
    {"gt", [](X a, X b) { return a > b; }},
    {"ge", [](X a, X b) { return a >= b; }},
    {"logical_and", logical_and},
    {"logical_or", logical_or},
    {"logical_xor", logical_xor},

    {"full", fills},
    {"full_like",
     [](X x) {
       return Tensors{full_like(x, -2), zeros_like(x), ones_like(x)};
     }},
    {"scalar", [](X x) { return scalar(0.1, x.dtype(), x.device()); }},
    {"arange", [](X x) { return arange(19, DType::int64, x.device()); }},
    {"linspace", [](X x) { return linspace(-1, 2, 19, x.dtype(), x.device()); }},
    {"eye", [](X x) { return eye(3, x.dtype(), x.device()); }},
    {"one_hot", [](X labels) { return one_hot(labels, 4, DType::int32); }},

    {"sum", reduced<sum, sum>},
    {"mean", reduced<mean, mean>},
    {"variance", reduced<variance, unbiased_variance>},
    {"min", reduced<min, min>},
    {"max", reduced<max, max>},
    {"norm", reduced<norm, norm>},
    {"logsumexp", reduced<logsumexp, logsumexp>},
    {"argmin",
     [](X x) {
       return Tensors{argmin(x), argmin(x, 0), argmin(x, {1, 2})};
     }},
    {"argmax",
     [](X x) {
       return Tensors{argmax(x), argmax(x, 0), argmax(x, {1, 2})};
     }},
    {"variance.population", [](X x) { return variance(x, 1, false, 0); }},
    {"min.ties", [](X x) { return min(x, 1); }},
    {"max.ties", [](X x) { return max(x, 0); }},
    {"sum.integers",
     [](X x, X flags) {
       return Tensors{sum(x, 1), sum(flags)};
     }},
    {"min.booleans",
     [](X x) {
       return Tensors{min(x, 1), max(x, 1)};
     }},
    {"standardize", standardized},
    {"unstandardize", unstandardize},
    {"softmax", [](X x) { return softmax(x); }},
    {"softmax.axis_beta", [](X x) { return softmax(x, 0, 0.7); }},
    {"log_softmax", [](X x) { return log_softmax(x); }},
    {"log_softmax.axis_beta", [](X x) { return log_softmax(x, 0, 0.7); }},

    {"reshape",
     [](X x) {
       return reshape(transpose(x, 0, 1), {4, -1});
     }},
    {"flatten",
     [](X x) {
       return Tensors{flatten(x), flatten(x, 0, 1)};
     }},
    {"unflatten",
     [](X x) {
       return unflatten(x, 2, {-1, 2});
     }},
    {"squeeze", [](X x) { return squeeze(x, 1); }},
    {"unsqueeze",
     [](X x) {
       return Tensors{unsqueeze(x, 0), unsqueeze(x, -1)};
     }},
    {"permute",
     [](X x) {
       return permute(x, {2, 0, 1});
     }},
    {"transpose",
     [](X x) {
       return Tensors{transpose(x), transpose(x, 0, 2)};
     }},
    {"move_axis", [](X x) { return move_axis(x, 0, -1); }},
    {"broadcast_to",
     [](X x) {
       return broadcast_to(x, {2, 3, 4});
     }},
    {"slice",
     [](X x) {
       return Tensors{slice(x, 1, 1, 3), slice(x, -1, -3, 9, 2), slice(x, 1, 2, 1)};
     }},
    {"select",
     [](X x) {
       return Tensors{x[1], select(x, 1, -1)};
     }},
    {"flip", [](X x) { return flip(x, 1); }},
    {"split",
     [](X x) {
       return split(x, {1, 3}, -1);
     }},
    {"chunk", [](X x) { return chunk(x, 2, 2); }},
    {"unbind", [](X x) { return unbind(x, 1); }},
    {"concat",
     [](X a, X b) {
       return concat({a, b, a}, 1);
     }},
    {"stack",
     [](X a, X b) {
       return stack({a, b}, -1);
     }},
    {"insert", [](X x, X values) { return insert(x, 1, 1, values); }},
    {"insert.entry", [](X x, X values) { return insert(x, 0, 2, values); }},
    {"update_slice", [](X x, X values) { return update_slice(x, 2, 1, values); }},
    {"update_slice.entry", [](X x, X values) { return update_slice(x, 1, 2, values); }},
    {"pad", [](X x) { return pad(x, 1, 1, 2, PadMode::constant, 0.5); }},
    {"pad.circular", [](X x) { return pad(x, -1, 3, 2, PadMode::circular); }},
    {"pad.reflect", [](X x) { return pad(x, -1, 3, 2, PadMode::reflect); }},
    {"pad.replicate", [](X x) { return pad(x, -1, 3, 2, PadMode::replicate); }},
    {"to_flat",
     [](X a, X b) {
       return to_flat({transpose(a), b});
     }},
    {"from_flat",
     [](X x) {
       return from_flat(x, {Shape{2, 3}, Shape{}});
     }},

    {"index_select", [](X x, X i) { return index_select(x, 1, i); }},
    {"index_select.matrix", [](X x, X i) { return index_select(x, 0, i); }},
    {"index_add", [](X x, X i, X values) { return index_add(x, 1, i, values); }},
    {"index_copy", [](X x, X i, X values) { return index_copy(x, 1, i, values); }},
    {"segment_sum", [](X values, X i) { return segment_sum(values, i, 5); }},
    {"gather", [](X x, X i) { return gather(x, 1, i); }},
    {"gather.part", [](X x, X i) { return gather(x, 2, i); }},
    {"scatter_add", [](X x, X i, X values) { return scatter_add(x, 1, i, values); }},
    {"scatter", [](X x, X i, X values) { return scatter(x, 1, i, values); }},

    {"matmul", matmul},
    {"matmul.dot", matmul},
    {"matmul.matrix_vector", matmul},
    {"matmul.vector_matrix", matmul},
    {"matmul.broadcast", matmul},
    {"matmul.transposed", [](X a, X b) { return matmul(transpose(a), transpose(b)); }},
    {"linear", [](X x, X w, X b) { return linear(x, w, b); }},
    {"linear.no_bias", [](X x, X w) { return linear(x, w); }},
    {"linear.axis", [](X x, X w, X b) { return linear(x, w, b, 1); }},
    {"contract",
     [](X a, X b) {
       return contract(a, b, {0, 2}, {2, 0});
     }},
    {"contract.batched", [](X a, X b) { return contract(a, b, 1, 2, 1); }},

    {"layer_norm", [](X x, X w, X b) { return layer_norm(x, w, b); }},
    {"layer_norm.plain", [](X x) { return layer_norm(x); }},
    {"layer_norm.axes", [](X x, X w) { return layer_norm(x, w, {}, 0.1, 2); }},
    {"rms_norm", [](X x, X w, X b) { return rms_norm(x, w, b, 1e-5); }},
    {"rms_norm.plain", [](X x) { return rms_norm(x, {}, {}, 1e-5); }},
    {"rms_norm.axes", [](X x, X w) { return rms_norm(x, w, {}, 0.1, 2); }},

    {"attention", [](X q, X k, X v) { return attend(q, k, v); }},
    {"attention.scale", [](X q, X k, X v) { return attend(q, k, v, {.scale = 0.3}); }},
    {"attention.causal_unequal",
     [](X q, X k, X v) { return attend(q, k, v, {.is_causal = true}); }},
    {"attention.causal_long", [](X x) { return attend(x, x, x, {.is_causal = true}); }},
    {"attention.padding_mask", masked_attention},
    {"attention.added_mask", masked_attention},
    {"attention.masked_row", masked_attention},
    {"attention.causal_and_mask",
     [](X q, X k, X v, X mask) { return attend(q, k, v, {.mask = mask, .is_causal = true}); }},

    {"jvp", [](X x, X w, X v) { return of_layer(x, w, [&](X y, X by) { return jvp(y, by, v); }); }},
    {"vjp", [](X x, X w, X v) { return of_layer(x, w, [&](X y, X by) { return vjp(y, by, v); }); }},
    {"jacobian", [](X x, X w) { return of_layer(x, w, jacobian); }},
    {"detach", [](X x) { return x * detach(x); }},
};

const bool has_operators = register_table("operators", operators, check_function);

}  // namespace
}  // namespace glia::test
