#include "ops/linalg.hpp"

#include <glia/autodiff.hpp>
#include <glia/linalg.hpp>
#include <glia/ops.hpp>

#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ops/indexing.hpp"
#include "ops/padded_rows.hpp"

namespace glia::linalg {
namespace {

using ir::Factoring;
using ir::Flaw;
using ir::Tensors;

/// The outputs of a `factor`.
struct Factors {
  /// `x`, whose last `axes` are not batch axes. Reading it fails if a matrix has a flaw.
  Tensor checked(const Tensor& x, std::int64_t axes) const {
    Tensor condition = passed;
    while (axes-- > 0) condition = unsqueeze(condition, -1);
    return where(condition, x, 0).to(dtype);
  }
  Tensor operator[](std::size_t i) const {
    return checked(outputs[i], outputs[i].rank() - passed.rank());
  }

  Tensors outputs;
  Tensor passed;
  DType dtype;
};

/// One call of a public function. It checks the operands, and widens them to float64.
class Problem {
 public:
  Problem(std::string_view operation, const Tensor& a) : operation_(operation), given_(a) {
    ir::check_floating(operation, a);
    if (a.rank() < 2) fail("{}: needs matrices, not {}", operation, a.shape());
    refuse_padding(a, {a.rank() - 2, a.rank() - 1});
  }

  const Tensor& square() const {
    if (given_.size(-1) != given_.size(-2))
      fail("{}: needs square matrices, not {}", operation_, given_.shape());
    return given_;
  }

  Tensor finite(const Tensor& x, std::string_view name = "matrix") const {
    return ir::requiring_each(
               x, all(isfinite(x), {-2, -1}),
               fmt::format("{}: the {}{{sample}} holds NaN or infinity", operation_, name))
        .to(DType::float64);
  }

  /// The other triangle is not read, so it may hold anything.
  Tensor lower_triangle(bool upper, bool has_unit_diagonal = false) const {
    const Tensor lower = tril(upper ? transpose(square()) : square(), has_unit_diagonal ? -1 : 0);
    if (has_unit_diagonal)
      return finite(lower + eye(lower.size(-1), lower.dtype(), lower.device()));
    const Tensor checked = finite(lower);
    return ir::requiring_each(checked, all(diagonal(checked) != 0, -1),
                              complaint("is singular: it has a 0 on its diagonal"));
  }

  /// `degeneracy` is the complaint about a matrix with that flaw.
  Factors factor(const Tensor& a, Factoring kind, std::string_view degeneracy,
                 bool is_full = false) const {
    const Tensors outputs = ir::factored(a.to(DType::float64), {kind, given_.dtype(), is_full});
    const auto lacks = [&](Flaw flaw, std::string_view text) {
      const Tensor holds = logical_not(ir::has_flaw(outputs[0], flaw));
      return ir::requiring_each(holds, holds, complaint(text));
    };
    Tensor passed = lacks(Flaw::not_finite, "holds NaN or infinity");
    if (kind == Factoring::cholesky || kind == Factoring::eigh)
      passed = logical_and(passed, lacks(Flaw::not_symmetric, "is not symmetric"));
    return {outputs, logical_and(passed, lacks(Flaw::degenerate, degeneracy)), given_.dtype()};
  }

  /// Calls `solve` with the right sides as columns. Those for `x a = b` come as rows.
  template <class Solve>
  Tensor solution(const Tensor& b, Solve solve, bool is_left = true) const {
    const Tensor& a = given_;
    ir::check_same_dtype(operation_, a, b);
    const bool has_vectors = b.rank() == 1 || b.shape() == a.shape().range(0, a.rank() - 1);
    const Tensor sides = has_vectors                ? unsqueeze(b, -1)
                         : is_left || b.rank() == 0 ? b
                                                    : transpose(b);
    bool fits = sides.rank() > 0 && sides.size(-2) == a.size(-2);
    for (std::int64_t axis = -3; axis >= -std::min(a.rank(), sides.rank()); --axis)
      fits &= a.size(axis) == sides.size(axis) || a.size(axis) == 1 || sides.size(axis) == 1;
    if (!fits) {
      fail("{}: a right side of {} does not fit a matrix of {}", operation_, b.shape(), a.shape());
    }
    refuse_padding(sides, {sides.rank() - 2});
    const Tensor x = solve(finite(sides, "right side")).to(a.dtype());
    return has_vectors ? squeeze(x, -1) : is_left ? x : transpose(x);
  }

  std::string to_precision(std::string_view flaw) const {
    return fmt::format("{} to the precision of {}", flaw, compute_dtype(given_.dtype()));
  }

  Tensor solved_by_lu(const Tensor& b) const {
    const Tensor a = square().to(DType::float64);
    const Factors lu = factor(detach(a), Factoring::lu, to_precision("is singular"));
    return lu.checked(ir::solved(a, b, lu.outputs[1], {.is_lu = true}), 2);
  }

 private:
  std::string complaint(std::string_view flaw) const {
    return fmt::format("{}: the matrix{{sample}} {}", operation_, flaw);
  }

  void refuse_padding(const Tensor& x, const Shape& axes) const {
    if (!ir::real_entries(x, axes).defined()) return;
    fail("{}: the padded rows of a graph would enter a matrix of {}. Use the graph without padding",
         operation_, x.shape());
  }

  std::string_view operation_;
  Tensor given_;
};

Tensor substituted(const Tensor& lower, const Tensor& b, bool transposed) {
  return ir::solved(lower, b, lower, {.is_lu = false, .transposed = transposed});
}

Eigenpairs eigenpairs(const Problem& problem) {
  const Factors found = problem.factor(problem.square(), Factoring::eigh, "has not converged");
  return {found[2], found[1]};
}

SVD singular_triplets(std::string_view operation, const Tensor& a, bool is_full) {
  const Problem problem(operation, a);
  const bool is_wide = a.size(-2) < a.size(-1);
  const Factors found =
      problem.factor(is_wide ? transpose(a) : a, Factoring::svd, "has not converged", is_full);
  return {found[is_wide ? 3 : 1], found[2], transpose(found[is_wide ? 1 : 3])};
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  const Problem problem("solve", a);
  return problem.solution(b, [&](const Tensor& sides) { return problem.solved_by_lu(sides); });
}

Tensor lstsq(const Tensor& a, const Tensor& b) {
  const Problem problem("lstsq", a);
  return problem.solution(b, [&](const Tensor& sides) {
    if (a.size(-2) == a.size(-1)) return problem.solved_by_lu(sides);
    const bool is_wide = a.size(-2) < a.size(-1);
    const Factors found = problem.factor(is_wide ? transpose(a) : a, Factoring::qr,
                                         problem.to_precision("does not have full rank"));
    const Tensor &q = found.outputs[1], lower = transpose(found.outputs[2]);
    return found.checked(is_wide ? matmul(q, substituted(lower, sides, false))
                                 : substituted(lower, matmul(transpose(q), sides), true),
                         2);
  });
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  const Problem problem("solve_triangular", a);
  const Tensor lower = problem.lower_triangle(options.upper, options.unitriangular);
  return problem.solution(
      b,
      [&](const Tensor& sides) { return substituted(lower, sides, options.upper == options.left); },
      options.left);
}

Tensor cholesky(const Tensor& a, bool upper) {
  const Problem problem("cholesky", a);
  const Tensor lower = problem.factor(problem.square(), Factoring::cholesky,
                                      problem.to_precision("is not positive definite"))[1];
  return upper ? transpose(lower) : lower;
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  const Problem problem("cholesky_solve", factor);
  const Tensor lower = problem.lower_triangle(upper);
  return problem.solution(b, [&](const Tensor& sides) {
    return substituted(lower, substituted(lower, sides, false), true);
  });
}

Tensor inv(const Tensor& a) {
  const Problem problem("inv", a);
  return problem.solved_by_lu(eye(a.size(-1), DType::float64, a.device()));
}

Tensor det(const Tensor& a) {
  const Tensor wide = Problem("det", a).square().to(DType::float64);
  return ir::factored(wide, {Factoring::det, a.dtype()})[2].to(a.dtype());
}

SignedLog slogdet(const Tensor& a) {
  const Problem problem("slogdet", a);
  const Factors found =
      problem.factor(problem.square(), Factoring::slogdet, problem.to_precision("is singular"));
  return {detach(found[3]), found[2]};
}

QR qr(const Tensor& a, bool complete) {
  const Problem problem("qr", a);
  const std::int64_t m = a.size(-2), n = a.size(-1);
  const Tensor whole = problem.finite(a);
  const Tensors found = ir::factored(slice(whole, -1, 0, m), {Factoring::qr, a.dtype(), complete});
  const Tensor& q = found[1];
  Tensor r = found[2];
  if (m < n) r = concat({r, matmul(transpose(q), slice(whole, -1, m, n))}, -1);
  if (m > n && complete) r = pad(r, -2, 0, m - n);
  return {q.to(a.dtype()), r.to(a.dtype())};
}

Eigenpairs eigh(const Tensor& a) { return eigenpairs({"eigh", a}); }

Tensor eigvalsh(const Tensor& a) { return eigenpairs({"eigvalsh", a}).eigenvalues; }

SVD svd(const Tensor& a, bool full_matrices) { return singular_triplets("svd", a, full_matrices); }

Tensor svdvals(const Tensor& a) { return singular_triplets("svdvals", a, false).s; }

}  // namespace glia::linalg
