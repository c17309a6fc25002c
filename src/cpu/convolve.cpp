// Convolutions. Each takes a box of its input at a time, and weights that are packed beforehand.
#include "cpu/boxes.hpp"
#include "cpu/hardware.hpp"
#include "cpu/packer.hpp"
#include "cpu/product_kernel.hpp"
#include "cpu/winograd.hpp"

#include <cmath>

namespace glia::cpu {
namespace {

/// Parts take pairs of a box and a share of the columns. Unless a plan has packed the weights, a
/// first phase does.
template <class T>
class ConvolutionKernel : public ProductKernel<T> {
 public:
  void run(int phase, int part, const Frame& frame) const final {
    std::byte* const packed = this->is_prepacked() ? frame.operands[2] : frame.shared;
    if (phase < this->phases - 1) {
      return packer_.pack(packed, frame.operands[1], share(packer_.panels(), part, this->parts),
                          frame.local);
    }
    const Evaluator::Run epilogue = this->epilogue(frame);
    const Range items = share(boxes_->count() * column_shares_, part, this->parts);
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const Range columns = share(this->columns_, item % column_shares_, column_shares_,
                                  this->products_.panel_columns);
      convolve({item / column_shares_, columns, packed, frame, epilogue});
    }
  }

 protected:
  struct Job {
    std::int64_t box;
    Range columns;
    std::byte* packed;
    const Frame& frame;
    const Evaluator::Run& epilogue;
  };

  ConvolutionKernel(const KernelSpec& spec, const ir::Operation& pack)
      : ProductKernel<T>(spec, pack.inputs[0].layout.shape[2],
                         pack.attributes.as<Packing>().precision),
        packer_(pack),
        depth_(pack.inputs[0].layout.shape.range(0, 2).numel()) {}

  /// Cuts the work so that a box has `fitting` places, or fewer for the threads' sake, but at least
  /// `least`, which share each pass over the weights. Gives that number.
  std::int64_t share_out(const KernelSpec& spec, std::int64_t places, std::int64_t fitting,
                         std::int64_t least) {
    const std::int64_t work = spec.program.count * depth_ / 2 + this->evaluator_.work();
    const std::int64_t threads = parts_for(spec, work);
    this->parts = finer_parts_for(spec, work);
    const std::int64_t row_shares = std::clamp<std::int64_t>(places / least, 1, threads);
    column_shares_ = std::min(packer_.panels(), ceil_divide(threads, row_shares));
    const std::int64_t boxes = ceil_divide(places, std::max(fitting, least));
    return ceil_divide(places, round_up(boxes, ceil_divide(threads, column_shares_)));
  }

  void use_boxes(Boxes boxes) {
    box_ = this->reserve(boxes.elements() + this->products_.lanes);
    this->parts =
        static_cast<int>(std::min<std::int64_t>(this->parts, boxes.count() * column_shares_));
    boxes_.emplace(std::move(boxes));
    if (this->is_prepacked()) return;
    this->phases = 2;
    this->shared_bytes = packer_.bytes();
    this->local_bytes = std::max(this->local_bytes, packer_.local_bytes());
  }

  Blocks blocks_for(std::int64_t rows, std::int64_t depth) const {
    const auto& products = this->products_;
    return {{.all_rows = rows,
             .rows = rows,
             .depth = depth,
             .columns = this->columns_,
             .element_bytes = sizeof(T),
             .lanes = products.lanes,
             .panel_columns = products.panel_columns,
             .is_prepacked = true},
            {.columns = column_shares_}};
  }

  T* fill(const Job& job, Range channels) const {
    boxes_->fill(job.frame.local + box_, job.frame.operands[0], job.box, channels);
    return this->scratch(job.frame, box_);
  }

  /// The box's patches, whose entries lie at `offsets`, times some columns of the weights.
  void multiply(const Job& job, Range columns, const T* points, const std::int64_t* offsets,
                typename Products<T>::Multiply routine, T* gathered = nullptr) const {
    const Range places = boxes_->places(job.box);
    for (std::int64_t row = places.begin; row < places.end; row += this->tallest_block()) {
      const Range rows{row, std::min(row + this->tallest_block(), places.end)};
      const auto factors = [&](Range depth) {
        return Multiplication<T>{
            .a = {points},
            .b = packer_.at(job.packed, depth.begin, columns.begin),
            .offsets = {boxes_->place_offsets.data() + (row - places.begin), offsets + depth.begin},
            .gathered = gathered,
            .ahead = packer_.after(job.packed, depth.begin, columns, rows.size())};
      };
      this->multiply_block({rows, columns}, {0, depth_}, {}, job.frame, job.epilogue, factors,
                           routine);
    }
  }

  virtual void convolve(const Job& job) const = 0;

  Packer<T> packer_;
  std::int64_t depth_;
  std::optional<Boxes> boxes_;

 private:
  std::int64_t column_shares_ = 1;
  std::int64_t box_ = -1;
};

template <class T>
class Direct final : public ConvolutionKernel<T> {
  using Base = ConvolutionKernel<T>;
  using Base::blocks_, Base::boxes_, Base::depth_;

 public:
  Direct(const KernelSpec& spec, const ir::Operation& pack)
      : Base(spec, pack), channels_(spec.head.inputs[0].layout.shape[2]) {
    const ir::Windows& windows = spec.head.attributes.as<ir::Convolution>().windows;
    const std::int64_t place_bytes =
        std::max<std::int64_t>(channels_, 16) * sizeof(T) * points_per_place(windows);
    const std::int64_t places =
        this->share_out(spec, this->all_rows_, hardware().cache_bytes / 6 / place_bytes, 96);
    this->use_boxes({spec.head.inputs[0], windows, places, channels_});
    this->use_blocks(this->blocks_for(boxes_->most_places(), depth_), spec.program, depth_);
    if (this->products_.narrow != nullptr) gathered_ = this->reserve(blocks_.strip * blocks_.depth);
    for (const std::int64_t tap : boxes_->tap_offsets) {
      for (std::int64_t channel = 0; channel < channels_; ++channel)
        entries_.push_back(tap + channel);
    }
  }

 private:
  void convolve(const typename Base::Job& job) const override {
    const T* const points = this->fill(job, {0, channels_});
    for (std::int64_t first = job.columns.begin; first < job.columns.end;
         first += blocks_.columns) {
      this->multiply(job, {first, std::min(first + blocks_.columns, job.columns.end)}, points,
                     entries_.data(), this->products_.multiply,
                     this->scratch(job.frame, gathered_));
    }
  }

  std::int64_t channels_;
  std::vector<std::int64_t> entries_;
  std::int64_t gathered_ = -1;
};

/// Its adjoint is the same convolution with the taps flipped, on places that are spread out.
template <class T>
class Depthwise final : public ConvolutionKernel<T> {
  using Base = ConvolutionKernel<T>;
  using Base::blocks_, Base::boxes_, Base::depth_;

 public:
  Depthwise(const KernelSpec& spec, const ir::Operation& pack) : Base(spec, pack) {
    const auto& [given, is_adjoint] = spec.head.attributes.as<ir::Depthwise>();
    const ir::Windows windows = is_adjoint ? ir::reversed(given) : given;
    const std::int64_t width =
        even_block(this->columns_, widest_depthwise / sizeof(T), this->products_.panel_columns);
    const std::int64_t room = std::min(width, round_up(this->columns_, this->products_.lanes));
    const std::int64_t place_bytes = room * sizeof(T) * points_per_place(windows);
    const std::int64_t fitting = hardware().cache_bytes / 4 / place_bytes;
    const std::int64_t places =
        this->share_out(spec, this->all_rows_, fitting, std::clamp<std::int64_t>(fitting, 6, 64));
    this->use_boxes({spec.head.inputs[0], windows, places, room,
                     is_adjoint ? given.each(&ir::Slide::stride) : Shape()});
    Blocks blocks = this->blocks_for(boxes_->most_places(), depth_);
    blocks.columns = width;
    blocks.strip = even_block(boxes_->most_places(), strip_bytes / sizeof(T) / width, 6);
    this->use_blocks(blocks, spec.program, depth_);
    taps_ = boxes_->tap_offsets;
    if (is_adjoint) std::ranges::reverse(taps_);
  }

 private:
  void convolve(const typename Base::Job& job) const override {
    for (std::int64_t first = job.columns.begin; first < job.columns.end;
         first += blocks_.columns) {
      const Range channels{first, std::min(first + blocks_.columns, job.columns.end)};
      this->multiply(job, channels, this->fill(job, channels), taps_.data(),
                     this->products_.multiply_by_columns);
    }
  }

  std::vector<std::int64_t> taps_;
};

/// Its boxes are those of tiles.
template <class T>
class Winograd final : public ConvolutionKernel<T> {
  using Base = ConvolutionKernel<T>;
  using Base::boxes_, Base::packer_, Base::products_, Base::scratch;
  using Transforms = WinogradTransforms<T>;

 public:
  Winograd(const KernelSpec& spec, const ir::Operation& pack)
      : Base(spec, pack),
        weights_(pack.inputs[0]),
        channels_(weights_.layout.shape[1]),
        room_(padded_row<T>(channels_, products_.lanes)),
        space_(spec.head.attributes.as<ir::Convolution>().windows.each(&ir::Slide::places)) {
    const ir::Windows tiles = winograd_tiles(spec.head.attributes.as<ir::Convolution>().windows);
    const Access& x = spec.head.inputs[0];
    const std::int64_t cache = hardware().cache_bytes;
    const std::int64_t tile_bytes = Transforms::terms * (channels_ + this->columns_) * sizeof(T);
    const std::int64_t least = packer_.bytes() > cache ? 48 : 24;
    const std::int64_t wanted =
        this->share_out(spec, x.layout.shape[0] * tiles.places(), cache / 3 / tile_bytes, least);
    this->use_boxes({x, tiles, wanted, room_});
    const std::int64_t most = boxes_->most_places();
    width_ = std::min(this->blocks_for(most, channels_).columns,
                      even_block(this->columns_, 128, products_.panel_columns));
    line_tiles_ = std::min(most, tiles.axes[1].places);
    points_ = this->reserve(Transforms::terms * padded_row<T>(most * room_));
    products_at_ = this->reserve(Transforms::terms * padded_row<T>(most * width_));
    results_ = this->reserve(4 * line_tiles_ * width_);
    for (std::int64_t i = 0; i < line_tiles_; ++i) result_offsets_.push_back(2 * i * width_);
  }

 private:
  typename Transforms::Terms terms(const Frame& frame, std::int64_t offset,
                                   std::int64_t row) const {
    return {{scratch(frame, offset), row}, padded_row<T>(boxes_->most_places() * row)};
  }

  void convolve(const typename Base::Job& job) const override {
    const Range tiles = boxes_->places(job.box);
    T* const box = this->fill(job, {0, channels_});
    const auto points = terms(job.frame, points_, room_),
               sums = terms(job.frame, products_at_, width_);
    transforms_.of_points({box, boxes_->place_offsets.data(), boxes_->line(), room_}, points,
                          tiles.size(), channels_);
    for (std::int64_t first = job.columns.begin; first < job.columns.end; first += width_) {
      const Range columns{first, std::min(first + width_, job.columns.end)};
      for (std::int64_t term = 0; term < Transforms::terms; ++term) {
        const std::int64_t k = term * channels_;
        products_.multiply({.c = sums[term],
                            .a = points[term],
                            .b = packer_.at(job.packed, k, first),
                            .rows = tiles.size(),
                            .depth = channels_,
                            .columns = columns.size(),
                            .ahead = packer_.after(job.packed, k, columns, tiles.size())});
      }
      for (std::int64_t done = 0; done < tiles.size(); done += line_tiles_) {
        const Range line{tiles.begin + done, std::min(tiles.begin + done + line_tiles_, tiles.end)};
        finish(job, line, columns, {sums.first.from(done, 0), sums.stride},
               box + boxes_->place_offsets[done]);
      }
    }
  }

  /// Gives the program the two lines of results of some tiles, whose points start at `points`.
  void finish(const typename Base::Job& job, Range tiles, Range columns,
              const typename Transforms::Terms& sums, const T* points) const {
    const typename Transforms::Image image{scratch(job.frame, results_), result_offsets_.data(),
                                           2 * line_tiles_ * width_, width_};
    const bool is_finite = transforms_.to_results(image, sums, tiles.size(), columns.size());
    const std::int64_t across = (space_[1] + 1) / 2, down = (space_[0] + 1) / 2;
    const std::int64_t x = tiles.begin % across * 2, top = tiles.begin / across % down * 2;
    const std::int64_t count = std::min(2 * tiles.size(), space_[1] - x);
    for (std::int64_t y = 0; y < std::min<std::int64_t>(2, space_[0] - top); ++y) {
      const Matrix<T> results{image.data + y * image.line, width_};
      if (!is_finite) mend(results, points + y * boxes_->line(), count, columns, job.frame);
      const std::int64_t row = (tiles.begin / across / down * space_[0] + top + y) * space_[1] + x;
      job.epilogue.evaluate({{row, row + count}, columns}, results.untyped());
    }
  }

  /// The transforms turn infinity into NaN, so the plain sum decides all that is not finite.
  void mend(Matrix<T> results, const T* points, std::int64_t count, Range columns,
            const Frame& frame) const {
    const Shape& strides = weights_.layout.strides;
    for (std::int64_t place = 0; place < count; ++place) {
      for (std::int64_t column = 0; column < columns.size(); ++column) {
        T& sum = results(place, column);
        if (std::isfinite(sum)) continue;
        const T* const w = elements<T>(frame, 1, weights_) + (columns.begin + column) * strides[2];
        sum = 0;
        for (std::int64_t tap = 0; tap < 9; ++tap) {
          const T* const x = points + tap / 3 * boxes_->line() + (place + tap % 3) * room_;
          for (std::int64_t i = 0; i < channels_ && !std::isnan(sum); ++i)
            sum += x[i] * w[tap * strides[0] + i * strides[1]];
        }
      }
    }
  }

  Access weights_;
  std::int64_t channels_, room_;
  Shape space_;
  Transforms transforms_ = winograd_transforms_for<T>();
  /// The columns, and the tiles of a line, that are taken at once.
  std::int64_t width_ = 0, line_tiles_ = 0;
  std::vector<std::int64_t> result_offsets_;
  /// Offsets in scratch.
  std::int64_t points_ = -1, products_at_ = -1, results_ = -1;
};

}  // namespace

ir::Operation packing_for_windows(const ir::Operation& convolution) {
  const Access& w = convolution.inputs[1];
  if (convolution.op == ir::Op::depthwise) return pack_operation(w, Precision::full);
  const auto& settings = convolution.attributes.as<ir::Convolution>();
  const bool is_winograd = suits_winograd(settings, convolution.inputs[0].layout.shape[0],
                                          w.layout.shape[2], w.layout.shape[0]);
  return pack_operation({w.dtype, permuted(w.layout, {1, 2, 0})}, settings.precision, is_winograd);
}

std::unique_ptr<Kernel> prepare_convolve(const KernelSpec& spec) {
  const ir::Operation pack = packing_for_windows(spec.head);
  return with_real_type(spec.program.dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    if (pack.attributes.as<Packing>().is_winograd) return std::make_unique<Winograd<T>>(spec, pack);
    return std::make_unique<Direct<T>>(spec, pack);
  });
}

std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec) {
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    return std::make_unique<Depthwise<T>>(spec, packing_for_windows(spec.head));
  });
}

}  // namespace glia::cpu
