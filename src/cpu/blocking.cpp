#include "cpu/blocking.hpp"

#include "cpu/evaluator.hpp"

#include <tuple>

namespace glia::cpu {
namespace {

/// A rough count of the slowest part's cycles.
double cycles(const ProductShape& shape, const Split& split) {
  const auto lanes = static_cast<double>(shape.lanes);
  const std::int64_t panels = ceil_divide(shape.columns, shape.panel_columns);
  const auto m = static_cast<double>(ceil_divide(shape.all_rows, split.rows));
  const auto k = static_cast<double>(ceil_divide(shape.depth, split.depth));
  const auto n =
      static_cast<double>(std::min(ceil_divide(panels, split.columns) * shape.panel_columns,
                                   round_up(shape.columns, shape.lanes)));
  const double matrices = std::max(m / shape.rows, 1.0);
  constexpr double move = 0.25;  // Per element that comes from beyond the core.
  // For a barrier, which threads enter one by one, and the cache lines that then change hands.
  const double meeting = 1800 + 100.0 * split.parts();
  return m * k * n / (2 * lanes) + (m * k + matrices * k * n) * move +
         m * n * shape.epilogue / lanes / split.depth + (split.parts() > 1 ? meeting : 0) +
         (split.depth > 1 ? meeting + 2 * m * n * move : 0);
}

Split fastest_split(const ProductShape& shape, std::int64_t threads) {
  const std::int64_t panels = ceil_divide(shape.columns, shape.panel_columns);
  Split best;
  // So small a right side stays in the cache, and a function of such products needs no team.
  constexpr double least_work = 1 << 15;
  if ((shape.depth + shape.epilogue) * shape.all_rows * shape.columns < least_work) return best;
  double least = cycles(shape, best);
  for (std::int64_t deep = 1; deep <= std::min(threads, shape.depth / 64 + 1); ++deep) {
    for (std::int64_t wide = 1; wide <= std::min(threads / deep, panels); ++wide) {
      const Split split{std::min(threads / deep / wide, shape.all_rows), deep, wide};
      if (const double cost = cycles(shape, split); cost < least)
        std::tie(least, best) = std::pair(cost, split);
    }
  }
  return best;
}

}  // namespace

Blocking::Blocking(const ProductShape& shape, int threads) : split(fastest_split(shape, threads)) {
  // A strip of the left side stays in the first-level cache, while the packed block of the right
  // side streams from the second. A gathered left side takes eight strips at once, and so is kept
  // shallower.
  const std::int64_t deepest = shape.gathers ? 256 : 512;
  constexpr std::int64_t packed_bytes = 384 * 1024, sum_bytes = 512 * 1024;
  // Wider blocks of a shallow product would push its strips out of the first-level cache.
  constexpr std::int64_t widest_bytes = 2048;
  // Eight strips of a transposed left side use whole cache lines.
  constexpr std::int64_t gathered_rows = 48;

  const std::int64_t size = shape.element_bytes;
  const std::int64_t panel = shape.panel_columns;
  depth = even_block(ceil_divide(shape.depth, split.depth), deepest);
  columns = even_block(ceil_divide(ceil_divide(shape.columns, panel), split.columns) * panel,
                       std::min(packed_bytes / depth, widest_bytes) / size, panel);
  const std::int64_t own_rows = std::min(shape.rows, ceil_divide(shape.all_rows, split.rows));
  constexpr std::int64_t unit = Products<float>::strip_rows;
  strip = even_block(own_rows, shape.gathers ? gathered_rows : strip_bytes / size / columns, unit);
  rows = even_block(own_rows, sum_bytes / size / columns, strip);
}

}  // namespace glia::cpu
