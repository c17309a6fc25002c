// What the networks on fields do on other grids. layers_test.cpp has what all layers do.
#include <glia/model_file.hpp>
#include <glia/models.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <numbers>

namespace glia::nn {
namespace {

TEST(SpectralConv, GivesOneFunctionOnEveryGridThatResolvesIt) {
  const SpectralConv layer(1, 2, {6, 8});
  const auto at_corner = [&](std::int64_t rows, std::int64_t columns) {
    const auto turn = [](std::int64_t size) {
      return arange(size, DType::float32) * (2 * std::numbers::pi / size);
    };
    const Tensor y = unsqueeze(turn(rows), 1), x = turn(columns);
    const Tensor field = sin(x - y + 1) + cos(y + 2) + sin(x + y) + 0.5;
    return select(flatten(layer(reshape(field, {1, 1, rows, columns})), 2), 2, 0);
  };
  for (const Shape& grid : {Shape{3, 3}, Shape{4, 5}, Shape{7, 4}, Shape{16, 13}})
    EXPECT_TRUE(test::near(at_corner(grid[0], grid[1]), at_corner(6, 8), 1e-5)) << grid;
}

TEST(FieldModels, TakeAnyGridAndAreSavedAndLoaded) {
  const test::Scratch scratch;
  for (const std::int64_t dimensions : {1, 2, 3}) {
    const UNetOptions levels{dimensions, 2, 2, /*norm_groups=*/1, PadMode::circular};
    for (const Module& model : std::vector<Module>{
             FNO(2, 3, Shape::filled(dimensions, 4), {.width = 3, .depth = 1, .padding = 0.1}),
             UNet(2, 3, levels)}) {
      save(model, scratch.path("model.safetensors"));
      const Module loaded = load_model(scratch.path("model.safetensors"));
      for (const Shape& grid : {Shape{2, 2, 1, 1, 1}, Shape{1, 2, 7, 2, 5}, Shape{1, 2, 2, 9, 6}}) {
        Shape shape = grid.range(0, dimensions + 2);
        const Tensor x = randn(shape), y = model(x);
        shape[1] = 3;
        EXPECT_EQ(y.shape(), shape) << model.config();
        EXPECT_TRUE(test::near(loaded(x), y)) << model.config();
      }
    }
  }
}

TEST(FieldModels, RefuseOptionsAndInputsThatDoNotFit) {
  using test::fails;
  EXPECT_TRUE(fails([] { FNO(1, 1, {4, 4, 4, 4}); }, {"'modes'", "1 to 3"}));
  EXPECT_TRUE(fails([] { SpectralConv(1, 1, {4, 0}); }, {"'modes'", "at least 1"}));
  EXPECT_TRUE(fails([] { UNet(1, 1, {.dimensions = 4}); }, {"'dimensions'", "4"}));
  EXPECT_TRUE(fails([] { UNet(1, 1, {.depth = 64}); }, {"'depth'", "64"}));
  EXPECT_TRUE(fails([] { UNet(1, 1, {.norm_groups = 5}); }, {"5 does not divide 32"}));
  EXPECT_TRUE(fails(
      [] {
        make_module({{"type", "unet"}, {"in", 1}, {"out", 1}});
      },
      {"'dimensions' is missing"}));
  const FNO model(2, 1, {4, 4}, {.width = 2, .depth = 1});
  for (const Shape& shape : {Shape{1, 2, 8}, Shape{1, 3, 8, 8}, Shape{1, 2, 0, 8}})
    EXPECT_TRUE(fails([&] { model(zeros(shape)); }, {"fno", "[batch, 2]", to_string(shape)}));
  EXPECT_TRUE(fails([&] { model(zeros({1, 2, 8})); }, {"`modes` has one number for each axis"}));
}

}  // namespace
}  // namespace glia::nn
