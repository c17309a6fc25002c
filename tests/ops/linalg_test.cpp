// What the table of cases and PyTorch's results leave out: refusals, scales, and large matrices.
#include "ops/linalg.hpp"

#include <glia/glia.hpp>
#include <glia/linalg.hpp>
#include <glia/testing.hpp>

#include "support/expect.hpp"
#include "support/gpu.hpp"
#include "support/modes.hpp"

#include <cmath>

namespace glia::test {
namespace {

class Linalg : public InBothModes {
 protected:
  using X = const Tensor&;
  using Function = std::function<Tensor(X)>;
  static constexpr DType f32 = DType::float32, f64 = DType::float64;

  void SetUp() override { manual_seed(1); }

  static Tensor matrix(std::int64_t rows, const std::vector<double>& values) {
    return reshape(tensor(values), {rows, -1});
  }
  static Tensor diagonal_of(const std::vector<double>& values) { return diag(tensor(values)); }
  static Tensor one_to_nine() { return reshape(arange(9, f64) + 1, {3, 3}); }
  static Tensor gram(X a) { return matmul(transpose(a), a); }
  static Tensor rotation(std::int64_t n) { return linalg::qr(randn({n, n}, f64)).q; }
  /// A symmetric matrix with these eigenvalues.
  static Tensor rotated(const std::vector<double>& values) {
    const Tensor q = rotation(std::ssize(values));
    return matmul(q * tensor(values), transpose(q));
  }

  /// The gradient of an irregularly weighted sum.
  static Function slope_of(const Function& function) {
    return [=](X given) {
      const Tensor a = watch(given), y = function(a);
      return grad(sum(y * reshape(cos(arange(y.numel(), y.dtype())), y.shape())), a);
    };
  }

  static ::testing::AssertionResult refuses(const Function& function, X a,
                                            const std::vector<std::string>& parts) {
    return fails([&] { call(function, a); }, parts);
  }

  static inline const std::vector<std::pair<std::string, Function>> regular_only{
      {"solve", [](X a) { return linalg::solve(a, ones({a.size(-1)}, a.dtype())); }},
      {"lstsq", [](X a) { return linalg::lstsq(a, ones({a.size(-1)}, a.dtype())); }},
      {"inv", linalg::inv},
      {"slogdet", [](X a) { return linalg::slogdet(a).logabsdet; }}};

  static inline const std::vector<std::pair<std::string, Function>> others{
      {"solve_triangular", [](X a) { return linalg::solve_triangular(a, ones_like(a), {}); }},
      {"cholesky_solve", [](X a) { return linalg::cholesky_solve(ones_like(a), a); }},
      {"cholesky", [](X a) { return linalg::cholesky(a); }},
      {"qr", [](X a) { return linalg::qr(a).q; }},
      {"eigh", [](X a) { return linalg::eigh(a).eigenvectors; }},
      {"eigvalsh", linalg::eigvalsh},
      {"svd", [](X a) { return linalg::svd(a).u; }},
      {"svdvals", linalg::svdvals}};
};

INSTANTIATE_TEST_SUITE_P(, Linalg, ::testing::Values(Mode::eager, Mode::compiled),
                         [](const auto& mode) { return to_string(mode.param); });

TEST_P(Linalg, NamesTheSingularSample) {
  const Tensor good = eye(3, f64), three = stack({good, one_to_nine(), good * 0});
  for (const auto& [name, function] : regular_only) {
    for (const DType dtype : {f32, f64}) {
      const std::string text = name + ": the matrix in sample 1 is singular to the precision of ";
      EXPECT_TRUE(refuses(function, three.to(dtype), {text, std::string(to_string(dtype))}));
      EXPECT_TRUE(refuses(slope_of(function), three.to(dtype), {text}));
    }
    EXPECT_TRUE(refuses(function, unsqueeze(three, 0), {"in sample [0, 1] is singular"}));
    EXPECT_TRUE(refuses(function, good * 0, {name + ": the matrix is singular"}));
  }
  EXPECT_TRUE(refuses(others[0].second, three, {"sample 2 is singular", "0 on its diagonal"}));
  EXPECT_TRUE(refuses(
      [](X a) {
        return linalg::solve(a, ones({4, 1, 3, 2}, f64));
      },
      three, {"in sample 1 is singular"}));
}

TEST_P(Linalg, RefusesWhatIsNotFinite) {
  for (const double bad : {NAN, INFINITY}) {
    const Tensor a = stack({eye(2, f64), diagonal_of({1, bad})});
    for (const auto* functions : {&regular_only, &others}) {
      for (const auto& [name, function] : *functions)
        EXPECT_TRUE(
            refuses(function, a, {name + ": the matrix in sample 1 holds NaN or infinity"}));
    }
    EXPECT_TRUE(refuses([](X b) { return linalg::solve(eye(2, f64), b); }, a,
                        {"solve: the right side in sample 1 holds NaN"}));
    EXPECT_TRUE(holds(call(linalg::det, a), {1, NAN}));
    const Function unread = [](X upper) {
      return linalg::solve_triangular(upper, ones({2}, f64), {true, true, true});
    };
    EXPECT_TRUE(holds(call(unread, matrix(2, {bad, 3, bad, bad})), {-2, 1}));
  }
}

TEST_P(Linalg, RefusesWrongShapesAndDTypes) {
  const Function by_four = [](X a) { return linalg::solve(a, ones({2, 4, 1})); };
  EXPECT_TRUE(refuses(linalg::inv, ones({3}), {"inv: needs matrices", "[3]"}));
  EXPECT_TRUE(refuses(linalg::det, ones({3, 2}), {"det: needs square matrices", "[3, 2]"}));
  EXPECT_TRUE(refuses(linalg::det, eye(2, DType::int64), {"det", "int64"}));
  EXPECT_TRUE(refuses(by_four, eye(3), {"solve: a right side of [2, 4, 1]", "[3, 3]"}));
  EXPECT_TRUE(refuses(by_four, ones({3, 4, 4}), {"does not fit a matrix of [3, 4, 4]"}));
  EXPECT_TRUE(refuses(by_four, eye(4, f64), {"solve", "float64", "float32"}));
}

TEST_P(Linalg, TellsRandomSingularMatricesFromRegularOnes) {
  const auto count_regular = [](X a) { return sum(ir::LU(a).is_regular); };
  for (const DType dtype : {f32, f64}) {
    for (const std::int64_t n : {2, 3, 5, 16, 40}) {
      const std::int64_t count = 4000 / n / n + 1;
      const Tensor thin = randn({count, n - 1, n}, dtype);
      EXPECT_TRUE(holds(call(count_regular, matmul(randn({count, n, n - 1}, dtype), thin)), {0}));
      EXPECT_TRUE(holds(call(count_regular, randn({count, n, n}, dtype)), {1.0 * count}));
      EXPECT_TRUE(refuses(others[2].second, gram(thin[0]), {"cholesky", "not positive definite"}));
      const Tensor tall = matmul(randn({3 * n, n - 1}, dtype), thin[0]);
      const Function fit = [](X a) { return linalg::lstsq(a, ones({a.size(0)}, a.dtype())); };
      EXPECT_TRUE(refuses(fit, tall, {"lstsq: the matrix does not have full rank"}));
      EXPECT_TRUE(refuses(fit, transpose(tall), {"lstsq: the matrix does not have full rank"}));
    }
  }
}

TEST_P(Linalg, SolvesBadlyScaledMatrices) {
  const Tensor sizes = tensor(std::vector{1e15, 1.0, 1e-15}), flat = ones({3}, f64);
  const Tensor rough = matrix(3, {1, 1, 1, 1, 2, 3, 0, 1, 1});
  const Tensor chain = matrix(3, {1, 1, 0, 0, 1, 1, 0, 0, 1});
  for (const DType dtype : {f32, f64}) {
    for (const Tensor& plain : {eye(3, f64), rough, chain}) {
      for (const auto& [rows, columns] :
           {std::pair(sizes, flat), std::pair(flat, sizes), std::pair(sizes, 1 / sizes)}) {
        const Tensor scales = unsqueeze(rows, 1) * columns;
        const Tensor inverse = call(linalg::inv, (plain * scales).to(dtype)).to(f64);
        EXPECT_TRUE(near(inverse * transpose(scales), linalg::inv(plain), 1e-5));
      }
    }
  }
  const Tensor tall = randn({6, 3}, f64), extremes = pow(sizes, 14);
  const Function fit = [](X a) { return linalg::lstsq(a, ones({6}, f64)); };
  EXPECT_TRUE(near(call(fit, tall * extremes) * extremes, fit(tall), 1e-12));
  EXPECT_TRUE(holds(call(linalg::det, diagonal_of({1e300, 1e300, -1e-300, 1e-300})), {-1}, 1e-14));
  EXPECT_TRUE(
      holds(call(regular_only[3].second, eye(40, f64) * 1e-200), {-8000 * std::log(10)}, 1e-14));
  EXPECT_TRUE(near(call(linalg::svdvals, tall * 1e200) / 1e200, linalg::svdvals(tall), 1e-14));
}

TEST_P(Linalg, SolvesWhereTheGreatestPivotsWouldLoseAllDigits) {
  for (const std::int64_t n : {16, 70}) {
    const Tensor lower = eye(n, f64) - tril(ones({n, n}, f64), -1), x = randn({n}, f64);
    const Tensor wilkinson = update_slice(lower, 1, n - 1, ones({n, 1}, f64));
    const Function solve = [&](X a) { return linalg::solve(a, matmul(a, x)); };
    EXPECT_TRUE(near(call(solve, wilkinson), x, 1e-12));
  }
}

TEST_P(Linalg, CholeskyNeedsASymmetricDefiniteMatrix) {
  const Function& cholesky = others[2].second;
  const Tensor good = eye(2, f64);
  EXPECT_TRUE(refuses(cholesky, stack({good, matrix(2, {1, 2, 2, 1})}),
                      {"cholesky: the matrix in sample 1 is not positive definite"}));
  EXPECT_TRUE(refuses(cholesky, -eye(20), {"cholesky: the matrix is not positive definite"}));
  for (const Function& function : {cholesky, others[4].second}) {
    EXPECT_TRUE(refuses(function, stack({good, matrix(2, {2, 0, 1, 2})}),
                        {"the matrix in sample 1 is not symmetric"}));
  }
  EXPECT_TRUE(
      holds(call(cholesky, matrix(2, {1, 1e-5, -1e-5, 1e-40})) * 1e20, {1e20, 0, 0, 1}, 1e-9));
  for (const auto& [dtype, jitter] : {std::pair(f32, 1e-6), std::pair(f64, 1e-12)}) {
    const Tensor points = linspace(0, 3, 100, dtype);
    const Tensor kernel = exp(-square(points - unsqueeze(points, 1))) + jitter * eye(100, dtype);
    EXPECT_TRUE(near(gram(transpose(call(cholesky, kernel))), kernel, jitter));
  }
}

TEST_P(Linalg, DifferentiatesTheDeterminantOfASmallSingularMatrix) {
  const Function slope = slope_of(linalg::det);
  EXPECT_TRUE(holds(call(linalg::det, one_to_nine()), {0}, 1e-14));
  EXPECT_TRUE(holds(call(slope, one_to_nine()), {-3, 6, -3, 6, -12, 6, -3, 6, -3}));
  for (const std::int64_t n : {1, 2, 3}) EXPECT_TRUE(check::gradients(slope, zeros({n, n}), {2}));
  EXPECT_TRUE(holds(call(linalg::det, ones({4, 4})), {0}));
  EXPECT_TRUE(
      refuses(slope, stack({eye(4), ones({4, 4})}), {"det: the matrix in sample 1", "3 rows"}));
}

TEST_P(Linalg, RefusesTheGradientsOfVectorsThatAreNotUnique) {
  const Tensor repeated = rotated({1, 1, 3}), flat = matmul(randn({4, 3}, f64), rotated({0, 1, 2}));
  for (const DType dtype : {f32, f64}) {
    const Tensor two = stack({rotated({1, 2, 3}), repeated}).to(dtype);
    EXPECT_TRUE(
        refuses(slope_of(others[4].second), two, {"eigh", "sample 1 has a repeated value"}));
    EXPECT_TRUE(refuses(slope_of(others[6].second), two, {"svd", "sample 1 has a repeated value"}));
  }
  EXPECT_TRUE(
      refuses(slope_of(others[3].second), flat, {"qr: the matrix does not have full rank"}));
  EXPECT_TRUE(refuses(slope_of([](X a) { return linalg::svd(a, false).u; }), flat, {"value of 0"}));
  EXPECT_TRUE(refuses(slope_of(others[6].second), randn({4, 2}), {"svd", "complete the basis"}));

  const std::vector<std::pair<Function, Tensor>> differentiable{
      {[](X a) { return sum(exp(linalg::eigvalsh(a))); }, repeated},
      {[](X a) { return sum(linalg::svdvals(a)); }, repeated},
      {[](X a) { return select(linalg::svd(a).u, 1, 0); }, randn({4, 2}, f64)},
      {[](X a) { return linalg::svd(a).vh; }, flat}};
  for (const auto& [function, a] : differentiable) {
    EXPECT_TRUE(check::gradients(function, a));
    EXPECT_TRUE(near(call(slope_of(function), a), slope_of(function)(a), 1e-12));
  }
}

TEST_P(Linalg, ACotangentOfZeroDoesNotHideADegenerateMatrix) {
  const Function logarithm = [](X a) {
    const auto [values, vectors] = linalg::eigh(a);
    return matmul(vectors * log(values), transpose(vectors));
  };
  const Function rebuilt = [](X a) {
    const auto [u, s, vh] = linalg::svd(a, false);
    return matmul(u * s, vh);
  };
  const Function energy = [](X a) { return sum(square(linalg::svdvals(a))); };
  const Function distance = [&](X a) { return sum(square(logarithm(a))); };
  const Tensor flat = matrix(3, {2, 0, 0, 0, 0, 0});
  EXPECT_TRUE(refuses(slope_of(logarithm), eye(2, f64), {"eigh", "repeated value"}));
  EXPECT_TRUE(refuses(slope_of(slope_of(distance)), eye(2, f64), {"eigh", "repeated value"}));
  EXPECT_TRUE(refuses(slope_of(rebuilt), zeros({2, 2}, f64), {"svd: the matrix has a"}));
  EXPECT_TRUE(refuses(slope_of(rebuilt), flat, {"svd", "value of 0"}));
  EXPECT_TRUE(near(call(slope_of(energy), flat), 2 * flat, 1e-14));
  EXPECT_TRUE(refuses(slope_of(slope_of(energy)), flat, {"svd", "value of 0"}));

  const Function residual = [](X a) { return square(linalg::svd(a).u[0][2]); };
  const Function first = [](X a) { return select(linalg::svd(a).u, 1, 0); };
  const auto change_of = [](const Function& function) -> Function {
    return [=](X given) {
      const Tensor a = watch(given);
      return jvp(function(a), a, ones_like(a));
    };
  };
  const Tensor tall = matrix(3, {2, 0, 0, 1, 0, 0});
  EXPECT_TRUE(refuses(slope_of(slope_of(residual)), tall, {"svd", "complete the basis"}));
  EXPECT_TRUE(check::gradients(slope_of(first), randn({4, 2}, f64)));
  EXPECT_TRUE(refuses(change_of(first), tall, {"pass full_matrices = false"}));
  EXPECT_TRUE(holds(call(change_of(energy), eye(2, f64)), {4}, 1e-14));
}

TEST_P(Linalg, DecomposesLargeMatrices) {
  const std::int64_t n = 70;
  const Tensor a = randn({2, n, n}, f64), definite = gram(a) + eye(n, f64);
  const Tensor identity = broadcast_to(eye(n, f64), a.shape()), sides = randn({2, n, 200}, f64);
  const Function solve = [&](X x) { return linalg::solve(x, sides); };
  EXPECT_TRUE(near(matmul(a, call(solve, a)), sides, 1e-10));
  EXPECT_TRUE(near(gram(transpose(call(others[2].second, definite))), definite, 1e-12));
  EXPECT_TRUE(
      near(linalg::cholesky_solve(sides, linalg::cholesky(definite)), solve(definite), 1e-11));
  EXPECT_TRUE(near(call(regular_only[3].second, a), sum(log(linalg::svdvals(a)), 1), 1e-12));
  const Tensor swapped = concat({slice(definite, 1, 1, n), slice(definite, 1, 0, 1)}, 1);
  EXPECT_TRUE(holds(linalg::slogdet(swapped).sign, {-1, -1}));
  const auto [values, vectors] = linalg::eigh(definite);
  EXPECT_TRUE(near(matmul(definite, vectors), vectors * unsqueeze(values, 1), 1e-11));
  EXPECT_TRUE(near(max(vectors, 1), max(abs(vectors), 1), 1e-3));
  const Tensor low_rank = matmul(slice(a, 2, 0, 5), slice(sides, 1, 0, 5));
  for (const Tensor& each : {sides, low_rank, identity, a * 0}) {
    const auto [u, s, vh] = linalg::svd(each, false);
    EXPECT_TRUE(near(matmul(u * unsqueeze(s, 1), vh), each, 1e-11));
    EXPECT_TRUE(near(gram(transpose(vh)), identity, 1e-12));
  }
  const Tensor tall = transpose(sides), square = broadcast_to(eye(200, f64), {2, 200, 200});
  const auto [q, r] = linalg::qr(tall, /*complete=*/true);
  EXPECT_TRUE(near(matmul(q, triu(r)), tall, 1e-12));
  EXPECT_TRUE(near(gram(q), square, 1e-12));
  EXPECT_TRUE(near(gram(linalg::svd(tall).u), square, 1e-12));

  const ContextScope alone({.threads = 1});
  const Tensor serial = call(solve, a);
  const ContextScope together({.threads = 5});
  EXPECT_TRUE(near(call(solve, a), serial));
}

TEST_P(Linalg, TakesEmptyTensorsAndBFloat16) {
  for (const auto* functions : {&regular_only, &others}) {
    for (const auto& [name, function] : *functions) {
      for (const Shape& shape : {Shape{0, 3, 3}, Shape{2, 0, 0}}) {
        EXPECT_EQ(call(function, ones(shape)).size(0), shape[0]) << name;
        EXPECT_EQ(call(slope_of(function), ones(shape)).shape(), shape) << name;
      }
      const Tensor a = matrix(2, {3, 1, 1, 5});
      EXPECT_TRUE(near(call(function, a.to(DType::bfloat16)), function(a).to(DType::bfloat16)));
    }
  }
  EXPECT_TRUE(holds(call(linalg::det, ones({2, 0, 0})), {1, 1}));
  EXPECT_TRUE(near(call(others[6].second, ones({2, 0})), eye(2)));
  EXPECT_TRUE(near(linalg::lstsq(ones({0, 2}), ones({0})), zeros({2})));
}

TEST_P(Linalg, KeepsBadMatricesAndPaddingFromTheOthers) {
  const Tensor good = randn({3, 3}), b = randn({3, 2});
  const Tensors results = call(
      [&](const Tensors& x) {
        const ir::LU lu(x[0]);
        return Tensors{lu.is_regular, lu.solve(b)[1], lu.solve(b, true)[1]};
      },
      {stack({good * NAN, good, good * 0, good / 0})});
  EXPECT_TRUE(holds(results[0], {0, 1, 0, 0}));
  EXPECT_TRUE(near(matmul(good, results[1]), b, 1e-5));
  EXPECT_TRUE(near(matmul(transpose(good), results[2]), b, 1e-5));

  const Tensor ends = zeros({1}, DType::int64);
  const Tensor nodes = flatten(gram(randn({5, 6, 3}, f64)), 1);
  const Tensor padded = nn::Graph{nodes, ends, ends}.padded().nodes;
  std::vector all = regular_only;
  all.insert(all.end(), others.begin(), others.end());
  all.emplace_back("shared", [&](X x) { return linalg::solve(good.to(f64), x); });
  for (const auto& entry : all) {
    const Function total = [&](X x) { return sum(sin(entry.second(reshape(x, {-1, 3, 3})))); };
    EXPECT_TRUE(near(call(total, padded), total(nodes), 1e-12)) << entry.first;
    EXPECT_TRUE(near(slice(call(slope_of(total), padded), 0, 0, 5), slope_of(total)(nodes), 1e-12))
        << entry.first;
  }
  EXPECT_TRUE(refuses(linalg::svdvals, padded, {"svdvals: the padded rows"}));
}

using GpuLinalg = NeedsGpu<>;

TEST_F(GpuLinalg, NamesTheSingularSample) {
  for (const std::int64_t n : {2, 17}) {
    const Tensor a = stack({eye(n), ones({n, n})}).to(gpu);
    EXPECT_TRUE(fails([&] { compile([](const Tensor& x) { return linalg::inv(x); })(a); },
                      {"inv: the matrix in sample 1 is singular"}));
  }
}

}  // namespace
}  // namespace glia::test
