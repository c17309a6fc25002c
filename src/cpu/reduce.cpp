#include "ops/reduce.hpp"

#include "cpu/evaluator.hpp"

namespace glia::cpu {
namespace {

/// Folds [outer, length, inner] along the middle, for each output. Parts take shares of the
/// results; if those are few, they take shares of the length, and a second phase combines their
/// totals in order.
template <class T>
class Reduction final : public Kernel {
 public:
  explicit Reduction(const KernelSpec& spec)
      : outer_(spec.head.outputs[0].layout.shape[0]),
        length_(spec.head.attributes.as<ir::Reduce>().length),
        inner_(spec.head.outputs[0].layout.shape[2]),
        loads_(spec.program.loads.size()),
        // Taller tiles reach the totals less often.
        evaluator_(spec.program, inner_ == 1 ? length_ : inner_, inner_ == 1 ? INT64_MAX : 64) {
    for (const auto& [slot, combine] : spec.program.reduced) {
      const Access& result = spec.head.outputs[outputs_.size()];
      outputs_.push_back({result, folds_for<T>(combine), folds_for<Total<T>>(combine),
                          transfer_for(result.dtype, dtype_of<T>())});
    }
    const auto count = std::ssize(outputs_);
    parts = parts_for(spec, evaluator_.work());
    const std::int64_t results = outer_ * inner_;
    if (parts > 1 && outer_ < 4 * parts && results <= most_totals * parts && length_ >= 4 * parts) {
      phases = 2;
      output_stride_ = round_up(results, memory_alignment / sizeof(Total<T>));
      shared_bytes = parts * count * output_stride_ * sizeof(Total<T>);
    } else if (outer_ >= 32 * parts) {
      parts = finer_parts_for(spec, evaluator_.work());
    }
    local_bytes = evaluator_.local_bytes() + count * most_totals * sizeof(Total<T>);
  }

  void run(int phase, int part, const Frame& frame) const override {
    auto* const partials = reinterpret_cast<Total<T>*>(frame.shared);
    const std::int64_t part_stride = std::ssize(outputs_) * output_stride_;
    if (phase == 1) {
      const Range mine = share(outer_ * inner_, part, parts, memory_alignment);
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        Total<T>* const totals = partials + i * output_stride_ + mine.begin;
        outputs_[i].total_folds.into_columns(totals, {totals + part_stride, part_stride}, parts - 1,
                                             mine.size());
      }
      store(frame, mine.begin, partials + mine.begin, mine.size());
      return;
    }
    Folder folder(*this, frame);
    if (phases == 2) {
      folder.fold(partials + part * part_stride, {0, outer_}, share(length_, part, parts),
                  {0, inner_});
      return;
    }
    auto* const totals = reinterpret_cast<Total<T>*>(frame.local + evaluator_.local_bytes());
    const bool by_outer = outer_ >= 4 * parts || inner_ < memory_alignment * parts;
    const Range outers = by_outer ? share(outer_, part, parts) : Range{0, outer_};
    const Range inners = by_outer ? Range{0, inner_} : share(inner_, part, parts, memory_alignment);
    const std::int64_t height = by_outer ? std::max<std::int64_t>(most_totals / inner_, 1) : 1;
    for (std::int64_t outer = outers.begin; outer < outers.end; outer += height) {
      for (std::int64_t inner = inners.begin; inner < inners.end; inner += most_totals) {
        const Range rows{outer, std::min(outer + height, outers.end)};
        const Range columns{inner, std::min(inner + most_totals, inners.end)};
        folder.fold(totals, rows, {0, length_}, columns);
        store(frame, outer * inner_ + inner, totals, rows.size() * columns.size());
      }
    }
  }

 private:
  /// The totals that a part keeps at once, so that they stay in the first-level cache.
  static constexpr std::int64_t most_totals = 1024;

  struct Output {
    Access access;
    Folds<T> folds;
    Folds<Total<T>> total_folds;
    Transfer finish;
  };

  class Folder final : Consumer {
   public:
    Folder(const Reduction& kernel, const Frame& frame)
        : kernel_(kernel),
          run_(kernel.evaluator_, frame.operands,
               frame.operands + kernel.loads_ + kernel.outputs_.size(), frame.local, this) {}

    /// Fills `totals` with a row-major matrix of `outers` by `inners` for each output.
    void fold(Total<T>* totals, Range outers, Range along, Range inners) {
      for (std::size_t i = 0; i < kernel_.outputs_.size(); ++i) {
        std::fill_n(totals + i * kernel_.output_stride_, outers.size() * inners.size(),
                    kernel_.outputs_[i].folds.identity);
      }
      totals_ = {totals, inners.size()};
      corner_ = {outers, inners};
      const std::int64_t length = kernel_.length_;
      if (kernel_.inner_ == 1) {
        run_.evaluate({outers, along});
      } else if (along.size() == length) {
        run_.evaluate({{outers.begin * length, outers.end * length}, inners});
      } else {
        for (std::int64_t outer = outers.begin; outer < outers.end; ++outer) {
          run_.evaluate({{outer * length + along.begin, outer * length + along.end}, inners});
        }
      }
    }

   private:
    void consume(std::size_t output, const Block& tile, const Grid& grid) override {
      const auto values = grid.as<const T>();
      const Folds<T>& folds = kernel_.outputs_[output].folds;
      const Matrix<Total<T>> totals{totals_.data + output * kernel_.output_stride_,
                                    totals_.row_stride};
      if (kernel_.inner_ == 1) {
        folds.into_rows(&totals(tile.rows.begin - corner_.rows.begin, 0), values, tile.rows.size(),
                        tile.columns.size());
        return;
      }
      for (std::int64_t row = tile.rows.begin; row < tile.rows.end;) {
        const std::int64_t outer = row / kernel_.length_;
        const std::int64_t end = std::min(tile.rows.end, (outer + 1) * kernel_.length_);
        folds.into_columns(
            &totals(outer - corner_.rows.begin, tile.columns.begin - corner_.columns.begin),
            values.from(row - tile.rows.begin, 0), end - row, tile.columns.size());
        row = end;
      }
    }

    const Reduction& kernel_;
    Evaluator::Run run_;
    Matrix<Total<T>> totals_;
    Block corner_{};
  };

  void store(const Frame& frame, std::int64_t first, const Total<T>* totals,
             std::int64_t count) const {
    constexpr std::int64_t step = 256;
    T narrow[step];
    for (std::size_t i = 0; i < outputs_.size(); ++i, totals += output_stride_) {
      const Access& result = outputs_[i].access;
      std::byte* const out = elements<std::byte>(frame, loads_ + i, result);
      for (std::int64_t done = 0; done < count; done += step) {
        const std::int64_t width = std::min(step, count - done);
        std::copy_n(totals + done, width, narrow);
        outputs_[i].finish({out + bytes_of(first + done, result.dtype)},
                           {reinterpret_cast<std::byte*>(narrow)}, 1, width);
      }
    }
  }

  std::int64_t outer_;
  std::int64_t length_;
  std::int64_t inner_;
  std::size_t loads_;
  Evaluator evaluator_;
  std::vector<Output> outputs_;
  /// Between the totals of two outputs.
  std::int64_t output_stride_ = most_totals;
};

}  // namespace

std::unique_ptr<Kernel> prepare_reduce(const KernelSpec& spec) {
  return with_compute_type(spec.program.dtype,
                           [&]<class T>(T) { return std::make_unique<Reduction<T>>(spec); });
}

}  // namespace glia::cpu
