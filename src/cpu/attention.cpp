// Attention for a few queries at a time, so that scratch grows with the keys alone. The backward
// pass computes the weights again.
#include "ops/attention.hpp"

#include "cpu/kernels.hpp"
#include "cpu/matrices.hpp"
#include "cpu/random.hpp"

#include <vector>

namespace glia::cpu {
namespace {

/// What both passes share.
template <class T>
class AttentionKernel : public Kernel {
 protected:
  using Packed = typename Products<T>::Packed;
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
    keys_transposed_ = reserve(width_, keys_);
    weights_ = reserve(block_rows_, keys_);
    if (settings_.dropout_p > 0) kept_ = reserve(block_rows_, keys_);
  }

  Scratch reserve(std::int64_t rows, std::int64_t columns) {
    const Scratch scratch{local_bytes, round_up(columns, products_.panel_columns)};
    local_bytes += round_up(rows * scratch.row_stride * sizeof(T), memory_alignment);
    return scratch;
  }

  Matrix<T> operand(const Frame& frame, std::size_t index, std::int64_t head) const {
    return operands_[index].template at<T>(frame.operands[index], head);
  }

  Packed pack(const Scratch& scratch, const Frame& frame, Matrix<const T> b, std::int64_t depth,
              std::int64_t columns) const {
    const Packed packed{scratch.in(frame).data, depth};
    products_.pack(packed, b, columns);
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
    products_.multiply(weights, operand(frame, query, head).from(rows.begin, 0),
                       {keys_transposed_.in(frame).data, width_}, rows.size(), width_, seen, false);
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
    const std::int64_t blocks = ceil_divide(queries_, block_rows_);
    const Range mine = share(this->heads_ * blocks, part, this->parts);
    typename Base::Packed values{};
    for (std::int64_t block = mine.begin; block < mine.end; ++block) {
      const std::int64_t head = block / blocks;
      const std::int64_t first = block % blocks * block_rows_;
      if (block == mine.begin || first == 0) {
        pack(this->keys_transposed_, frame, operand(frame, Base::key, head).transposed(), width_,
             keys_);
        values = pack(values_, frame, operand(frame, Base::value, head), keys_, value_width_);
      }
      const Range rows{first, std::min(first + block_rows_, queries_)};
      const Matrix<T> weights = this->weights_.in(frame);
      this->weigh(frame, head, rows);
      this->drop(frame, weights, rows);
      this->products_.multiply(result_.in(frame), weights, values, rows.size(), this->seen_by(rows),
                               value_width_, false);
      this->copy(operand(frame, this->head_.inputs.size(), head).from(first, 0), result_.in(frame),
                 rows.size(), value_width_);
    }
  }

 private:
  typename Base::Scratch values_, result_;
};

/// A part takes whole heads, since every query adds to the gradients of the keys and values.
template <class T>
class Backward final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::block_rows_, Base::keys_, Base::queries_, Base::value_width_, Base::width_;
  using Base::copy, Base::operand, Base::pack, Base::products_, Base::reserve;

 public:
  explicit Backward(const KernelSpec& spec)
      : Base(spec),
        plain_keys_(reserve(keys_, width_)),
        values_transposed_(reserve(value_width_, keys_)),
        by_scores_(reserve(block_rows_, keys_)),
        block_(reserve(block_rows_, std::max(width_, value_width_))),
        by_keys_(reserve(keys_, width_)),
        by_values_(reserve(keys_, value_width_)) {}

  void run(int /*phase*/, int part, const Frame& frame) const override {
    const Range heads = share(this->heads_, part, this->parts);
    for (std::int64_t head = heads.begin; head < heads.end; ++head) run_head(head, frame);
  }

 private:
  void run_head(std::int64_t head, const Frame& frame) const {
    const std::size_t results = this->head_.inputs.size();
    const Matrix<T> own_keys = operand(frame, Base::key, head);
    pack(this->keys_transposed_, frame, own_keys.transposed(), width_, keys_);
    const auto keys = pack(plain_keys_, frame, own_keys, keys_, width_);
    const auto values = pack(values_transposed_, frame,
                             operand(frame, Base::value, head).transposed(), value_width_, keys_);
    const Matrix<T> weights = this->weights_.in(frame);
    const Matrix<T> by_scores = by_scores_.in(frame);
    const Matrix<T> by_keys = by_keys_.in(frame);
    const Matrix<T> by_values = by_values_.in(frame);
    for (const Matrix<T>& total : {by_keys, by_values})
      std::fill_n(total.data, keys_ * total.row_stride, 0);

    for (std::int64_t first = 0; first < queries_; first += block_rows_) {
      const Range rows{first, std::min(first + block_rows_, queries_)};
      const std::int64_t height = rows.size();
      const std::int64_t seen = this->seen_by(rows);
      const Matrix<T> gradient = operand(frame, results - 1, head).from(first, 0);
      this->weigh(frame, head, rows);
      products_.multiply(by_scores, gradient, values, height, value_width_, seen, false);
      this->drop(frame, by_scores, rows);
      for (std::int64_t row = 0; row < height; ++row) {
        this->softmax_.backward(&by_scores(row, 0), &weights(row, 0),
                                this->seen_by({first, first + row + 1}), seen,
                                static_cast<T>(this->settings_.scale));
      }
      this->drop(frame, weights, rows);
      products_.multiply(by_values, weights.transposed(),
                         pack(block_, frame, gradient, height, value_width_), seen, height,
                         value_width_, true);
      const Matrix<T> asking = operand(frame, Base::query, head).from(first, 0);
      products_.multiply(by_keys, by_scores.transposed(),
                         pack(block_, frame, asking, height, width_), seen, height, width_, true);
      products_.multiply(block_.in(frame), by_scores, keys, height, seen, width_, false);
      copy(operand(frame, results + Base::query, head).from(first, 0), block_.in(frame), height,
           width_);
    }
    copy(operand(frame, results + Base::key, head), by_keys, keys_, width_);
    copy(operand(frame, results + Base::value, head), by_values, keys_, value_width_);
  }

  typename Base::Scratch plain_keys_, values_transposed_, by_scores_, block_, by_keys_, by_values_;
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
