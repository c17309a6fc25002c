// What cuBLASLt and cuDNN are told, against the definitions in their manuals.
#include "cuda/arguments.hpp"

#include <gtest/gtest.h>

namespace glia::test {
namespace {

using cuda::ColumnMajor;

/// Where a column-major library finds an element of a factor.
std::int64_t address_in(const ColumnMajor& stored, std::int64_t index, std::int64_t row,
                        std::int64_t column) {
  if (stored.is_transposed) std::swap(row, column);
  EXPECT_TRUE(row < stored.rows && column < stored.columns && stored.leading >= stored.rows);
  return index * stored.batch_stride + row + column * stored.leading;
}

/// By rows and by columns, with and without gaps, and repeated over the batch.
std::vector<Layout> layouts_of(std::int64_t rows, std::int64_t columns) {
  std::vector<Layout> all;
  for (const std::int64_t gap : {0, 3}) {
    for (const std::int64_t batch_stride : {0, 100}) {
      all.push_back(canonical({{2, rows, columns}, {batch_stride, columns + gap, 1}}));
      all.push_back(canonical({{2, rows, columns}, {batch_stride, 1, rows + gap}}));
    }
  }
  return all;
}

void expect_same_terms(const Layout& a, const Layout& b) {
  const std::int64_t rows = a.shape[1], depth = a.shape[2], columns = b.shape[2];
  const cuda::GemmArguments gemm = cuda::gemm_arguments(a, b);
  ASSERT_EQ(gemm.batch, 2);
  for (std::int64_t position = 0; position < 2 * rows * columns; ++position) {
    const std::int64_t n = position / columns / rows, i = position / columns % rows,
                       j = position % columns;
    // The library's element (j, i) sums first(j, k) * second(k, i).
    ASSERT_EQ(address_in(gemm.result, n, j, i), position);
    for (std::int64_t k = 0; k < depth; ++k) {
      ASSERT_EQ(address_in(gemm.first, n, j, k), offset_at(b, (n * depth + k) * columns + j));
      ASSERT_EQ(address_in(gemm.second, n, k, i), offset_at(a, (n * rows + i) * depth + k));
    }
  }
}

TEST(GemmArguments, NameTheTermsOfTheRowMajorProduct) {
  for (const std::int64_t rows : {1, 3}) {
    for (const std::int64_t depth : {1, 4}) {
      for (const std::int64_t columns : {1, 5}) {
        for (const Layout& a : layouts_of(rows, depth)) {
          for (const Layout& b : layouts_of(depth, columns)) expect_same_terms(a, b);
        }
      }
    }
  }
}

TEST(GemmArguments, AreRefusedForStridesThatTheLibraryLacks) {
  for (const Shape& strides : {Shape{60, 30, 8, 2},
                               {24, 12, -4, 1},
                               {24, 12, 0, 1},
                               {24, 12, 2, 1},
                               {12, 24, 4, 1},
                               {-24, -12, 4, 1}}) {
    EXPECT_FALSE(cuda::transposes_of({{2, 2, 3, 4}, strides})) << to_string(strides);
  }
}

TEST(ConvolutionArguments, PutEachTapOnItsPoint) {
  int accepted = 0;
  for (int code = 0; code < 3 * 3 * 4 * 9 * 9; ++code) {
    constexpr std::int64_t dilations[] = {1, 2, 3, 4};
    const ir::Slide slide{7,
                          code % 3 + 1,
                          code / 3 % 3 + 1,
                          dilations[code / 9 % 4],
                          code / 36 % 9 - 5,
                          code / 324 + 1};
    const auto found = cuda::convolution_arguments({{slide}}, 2, 3, 5);
    if (!found) continue;
    ++accepted;
    const int taps = slide.taps, padding = found->padding[1], stride = found->strides[1],
              dilation = found->dilations[1];
    ASSERT_EQ(found->x, (std::vector{2, 3, 1, 7}));
    ASSERT_EQ(found->w, (std::vector{5, 3, 1, taps}));
    ASSERT_EQ(found->y,
              (std::vector{2, 5, 1, 1 + (7 + 2 * padding - ((taps - 1) * dilation + 1)) / stride}));
    ASSERT_EQ(found->y[3], slide.places);
    for (int place = 0; place < slide.places; ++place) {
      for (int tap = 0; tap < taps; ++tap) {
        ASSERT_EQ(place * stride + tap * dilation - padding, slide.point(place, tap));
      }
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_FALSE(cuda::convolution_arguments({{{7, 2, 1, 1, 0, 7}}}, 2, 3, 5)) << "padded at one end";
  EXPECT_FALSE(cuda::convolution_arguments({{{7, 3, 1, 1, 1, 7}}}, 0, 3, 5)) << "empty";
  EXPECT_FALSE(cuda::convolution_arguments({{{7, 3, 1, 1, 1, 7}}}, 1 << 30, 3, 5)) << "too large";
}

}  // namespace
}  // namespace glia::test
