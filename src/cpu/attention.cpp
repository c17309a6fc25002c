// Attention for a few queries at a time, so that scratch grows with the keys alone. The backward
// pass computes the weights again.
#include "ops/attention.hpp"

#include "cpu/kernels.hpp"
#include "cpu/matrices.hpp"
#include "cpu/random.hpp"

#include <cmath>
#include <numeric>
#include <vector>

namespace glia::cpu {
namespace {

/// What both passes share.
template <class T>
class AttentionKernel : public Kernel {
 protected:
  enum Operand : std::uint8_t { query, key, value };

  static constexpr std::int64_t most_rows = 48;
  /// A number for each query of a block.
  using Factors = std::array<T, most_rows>;

  /// A place in a part's scratch for a matrix whose rows are whole panels.
  struct Scratch {
    std::int64_t offset = 0;
    std::int64_t row_stride = 0;

    Matrix<T> in(const Frame& frame) const {
      return {reinterpret_cast<T*>(frame.local + offset), row_stride};
    }
  };

  explicit AttentionKernel(const KernelSpec& spec)
      : head_(spec.head), settings_(head_.attributes.as<ir::Attention>()) {
    for (const auto* side : {&head_.inputs, &head_.outputs}) {
      for (const Access& access : *side) {
        const bool is_stream = access.layout.shape.size() < 2;
        operands_.emplace_back(is_stream ? dense({1, 1}) : access.layout);
      }
    }
    heads_ = operands_[query].batch.shape.numel();
    queries_ = operands_[query].rows;
    keys_ = operands_[key].rows;
    width_ = operands_[key].columns;
    value_width_ = operands_[value].columns;
    Shape scores = head_.inputs[query].layout.shape;
    scores.back() = keys_;
    uniform_ = Uniform<T>(scores);
    // Taller blocks feed the products better, but compute more of what a causal mask hides.
    block_rows_ = even_block(queries_, settings_.is_causal && keys_ <= 128 ? 24 : most_rows, 6);
    const std::int64_t work = heads_ * std::max<std::int64_t>(queries_, 8) * keys_ * (4 + width_);
    parts = parts_for(spec, work);
    // Heads that are too few to deal out evenly are each cut into shares of their queries.
    if (heads_ < 8 * parts) {
      shares_ = std::clamp<std::int64_t>(ceil_divide(queries_, 2 * block_rows_), 1,
                                         parts / std::gcd(heads_, parts));
    }
    parts = static_cast<int>(
        std::clamp<std::int64_t>(heads_ * shares_, 1, finer_parts_for(spec, work)));
    keys_transposed_ = reserve(width_, keys_);
    weights_ = reserve(block_rows_, keys_);
    if (settings_.dropout_p > 0) kept_ = reserve(block_rows_, keys_);
  }

  /// Calls `body(head, share)` for each of a part's shares.
  template <class Body>
  void for_each_share(int part, Body body) const {
    const Range mine = share(heads_ * shares_, part, parts);
    for (std::int64_t i = mine.begin; i < mine.end; ++i) body(i / shares_, i % shares_);
  }

  /// Calls `body(queries)` for each block of a share. The shares take turns, since later blocks see
  /// more keys under a causal mask.
  template <class Body>
  void for_each_block(std::int64_t turn, Body body) const {
    for (std::int64_t row = turn * block_rows_; row < queries_; row += shares_ * block_rows_) {
      body(Range{row, std::min(row + block_rows_, queries_)});
    }
  }

  Scratch reserve(std::int64_t rows, std::int64_t columns) {
    const Scratch scratch{local_bytes, padded_row<T>(columns, products_.panel_columns)};
    local_bytes += round_up(rows * scratch.row_stride * sizeof(T), memory_alignment);
    return scratch;
  }

  Matrix<T> operand(const Frame& frame, std::size_t index, std::int64_t head) const {
    return operands_[index].template at<T>(frame.operands[index], head);
  }

  Panels<T> pack(const Scratch& scratch, const Frame& frame, Matrix<const T> b, std::int64_t depth,
                 std::int64_t columns) const {
    const Panels<T> packed = products_.packed_at(scratch.in(frame).data, depth);
    products_.pack(packed, b, depth, columns);
    return packed;
  }

  /// How many keys there are up to the last that any of these queries sees. So a cache of keys
  /// costs what it holds, and not what it has room for.
  std::int64_t seen_by(const Frame& frame, std::int64_t head, Range rows) const {
    const std::int64_t most = settings_.is_causal ? std::min(rows.end, keys_) : keys_;
    if (!settings_.has_mask) return most;
    const Matrix<T> mask = operand(frame, ir::Attention::mask, head);
    if (mask.row_stride == 0) rows.begin = std::max(rows.begin, rows.end - 1);
    std::int64_t seen = 0;
    for (std::int64_t row = rows.end - 1; row >= rows.begin && seen < most; --row) {
      std::int64_t count = most;
      while (count > seen && mask(row, count - 1) == -INFINITY) --count;
      seen = count;
    }
    return seen;
  }

  typename Softmax<T>::Rows softmax_rows(Range rows, std::int64_t seen) const {
    return {rows.size(), seen, settings_.is_causal ? rows.begin + 1 : seen, settings_.is_causal};
  }

  // A block of the keys stays in the cache while all strips of the queries pass over it.

  std::int64_t key_block(std::int64_t seen) const {
    constexpr std::int64_t block_bytes = 64 * 1024;
    const std::int64_t key_bytes = std::max<std::int64_t>({width_, value_width_, 1}) * sizeof(T);
    return even_block(seen, block_bytes / key_bytes, products_.panel_columns);
  }

  /// For a product with a column for each key.
  void multiply_across(Multiplication<T> product) const {
    const std::int64_t seen = product.columns, block = key_block(seen);
    for (std::int64_t first = 0; first < seen; first += block) {
      product.columns = std::min(block, seen - first);
      products_.multiply(product);
      product.c.data += block;
      product.b.data += block / products_.panel_columns * product.b.panel_stride;
    }
  }

  /// For a product that sums over the keys.
  void multiply_along(Multiplication<T> product) const {
    const std::int64_t seen = product.depth, block = key_block(seen);
    for (std::int64_t first = 0; first == 0 || first < seen; first += block) {
      product.depth = std::min(block, seen - first);
      product.accumulates = first > 0;
      products_.multiply(product);
      product.a.data += block;
      product.b.data += block * product.b.row_stride;
    }
  }

  /// Fills `weights_` with the scores, from the keys in `keys_transposed_`.
  void score(const Frame& frame, std::int64_t head, Range rows, std::int64_t seen) const {
    multiply_across({weights_.in(frame), operand(frame, query, head).from(rows.begin, 0),
                     products_.packed_at(keys_transposed_.in(frame).data, width_), rows.size(),
                     width_, seen});
  }

  /// Turns the scores into weights, but for a factor for each row, which it returns. It fills
  /// `kept_` with the factors that dropout puts on them.
  Factors weigh(const Frame& frame, std::int64_t head, Range rows, std::int64_t seen) const {
    const Matrix<T> weights = weights_.in(frame);
    const auto scale = static_cast<T>(settings_.scale);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      if (settings_.has_mask) {
        add_mask(&weights(row - rows.begin, 0),
                 operand(frame, ir::Attention::mask, head).from(row, 0), seen);
      }
      if (settings_.dropout_p > 0) {
        const std::int64_t first = (head * queries_ + row) * keys_;
        draw_kept(&kept_.in(frame)(row - rows.begin, 0), {first, first + seen}, frame);
      }
    }
    Factors factors{};
    softmax_.exponentiate(weights, softmax_rows(rows, seen), settings_.has_mask ? 1 : scale,
                          factors.data());
    using Undefined = ir::Attention::Undefined;
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      T& factor = factors[row];
      if (std::isnan(factor) && settings_.undefined == Undefined::zero) {
        std::fill_n(&weights(row, 0), seen, 0);
        factor = 0;
      }
      factor = factor != 0 ? 1 / factor : settings_.undefined == Undefined::nan ? NAN : 0;
    }
    return factors;
  }

  void add_mask(T* scores, Matrix<T> mask, std::int64_t seen) const {
    const auto scale = static_cast<T>(settings_.scale);
    if (mask.column_stride == 1) {
#pragma omp simd
      for (std::int64_t i = 0; i < seen; ++i) scores[i] = scores[i] * scale + mask.data[i];
    } else {
      for (std::int64_t i = 0; i < seen; ++i) scores[i] = scores[i] * scale + mask(0, i);
    }
  }

  void draw_kept(T* kept, Range positions, const Frame& frame) const {
    uniform_.fill(kept, *input<ir::Stream>(frame, head_, settings_.stream()), positions);
    const auto p = static_cast<T>(settings_.dropout_p);
    const auto gain = static_cast<T>(p < 1 ? 1 / (1 - settings_.dropout_p) : 0);
#pragma omp simd
    for (std::int64_t i = 0; i < positions.size(); ++i) kept[i] = kept[i] >= p ? gain : 0;
  }

  void drop(const Frame& frame, Matrix<T> x, Range rows, std::int64_t seen) const {
    if (settings_.dropout_p == 0) return;
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      const T* const kept = &kept_.in(frame)(row, 0);
#pragma omp simd
      for (std::int64_t i = 0; i < seen; ++i) (&x(row, 0))[i] *= kept[i];
    }
  }

  void copy(Matrix<T> to, Matrix<T> from, std::int64_t rows, std::int64_t columns) const {
    transfer_(to.untyped(), from.untyped(), rows, columns);
  }

  ir::Operation head_;
  ir::Attention settings_;
  std::vector<Matrices> operands_;
  Products<T> products_ = products_for<T>();
  Softmax<T> softmax_ = softmax_for<T>();
  Transfer transfer_ = transfer_for(dtype_of<T>(), dtype_of<T>());
  Uniform<T> uniform_{{}};
  std::int64_t heads_, queries_, keys_, width_, value_width_, block_rows_;
  std::int64_t shares_ = 1;
  Scratch keys_transposed_, weights_, kept_;
};

template <class T>
class Forward final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::block_rows_, Base::keys_, Base::queries_, Base::value_width_, Base::width_;
  using Base::operand, Base::pack, Base::products_, Base::reserve;

 public:
  explicit Forward(const KernelSpec& spec)
      : Base(spec),
        values_(reserve(keys_, value_width_)),
        result_(reserve(block_rows_, value_width_)) {}

  void run(int /*phase*/, int part, const Frame& frame) const override {
    this->for_each_share(part, [&](std::int64_t head, std::int64_t turn) {
      const Matrix<T> keys = operand(frame, Base::key, head).transposed();
      const Matrix<T> given = operand(frame, Base::value, head);
      Panels<T> values{given.data, given.row_stride, products_.panel_columns};
      if (!reads_in_place()) {
        const std::int64_t seen = this->seen_by(frame, head, {0, queries_});
        pack(this->keys_transposed_, frame, keys, width_, seen);
        values = pack(values_, frame, given, seen, value_width_);
      }
      this->for_each_block(turn, [&](Range rows) { attend(frame, head, rows, keys, values); });
    });
  }

 private:
  /// Packing does not pay for so few queries.
  bool reads_in_place() const {
    const auto has_rows = [](const Matrices& side) { return side.column_stride == 1; };
    return queries_ <= 3 && std::ranges::all_of(std::span(this->operands_).first(3), has_rows) &&
           width_ >= products_.lanes && value_width_ % products_.lanes == 0;
  }

  void attend(const Frame& frame, std::int64_t head, Range rows, Matrix<T> keys,
              Panels<T> values) const {
    const std::int64_t seen = this->seen_by(frame, head, rows);
    const Matrix<T> weights = this->weights_.in(frame), mixed = result_.in(frame);
    if (reads_in_place()) {
      products_.dots(weights, operand(frame, Base::query, head), keys.untyped(), queries_, width_,
                     seen);
    } else {
      this->score(frame, head, rows, seen);
    }
    const auto factors = this->weigh(frame, head, rows, seen);
    this->drop(frame, weights, rows, seen);
    this->multiply_along({mixed, weights, values, rows.size(), seen, value_width_});
    for (std::int64_t row = 0; row < rows.size(); ++row) {
#pragma omp simd
      for (std::int64_t i = 0; i < value_width_; ++i) (&mixed(row, 0))[i] *= factors[row];
    }
    this->copy(operand(frame, this->head_.inputs.size(), head).from(rows.begin, 0), mixed,
               rows.size(), value_width_);
  }

  typename Base::Scratch values_, result_;
};

/// Every query adds to the gradients of the keys and values. If a head has several shares, each
/// sums by itself, and a second phase adds their totals in order.
template <class T>
class Backward final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::block_rows_, Base::keys_, Base::queries_, Base::value_width_, Base::width_;
  using Base::copy, Base::operand, Base::pack, Base::products_, Base::reserve;
  using Base::heads_, Base::shares_;

 public:
  explicit Backward(const KernelSpec& spec)
      : Base(spec),
        plain_keys_(reserve(keys_, width_)),
        values_transposed_(reserve(value_width_, keys_)),
        by_scores_(reserve(block_rows_, keys_)),
        block_(reserve(block_rows_, std::max(width_, value_width_))),
        sums_(reserve(keys_, value_column() + value_width_)) {
    if (shares_ == 1) return;
    this->phases = 2;
    this->shared_bytes = heads_ * shares_ * keys_ * sums_.row_stride * sizeof(T);
  }

  void run(int phase, int part, const Frame& frame) const override {
    this->for_each_share(part, [&](std::int64_t head, std::int64_t turn) {
      if (phase == 0) run_share(head, turn, frame);
      if (phase == this->phases - 1) store_sums(head, share(keys_, turn, shares_), frame);
    });
  }

 private:
  std::int64_t value_column() const { return round_up(width_, products_.lanes); }

  /// A row per key: its gradient, and from `value_column` on that of its value.
  Matrix<T> sums_of(std::int64_t head, std::int64_t turn, const Frame& frame) const {
    if (shares_ == 1) return sums_.in(frame);
    const Matrix<T> all{reinterpret_cast<T*>(frame.shared), sums_.row_stride};
    return all.from((head * shares_ + turn) * keys_, 0);
  }

  void store_sums(std::int64_t head, Range keys, const Frame& frame) const {
    const Matrix<T> sums = sums_of(head, 0, frame).from(keys.begin, 0);
    for (std::int64_t turn = 1; turn < shares_; ++turn) {
      const T* const terms = &sums_of(head, turn, frame)(keys.begin, 0);
#pragma omp simd
      for (std::int64_t i = 0; i < keys.size() * sums.row_stride; ++i) sums.data[i] += terms[i];
    }
    const std::size_t results = this->head_.inputs.size();
    copy(operand(frame, results + Base::key, head).from(keys.begin, 0), sums, keys.size(), width_);
    copy(operand(frame, results + Base::value, head).from(keys.begin, 0),
         sums.from(0, value_column()), keys.size(), value_width_);
  }

  void run_share(std::int64_t head, std::int64_t turn, const Frame& frame) const {
    const std::size_t results = this->head_.inputs.size();
    const Matrix<T> own_keys = operand(frame, Base::key, head);
    pack(this->keys_transposed_, frame, own_keys.transposed(), width_, keys_);
    const auto keys = pack(plain_keys_, frame, own_keys, keys_, width_);
    const auto values = pack(values_transposed_, frame,
                             operand(frame, Base::value, head).transposed(), value_width_, keys_);
    const Matrix<T> weights = this->weights_.in(frame);
    const Matrix<T> by_scores = by_scores_.in(frame);
    const Matrix<T> by_keys = sums_of(head, turn, frame);
    const Matrix<T> by_values = by_keys.from(0, value_column());
    std::fill_n(by_keys.data, keys_ * by_keys.row_stride, 0);

    this->for_each_block(turn, [&](Range rows) {
      const std::int64_t first = rows.begin;
      const std::int64_t height = rows.size();
      const std::int64_t seen = this->seen_by(frame, head, rows);
      const Matrix<T> gradient = operand(frame, results - 1, head).from(first, 0);
      this->score(frame, head, rows, seen);
      const auto factors = this->weigh(frame, head, rows, seen);
      this->multiply_across({by_scores, gradient, values, height, value_width_, seen});
      this->drop(frame, by_scores, rows, seen);
      this->softmax_.backward(by_scores, weights, this->softmax_rows(rows, seen),
                              static_cast<T>(this->settings_.scale), factors.data());
      this->drop(frame, weights, rows, seen);
      products_.multiply({by_values, weights.transposed(),
                          pack(block_, frame, gradient, height, value_width_), seen, height,
                          value_width_, true});
      const Matrix<T> asking = operand(frame, Base::query, head).from(first, 0);
      products_.multiply({by_keys, by_scores.transposed(),
                          pack(block_, frame, asking, height, width_), seen, height, width_, true});
      this->multiply_along({block_.in(frame), by_scores, keys, height, seen, width_});
      copy(operand(frame, results + Base::query, head).from(first, 0), block_.in(frame), height,
           width_);
    });
  }

  typename Base::Scratch plain_keys_, values_transposed_, by_scores_, block_, sums_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_attention(const KernelSpec& spec) {
  return with_real_type(spec.head.inputs[0].dtype,
                        [&]<class T>(T) { return std::make_unique<Forward<T>>(spec); });
}

std::unique_ptr<Kernel> prepare_attention_backward(const KernelSpec& spec) {
  return with_real_type(spec.head.inputs[0].dtype,
                        [&]<class T>(T) { return std::make_unique<Backward<T>>(spec); });
}

}  // namespace glia::cpu
