// Exports with dynamic axes. The table of operations has each primitive at fixed sizes.
#include <glia/fft.hpp>
#include <glia/glia.hpp>
#include <glia/linalg.hpp>
#include <glia/memory.hpp>
#include <glia/models.hpp>

#include "support/expect.hpp"
#include "support/exports.hpp"
#include "support/scratch.hpp"

#include <cmath>

namespace glia::test {
namespace {

using Function = std::function<TensorMap(const TensorMap&)>;

class OnnxExport : public ::testing::Test {
 protected:
  /// Exports a function of "x" at the first shape, and checks it at all of them.
  void check(const std::function<Tensor(const Tensor&)>& of_x, const std::vector<std::string>& axes,
             const std::vector<Shape>& shapes) {
    const Function function = [&](const TensorMap& in) { return TensorMap{{"y", of_x(in["x"])}}; };
    const std::string file = scratch.path(std::to_string(count_++) + ".onnx");
    export_onnx(function, {{"x", placeholder({shapes[0]})}}, file, {{{"x", axes}}});
    for (const Shape& shape : shapes) {
      const TensorMap inputs{{"x", randn(shape)}};
      EXPECT_TRUE(reproduces(file, inputs, function(inputs)))
          << "file " << count_ - 1 << " at " << shape;
    }
  }

  ::testing::AssertionResult refuses(const std::function<Tensor(const Tensor&)>& of_x,
                                     const std::string& part) const {
    const Function function = [&](const TensorMap& in) { return TensorMap{{"y", of_x(in["x"])}}; };
    return fails(
        [&] {
          export_onnx(function, {{"x", zeros({4, 6, 3})}}, path, {{{"x", {"batch", "time"}}}});
        },
        {part});
  }

  /// The bytes of tensors that some work adds at its peak.
  static std::int64_t peak_of(const std::function<void()>& work) {
    memory::reset_peaks();
    const std::int64_t before = memory::report().host.peak_bytes;
    work();
    return memory::report().host.peak_bytes - before;
  }

  Scratch scratch;
  const std::string path = scratch.path("model.onnx");

 private:
  int count_ = 0;
};

TEST_F(OnnxExport, AModuleKeepsItsWeightsNamesAndItsMode) {
  const nn::Sequential model{nn::Linear(3, 20), nn::LayerNorm(20), nn::GELU(), nn::Dropout(0.5),
                             nn::Linear(20, 2)};
  export_onnx(model, {{"x", zeros({1, 3})}}, path, {{{"x", {"batch"}}}});
  EXPECT_TRUE(model.training());
  for (const std::int64_t samples : {0, 1, 37}) {
    const Tensor x = randn({samples, 3});
    EXPECT_TRUE(reproduces(path, {{"x", x}}, {{"output", predict(model, x)}}));
  }
  const nn::Module again = load_model(path);
  EXPECT_EQ(again.parameter_count(), model.parameter_count());
  EXPECT_TRUE(near(again.parameter("4.weight"), model.parameter("4.weight")));
  EXPECT_EQ(to_string(again.config()["graph"]["outputs"].items()[0]["shape"]), R"(["batch", 2])");
}

TEST_F(OnnxExport, ForcesAreTheGradientForAnyAtomsAndPairs) {
  const nn::Module pair_energy = nn::mlp({1, 8, 1}, nn::SiLU());
  const Function response = [&](const TensorMap& in) -> TensorMap {
    const Tensor x = watch(in["positions"]);
    const Tensor r = norm(index_select(x, 0, in["from"]) - index_select(x, 0, in["to"]), 1, true);
    const Tensor energy = mean(square(segment_sum(pair_energy(r), in["to"], x.size(0))));
    return {{"energy", energy}, {"forces", -grad(energy, x)}};
  };
  const auto cell = [](std::int64_t atoms, std::int64_t pairs) {
    return TensorMap{{"positions", randn({atoms, 3})},
                     {"from", randint(0, atoms, {pairs})},
                     {"to", randint(0, atoms, {pairs})}};
  };
  export_onnx(response, cell(5, 9), path,
              {{{"positions", {"atoms"}}, {"from", {"pairs"}}, {"to", {"pairs"}}}});
  for (const TensorMap& inputs : {cell(40, 3), cell(3, 50), cell(7, 7), cell(2, 1), cell(1, 0)}) {
    EXPECT_TRUE(reproduces(path, inputs, response(inputs)));
  }
}

TEST_F(OnnxExport, AUNetAndItsGradientTakeOtherGrids) {
  const nn::Sequential down{nn::Conv2d(2, 8, 3, {.padding = 1, .padding_mode = PadMode::circular}),
                            nn::GroupNorm(2, 8), nn::ReLU()};
  const nn::Conv2d middle(8, 8, 3, {.padding = 1}), head(24, 1, 1);
  const nn::ConvTranspose2d up(8, 8, 2, {.stride = 2});
  const auto unet = [&](const Tensor& x) {
    const Tensor fine = down(x), coarse = tanh(middle(max_pool(fine, 2)) + avg_pool(fine, 2));
    const Tensor raised =
        interpolate(coarse, {x.size(2), x.size(3)}, {.mode = Interpolation::linear});
    return head(concat({fine, up(coarse), raised}, 1));
  };
  const auto slope = [&](const Tensor& given) {
    const Tensor x = watch(given);
    return grad(mean(square(unet(x))), x) + sum(grad(sum(unet(x)), middle.weight)) / x.numel();
  };
  const std::vector<Shape> grids{{2, 2, 8, 12}, {1, 2, 30, 4}, {3, 2, 2, 2}};
  check(unet, {"batch", "", "y", "x"}, grids);
  check(slope, {"batch", "", "y", "x"}, grids);
}

TEST_F(OnnxExport, FourierTransformsTakeOtherLengths) {
  const auto filter = [](const Tensor& x) {
    const ComplexTensor spectrum = fft::rfft2(x, {.norm = fft::Norm::ortho});
    return fft::irfft2(spectrum * fft::rfftfreq(x.size(2)), {.lengths = {x.size(1), x.size(2)}});
  };
  check(filter, {"batch", "y", "x"}, {{2, 8, 12}, {1, 5, 131}, {3, 6, 2}, {1, 2, 30030}});
}

TEST_F(OnnxExport, AnFnoAndAUNetTakeOtherGrids) {
  const std::vector<Shape> grids{{2, 2, 8, 12}, {1, 2, 21, 9}, {3, 2, 5, 7}};
  check(nn::FNO(2, 1, {4, 4}, {.width = 2, .depth = 1}), {"batch", "", "y", "x"}, grids);
  check(nn::UNet(2, 1, {.width = 2, .depth = 1}), {"batch", "", "y", "x"}, grids);
}

TEST_F(OnnxExport, APaddedFnoTakesEachSmallGrid) {
  std::vector<Shape> grids{{1, 1, 32, 32}, {1, 1, 90, 50}};
  for (std::int64_t size = 1; size < 14; ++size) grids.push_back({1, 1, 14 - size, size});
  check(nn::FNO(1, 1, {16, 16}, {.width = 2, .depth = 1, .padding = 0.125}), {"", "", "y", "x"},
        grids);
  grids[0] = {1, 1, 16, 17};
  check(nn::FNO(1, 1, {5, 7}, {.width = 2, .depth = 1, .padding = 0.35}), {"", "", "y", "x"},
        grids);
  check(nn::FNO(1, 1, {4, 4, 4}, {.width = 2, .depth = 1, .padding = 0.1}), {"", "", "z", "y", "x"},
        {{1, 1, 6, 6, 6}, {1, 1, 2, 3, 4}, {1, 1, 5, 1, 9}});
}

TEST_F(OnnxExport, AFormulaMustFitEachShortAxis) {
  EXPECT_TRUE(
      refuses([](const Tensor& x) { return x * (x.size(1) == 11 ? 2 : 3); }, "no simple formula"));
  EXPECT_TRUE(refuses([](const Tensor& x) { return x.size(1) == 11 ? sin(x) : cos(x); },
                      "something else for the size 11"));
}

TEST_F(OnnxExport, StridesAndSamePaddingFollowEachRemainder) {
  const Tensor w = randn({2, 2, 4});
  std::vector<Shape> lines;
  for (const std::int64_t size : {40, 13, 14, 15, 16, 17, 18}) lines.push_back({2, 2, size});
  for (const ConvOptions& options : {ConvOptions{.stride = 3, .padding = 2, .dilation = 2},
                                     {.stride = 2, .same = true},
                                     {.stride = 3, .same = true},
                                     {.same = true}}) {
    check([&](const Tensor& x) { return conv(x, w, {}, options); }, {"", "", "points"}, lines);
  }
  check(
      [&](const Tensor& x) { return conv_transpose(x, w, {}, {.stride = 3, .output_padding = 1}); },
      {"", "", "points"}, lines);
  check(
      [](const Tensor& x) {
        return avg_pool(x, 3, {.stride = 2, .padding = 1, .count_include_pad = false});
      },
      {"", "", "points"}, lines);
}

TEST_F(OnnxExport, SortingTotalsAndDiagonalsTakeAnyLength) {
  const auto of_lines = [](const Tensor& given) {
    const Tensor x = watch(given), y = cumsum(sort(x, 1), 1) * roll(x, 5, 1);
    const Tensor pairs = tril(einsum("bi,bj->bij", {x, y}), 1);
    const Tensor peaks = segment_max(x, mod(arange(x.size(0)), 2), 3);
    return concat({grad(sum(square(y)), x) * prod(x, 1, true), diagonal(pairs), peaks,
                   tile(topk(x, 1, 0).values, {2, 1}), argsort(sqrt(x), 1, true).to(x.dtype())});
  };
  check(of_lines, {"batch", "points"}, {{3, 8}, {5, 40}, {2, 3}, {1, 1}});
  for (const std::int64_t offset : {-1, 0, 3}) {
    const auto line = [offset](const Tensor& x) { return diagonal(x, offset); };
    check(line, {"n", "n"}, {{7, 7}, {1, 1}, {2, 2}, {30, 30}});
    check(line, {"rows", "columns"}, {{7, 7}, {2, 9}, {9, 2}, {1, 5}});
  }
  check(
      [](const Tensor& x) { return slice(x, 0, 1, INT64_MAX) * arange(x.size(0) - 1, x.dtype()); },
      {"n"}, {{7}, {2}, {1}});
  EXPECT_TRUE(refuses([](const Tensor& x) { return cumprod(x, 1); }, "'time' cannot be dynamic"));
}

TEST_F(OnnxExport, TheExtremesOfSegmentsKeepNaN) {
  const auto extremes = [](const Tensor& x) {
    const Tensor segments = tensor<std::int64_t>({0, 0, 1, 1, 2, 2});
    const Tensor values = x + tensor<float>({NAN, 0, 0, NAN, INFINITY, -INFINITY});
    return concat({segment_max(values, segments, 4), segment_min(values, segments, 4)});
  };
  check(extremes, {""}, {{6}});
}

TEST_F(OnnxExport, AFloat64DeterminantHasAtMostThreeRows) {
  const auto det = [](const Tensor& x) { return linalg::det(x.to(DType::float64)); };
  for (const std::int64_t n : {1, 2, 3}) check(det, {"batch"}, {{2, n, n}, {5, n, n}});
  check([&](const Tensor& x) { return det(x / 0); }, {"batch"}, {{2, 1, 1}});
  EXPECT_TRUE(fails([&] { check(det, {"batch"}, {{2, 4, 4}}); }, {"no `Det` in float64"}));
  EXPECT_TRUE(fails([&] { check(det, {"", "n", "n"}, {{2, 2, 2}}); }, {"a fixed size"}));
}

TEST_F(OnnxExport, GridsAreSampledAtAnySize) {
  const Tensor theta = randn({1, 2, 3});
  const auto warped = [&](const Tensor& x) {
    const Tensor fine = interpolate(x, {2 * x.size(2), 2 * x.size(3)}, {Interpolation::cubic});
    return grid_sample(fine, affine_grid(broadcast_to(theta, {x.size(0), 2, 3}), x.shape()));
  };
  EXPECT_LT(peak_of([&] {
              check(warped, {"batch", "", "y", "x"}, {{2, 2, 4, 5}, {1, 2, 7, 3}});
            }),
            1 << 30);
  const Tensor grid = 2 * randn({1, 3, 3, 2});
  const auto mirrored = [&](const Tensor& x) {
    return grid_sample(x, grid,
                       {.mode = Interpolation::cubic, .padding_mode = GridPadding::reflection});
  };
  check(mirrored, {"", "", "y", "x"}, {{1, 2, 4, 5}, {1, 2, 7, 3}, {1, 2, 1, 2}});
}

TEST_F(OnnxExport, Float64StaysFloat64) {
  const Tensor w = randn({3, 2, 3}, DType::float64);
  check(
      [&](const Tensor& x) { return gelu(cos(conv(x.to(DType::float64), w, {}, {.padding = 1}))); },
      {"batch", "", "points"}, {{2, 2, 9}, {3, 2, 4}});
}

TEST_F(OnnxExport, Float64FunctionsKeepTheirDigitsAndTheirRange) {
  const Tensor sizes = tensor({0.0, 1e-200, 1e-9, 0.1, 0.49, 0.5, 0.9, 1.0, 1.0 + 1e-9, 2.5, 5.9,
                               7.0, 100.0, 710.0, 1e10, 1e200, HUGE_VAL, std::nan("")});
  const TensorMap inputs{{"x", concat({sizes, -sizes})}};
  const Function function = [](const TensorMap& in) -> TensorMap {
    const Tensor& x = in["x"];
    return {{"cos", cos(x)},     {"tan", tan(x)},     {"asin", asin(x)}, {"acos", acos(x)},
            {"atan", atan(x)},   {"sinh", sinh(x)},   {"cosh", cosh(x)}, {"asinh", asinh(x)},
            {"acosh", acosh(x)}, {"atanh", atanh(x)}, {"erf", erf(x)},   {"erfinv", erfinv(x)}};
  };
  export_onnx(function, inputs, path);
  const TensorMap expected = function(inputs);
  EXPECT_TRUE(reproduces(path, inputs, expected));
  const std::vector<Tensor> results = load_model(path).call({inputs["x"]});
  auto result = results.begin();
  for (const auto& [name, y] : expected) {
    const Tensor scale = where(logical_and(isfinite(y), y != 0), abs(y), 1);
    EXPECT_TRUE(near(*result++ / scale, y / scale, 1e-14)) << name;
  }
}

TEST_F(OnnxExport, AGraphBlockTakesAnyNodesAndEdges) {
  const nn::GraphBlock block(nn::Linear(10, 2), nn::Linear(6, 4));
  const auto graph = [](std::int64_t nodes, std::int64_t edges) {
    return TensorMap{{"nodes", randn({nodes, 4})},
                     {"senders", randint(0, nodes, {edges})},
                     {"receivers", randint(0, nodes, {edges})},
                     {"edges", randn({edges, 2})}};
  };
  const Function function = [&](const TensorMap& in) {
    return TensorMap{{"y", block.update(nn::Graph::from_batch(in)).nodes}};
  };
  export_onnx(function, graph(100, 1000), path,
              {{{"nodes", {"n"}}, {"senders", {"e"}}, {"receivers", {"e"}}, {"edges", {"e"}}}});
  for (const TensorMap& inputs : {graph(7, 20), graph(30, 4)})
    EXPECT_TRUE(reproduces(path, inputs, function(inputs)));
  for (const std::int64_t stray : {-1, 7}) {
    const TensorMap inputs = graph(7, 1);
    EXPECT_TRUE(fails(
        [&] {
          load_model(path).call({inputs["nodes"], full({1}, stray, DType::int64),
                                 inputs["receivers"], inputs["edges"]});
        },
        {"index_select: index is out of range [0, ?)"}));
  }
}

TEST_F(OnnxExport, AttentionTakesOtherLengthsUpToItsLimit) {
  const Tensor positions = randn({12, 8});
  const nn::TransformerEncoderLayer layer(8, 2, {.dim_feedforward = 16});
  layer.eval();
  check(
      [&](const Tensor& x) {
        const Tensor y = layer(x + slice(positions, 0, 0, x.size(1)));
        return scaled_dot_product_attention(y, y, y, {.is_causal = true});
      },
      {"batch", "time"}, {{2, 6, 8}, {3, 12, 8}, {1, 1, 8}});
}

TEST_F(OnnxExport, NumbersAndTensorsMadeFromSizesFollowThem) {
  const std::vector<Shape> shapes{{6, 7}, {9, 4}, {3, 31}, {20, 20}};
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return variance(x) + mean(x, 0) / std::sqrt(x.size(1)); },
      [](const Tensor& x) { return x * linspace(-1, 2, x.size(1)) * (0.3 / (x.size(0) - 1)); },
      [](const Tensor& x) {
        return slice(x, 1, 1, INT64_MAX, 3) * sum(slice(flip(x, 0), 0, 0, x.size(0) / 2));
      },
      [](const Tensor& x) {
        return concat({flatten(x), x[0], select(x, 1, -1)});
      },
      [](const Tensor& x) { return gather(x, 1, argmax(x, 1, true)) + matmul(eye(x.size(0)), x); },
      [](const Tensor& x) {
        return pad(pad(x, 0, 1, 2, PadMode::reflect), 1, 3, 0, PadMode::constant, 2);
      }};
  for (const auto& function : functions) check(function, {"rows", "columns"}, shapes);
}

TEST_F(OnnxExport, SlicesAreCutShortFarFromTheExample) {
  for (const auto& [start, stop] : {std::pair(0, 256), {0, 8}, {-8, 1 << 30}, {5, 1 << 30}}) {
    check(
        [start = start, stop = stop](const Tensor& x) {
          return sum(reshape(slice(x, 0, start, stop), {-1, 1}) * x, 0);
        },
        {"n"}, {{20}, {3}, {7}, {300}});
  }
  EXPECT_TRUE(refuses([](const Tensor& x) { return pad(x, 1, 0, (256 - x.size(1) % 256) % 256); },
                      "no simple formula"));
}

TEST_F(OnnxExport, LimitsCountAtAnyDistance) {
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return sum(slice(abs(x), 0, 0, 5000)); },
      [](const Tensor& x) { return mean(slice(abs(x), 0, -7000, -2, 5)); },
      [](const Tensor& x) { return x / std::min<std::int64_t>(x.size(0), 6000); },
      [](const Tensor& x) {
        return mean(slice(arange(x.size(0), DType::float32), 0, 0, 5000)) + x;
      },
      [](const Tensor& given) {
        const Tensor x = watch(given);
        return grad(sum(square(slice(x, 0, -5000, INT64_MAX))), x);
      }};
  for (const auto& function : functions) check(function, {"n"}, {{20}, {3}, {8000}});
  EXPECT_TRUE(refuses([](const Tensor& x) { return x.size(0) > 1'000'000 ? sin(x) : cos(x); },
                      "'batch' cannot be dynamic"));
  EXPECT_TRUE(
      refuses([](const Tensor& x) { return slice(matmul(eye(x.size(1)), x), 1, 0, 999'999); },
              "INT64_MAX"));
}

TEST_F(OnnxExport, LargeCountsAreFittedDespiteTheirRounding) {
  check([](const Tensor& x) { return variance(x) + x; }, {"a", "b", "c"},
        {{31, 33, 35}, {2, 3, 4}});
}

TEST_F(OnnxExport, AFileRefusesShortAxesThatItWouldGetWrong) {
  check([](const Tensor& x) { return x + linspace(1, 2, x.size(0)); }, {"n"}, {{8}, {1}});
  for (const std::int64_t least : {2, 10}) {
    const Function function = [&](const TensorMap& in) {
      return TensorMap{{"y", in["x"].size(0) < least ? sin(in["x"]) : cos(in["x"])}};
    };
    const std::string file = scratch.path(std::to_string(least) + "_or_more.onnx");
    export_onnx(function, {{"x", zeros({20})}}, file, {{{"x", {"n"}}}});
    const TensorMap inputs{{"x", randn({least})}};
    EXPECT_TRUE(reproduces(file, inputs, function(inputs)));
    EXPECT_TRUE(fails([&] { load_model(file)(zeros({least - 1})); },
                      {"the axis n needs at least " + std::to_string(least)}));
    if (least > 2) continue;
    EXPECT_TRUE(fails(
        [&] {
          export_onnx(function, {{"x", zeros({1})}}, path, {{{"x", {"n"}}}});
        },
        {"something else for the size 1"}));
  }
}

TEST_F(OnnxExport, AFlippedBitIsNoticed) {
  const nn::Linear model(20, 20);
  export_onnx(model, path);
  std::string bytes = contents(path);
  bytes[bytes.size() * 2 / 3] ^= 1;
  EXPECT_TRUE(fails([&] { load_model(scratch.write("flipped.onnx", bytes)); },
                    {"flipped.onnx", "damaged"}));
}

TEST_F(OnnxExport, SaysWhatCannotBeExportedAndWritesNothing) {
  const nn::LSTM lstm(3, 2);
  EXPECT_TRUE(
      refuses([](const Tensor& x) { return stack(unbind(x, 1)); }, "'time' cannot be dynamic"));
  EXPECT_TRUE(refuses([](const Tensor& x) { return x.size(0) % 2 == 0 ? sin(x) : cos(x); },
                      "'batch' cannot be dynamic"));
  EXPECT_TRUE(refuses(
      [](const Tensor& x) {
        return x + ones({6, 3});
      },
      "'time' cannot be dynamic: at other sizes"));
  EXPECT_TRUE(
      refuses([](const Tensor& x) { return x * std::log(x.size(1)); }, "no simple formula"));
  EXPECT_TRUE(refuses(
      [](const Tensor& x) {
        return x + tensor(std::vector<float>(x.size(1), 1), {x.size(1), 1});
      },
      "fills a tensor"));
  EXPECT_TRUE(refuses([](const Tensor& x) { return dropout(x); }, "evaluation mode"));
  EXPECT_TRUE(fails(
      [&] {
        export_onnx(lstm, {{"x", zeros({4, 6, 3})}}, path, {{{"y", {"batch"}}}});
      },
      {"'y'"}));
  EXPECT_TRUE(fails(
      [&] {
        export_onnx(lstm, {{"output", zeros({4, 6, 3})}}, path);
      },
      {"name of its own"}));
  EXPECT_TRUE(scratch.list().empty());
}

TEST_F(OnnxExport, LoopsTakeAnyLength) {
  const std::vector<Shape> shapes{{4, 6, 3}, {1, 1, 3}, {2, 700, 3}};
  const nn::LSTM lstm(3, 2, {.num_layers = 2, .bidirectional = true});
  check([&](const Tensor& x) { return lstm(x); }, {"batch", "time"}, shapes);
  const nn::GRU gru(3, 2);
  const auto slopes = [&](const Tensor& given) {
    const Tensor x = watch(given);
    return grad(sum(gru(x)), x);
  };
  check(slopes, {"batch", "time"}, shapes);
  const auto flow = [](const Tensor& x) {
    return odeint([](const Tensor& t, const Tensor& y) { return sin(y) - t; }, x,
                  tensor({0.0, 0.4, 1.0}))[2];
  };
  check(flow, {"batch"}, {{4, 3}, {1, 3}, {9, 3}});
  const auto sensitivity = [&](const Tensor& given) {
    const Tensor x = watch(given);
    return grad(sum(flow(x.to(DType::float64))), x);
  };
  check(sensitivity, {"batch"}, {{4, 3}, {7, 3}});
  const auto backwards = [](const Tensor& x) {
    const auto step = [](const Tensor& s, const Tensor& row) {
      return std::pair(tanh(s + row), s);
    };
    return scan(step, zeros({x.size(1)}), x, {.reverse = true}).second;
  };
  check(backwards, {"time", "width"}, {{4, 2}, {0, 2}, {0, 5}});
}

TEST_F(OnnxExport, ConstantsThatNoResultNeedsStaySmallToo) {
  const auto settled = [](const Tensor& x) {
    return fixed_point([&](const Tensor& z) { return x + 0.5 * tanh(z); }, x);
  };
  EXPECT_LT(peak_of([&] { check(settled, {"batch"}, {{4, 2}, {9, 2}}); }), 100 << 20);
}

TEST_F(OnnxExport, ASolverSaysWhyItFailsOrCannotBeExported) {
  const Function blows_up = [](const TensorMap& in) {
    const auto rate = [](const Tensor& /*t*/, const Tensor& y) { return y * y; };
    return TensorMap{{"y", odeint(rate, in["x"], tensor({0.0, 2.0}))}};
  };
  export_onnx(blows_up, {{"x", ones({1, 1})}}, path);
  EXPECT_TRUE(fails(
      [&] {
        load_model(path)(ones({1, 1}));
      },
      {"odeint: the steps have become too short"}));
  const Function root = [](const TensorMap& in) {
    return TensorMap{{"y", find_root([&](const Tensor& x) { return x * x - in["x"]; }, in["x"])}};
  };
  EXPECT_TRUE(fails(
      [&] {
        export_onnx(root, {{"x", ones({4, 2})}}, path, {{{"x", {"batch"}}}});
      },
      {"linear system", "find_root"}));
}

}  // namespace
}  // namespace glia::test
