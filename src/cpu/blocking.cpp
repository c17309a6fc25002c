#include "cpu/blocking.hpp"

#include "cpu/evaluator.hpp"
#include "cpu/hardware.hpp"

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
  // Packed weights that fit in the cache are still there from their last use.
  constexpr std::int64_t cached_bytes = 256 * 1024;
  const bool is_cached =
      shape.is_prepacked && shape.depth * shape.columns * shape.element_bytes <= cached_bytes;
  const double matrices = is_cached && m >= 12 ? 0 : std::max(m / shape.rows, 1.0);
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
  const std::int64_t deepest = shape.is_prepacked ? 1 : std::min(threads, shape.depth / 64 + 1);
  for (std::int64_t deep = 1; deep <= deepest; ++deep) {
    for (std::int64_t wide = 1; wide <= std::min(threads / deep, panels); ++wide) {
      const Split split{std::min(threads / deep / wide, shape.all_rows), deep, wide};
      if (const double cost = cycles(shape, split); cost < least)
        std::tie(least, best) = std::pair(cost, split);
    }
  }
  return best;
}

}  // namespace

Split split_for(const ProductShape& shape, int threads) {
  Split split = fastest_split(shape, threads);
  if (split.depth > 1 || split.parts() < threads || threads == 1) return split;
  // Finer parts let a thread help another that was held up. They must not add much packing.
  constexpr double least_cycles = 100'000;
  constexpr std::int64_t least_rows = 256, least_columns = 128;
  auto finer = static_cast<std::int64_t>(std::min<double>(cycles(shape, split) / least_cycles, 8));
  const std::int64_t wider = std::min(finer, shape.columns / split.columns / least_columns);
  if (wider > 1 && !shape.gathers) {
    split.columns *= wider;
    finer /= wider;
  }
  split.rows *=
      std::max<std::int64_t>(std::min(finer, shape.all_rows / split.rows / least_rows), 1);
  return split;
}

std::int64_t depth_of_blocks(std::int64_t depth) { return even_block(depth, 512); }

Blocks::Blocks(const ProductShape& shape, const Split& split) {
  // A strip of the left side stays in the first-level cache, while the packed block of the right
  // side streams from the second. A gathered left side takes eight strips at once, which use whole
  // cache lines if it is transposed, and so is kept shallower.
  constexpr std::int64_t gathered_depth = 256, gathered_rows = 48;
  // Wider blocks of a shallow product would push its strips out of the first-level cache.
  constexpr std::int64_t widest_bytes = 2048;
  constexpr std::int64_t sum_bytes = 512 * 1024;

  const std::int64_t size = shape.element_bytes;
  const std::int64_t panel = shape.panel_columns;
  const std::int64_t own_depth = ceil_divide(shape.depth, split.depth);
  depth = shape.gathers ? even_block(own_depth, gathered_depth) : depth_of_blocks(own_depth);
  columns = ceil_divide(ceil_divide(shape.columns, panel), split.columns) * panel;
  std::int64_t widest = widest_bytes;
  if (depth * columns * size > 64 * 1024) {
    // The block after a prepacked one is fetched meanwhile, and needs room too.
    const std::int64_t room = hardware().cache_bytes * (shape.is_prepacked ? 3 : 4) / 8;
    widest = std::min(room / depth, widest);
  }
  columns = even_block(columns, widest / size, panel);
  const std::int64_t own_rows = std::min(shape.rows, ceil_divide(shape.all_rows, split.rows));
  constexpr std::int64_t unit = Products<float>::strip_rows;
  strip = even_block(own_rows, shape.gathers ? gathered_rows : strip_bytes / size / columns, unit);
  rows = even_block(own_rows, sum_bytes / size / columns, strip);
}

}  // namespace glia::cpu
