#pragma once

#include "cpu/kernels.hpp"

// How a matrix product is cut up for the threads and the caches.
namespace glia::cpu {

/// All that the cuts depend on.
struct ProductShape {
  /// The rows of all matrices of a batch, and of one.
  std::int64_t all_rows;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t element_bytes;
  std::int64_t lanes;
  std::int64_t panel_columns;
  /// The work of the program that follows, for each element of the result.
  double epilogue = 0;
  /// Whether the left side has to be gathered, which is done again for each block of columns.
  bool gathers = false;
  bool is_prepacked = false;
};

/// Into how many shares the threads cut each side. Rows run through all matrices of a batch.
struct Split {
  std::int64_t rows = 1;
  std::int64_t depth = 1;
  std::int64_t columns = 1;

  int parts() const { return static_cast<int>(rows * depth * columns); }
};

Split split_for(const ProductShape& shape, int threads);

/// The terms that are summed in registers. It decides the rounding, and so ignores the caches.
std::int64_t depth_of_blocks(std::int64_t depth);

/// The pieces in which one part works.
struct Blocks {
  Blocks() = default;
  Blocks(const ProductShape& shape, const Split& split);

  /// The block of the right side that stays in the second-level cache.
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  /// The rows that are multiplied, and handed to the program, at once.
  std::int64_t strip = 0;
  /// The rows whose unfinished sums fit in scratch, should the depth take several blocks.
  std::int64_t rows = 0;
};

}  // namespace glia::cpu
