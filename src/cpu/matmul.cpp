#include "cpu/matrices.hpp"
#include "cpu/packer.hpp"
#include "cpu/product_kernel.hpp"

namespace glia::cpu {
namespace {

template <class T>
class Matmul final : public ProductKernel<T> {
  using Base = ProductKernel<T>;
  using Base::all_rows_, Base::blocks_, Base::columns_, Base::products_, Base::size;
  using Base::parts, Base::phases, Base::reserve, Base::scratch;

 public:
  explicit Matmul(const KernelSpec& spec)
      : Base(spec, spec.head.inputs[1].layout.shape.back(), spec.head.attributes.as<Precision>()),
        a_(spec.head.inputs[0].layout),
        b_(spec.head.inputs[1].layout),
        b_dtype_(spec.head.inputs[1].dtype),
        rows_(a_.rows),
        depth_(a_.columns) {
    const ProductShape shape{all_rows_,
                             rows_,
                             depth_,
                             columns_,
                             size,
                             products_.lanes,
                             products_.panel_columns,
                             static_cast<double>(this->evaluator_.work()) / spec.program.count,
                             is_worth_gathering(),
                             this->is_prepacked()};
    split_ = split_for(shape, spec.threads);
    parts = split_.parts();
    method_ = choose_method();
    Blocks blocks(shape, split_);
    if (method_ == Method::dots) blocks.depth = depth_;
    this->use_blocks(blocks, spec.program, split_.depth > 1 ? 0 : depth_);
    if (split_.depth > 1) {
      phases = 2;
      partial_stride_ = round_up(columns_, products_.panel_columns);
      this->shared_bytes = split_.depth * all_rows_ * partial_stride_ * size;
    }
    if (method_ == Method::prepacked) packer_.emplace(pack_for(spec));
    if (method_ == Method::packed) packed_ = reserve(blocks.depth * blocks.columns);
    if (method_ == Method::packed && widens())
      widened_ = reserve(blocks.depth * products_.panel_columns);
    if (shape.gathers || products_.narrow != nullptr)
      gathered_ = reserve(blocks.strip * blocks.depth);
  }

  /// A packed copy doubles the memory of its weights, so it must bring a clear gain.
  std::optional<ir::Operation> packing(const KernelSpec& spec) const {
    constexpr std::int64_t most_rows = 1024, most_cached_bytes = 1 << 20;
    const bool is_small = depth_ * columns_ * size <= most_cached_bytes;
    const bool pays = all_rows_ <= 3 ? is_small : is_small || all_rows_ <= most_rows * split_.rows;
    if (!pays || depth_ == 0 || columns_ < products_.lanes || widens() || split_.depth > 1 ||
        spec.head.inputs[1].layout.shape.size() != 2 || is_worth_gathering()) {
      return {};
    }
    return pack_for(spec);
  }

  void run(int phase, int part, const Frame& frame) const override {
    const Evaluator::Run epilogue = this->epilogue(frame);
    if (phase == 1) return add_partials(share(all_rows_, part, parts), frame, epilogue);
    const std::int64_t layer = part / (split_.rows * split_.columns);
    const Range rows = share(all_rows_, part / split_.columns % split_.rows, split_.rows);
    const Range depth = share(depth_, layer, split_.depth);
    const Range columns =
        share(columns_, part % split_.columns, split_.columns, products_.panel_columns);
    const Matrix<T> result = phases == 2 ? partials(frame, layer) : Matrix<T>();
    for (std::int64_t row = rows.begin, end = 0; row < rows.end; row = end) {
      end = std::min({rows.end, row - row % rows_ + rows_, row + this->tallest_block()});
      for (std::int64_t column = columns.begin; column < columns.end; column += blocks_.columns) {
        const Block block{{row, end}, {column, std::min(column + blocks_.columns, columns.end)}};
        multiply(block, depth, result, frame, epilogue);
      }
    }
  }

  std::vector<std::int64_t> cuts(std::size_t operand) const override {
    if (split_.rows != parts) return {};
    if (operand >= this->first_load_) return this->cuts_by_rows(operand);
    const bool has_own_rows = operand == 0 && all_rows_ == rows_ && a_.batch.offset == 0 &&
                              a_.column_stride == 1 && a_.row_stride == depth_;
    return has_own_rows ? ends_of_shares(all_rows_, parts, 1, depth_ * size)
                        : std::vector<std::int64_t>();
  }

 private:
  /// How the right side is read.
  enum class Method : std::uint8_t { prepacked, packed, in_place, dots };

  static ir::Operation pack_for(const KernelSpec& spec) {
    return pack_operation(spec.head.inputs[1], spec.head.attributes.as<Precision>());
  }

  /// Whether the right side is bfloat16.
  bool widens() const { return b_dtype_ != dtype_of<T>(); }

  /// A transposed left side wastes most of each cache line, unless it is narrow or is read for only
  /// a few columns.
  bool is_worth_gathering() const {
    const std::int64_t stride = a_.column_stride;
    if (stride == 1) return false;
    const std::int64_t few_columns = stride <= 64 ? 64 : 16;
    return products_.narrow != nullptr || (columns_ > few_columns && stride > products_.strip_rows);
  }

  /// Packing pays only if enough rows share the packed block.
  Method choose_method() const {
    if (this->is_prepacked()) return Method::prepacked;
    if (products_.narrow != nullptr) return Method::packed;
    const std::int64_t own_rows = std::min(rows_, ceil_divide(all_rows_, split_.rows));
    const bool has_long_runs =
        a_.column_stride == 1 && b_.row_stride == 1 && depth_ / split_.depth >= 2 * products_.lanes;
    if (has_long_runs && std::min(own_rows, columns_) <= 3) return Method::dots;
    const bool has_vectors = !widens() && b_.column_stride == 1 && columns_ % products_.lanes == 0;
    // Short rows lie nearly as close together as packed ones.
    const std::int64_t most_rows = b_.row_stride <= 128 ? 64 : 12;
    return has_vectors && own_rows <= most_rows ? Method::in_place : Method::packed;
  }

  Matrix<T> partials(const Frame& frame, std::int64_t layer) const {
    return {reinterpret_cast<T*>(frame.shared) + layer * all_rows_ * partial_stride_,
            partial_stride_};
  }

  Panels<T> pack(const Grid& b, std::int64_t depth, std::int64_t columns,
                 const Frame& frame) const {
    const Panels<T> packed = products_.packed_at(scratch(frame, packed_), depth);
    if (!widens()) products_.pack(packed, b.as<const T>(), depth, columns);
    for (std::int64_t column = 0; widens() && column < columns; column += products_.panel_columns) {
      const std::int64_t width = std::min(products_.panel_columns, columns - column);
      // In the order in which they lie, the elements are widened a vector at a time.
      const Matrix<T> wide = b.row_stride == 1 ? Matrix<T>{scratch(frame, widened_), 1, depth}
                                               : Matrix<T>{scratch(frame, widened_), width};
      widen_(wide.untyped(), b.as<BFloat16>().from(0, column).untyped(), depth, width);
      products_.pack(products_.packed_at(packed.data + column * depth, depth), wide, depth, width);
    }
    if (products_.narrow != nullptr) products_.narrow(packed, depth, columns);
    return packed;
  }

  void multiply(const Block& block, Range own_depth, Matrix<T> result, const Frame& frame,
                const Evaluator::Run& epilogue) const {
    const std::int64_t index = block.rows.begin / rows_, column = block.columns.begin;
    const Matrix<T> a = a_.at<T>(frame.operands[0], index).from(block.rows.begin % rows_, 0);
    Grid b;
    const auto factors = [&](Range depth) {
      Multiplication<T> product{.a = a.from(0, depth.begin), .gathered = scratch(frame, gathered_)};
      b = widens() ? b_.at<BFloat16>(frame.operands[1], index).from(depth.begin, column).untyped()
                   : b_.at<T>(frame.operands[1], index).from(depth.begin, column).untyped();
      if (method_ == Method::prepacked) {
        product.b = packer_->at(frame.operands[2], depth.begin, column);
        product.ahead =
            packer_->after(frame.operands[2], depth.begin, block.columns, block.rows.size());
      } else if (method_ == Method::packed) {
        product.b = pack(b, depth.size(), block.columns.size(), frame);
      } else {
        product.b = {b.as<T>().data, b.row_stride, products_.panel_columns};
      }
      return product;
    };
    this->multiply_block(block, own_depth, result, frame, epilogue, factors,
                         [&](const Multiplication<T>& strip) {
                           if (method_ != Method::dots) return products_.multiply(strip);
                           (widens() ? products_.widening_dots : products_.dots)(
                               strip.c, strip.a, b, strip.rows, strip.depth, strip.columns);
                         });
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

  Matrices a_, b_;
  DType b_dtype_;
  std::int64_t rows_, depth_;
  Split split_;
  Method method_;
  std::optional<Packer<T>> packer_;
  Transfer widen_ = transfer_for(dtype_of<T>(), b_dtype_);
  std::int64_t partial_stride_ = 0;
  /// Offsets in scratch, or -1.
  std::int64_t packed_ = -1, widened_ = -1, gathered_ = -1;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return with_real_type(spec.program.dtype,
                        [&]<class T>(T) { return std::make_unique<Matmul<T>>(spec); });
}

std::optional<ir::Operation> packing_for_matmul(const KernelSpec& spec) {
  return spec.program.dtype == DType::float32 ? Matmul<float>(spec).packing(spec)
                                              : Matmul<double>(spec).packing(spec);
}

}  // namespace glia::cpu
