// Blocks the matrix product for the caches and the threads, and runs the elementwise work that
// follows it on each strip of the result while that is in the first-level cache.
#include "cpu/evaluator.hpp"
#include "cpu/matrices.hpp"

#include <optional>
#include <tuple>

namespace glia::cpu {
namespace {

/// A strip of the left side stays in the first-level cache, while the packed block of the right
/// side streams from the second, of which it takes about half.
constexpr std::int64_t deepest_block = 384;
constexpr std::int64_t packed_bytes = 192 * 1024;
/// The unfinished sums that a part keeps if the depth takes several blocks.
constexpr std::int64_t sum_bytes = 512 * 1024;
/// The finished sums that are handed to the program together.
constexpr std::int64_t strip_bytes = 8 * 1024;

/// Into how many shares the threads cut each side. Rows run through all matrices of a batch.
struct Split {
  std::int64_t rows = 1;
  std::int64_t depth = 1;
  std::int64_t columns = 1;
};

template <class T>
class Matmul final : public Kernel {
 public:
  explicit Matmul(const KernelSpec& spec)
      : a_(spec.head.inputs[0].layout),
        b_(spec.head.inputs[1].layout),
        rows_(a_.rows),
        depth_(a_.columns),
        columns_(b_.columns),
        all_rows_(spec.program.count / columns_),
        loads_(spec.program.loads.size()),
        products_(products_for<T>()),
        evaluator_(spec.program, columns_) {
    choose_split(spec.threads);
    parts = static_cast<int>(split_.rows * split_.depth * split_.columns);
    const std::int64_t panel = products_.panel_columns;
    block_depth_ = even_block(ceil_divide(depth_, split_.depth), deepest_block);
    block_columns_ = even_block(ceil_divide(ceil_divide(columns_, panel), split_.columns) * panel,
                                std::min(packed_bytes / size / block_depth_, widest_block), panel);
    strip_rows_ = even_block(rows_, strip_bytes / size / block_columns_, products_.strip_rows);

    const ir::Program& program = spec.program;
    if (split_.depth > 1) {
      phases = 2;
      partial_stride_ = round_up(columns_, panel);
      shared_bytes = split_.depth * all_rows_ * partial_stride_ * size;
    } else if (program.code.empty() && program.stores.size() == 1 &&
               is_dense(program.stores[0].access.layout) && columns_ % products_.lanes == 0) {
      plain_result_ = program.stores[0].access;
    } else if (block_depth_ < depth_) {
      block_rows_ = even_block(std::min(rows_, ceil_divide(all_rows_, split_.rows)),
                               sum_bytes / size / block_columns_, strip_rows_);
    }
    packed_offset_ = evaluator_.local_bytes();
    sums_offset_ =
        packed_offset_ + round_up(block_depth_ * block_columns_ * size, memory_alignment);
    local_bytes = sums_offset_ + std::max(block_rows_, strip_rows_) * block_columns_ * size;
  }

  void run(int phase, int part, const Frame& frame) const override {
    const Evaluator::Run epilogue(evaluator_, frame.operands + 2, frame.operands + 2 + loads_,
                                  frame.local);
    if (phase == 1) return add_partials(share(all_rows_, part, parts), frame, epilogue);
    const std::int64_t layer = part / (split_.rows * split_.columns);
    const Range rows = share(all_rows_, part / split_.columns % split_.rows, split_.rows);
    const Range depth = share(depth_, layer, split_.depth);
    const Range columns =
        share(columns_, part % split_.columns, split_.columns, products_.panel_columns);
    Matrix<T> result;
    if (phases == 2) result = partials(frame, layer);
    if (plain_result_) result = {elements<T>(frame, 2 + loads_, *plain_result_), columns_};
    for (std::int64_t row = rows.begin, end = 0; row < rows.end; row = end) {
      end = std::min(rows.end, row - row % rows_ + rows_);
      if (block_rows_ > 0) end = std::min(end, row + block_rows_);
      for (std::int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        const Block block{{row, end}, {column, std::min(column + block_columns_, columns.end)}};
        multiply_block(block, depth, result, frame, epilogue);
      }
    }
  }

 private:
  static constexpr std::int64_t size = sizeof(T);
  /// Wider blocks of a shallow product would push its strips out of the first-level cache.
  static constexpr std::int64_t widest_block = 2048 / size;

  /// Takes the split whose slowest part has the least to do, by a rough count of cycles.
  void choose_split(std::int64_t threads) {
    const auto lanes = static_cast<double>(products_.lanes);
    const std::int64_t panels = ceil_divide(columns_, products_.panel_columns);
    const double epilogue = static_cast<double>(evaluator_.work()) / (all_rows_ * columns_);
    const auto cycles = [&](const Split& split) {
      const auto m = static_cast<double>(ceil_divide(all_rows_, split.rows));
      const auto k = static_cast<double>(ceil_divide(depth_, split.depth));
      const auto n =
          static_cast<double>(ceil_divide(panels, split.columns) * products_.panel_columns);
      const double matrices = std::max(m / rows_, 1.0);
      constexpr double move = 0.25;  // Per element that comes from beyond the core.
      constexpr double meeting = 2000;
      const bool is_shared = split.rows * split.depth * split.columns > 1;
      return m * k * n / (2 * lanes) + (m * k + matrices * k * n) * move +
             m * n * epilogue / lanes / split.depth + (is_shared ? meeting : 0) +
             (split.depth > 1 ? meeting + 2 * m * n * move : 0);
    };
    double least = cycles(split_);
    for (std::int64_t deep = 1; deep <= std::min(threads, depth_ / 64 + 1); ++deep) {
      for (std::int64_t wide = 1; wide <= std::min(threads / deep, panels); ++wide) {
        const Split split{std::min(threads / deep / wide, all_rows_), deep, wide};
        if (const double cost = cycles(split); cost < least)
          std::tie(least, split_) = std::pair(cost, split);
      }
    }
  }

  Matrix<T> partials(const Frame& frame, std::int64_t layer) const {
    return {reinterpret_cast<T*>(frame.shared) + layer * all_rows_ * partial_stride_,
            partial_stride_};
  }

  /// Sums go to `result` if there is one, and otherwise through scratch to the epilogue.
  void multiply_block(const Block& block, Range depth, Matrix<T> result, const Frame& frame,
                      const Evaluator::Run& epilogue) const {
    const std::int64_t index = block.rows.begin / rows_;
    const Matrix<const T> a = a_.at<const T>(frame.operands[0], index);
    const Matrix<const T> b = b_.at<const T>(frame.operands[1], index);
    const Matrix<T> scratch{reinterpret_cast<T*>(frame.local + sums_offset_), block_columns_};
    std::int64_t k = depth.begin;
    do {
      const typename Products<T>::Packed packed{reinterpret_cast<T*>(frame.local + packed_offset_),
                                                std::min(block_depth_, depth.end - k)};
      products_.pack(packed, b.from(k, block.columns.begin), block.columns.size());
      for (std::int64_t row = block.rows.begin; row < block.rows.end; row += strip_rows_) {
        const Range strip{row, std::min(row + strip_rows_, block.rows.end)};
        const Matrix<T> sums = result.data != nullptr
                                   ? result.from(row, block.columns.begin)
                                   : scratch.from(block_rows_ > 0 ? row - block.rows.begin : 0, 0);
        products_.multiply(sums, a.from(row - index * rows_, k), packed, strip.size(), packed.depth,
                           block.columns.size(), k > depth.begin);
        if (result.data == nullptr && k + packed.depth == depth.end) {
          epilogue.evaluate({strip, block.columns}, sums.untyped());
        }
      }
      k += packed.depth;
    } while (k < depth.end);
  }

  void add_partials(Range rows, const Frame& frame, const Evaluator::Run& epilogue) const {
    const std::int64_t height = ceil_divide(strip_bytes / size, partial_stride_);
    for (std::int64_t row = rows.begin; row < rows.end; row += height) {
      const Range strip{row, std::min(row + height, rows.end)};
      const Matrix<T> sums = partials(frame, 0).from(row, 0);
      for (std::int64_t layer = 1; layer < split_.depth; ++layer) {
        const T* const terms = &partials(frame, layer)(row, 0);
#pragma omp simd
        for (std::int64_t i = 0; i < strip.size() * partial_stride_; ++i) sums.data[i] += terms[i];
      }
      epilogue.evaluate({strip, {0, columns_}}, sums.untyped());
    }
  }

  Matrices a_;
  Matrices b_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t all_rows_;
  std::size_t loads_;
  Products<T> products_;
  Evaluator evaluator_;
  Split split_;
  /// The result, if the program only stores it.
  std::optional<Access> plain_result_;
  /// 0 unless unfinished sums are kept in scratch.
  std::int64_t block_rows_ = 0;
  std::int64_t block_depth_ = 0;
  std::int64_t block_columns_ = 0;
  std::int64_t strip_rows_ = 0;
  std::int64_t partial_stride_ = 0;
  std::int64_t packed_offset_ = 0;
  std::int64_t sums_offset_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return with_real_type(spec.program.dtype,
                        [&]<class T>(T) { return std::make_unique<Matmul<T>>(spec); });
}

}  // namespace glia::cpu
