// Convolution, pooling, attention, and what draws random numbers.
#include <glia/random.hpp>

#include "ops/cases.hpp"

#include <cmath>
#include <limits>

namespace glia::test {
namespace {

Case conv_case(const Shape& x_shape, const Shape& weight, const ConvOptions& options = {}) {
  return {"conv",
          {{x_shape, -1, 1}, {weight, -1, 1}},
          [=](const Tensors& x) { return conv(x[0], x[1], {}, options); },
          [=](const Arrays& x) { return reference::conv(x[0], x[1], options); }};
}

Case conv_transpose_case(const Shape& x_shape, const Shape& weight,
                         const ConvTransposeOptions& options = {}) {
  return {"conv_transpose",
          {{x_shape, -1, 1}, {weight, -1, 1}},
          [=](const Tensors& x) { return conv_transpose(x[0], x[1], {}, options); },
          [=](const Arrays& x) { return reference::conv_transpose(x[0], x[1], options); }};
}

constexpr std::uint64_t seed = 7;

/// As `manual_seed`, but from a cell, or a trace would make the draws ahead of the call.
void restart_draws() {
  static const Generator unused(seed);
  default_generator().state().assign(unused.state());
}

/// The first draw after seeding. `random_test.cpp` checks the numbers themselves.
Array first_draw(const Shape& shape, DType dtype) {
  Array draws(shape);
  draws.values = Generator(seed).uniform(shape, dtype).to_vector<double>();
  return draws;
}

Array dropout_factors(const Shape& shape, DType dtype, double p) {
  return reference::map({first_draw(shape, dtype)},
                        [=](const Numbers& draw) { return draw[0] < p ? 0 : 1 / (1 - p); });
}

struct AttentionSetting {
  Shape batch;
  std::int64_t queries, keys, width, value_width;
  bool is_causal = false;
  std::optional<Input> mask = {};
  std::optional<double> scale = {};

  Shape matrices(std::int64_t rows, std::int64_t columns) const {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  }

  Array expected(const Arrays& x, std::optional<Array> kept) const {
    constexpr double hidden = -std::numeric_limits<double>::infinity();
    const auto bias = [&](const Shape& i) -> double {
      if (is_causal && i.back() > i[i.size() - 2]) return hidden;
      if (!mask) return 0;
      return !mask->dtype ? x[3][i] : x[3][i] == 0 ? hidden : 0;
    };
    return reference::attention(x[0], x[1], x[2],
                                {scale.value_or(1 / std::sqrt(width)), bias, std::move(kept)});
  }

  /// Dropout draws other numbers in each dtype.
  Case row(double dropout_p = 0, DType dtype = DType::float32) const {
    Case result{
        is_causal ? "causal attention" : "attention",
        {{matrices(queries, width)}, {matrices(keys, width)}, {matrices(keys, value_width)}},
        [=, *this](const Tensors& x) {
          restart_draws();
          return scaled_dot_product_attention(
              x[0], x[1], x[2], {mask ? x[3] : Tensor(), is_causal, dropout_p, scale});
        },
        [=, *this](const Arrays& x) {
          if (dropout_p == 0) return expected(x, {});
          return expected(x, dropout_factors(matrices(queries, keys), dtype, dropout_p));
        }};
    if (mask) result.inputs.push_back(*mask);
    if (dropout_p > 0) result.dtypes = {dtype};
    return result;
  }
};

}  // namespace

Cases spatial_cases() {
  Cases rows{
      conv_case({2, 3, 17}, {5, 3, 4}, {.stride = 2, .padding = 3}),
      conv_case({1, 1, 3, 3}, {1, 1, 3, 3}),
      conv_case({2, 1, 9, 8}, {17, 1, 3, 3}, {.padding = 1}),
      conv_case({2, 17, 5, 6}, {3, 17, 1, 1}),
      conv_case({2, 3, 5, 6}, {4, 3, 1, 1}, {.stride = 2}),
      conv_case({2, 4, 9, 11}, {6, 2, 3, 2},
                {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 3}, .groups = 2}),
      conv_case({2, 5, 6, 7}, {10, 1, 3, 3}, {.padding = 1, .groups = 5}),
      conv_case({1, 2, 7, 8}, {3, 2, 4, 3}, {.stride = {1, 2}, .same = true}),
      conv_case({1, 2, 5, 6}, {3, 2, 3, 3}, {.padding = 2, .padding_mode = PadMode::circular}),
      conv_case({1, 2, 5, 6}, {3, 2, 3, 3}, {.same = true, .padding_mode = PadMode::reflect}),
      conv_case({1, 2, 6}, {3, 2, 3}, {.padding = 2, .padding_mode = PadMode::replicate}),
      conv_case({2, 2, 4, 5, 6}, {3, 2, 2, 3, 2}, {.stride = {1, 2, 1}, .padding = 1}),
      conv_case({0, 2, 5, 5}, {3, 2, 3, 3}),
      conv_case({7, 9, 21, 19}, {10, 9, 3, 3}, {.padding = 1}),
      conv_case({1, 8, 9, 7}, {3, 8, 2, 3}, {.padding = {2, 1}, .dilation = {3, 1}}),
      conv_case({1, 8, 3, 4, 5}, {2, 8, 3, 2, 3}, {.same = true}),
      conv_case({2, 67, 4, 5}, {19, 67, 3, 3}, {.padding = 1}),
      // Winograd's method: with half tiles, lines that take several boxes, and many columns.
      conv_case({2, 17, 7, 9}, {18, 17, 3, 3}, {.padding = 1}),
      conv_case({1, 16, 4, 260}, {16, 16, 3, 3}, {.padding = {0, 2}}),
      conv_case({3, 16, 4, 4}, {131, 16, 3, 3}, {.padding = 1}),
      // Most points lie under no tap.
      conv_case({2, 3, 40, 50}, {4, 3, 2, 3},
                {.stride = {19, 7}, .padding = 9, .dilation = {1, 25}}),
      conv_case({1, 1, 4, 4}, {1, 1, 3, 3}, {.stride = 1 << 29}),
      // Depthwise
      conv_case({2, 139, 5, 6}, {139, 1, 3, 3}, {.padding = 1, .groups = 139}),
      conv_case({3, 9, 23, 21}, {9, 1, 5, 3},
                {.stride = {2, 3}, .padding = {2, 0}, .dilation = {1, 2}, .groups = 9}),
      conv_case({1, 3, 4, 5, 6}, {3, 1, 3, 3, 2}, {.stride = 2, .padding = 1, .groups = 3}),
      conv_transpose_case({2, 5, 4, 5}, {5, 1, 3, 2},
                          {.stride = {2, 3}, .padding = {1, 0}, .output_padding = 1, .groups = 5}),
      conv_transpose_case({2, 3, 9}, {3, 8, 3}, {.padding = 1}),
      // One tap, and as many outputs as inputs, but shifted.
      conv_transpose_case({2, 2, 4}, {2, 8, 1}, {.padding = 1, .output_padding = 2, .dilation = 3}),
      conv_transpose_case({2, 3, 9}, {3, 5, 4}, {.stride = 3, .padding = 1, .output_padding = 2}),
      conv_transpose_case({2, 17, 4, 5}, {17, 3, 2, 2}, {.stride = 2}),
      conv_transpose_case({2, 4, 4, 5}, {4, 3, 3, 2},
                          {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}),
      conv_transpose_case({1, 2, 3, 2, 4}, {2, 3, 2, 3, 2}, {.stride = {2, 1, 3}}),
      conv_transpose_case({7, 5, 15, 13}, {5, 9, 3, 3}, {.stride = 2, .padding = 1}),
  };

  struct Pooling {
    Shape shape;
    Axes kernel;
    PoolOptions options = {};
  };
  const std::vector<Pooling> poolings{
      {{2, 3, 19}, 3},
      {{2, 17, 6, 7}, 2},
      {{1, 3, 7, 8}, {3, 2}, {.stride = {2, 1}, .padding = 1}},
      {{1, 3, 7, 8}, 3, {.stride = 2, .padding = 1, .count_include_pad = false}},
      {{1, 2, 4, 5, 6}, {2, 3, 2}, {.stride = {1, 2, 3}}},
      {{7, 19, 21, 22}, 2}};
  for (const Pooling& p : poolings) {
    const PoolOptions steps{.stride = p.options.stride, .padding = p.options.padding};
    rows.push_back({"max_pool",
                    {{p.shape}},
                    [=](const Tensors& x) { return max_pool(x[0], p.kernel, steps); },
                    [=](const Arrays& x) { return reference::max_pool(x[0], p.kernel, steps); }});
    rows.push_back(
        {"avg_pool",
         {{p.shape}},
         [=](const Tensors& x) { return avg_pool(x[0], p.kernel, p.options); },
         [=](const Arrays& x) { return reference::avg_pool(x[0], p.kernel, p.options); }});
  }
  return rows;
}

Cases attention_cases() {
  using Setting = AttentionSetting;
  Cases rows;
  for (const Setting& setting : {
           Setting{{}, 1, 1, 1, 1},
           Setting{{2, 3}, 5, 7, 4, 3},
           Setting{{2}, 17, 17, 16, 16, true},
           Setting{{2}, 5, 19, 3, 17, true},
           Setting{{2}, 19, 5, 17, 3, true, {}, 0.125},
           Setting{{2, 2}, 9, 2, 4, 4, false, bools({9, 2})},
           Setting{{3, 2}, 9, 9, 4, 4, true, bools({3, 1, 1, 9})},
           Setting{{2, 2}, 6, 18, 4, 4, false, Input{{2, 6, 18}}},
           Setting{{2}, 3, 0, 4, 4},
           Setting{{2}, 0, 3, 4, 4},
           Setting{{}, 3, 530, 8, 8, false, bools({530})},
           Setting{{3}, 2, 70, 32, 16, false, bools({2, 70})},
           Setting{{}, 7, 300, 64, 64},
           Setting{{}, 261, 261, 9, 5, true},
           Setting{{2}, 200, 130, 8, 17},
           Setting{{5}, 67, 65, 33, 32},
       }) {
    rows.push_back(setting.row());
  }
  for (const DType dtype : {DType::float32, DType::float64}) {
    rows.push_back(Setting{{2, 3}, 5, 7, 4, 3}.row(0.25, dtype));
    rows.push_back(Setting{{2}, 67, 259, 4, 4, true}.row(0.5, dtype));
  }
  return rows;
}

Cases random_cases() {
  Cases rows;
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Shape& shape : {Shape{3}, Shape{7, 37}, Shape{301, 259}}) {
      rows.push_back({"dropout",
                      {{shape}},
                      [](const Tensors& x) {
                        restart_draws();
                        return dropout(x[0], 0.25);
                      },
                      [=](const Arrays& x) {
                        return reference::map({x[0], dropout_factors(shape, dtype, 0.25)},
                                              [](const Numbers& v) { return v[0] * v[1]; });
                      },
                      1,
                      {dtype}});
    }
  }
  return rows;
}

}  // namespace glia::test
