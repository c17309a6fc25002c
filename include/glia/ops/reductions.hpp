#pragma once

#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

namespace glia {

namespace detail {
template <class T>
concept NumberButBool = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;
}

// Without `axes` each reduces over all of them. An empty list reduces over none.

/// Integers and bools sum to int64.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims = false);
/// Divides by the count less `correction`: 1 is the unbiased estimate, 0 the population's.
Tensor variance(const Tensor& x);
Tensor variance(const Tensor& x, const Axes& axes, bool keep_dims = false,
                std::int64_t correction = 1);
/// NaN wins, and ties share the gradient. To compare with a number or a tensor, use
/// `minimum` and `maximum`.
Tensor min(const Tensor& x);
Tensor min(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor max(const Tensor& x);
Tensor max(const Tensor& x, const Axes& axes, bool keep_dims = false);
/// The first position of the extreme, as int64, counted in row-major order over the axes.
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, const Axes& axes, bool keep_dims = false);
/// The Euclidean norm. Its gradient at 0 is 0.
Tensor norm(const Tensor& x);
Tensor norm(const Tensor& x, const Axes& axes, bool keep_dims = false);
/// PyTorch's `norm(x, 1)` is the 1-norm, `sum(abs(x))`. For axis 1, write `norm(x, {1})`.
void norm(const Tensor& x, detail::IntegerLike auto order) = delete;
Tensor logsumexp(const Tensor& x);
Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Axes& axes, bool keep_dims = false);
/// Whether any element is not 0, and whether all are.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, const Axes& axes, bool keep_dims = false);

/// The sums and the products of the entries up to each one.
Tensor cumsum(const Tensor& x, AxisIndex axis);
Tensor cumprod(const Tensor& x, AxisIndex axis);

// A number is no `keep_dims`: `sum(x, 0, 1)` means `sum(x, {0, 1})` to its reader.
void sum(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void mean(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void variance(const Tensor&, const Axes&, detail::NumberButBool auto, std::int64_t = 1) = delete;
void min(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void max(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void argmin(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void argmax(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void norm(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void logsumexp(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void prod(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void any(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;
void all(const Tensor&, const Axes&, detail::NumberButBool auto) = delete;

struct Standardized {
  Tensor values;
  /// These keep the reduced axes with size 1. The deviation of a constant is given as 1.
  Tensor mean;
  Tensor deviation;
};

/// Shifts and scales `x` to mean 0 and population deviation 1 over the axes.
Standardized standardize(const Tensor& x, const Axes& axes);
/// `values * deviation + mean`
Tensor unstandardize(const Tensor& values, const Tensor& mean, const Tensor& deviation);

}  // namespace glia

#pragma GCC visibility pop
