// `vmap`, forward mode and whole matrices of derivatives. The table in ops/ tries each primitive.
#include <glia/autodiff.hpp>
#include <glia/control.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

namespace glia::test {
namespace {

GLIA_IN_BOTH_MODES(Transforms);

TEST_P(Transforms, VmapGivesEachSamplesGradient) {
  const nn::Sequential model{nn::Conv1d(2, 3, 3), nn::Tanh(), nn::Flatten(), nn::Linear(9, 1)};
  const auto of_one = [&](const Tensor& x, const Tensor& y) {
    return grad(mse_loss(model(unsqueeze(x, 0))[0], y), model.parameters());
  };
  const Tensors data{randn({6, 2, 5}), randn({6, 1})};
  const Tensors found = call([&](const Tensors& in) { return vmap(of_one)(in[0], in[1]); }, data);
  for (int sample = 0; sample < 6; ++sample) {
    const Tensors expected = of_one(data[0][sample], data[1][sample]);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(near(found[i][sample], expected[i], 1e-5));
  }
  EXPECT_EQ(vmap(of_one)(zeros({0, 2, 5}), zeros({0, 1}))[0].shape(), Shape({0, 3, 2, 3}));
}

TEST_P(Transforms, EachSampleTakesItsOwnRoundsAndBranches) {
  // Halving goes on until the value is below 1. A further round would take the root of a negative
  // number.
  const auto halved = [](const Tensor& x, std::int64_t most) {
    return while_loop([](const Tensor& y) { return y > 1; },
                      [](const Tensor& y) { return y / 2 + 0 * sqrt(y - 1); }, x, {most});
  };
  const auto f = [&](const Tensors& in) {
    const Tensor x = watch(in[0]);
    const Tensor y = vmap([&](const Tensor& one) { return halved(one, 10); })(x);
    const Tensor z = vmap([](const Tensor& one) {
      return cond(
          one > 1, [&] { return log(one - 1); }, [&] { return 3 * one; });
    })(x);
    return Tensors{y, grad(sum(y), x), grad(sum(z), x)};
  };
  const Tensors found = call(f, {tensor({0.5, 3.0, 33.0})});
  EXPECT_TRUE(holds(found[0], {0.5, 0.75, 33.0 / 64}));
  EXPECT_TRUE(holds(found[1], {1, 0.25, 1.0 / 64}));
  EXPECT_TRUE(holds(found[2], {3, 0.5, 1.0 / 32}));
  EXPECT_TRUE(fails([&] { call(f, {tensor({0.5, 3.0, 1e6})}); }, {"while_loop", "in sample 2"}));
}

TEST_P(Transforms, AnUntakenBranchOfNestedMapsSpoilsNoGradient) {
  const auto forces = [](const Tensor& given) {
    const Tensor x = watch(given);
    const auto row = [&](const Tensor& a) {
      return vmap([&](const Tensor& b) {
        const Tensor d = abs(a - b);
        return cond(
            logical_and(d > 0, d < 2), [&] { return 1 / abs(a - b); },
            [&] { return zeros_like(a); });
      })(x);
    };
    return grad(sum(vmap(row)(x)), x);
  };
  EXPECT_TRUE(holds(call(forces, tensor({0.0, 1.0, 5.0})), {2, -2, 0}));
}

TEST_P(Transforms, VmapNestsAndDrawsForEachSample) {
  const auto outer = [](const Tensor& x) {
    return vmap(
        [&](const Tensor& a) { return vmap([&](const Tensor& b) { return sum(a * b); })(x); })(x);
  };
  const Tensor x = randn({4, 3});
  EXPECT_TRUE(near(call(outer, x), matmul(x, transpose(x)), 1e-6));
  const auto noisy = vmap([](const Tensor& one) { return one + rand({3}); });
  const Tensor first = call(noisy, zeros({2, 3})), second = call(noisy, zeros({2, 3}));
  EXPECT_FALSE(any(first[0] == first[1]).item<bool>());
  EXPECT_FALSE(any(first == second).item<bool>());
  const Tensor nested = call(vmap(noisy), zeros({2, 2, 3}));
  EXPECT_FALSE(any(nested[0][1] == nested[1][0]).item<bool>());
  const Tensor w = watch(ones({3})), none = zeros({0, 3});
  EXPECT_TRUE(holds(grad(sum(vmap([&](const Tensor& a) { return a * w; })(none)), w), {0, 0, 0}));
  const nn::BatchNorm norm(3);
  EXPECT_TRUE(fails(
      [&] {
        vmap([&](const Tensor& one) { return norm(one); })(randn({2, 4, 3}));
      },
      {"vmap", "batch norm"}));
  EXPECT_TRUE(fails(
      [] { vmap([](const Tensor& a, const Tensor& b) { return a + b; })(ones({2}), ones({3})); },
      {"[2] and [3]"}));
}

TEST_P(Transforms, ACustomRuleServesBothModesAndVmap) {
  // The rules say 2 a b and a a, which the functions themselves would not give.
  const TensorFunction value = [](const Tensors& x) { return Tensors{round(x[0] * x[1])}; };
  const TensorFunction forward =
      custom_jvp(value, [](const Tensors& x, const Tensors&, const Tensors& t) {
        return Tensors{2 * x[0] * x[1] * t[0] + x[0] * x[0] * t[1]};
      });
  const TensorFunction reverse =
      custom_vjp(value, [](const Tensors& x, const Tensors&, const Tensors& g) {
        return Tensors{2 * x[0] * x[1] * g[0], x[0] * x[0] * g[0]};
      });
  for (const TensorFunction& f : {forward, reverse}) {
    const auto derivatives = [&](const Tensors& in) {
      const Tensor a = watch(in[0]), b = watch(in[1]);
      const Tensor y = vmap([&](const Tensor& one) { return f({one, b})[0]; })(a);
      const Tensors first = grad(sum(y), {a, b});
      return Tensors{first[0], first[1], jvp(y, b, ones_like(b)), grad(first[1], a)};
    };
    const Tensors found = call(derivatives, {tensor({1.0, 2.0}), scalar(3, DType::float64)});
    EXPECT_TRUE(holds(found[0], {6, 12}));
    EXPECT_TRUE(holds(found[1], {5}));
    EXPECT_TRUE(holds(found[2], {1, 4}));
    EXPECT_TRUE(holds(found[3], {2, 4}));
  }
}

TEST(Transform, AJacobianFollowsARuleThatClipsOrReads) {
  const auto clipped = [](bool reads) {
    return custom_vjp([](const Tensors& x) { return Tensors{x[0] * 1}; },
                      [=](const Tensors& /*x*/, const Tensors& /*y*/, const Tensors& dy) {
                        const bool is_zero = reads && max(abs(dy[0])).item<double>() == 0;
                        return Tensors{is_zero ? dy[0] : minimum(dy[0], 0.5)};
                      });
  };
  const Tensor x = watch(ones({1}));
  EXPECT_TRUE(near(full_jacobian(clipped(true)({x * ones({6})})[0], x), full({6, 1}, 0.5)));
  const auto body = [&](const Tensor& h) { return clipped(false)({h})[0]; };
  EXPECT_TRUE(near(full_jacobian(scan(body, x * ones({6}), 5000), x), full({6, 1}, 0.5)));
}

TEST(Transform, ARuleThatIteratesIsNotTransposed) {
  const TensorFunction f =
      custom_jvp([](const Tensors& x) { return x; },
                 [](const Tensors&, const Tensors&, const Tensors& t) {
                   return Tensors{while_loop([](const Tensor& v) { return any(v > 0.1); },
                                             [](const Tensor& v) { return v / 2; }, t[0])};
                 });
  const Tensor x = watch(ones({2}));
  EXPECT_TRUE(fails([&] { grad(sum(f({x})[0]), x); }, {"serves only its own mode"}));
}

TEST_P(Transforms, WholeMatricesOfDerivativesHaveTheirClosedForms) {
  for (const std::int64_t n : {2, 7}) {
    const Tensor points = randn({3, n}, DType::float64), w = randn({9, n}, DType::float64);
    const auto f = [&](const Tensors& in) {
      const Tensor x = watch(in[0]), y = sin(linear(x, w));
      return Tensors{jacobian(y, x),          hessian(y, x),
                     laplacian(y, x),         full_jacobian(y, x),
                     full_hessian(sum(y), x), grad(sum(laplacian(y, x)), x),
                     hessian(linear(x, w), x)};
    };
    const Tensors found = call(f, {points});
    const Tensor phase = unsqueeze(linear(points, w), -1), slopes = cos(phase) * w;
    const Tensor bends = unsqueeze(-sin(phase) * w, -1) * unsqueeze(w, 1),
                 lengths = sum(w * w, 1, true);
    const Tensor is_own = reshape(eye(3, DType::float64), {3, 1, 3, 1});
    EXPECT_TRUE(near(found[0], slopes, 1e-12));
    EXPECT_TRUE(near(found[1], bends, 1e-12));
    EXPECT_TRUE(near(found[2], squeeze(-sin(phase) * lengths, -1), 1e-12));
    EXPECT_TRUE(near(found[3], unsqueeze(slopes, 2) * is_own, 1e-12));
    EXPECT_TRUE(near(found[4], unsqueeze(sum(bends, 1), 2) * is_own, 1e-12));
    EXPECT_TRUE(near(found[5], -sum(slopes * lengths, 1), 1e-12));
    EXPECT_TRUE(near(found[6], zeros_like(bends)));
  }
}

TEST_P(Transforms, AJacobianByAParameterSeesTheSameDropout) {
  const Parameter w(randn({6}, DType::float64));
  const Tensors found = call(
      [&](const Tensors&) {
        const Tensor y = dropout(w * w, 0.5);
        return Tensors{full_jacobian(y, w), eye(6, DType::float64) * 2 * y / w};
      },
      Tensors());
  EXPECT_TRUE(near(found[0], found[1], 1e-12));
  const auto mixed = [](const Tensor& given) {
    const Tensor x = watch(given);
    return laplacian(square(x - mean(x, 0)), x);
  };
  EXPECT_TRUE(fails([&] { call(mixed, randn({4, 2})); }, {"laplacian", "other samples"}));
}

}  // namespace
}  // namespace glia::test
