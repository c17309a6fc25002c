#include <glia/linalg.hpp>
#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

Tensors both_of_qr(X a) {
  const auto [q, r] = linalg::qr(a);
  return {q, r};
}

Tensors all_of_svd(X a) {
  const auto [u, s, vh] = linalg::svd(a, false);
  return {u, s, vh};
}

const FunctionTable linear_algebra = {
    {"solve", linalg::solve},
    {"solve.vectors", linalg::solve},
    {"solve.broadcast", linalg::solve},
    {"inv", linalg::inv},
    {"det.2", linalg::det},
    {"det.4", linalg::det},
    {"slogdet",
     [](X a) {
       const auto [sign, logarithm] = linalg::slogdet(a);
       return Tensors{sign, logarithm};
     }},
    {"solve_triangular",
     [](X a, X b) {
       return linalg::solve_triangular(a + 4 * eye(3, a.dtype(), a.device()), b, {.upper = true});
     }},
    {"solve_triangular.right_unit",
     [](X a, X b) {
       return linalg::solve_triangular(a, b, {.left = false, .unitriangular = true});
     }},
    {"cholesky", [](X a) { return linalg::cholesky(a); }},
    {"cholesky_solve",
     [](X a, X b) {
       const Tensor definite = matmul(a, transpose(a)) + eye(3, a.dtype(), a.device());
       return linalg::cholesky_solve(b, linalg::cholesky(definite, true), true);
     }},
    {"eigh",
     [](X a) {
       const auto [values, vectors] = linalg::eigh(a);
       return Tensors{values, vectors};
     }},
    {"qr.tall", both_of_qr},
    {"qr.wide", both_of_qr},
    {"svd.tall", all_of_svd},
    {"svd.wide", all_of_svd},
    {"lstsq.tall", linalg::lstsq},
    {"lstsq.wide", linalg::lstsq},
};

const bool has_linear_algebra = register_table("linalg", linear_algebra, check_function);

}  // namespace
}  // namespace glia::test
