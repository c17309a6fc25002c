// Matrix products and convolutions. The elementwise work that follows one runs on each strip of the
// result while that is in the cache.
#include "cpu/blocking.hpp"
#include "cpu/evaluator.hpp"
#include "cpu/links.hpp"
#include "cpu/matrices.hpp"

#include <optional>

namespace glia::cpu {
namespace {

/// One side of a product: matrices in memory, or the patches of an input, made when they are
/// needed.
struct Factor {
  static Factor stored(std::size_t operand, const Layout& layout) {
    return {operand, Matrices(layout)};
  }

  static Factor patches(std::size_t operand, const Layout& x, const ir::Windows& windows) {
    Layout all = dense({x.shape[0] * windows.places(), windows.taps() * x.shape[2]});
    all.offset = x.offset;
    return {operand, Matrices(all), Links(windows, x.shape[2], Links::From::places_in_runs)};
  }

  /// The input that holds it, or its points.
  std::size_t operand;
  Matrices matrices;
  std::optional<Links> links = {};
};

template <class T>
class Matmul final : public Kernel {
 public:
  Matmul(const KernelSpec& spec, Factor a, Factor b, Precision precision)
      : a_(std::move(a)),
        b_(std::move(b)),
        rows_(a_.matrices.rows),
        depth_(a_.matrices.columns),
        columns_(b_.matrices.columns),
        all_rows_(spec.program.count / columns_),
        first_store_(first_load + spec.program.loads.size()),
        products_(products_for<T>(precision)),
        evaluator_(spec.program, columns_),
        gathers_(is_worth_gathering()),
        blocks_({all_rows_, rows_, depth_, columns_, size, products_.lanes, products_.panel_columns,
                 static_cast<double>(evaluator_.work()) / spec.program.count, gathers_},
                spec.threads),
        method_(choose_method()) {
    parts = blocks_.split.parts();
    const ir::Program& program = spec.program;
    if (method_ == Method::dots) blocks_.depth = depth_;
    if (blocks_.split.depth > 1) {
      phases = 2;
      partial_stride_ = round_up(columns_, products_.panel_columns);
      shared_bytes = blocks_.split.depth * all_rows_ * partial_stride_ * size;
    } else if (program.code.empty() && program.stores.size() == 1 &&
               is_dense(program.stores[0].access.layout) && columns_ % products_.lanes == 0) {
      plain_result_ = program.stores[0].access;
    } else {
      keeps_sums_ = blocks_.depth < depth_;
      find_upcoming(program);
    }

    local_bytes = evaluator_.local_bytes();
    if (method_ == Method::packed) packed_ = reserve(blocks_.depth * blocks_.columns);
    sums_ = reserve((keeps_sums_ ? blocks_.rows : blocks_.strip) * blocks_.columns);
    if (gathers_ || products_.narrow != nullptr) gathered_ = reserve(blocks_.strip * blocks_.depth);
    if (a_.links) unfolded_ = reserve(blocks_.strip * blocks_.depth);
    if (b_.links) unfolded_ = reserve(unfolded_band * blocks_.columns);
  }

  void run(int phase, int part, const Frame& frame) const override {
    const Evaluator::Run epilogue(evaluator_, frame.operands + first_load,
                                  frame.operands + first_store_, frame.local);
    if (phase == 1) return add_partials(share(all_rows_, part, parts), frame, epilogue);
    const Split& split = blocks_.split;
    const std::int64_t layer = part / (split.rows * split.columns);
    const Range rows = share(all_rows_, part / split.columns % split.rows, split.rows);
    const Range depth = share(depth_, layer, split.depth);
    const Range columns =
        share(columns_, part % split.columns, split.columns, products_.panel_columns);
    Matrix<T> result;
    if (phases == 2) result = partials(frame, layer);
    if (plain_result_) result = {elements<T>(frame, first_store_, *plain_result_), columns_};
    for (std::int64_t row = rows.begin, end = 0; row < rows.end; row = end) {
      end = std::min(rows.end, row - row % rows_ + rows_);
      if (keeps_sums_) end = std::min(end, row + blocks_.rows);
      for (std::int64_t column = columns.begin; column < columns.end; column += blocks_.columns) {
        const Block block{{row, end}, {column, std::min(column + blocks_.columns, columns.end)}};
        multiply_block(block, depth, result, frame, epilogue);
      }
    }
  }

 private:
  /// How the right side is read.
  enum class Method : std::uint8_t { packed, in_place, dots };

  static constexpr std::int64_t size = sizeof(T);
  static constexpr std::size_t first_load = 2;
  static constexpr std::size_t most_upcoming = 6;
  /// The patches that are made and then packed, while they are in the first-level cache.
  static constexpr std::int64_t unfolded_band = 8;

  /// A transposed left side wastes most of each cache line, unless it is narrow or is read for only
  /// a few columns.
  bool is_worth_gathering() const {
    const std::int64_t stride = a_.matrices.column_stride;
    if (stride == 1) return false;
    return products_.narrow != nullptr || (columns_ > 16 && stride > products_.strip_rows);
  }

  /// Packing pays only if enough rows share the packed block.
  Method choose_method() const {
    const Matrices& b = b_.matrices;
    if (b_.links || products_.narrow != nullptr) return Method::packed;
    const std::int64_t own_rows = std::min(rows_, ceil_divide(all_rows_, blocks_.split.rows));
    const bool has_long_runs = !a_.links && a_.matrices.column_stride == 1 && b.row_stride == 1 &&
                               depth_ / blocks_.split.depth >= 2 * products_.lanes;
    if (has_long_runs && std::min(own_rows, columns_) <= 3) return Method::dots;
    const bool has_vectors = b.column_stride == 1 && columns_ % products_.lanes == 0;
    // Short rows lie nearly as close together as packed ones.
    const std::int64_t most_rows = b.row_stride <= 128 ? 64 : 12;
    return has_vectors && own_rows <= most_rows ? Method::in_place : Method::packed;
  }

  /// Notes the program's operands that lie as the result does.
  void find_upcoming(const ir::Program& program) {
    const auto add = [&](std::size_t operand, const Access& access) {
      if (upcoming_.size() < most_upcoming && access.dtype == program.dtype &&
          is_dense(access.layout))
        upcoming_.emplace_back(operand, access);
    };
    for (std::size_t i = 0; i < program.loads.size(); ++i) add(first_load + i, program.loads[i]);
    for (std::size_t i = 0; i < program.stores.size(); ++i) {
      if (program.stores[i].overwrites < 0) add(first_store_ + i, program.stores[i].access);
    }
  }

  /// Returns the offset in a part's scratch.
  std::int64_t reserve(std::int64_t count) {
    return std::exchange(local_bytes, local_bytes + round_up(count * size, memory_alignment));
  }

  static T* scratch(const Frame& frame, std::int64_t offset) {
    return offset < 0 ? nullptr : reinterpret_cast<T*>(frame.local + offset);
  }

  Matrix<T> partials(const Frame& frame, std::int64_t layer) const {
    return {reinterpret_cast<T*>(frame.shared) + layer * all_rows_ * partial_stride_,
            partial_stride_};
  }

  Matrix<const T> left(Matrix<T> a, Range rows, Range depth, const Frame& frame) const {
    if (!a_.links) return a.from(rows.begin, depth.begin);
    const Matrix<T> unfolded{scratch(frame, unfolded_), depth.size()};
    loops_.unfold(*a_.links, unfolded, a.data, rows, depth);
    return unfolded;
  }

  Panels<T> right(Matrix<T> b, Range depth, Range columns, const Frame& frame) const {
    const Matrix<T> corner = b_.links ? b : b.from(depth.begin, columns.begin);
    if (method_ != Method::packed) return {corner.data, b.row_stride, products_.panel_columns};
    const Panels<T> packed = products_.packed_at(scratch(frame, packed_), depth.size());
    if (b_.links) {
      const Matrix<T> unfolded{scratch(frame, unfolded_), blocks_.columns};
      Panels<T> band = packed;
      for (std::int64_t k = depth.begin; k < depth.end; k += unfolded_band) {
        const Range places{k, std::min(k + unfolded_band, depth.end)};
        loops_.unfold(*b_.links, unfolded, b.data, places, columns);
        products_.pack(band, unfolded, places.size(), columns.size());
        band.data += unfolded_band * band.row_stride;
      }
    } else {
      products_.pack(packed, corner, depth.size(), columns.size());
    }
    if (products_.narrow != nullptr) products_.narrow(packed, depth.size(), columns.size());
    return packed;
  }

  /// Sums go to `result` if there is one, and otherwise through scratch to the epilogue.
  void multiply_block(const Block& block, Range own_depth, Matrix<T> result, const Frame& frame,
                      const Evaluator::Run& epilogue) const {
    const auto& [rows, columns] = block;
    const std::int64_t index = rows.begin / rows_;
    const Matrix<T> a = a_.matrices.at<T>(frame.operands[a_.operand], index);
    const Matrix<T> b = b_.matrices.at<T>(frame.operands[b_.operand], index);
    const Matrix<T> kept{scratch(frame, sums_), blocks_.columns};
    std::array<Matrix<const T>, most_upcoming> upcoming;
    Range depth{0, own_depth.begin};
    do {
      depth = {depth.end, std::min(depth.end + blocks_.depth, own_depth.end)};
      const bool finishes = result.data == nullptr && depth.end == own_depth.end;
      const std::size_t fetched = finishes ? upcoming_.size() : 0;
      const Panels<T> panels = right(b, depth, columns, frame);
      for (std::int64_t row = rows.begin; row < rows.end; row += blocks_.strip) {
        const Range strip{row, std::min(row + blocks_.strip, rows.end)};
        const Matrix<T> sums = result.data != nullptr
                                   ? result.from(row, columns.begin)
                                   : kept.from(keeps_sums_ ? row - rows.begin : 0, 0);
        const Matrix<const T> factor =
            left(a, {row - index * rows_, strip.end - index * rows_}, depth, frame);
        for (std::size_t i = 0; i < fetched; ++i) {
          const T* const first = elements<T>(frame, upcoming_[i].first, upcoming_[i].second);
          upcoming[i] = {first + row * columns_ + columns.begin, columns_};
        }
        if (method_ == Method::dots) {
          products_.dots(sums, factor, b.from(depth.begin, columns.begin), strip.size(),
                         depth.size(), columns.size());
        } else {
          products_.multiply({sums, factor, panels, strip.size(), depth.size(), columns.size(),
                              depth.begin > own_depth.begin, scratch(frame, gathered_),
                              std::span(upcoming).first(fetched)});
        }
        if (finishes) epilogue.evaluate({strip, columns}, sums.untyped());
      }
    } while (depth.end < own_depth.end);
  }

  void add_partials(Range rows, const Frame& frame, const Evaluator::Run& epilogue) const {
    const std::int64_t height = ceil_divide(strip_bytes / size, partial_stride_);
    for (std::int64_t row = rows.begin; row < rows.end; row += height) {
      const Range strip{row, std::min(row + height, rows.end)};
      const Matrix<T> sums = partials(frame, 0).from(row, 0);
      for (std::int64_t layer = 1; layer < blocks_.split.depth; ++layer) {
        const T* const terms = &partials(frame, layer)(row, 0);
#pragma omp simd
        for (std::int64_t i = 0; i < strip.size() * partial_stride_; ++i) sums.data[i] += terms[i];
      }
      epilogue.evaluate({strip, {0, columns_}}, sums.untyped());
    }
  }

  Factor a_;
  Factor b_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t all_rows_;
  std::size_t first_store_;
  Products<T> products_;
  WindowLoops<T> loops_ = window_loops_for<T>();
  Evaluator evaluator_;
  bool gathers_;
  Blocking blocks_;
  Method method_;
  /// The result, if the program only stores it.
  std::optional<Access> plain_result_;
  /// Whether unfinished sums wait in scratch for the next block of the depth.
  bool keeps_sums_ = false;
  std::vector<std::pair<std::size_t, Access>> upcoming_;
  std::int64_t partial_stride_ = 0;
  /// Offsets in scratch, or -1.
  std::int64_t packed_ = -1, sums_ = -1, gathered_ = -1, unfolded_ = -1;
};

std::unique_ptr<Kernel> prepare_product(const KernelSpec& spec, Factor a, Factor b,
                                        Precision precision) {
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    return std::make_unique<Matmul<T>>(spec, std::move(a), std::move(b), precision);
  });
}

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  const std::vector<Access>& inputs = spec.head.inputs;
  return prepare_product(spec, Factor::stored(0, inputs[0].layout),
                         Factor::stored(1, inputs[1].layout), spec.head.attributes.as<Precision>());
}

std::unique_ptr<Kernel> prepare_convolve(const KernelSpec& spec) {
  const auto& [windows, precision] = spec.head.attributes.as<ir::Convolution>();
  const std::vector<Access>& inputs = spec.head.inputs;
  return prepare_product(spec, Factor::patches(0, inputs[0].layout, windows),
                         Factor::stored(1, permuted(inputs[1].layout, {1, 0})), precision);
}

std::unique_ptr<Kernel> prepare_convolve_weights(const KernelSpec& spec) {
  const auto& [windows, precision] = spec.head.attributes.as<ir::Convolution>();
  const std::vector<Access>& inputs = spec.head.inputs;
  return prepare_product(spec, Factor::stored(0, inputs[0].layout),
                         Factor::patches(1, inputs[1].layout, windows), precision);
}

}  // namespace glia::cpu
