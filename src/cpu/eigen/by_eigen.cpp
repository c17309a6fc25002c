// Slow to compile, so it includes nothing else of Glia's, and uses one type of matrix throughout.
#include "cpu/eigen/by_eigen.hpp"

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#define EIGEN_NO_DEBUG
// Eigen 5 prefers the options of an SVD as template arguments, which Eigen 3.4 lacks.
#define EIGEN_NO_DEPRECATED_WARNING

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <functional>

namespace glia::cpu {
namespace {

using Eigen::Map;
using Eigen::MatrixXd;
using Index = ByEigen::Index;

MatrixXd read(Index rows, Index columns, const double* from) {
  MatrixXd matrix(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) matrix(i, j) = *from++;
  }
  return matrix;
}

void write(const MatrixXd& matrix, double* to) {
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) *to++ = matrix(i, j);
  }
}

/// The power of two near the greatest entry. Squares of the quotients are safe.
double unit_of(const double* x, Index count) {
  double greatest = DBL_MIN;
  for (Index i = 0; i < count; ++i) greatest = std::max(greatest, std::abs(x[i]));
  return std::ldexp(1.0, std::ilogb(greatest));
}

/// The sign of a column's greatest entry. Rounding must not decide among entries that tie.
double leading_sign(const MatrixXd& vectors, Index column) {
  const double* const first = &vectors(0, column);
  const double least = 0.999 * vectors.col(column).cwiseAbs().maxCoeff();
  const auto leads = [&](double entry) { return std::abs(entry) >= least; };
  return *std::find_if(first, first + vectors.rows() - 1, leads) < 0 ? -1 : 1;
}

/// Tries the decomposition on one irregular vector, which costs next to nothing.
bool reproduces(const Eigen::BDCSVD<MatrixXd>& svd, const MatrixXd& a) {
  if (svd.info() != Eigen::Success) return false;
  const MatrixXd &u = svd.matrixU(), &v = svd.matrixV();
  const Eigen::VectorXd& values = svd.singularValues();
  Eigen::VectorXd x(a.cols()), scaled = Eigen::VectorXd::Zero(u.cols()), plain = scaled;
  for (Index i = 0; i < x.size(); ++i) {
    plain(i) = x(i) = std::sin(static_cast<double>(1 + i * i));
    scaled(i) = values(i) * x(i);
  }
  const auto times = [](const MatrixXd& matrix, const Eigen::VectorXd& y) -> Eigen::VectorXd {
    return matrix * y;
  };
  const auto transposed_times = [](const MatrixXd& matrix,
                                   const Eigen::VectorXd& y) -> Eigen::VectorXd {
    return matrix.transpose() * y;
  };
  const double bound = 8 * static_cast<double>(a.rows()) * DBL_EPSILON * x.norm();
  return std::is_sorted(values.begin(), values.end(), std::greater()) &&
         (times(a, times(v, x)) - times(u, scaled)).norm() <= bound * values(0) &&
         (transposed_times(v, times(v, x)) - x).norm() <= bound &&
         (transposed_times(u, times(u, plain)) - plain).norm() <= bound;
}

}  // namespace

double ByEigen::eliminate(Index n, double* a, double* order) {
  const Eigen::PartialPivLU<MatrixXd> lu(read(n, n, a));
  write(lu.matrixLU(), a);
  for (Index i = 0; i < n; ++i) order[lu.permutationP().indices()(i)] = static_cast<double>(i);
  return static_cast<double>(lu.permutationP().determinant());
}

bool ByEigen::cholesky(Index n, const double* a, double* lower) {
  const Eigen::LLT<MatrixXd> llt(read(n, n, a));
  write(llt.matrixLLT(), lower);
  for (Index i = 0; i < n; ++i) std::fill(lower + i * n + i + 1, lower + (i + 1) * n, 0);
  return llt.info() == Eigen::Success;
}

template <bool is_upper, bool has_unit_diagonal>
void ByEigen::substitute(Index n, const double* a, bool transposed, double* x, Index count) {
  constexpr int diagonal = has_unit_diagonal ? Eigen::UnitDiag : 0;
  constexpr int own = is_upper ? Eigen::Upper : Eigen::Lower;
  constexpr int other = is_upper ? Eigen::Lower : Eigen::Upper;
  const Map<const MatrixXd> by_columns(a, n, n);
  Map<MatrixXd> vectors(x, n, count);
  if (transposed) return by_columns.triangularView<other | diagonal>().solveInPlace(vectors);
  by_columns.transpose().triangularView<own | diagonal>().solveInPlace(vectors);
}

template void ByEigen::substitute<false, false>(Index, const double*, bool, double*, Index);
template void ByEigen::substitute<false, true>(Index, const double*, bool, double*, Index);
template void ByEigen::substitute<true, false>(Index, const double*, bool, double*, Index);

void ByEigen::qr(Index m, Index n, Index width, const double* a, double* q, double* r,
                 double* lengths) {
  MatrixXd scaled = read(m, n, a);
  Eigen::VectorXd units(n);
  for (Index j = 0; j < n; ++j) {
    scaled.col(j) /= units(j) = unit_of(&scaled(0, j), m);
    lengths[j] = scaled.col(j).norm() * units(j);
  }
  const Eigen::HouseholderQR<MatrixXd> qr(scaled);
  MatrixXd basis = MatrixXd::Identity(m, width);
  qr.householderQ().applyThisOnTheLeft(basis);
  for (Index i = 0; i < n; ++i) {
    const double sign = qr.matrixQR()(i, i) < 0 ? -1 : 1;
    basis.col(i) *= sign;
    for (Index j = 0; j < n; ++j) *r++ = j < i ? 0 : sign * qr.matrixQR()(i, j) * units(j);
  }
  write(basis, q);
}

bool ByEigen::eigh(Index n, const double* a, double* values, double* vectors) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(read(n, n, a));
  MatrixXd basis = solver.eigenvectors();
  for (Index j = 0; j < n; ++j) basis.col(j) *= leading_sign(basis, j);
  std::copy_n(solver.eigenvalues().data(), n, values);
  write(basis, vectors);
  return solver.info() == Eigen::Success;
}

bool ByEigen::svd(Index m, Index n, Index width, const double* a, double* u, double* values,
                  double* v) {
  const double unit = unit_of(a, m * n);
  MatrixXd scaled = read(m, n, a);
  scaled /= unit;
  // Divide and conquer has rare faults. Below its switch size, Eigen takes Jacobi's slower method.
  for (const int switch_size : {16, INT_MAX}) {
    Eigen::BDCSVD<MatrixXd> svd;
    svd.setSwitchSize(switch_size);
    svd.compute(scaled,
                (width > n ? Eigen::ComputeFullU : Eigen::ComputeThinU) | Eigen::ComputeThinV);
    if (n < switch_size ? svd.info() != Eigen::Success : !reproduces(svd, scaled)) continue;
    MatrixXd left = svd.matrixU(), right = svd.matrixV();
    for (Index j = 0; j < width; ++j) left.col(j) *= leading_sign(j < n ? right : left, j);
    for (Index j = 0; j < n; ++j) {
      right.col(j) *= leading_sign(right, j);
      values[j] = svd.singularValues()(j) * unit;
    }
    write(left, u);
    write(right, v);
    return true;
  }
  return false;
}

}  // namespace glia::cpu
