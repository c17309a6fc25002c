// Attention for a few queries at a time, so that scratch grows with the keys alone. The backward
// pass computes the weights again.
#include "ops/attention.hpp"

#include "cpu/kernels.hpp"
#include "cpu/matrices.hpp"
#include "cpu/random.hpp"

#include <numeric>
#include <vector>

namespace glia::cpu {
namespace {

/// What both passes share.
template <class T>
class AttentionKernel : public Kernel {
 protected:
  enum Operand : std::uint8_t { query, key, value };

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
    scores_shape_ = head_.inputs[query].layout.shape;
    scores_shape_.back() = keys_;
    // Taller blocks feed the products better, but compute more of what a causal mask hides.
    block_rows_ = settings_.is_causal && keys_ <= 128 ? 24 : 48;
    parts = parts_for(spec, heads_ * queries_ * keys_ * (4 + width_ / 4));
    // Heads that are too few to deal out evenly are each cut into shares of their queries.
    if (heads_ < 8 * parts) {
      shares_ = std::clamp<std::int64_t>(ceil_divide(queries_, 2 * block_rows_), 1,
                                         parts / std::gcd(heads_, parts));
    }
    parts = static_cast<int>(std::clamp<std::int64_t>(heads_ * shares_, 1, parts));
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
    Scratch scratch{local_bytes, round_up(columns, products_.panel_columns)};
    // A column of rows that lie a multiple of this apart would crowd into few sets of the cache.
    if (scratch.row_stride * sizeof(T) % 512 == 0)
      scratch.row_stride += memory_alignment / sizeof(T);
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

  /// The keys that the last of these queries sees.
  std::int64_t seen_by(Range rows) const {
    return settings_.is_causal ? std::min(rows.end, keys_) : keys_;
  }

  /// Fills `weights_`, and `kept_` with the factors that dropout puts on them.
  void weigh(const Frame& frame, std::int64_t head, Range rows) const {
    const Matrix<T> weights = weights_.in(frame);
    const std::int64_t seen = seen_by(rows);
    products_.multiply({weights, operand(frame, query, head).from(rows.begin, 0),
                        products_.packed_at(keys_transposed_.in(frame).data, width_), rows.size(),
                        width_, seen});
    const auto scale = static_cast<T>(settings_.scale);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      T* const scores = &weights(row - rows.begin, 0);
      if (settings_.has_mask) {
        const Matrix<T> mask = operand(frame, ir::Attention::mask, head).from(row, 0);
#pragma omp simd
        for (std::int64_t i = 0; i < seen; ++i) scores[i] = scores[i] * scale + mask(0, i);
      }
      softmax_.forward(scores, seen_by({row, row + 1}), seen, settings_.has_mask ? 1 : scale);
      if (settings_.dropout_p == 0) continue;
      T* const kept = &kept_.in(frame)(row - rows.begin, 0);
      draw_uniform(kept, seen, *input<ir::Stream>(frame, head_, settings_.stream()), scores_shape_,
                   (head * queries_ + row) * keys_);
      const auto p = static_cast<T>(settings_.dropout_p);
      const auto gain = static_cast<T>(p < 1 ? 1 / (1 - settings_.dropout_p) : 0);
#pragma omp simd
      for (std::int64_t i = 0; i < seen; ++i) kept[i] = kept[i] >= p ? gain : 0;
    }
  }

  void drop(const Frame& frame, Matrix<T> x, Range rows) const {
    if (settings_.dropout_p == 0) return;
    const std::int64_t seen = seen_by(rows);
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
  Shape scores_shape_;
  std::int64_t heads_, queries_, keys_, width_, value_width_, block_rows_;
  std::int64_t shares_ = 1;
  Scratch keys_transposed_, weights_, kept_;
};

template <class T>
class Forward final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::block_rows_, Base::keys_, Base::queries_, Base::value_width_, Base::width_;
  using Base::operand, Base::pack, Base::reserve;

 public:
  explicit Forward(const KernelSpec& spec)
      : Base(spec),
        values_(reserve(keys_, value_width_)),
        result_(reserve(block_rows_, value_width_)) {}

  void run(int /*phase*/, int part, const Frame& frame) const override {
    this->for_each_share(part, [&](std::int64_t head, std::int64_t turn) {
      pack(this->keys_transposed_, frame, operand(frame, Base::key, head).transposed(), width_,
           keys_);
      const auto values =
          pack(values_, frame, operand(frame, Base::value, head), keys_, value_width_);
      const Matrix<T> weights = this->weights_.in(frame);
      const Matrix<T> result = operand(frame, this->head_.inputs.size(), head);
      this->for_each_block(turn, [&](Range rows) {
        this->weigh(frame, head, rows);
        this->drop(frame, weights, rows);
        this->products_.multiply(
            {result_.in(frame), weights, values, rows.size(), this->seen_by(rows), value_width_});
        this->copy(result.from(rows.begin, 0), result_.in(frame), rows.size(), value_width_);
      });
    });
  }

 private:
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
      const std::int64_t seen = this->seen_by(rows);
      const Matrix<T> gradient = operand(frame, results - 1, head).from(first, 0);
      this->weigh(frame, head, rows);
      products_.multiply({by_scores, gradient, values, height, value_width_, seen});
      this->drop(frame, by_scores, rows);
      for (std::int64_t row = 0; row < height; ++row) {
        this->softmax_.backward(&by_scores(row, 0), &weights(row, 0),
                                this->seen_by({first, first + row + 1}), seen,
                                static_cast<T>(this->settings_.scale));
      }
      this->drop(frame, weights, rows);
      products_.multiply({by_values, weights.transposed(),
                          pack(block_, frame, gradient, height, value_width_), seen, height,
                          value_width_, true});
      const Matrix<T> asking = operand(frame, Base::query, head).from(first, 0);
      products_.multiply({by_keys, by_scores.transposed(),
                          pack(block_, frame, asking, height, width_), seen, height, width_, true});
      products_.multiply({block_.in(frame), by_scores, keys, height, seen, width_});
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
