// The primitives `factor` and `solve`, and their gradients.
#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "ir/checks.hpp"
#include "ir/views.hpp"
#include "ops/indexing.hpp"
#include "ops/linalg.hpp"

namespace glia::ir {
namespace {

Shape batch_axes_of(const Tensor& x) { return x.shape().range(0, x.rank() - 2); }

Shape followed_by(Shape front, const Shape& back) {
  for (const std::int64_t size : back) front.push_back(size);
  return front;
}

Tensor as_items(const Tensor& x) {
  return reshape(x, {batch_axes_of(x).numel(), x.size(-2), x.size(-1)});
}

std::vector<Access> infer_factors(const Attributes& attributes, const Tensors& inputs) {
  const auto& factor = attributes.as<Factor>();
  const std::int64_t items = inputs[0].size(0), m = inputs[0].size(1), n = inputs[0].size(2);
  const auto each = [&](const Shape& shape) {
    return Access{DType::float64, dense(followed_by({items}, shape))};
  };
  const Access flaws{DType::uint8, dense({items})};
  const Access lu = each({n + elimination::ScaledLU<double>::more_rows, n});
  const Access basis = each({m, factor.is_full ? m : n});
  switch (factor.kind) {
    case Factoring::lu:
      return {flaws, lu};
    case Factoring::det:
      return {flaws, lu, each({})};
    case Factoring::slogdet:
      return {flaws, lu, each({}), each({})};
    case Factoring::cholesky:
      return {flaws, basis};
    case Factoring::qr:
      return {flaws, basis, each({n, n})};
    case Factoring::eigh:
      return {flaws, basis, each({n})};
    case Factoring::svd:
      break;
  }
  return {flaws, basis, each({n}), each({n, n})};
}

class FactorGradient {
 public:
  explicit FactorGradient(const Backward& backward)
      : factor_(backward.attributes.as<Factor>()),
        a_(backward.inputs[0]),
        n_(a_.size(2)),
        outputs_(backward.outputs),
        gradients_(backward.gradients) {}

  Tensor operator()() const {
    if (a_.numel() == 0) return {};
    switch (factor_.kind) {
      case Factoring::lu:
        return {};
      case Factoring::det:
      case Factoring::slogdet:
        if (!gradients_[2].defined()) return {};
        return reshape(gradients_[2], {-1, 1, 1}) *
               (factor_.kind == Factoring::det ? cofactors() : transposed_inverse(outputs_[1]));
      case Factoring::cholesky:
        return symmetric_part(of_cholesky());
      case Factoring::qr:
        return of_qr();
      case Factoring::eigh:
        return symmetric_part(of_eigh());
      case Factoring::svd:
        break;
    }
    return of_svd();
  }

 private:
  Tensor identity() const { return eye(n_, DType::float64, a_.device()); }

  static Tensor symmetric_part(const Tensor& x) { return (x + transpose(x)) / 2; }

  Tensor transposed_inverse(const Tensor& lu) const {
    return solved(a_, identity(), detach(lu), {.is_lu = true, .transposed = true});
  }

  /// Up to 3 rows they are polynomials, which singular matrices have too.
  Tensor cofactors() const {
    if (n_ == 1) return ones_like(a_);
    if (n_ == 2) return flip(flip(a_, 1), 2) * (2 * identity() - 1);
    if (n_ == 3) return cross(roll(a_, -1, 1), roll(a_, 1, 1));
    const Tensors lu = factored(detach(a_), {Factoring::lu, factor_.precision});
    return provided(reshape(outputs_[2], {-1, 1, 1}) * transposed_inverse(lu[1]),
                    has_flaw(lu[0], Flaw::no_flaw),
                    "det: the matrix{sample} is singular or not finite, and the gradient of such "
                    "a matrix is given only up to 3 rows");
  }

  Tensor of_cholesky() const {
    const Tensor& lower = outputs_[1];
    const Tensor inner = matmul(transpose(lower), gradients_[1]);
    const auto divided = [&](const Tensor& x) {
      return transpose(solved(lower, x, lower, {.is_lu = false, .transposed = true}));
    };
    return divided(divided(tril(inner) * (1 - identity() / 2)));
  }

  Tensor of_qr() const {
    const Tensor q = thin(outputs_[1]), lower = transpose(outputs_[2]);
    const Tensor by_q = or_zeros(thin_gradient("qr", "complete"), q);
    Tensor inner = -matmul(transpose(by_q), q);
    if (gradients_[2].defined()) inner += matmul(outputs_[2], transpose(gradients_[2]));
    const Tensor outer = by_q + matmul(q, tril(inner) + transpose(tril(inner, -1)));
    return provided(
        transpose(solved(lower, transpose(outer), lower, {.is_lu = false, .transposed = true})),
        has_flaw(outputs_[0], Flaw::no_flaw),
        "qr: the matrix{sample} does not have full rank, so there is no gradient");
  }

  Tensor of_eigh() const {
    const Tensor& vectors = outputs_[1];
    if (!gradients_[1].defined()) return by_values(vectors, vectors);
    const Tensor inner = over_gaps(matmul(transpose(vectors), gradients_[1]), gaps());
    return where_distinct("eigh", between(vectors, inner, vectors));
  }

  Tensor of_svd() const {
    const Tensor u = thin(outputs_[1]), &v = outputs_[3];
    if (!gradients_[1].defined() && !gradients_[3].defined()) return by_values(u, v);
    const Tensor by_u = or_zeros(thin_gradient("svd", "full_matrices"), u);
    const Tensor by_v = or_zeros(gradients_[3], v);
    const Tensor within = matmul(transpose(u), by_u), right = matmul(transpose(v), by_v);
    const Tensor left_turn = within - transpose(within), right_turn = right - transpose(right);
    const Tensor values = unsqueeze(outputs_[2], 1);
    const Tensor inner = over_gaps(left_turn + right_turn, gaps()) +
                         over_gaps(left_turn - right_turn, values + transpose(values));
    Tensor total = between(u, inner / 2, v);
    if (gradients_[1].defined()) {
      if (u.size(1) > n_)
        total += matmul(over_gaps(by_u - matmul(u, within), values), transpose(v));
      total = provided(total, logical_not(any(is_nil(values), {1, 2})),
                       "svd: the matrix{sample} has a singular value of 0, so its longer vectors "
                       "have no gradient");
    }
    return where_distinct("svd", total);
  }

  Tensor by_values(const Tensor& left, const Tensor& right) const {
    return matmul(left * unsqueeze(gradients_[2], 1), transpose(right));
  }

  /// `left * inner * right^T`, with the values' gradient on the diagonal of `inner`.
  Tensor between(const Tensor& left, Tensor inner, const Tensor& right) const {
    if (gradients_[2].defined()) inner += diag_embed(gradients_[2]);
    return matmul(matmul(left, inner), transpose(right));
  }

  /// Between the values of each column and row.
  Tensor gaps() const { return unsqueeze(outputs_[2], 1) - unsqueeze(outputs_[2], 2); }

  /// Whether `x` is 0 but for the rounding of the values.
  Tensor is_nil(const Tensor& x) const {
    const Tensor greatest = reshape(max(abs(detach(outputs_[2])), 1), {-1, 1, 1});
    return abs(x) <= factor_.noise(n_, n_) * greatest;
  }

  /// 0 where there is no gap. In a matrix that is not refused, that is only on the diagonal.
  Tensor over_gaps(const Tensor& x, const Tensor& gaps) const {
    const Tensor is_closed = is_nil(gaps);
    return where(is_closed, 0, x / where(is_closed, 1, gaps));
  }

  /// A cotangent of 0 does not excuse a repeated value's vectors: they jump as the matrix moves,
  /// and the gap that the cotangent is divided by is 0 too.
  Tensor where_distinct(std::string_view operation, const Tensor& x) const {
    const Tensor repeats = logical_and(is_nil(gaps()), identity() == 0);
    return provided(x, logical_not(any(repeats, {1, 2})),
                    fmt::format("{}: the matrix{{sample}} has a repeated value, so its vectors "
                                "have no gradient, and its values no second derivative",
                                operation));
  }

  Tensor thin(const Tensor& basis) const { return slice(basis, 2, 0, n_); }

  Tensor thin_gradient(std::string_view operation, std::string_view option) const {
    const Tensor& g = gradients_[1];
    if (!g.defined() || g.size(2) == n_) return g;
    const Tensor rest = slice(outputs_[1], 2, n_, g.size(2)), by_rest = slice(g, 2, n_, g.size(2));
    // The rest stays orthogonal to the thin basis. This term is 0, but its derivatives need not be.
    const Tensor through_rest = matmul(rest, matmul(transpose(by_rest), thin(outputs_[1])));
    return provided(thin(g) - through_rest, all(by_rest == 0, {1, 2}),
                    fmt::format("{}: the vectors that only complete the basis{{sample}} have no "
                                "derivative; pass {} = false",
                                operation, option));
  }

  /// A lone matrix is no sample.
  static Tensor provided(const Tensor& x, const Tensor& holds, const std::string& complaint) {
    return requiring_each(x, holds.numel() == 1 ? reshape(holds, {}) : holds, complaint);
  }

  Factor factor_;
  const Tensor& a_;
  std::int64_t n_;
  const Tensors& outputs_;
  const Tensors& gradients_;
};

Tensors gradient_of_solve(const Backward& backward) {
  const auto [is_lu, transposed] = backward.attributes.as<Solve>();
  const Tensor by_b =
      perform(Op::solve, {backward.inputs[0], backward.gradients[0], backward.inputs[2]},
              Attributes::of(Solve{is_lu, !transposed}));
  if (!backward.needs[0]) return {Tensor(), by_b};
  const Tensor& x = backward.outputs[0];
  const Tensor left = -(transposed ? x : by_b), right = transpose(transposed ? by_b : x);
  return {x.size(2) == 1 ? left * right : matmul(left, right), by_b};
}

}  // namespace

Primitive describe_factor() {
  return {
      .infer = infer_factors,
      .gradient = [](const Backward& backward) -> Tensors { return {FactorGradient(backward)()}; },
      .flops =
          [](const Operation& operation) {
            // By `Factoring`. The last two iterate, so theirs are typical counts.
            constexpr std::array per_cube{2.0 / 3, 2.0 / 3, 2.0 / 3, 1.0 / 3, 4.0, 9.0, 14.0};
            const auto kind = static_cast<std::size_t>(operation.attributes.as<Factor>().kind);
            return per_cube[kind] * one_per_input_element(operation) *
                   static_cast<double>(operation.inputs[0].layout.shape[2]);
          },
      .batch_inputs = 1,
      .needs_row_major = true};
}

Primitive describe_solve() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {{DType::float64, dense(inputs[1].shape())}};
          },
          .gradient = gradient_of_solve,
          .batched = [](const Batch& batch) -> Tensors {
            const Tensors& inputs = batch.inputs;
            return {solved(inputs[0], inputs[1], inputs[2], batch.attributes.as<Solve>())};
          },
          .flops =
              [](const Operation& operation) {
                return (operation.attributes.as<Solve>().is_lu ? 2 : 1) *
                       one_per_input_element(operation) *
                       static_cast<double>(operation.inputs[1].layout.shape[2]);
              },
          .batch_inputs = 3,
          .needs_row_major = true};
}

Tensor has_flaw(const Tensor& flaws, Flaw flaw) { return flaws == static_cast<int>(flaw); }

Tensors factored(const Tensor& a, const Factor& factor) {
  Tensors outputs = perform_all(Op::factor, {as_items(a)}, Attributes::of(factor));
  for (Tensor& output : outputs) output = unflatten(output, 0, batch_axes_of(a));
  return outputs;
}

/// The right sides that share a matrix become further columns.
Tensor solved(const Tensor& a, const Tensor& b, const Tensor& factors, const Solve& solve) {
  const Shape own = broadcast_shapes("solve", batch_axes_of(a), batch_axes_of(factors));
  const Shape batch = broadcast_shapes("solve", own, batch_axes_of(b));
  const auto over = [](const Shape& axes, const Tensor& x) {
    return broadcast_to(x, followed_by(axes, {x.size(-2), x.size(-1)}));
  };
  const std::int64_t rank = std::ssize(batch), missing = rank - std::ssize(own);
  Shape items, columns;
  for (std::int64_t axis = 0; axis < rank; ++axis)
    (axis >= missing && own[axis - missing] == batch[axis] ? items : columns).push_back(axis);
  columns.push_back(rank + 1);
  const Shape order = followed_by(followed_by(items, {rank}), columns);
  const Tensor whole = over(batch, b), arranged = permute(whole, order);
  const Shape sides{own.numel(), b.size(-2), permuted(whole.shape(), columns).numel()};
  const Tensor x = perform(
      Op::solve, {as_items(over(own, a)), reshape(arranged, sides), as_items(over(own, factors))},
      Attributes::of(solve));
  return permute(reshape(x, arranged.shape()), inverse_order(order));
}

LU::LU(const Tensor& a) : matrix_(contiguous(a.to(DType::float64))) {
  const Tensors outputs = factored(detach(matrix_), {Factoring::lu, a.dtype()});
  is_regular = has_flaw(outputs[0], Flaw::no_flaw);
  factors_ = outputs[1];
}

Tensor LU::solve(const Tensor& b, bool transposed) const {
  return solved(matrix_, b.to(DType::float64), factors_, {true, transposed}).to(b.dtype());
}

}  // namespace glia::ir
