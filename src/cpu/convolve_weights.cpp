// The gradients of convolutions' weights. They are the transposed patches times the result's
// gradient, so the places are the depth of the product.
#include "cpu/boxes.hpp"
#include "cpu/product_kernel.hpp"
#include "cpu/winograd.hpp"

#include <cmath>

namespace glia::cpu {
namespace {

/// Each part sums some columns over its layer of the boxes, and a second phase adds the layers in
/// order. The boxes decide the order of the sums, so their size ignores the caches.
template <class T>
class WeightsKernel : public ProductKernel<T> {
 public:
  void run(int phase, int part, const Frame& frame) const final {
    const std::int64_t panel = this->products_.panel_columns;
    if (phase == 1)
      return add_layers(share(outputs_, part, this->parts, this->products_.lanes), frame);
    const Range columns = share(outputs_, part % column_shares_, column_shares_, panel);
    const Matrix<T> sums = layer(frame, part / column_shares_);
    for (std::int64_t row = 0; row < rows_; ++row)
      std::fill_n(&sums(row, columns.begin), round_up(columns.size(), panel), 0);
    const Range boxes = share(boxes_->count(), part / column_shares_, layers_);
    for (std::int64_t box = boxes.begin; box < boxes.end; ++box) add_box(sums, box, columns, frame);
  }

 protected:
  static constexpr std::int64_t box_bytes = 96 * 1024;

  /// The sums are `rows` by `outputs`, and the result has rows of `result_columns`.
  WeightsKernel(const KernelSpec& spec, std::int64_t rows, std::int64_t outputs,
                std::int64_t result_columns, Precision precision)
      : ProductKernel<T>(spec, result_columns, precision),
        rows_(rows),
        outputs_(outputs),
        stride_(padded_row<T>(outputs, this->products_.panel_columns)) {
    this->phases = 2;
  }

  /// Gives the places of a box: `fitting`, or fewer for the threads' sake.
  std::int64_t share_out(const KernelSpec& spec, std::int64_t places, std::int64_t fitting) {
    places = std::max<std::int64_t>(places, 1);
    const std::int64_t threads = parts_for(spec, places * rows_ * outputs_ / 2);
    const std::int64_t panels = ceil_divide(outputs_, this->products_.panel_columns);
    // Layers cost memory and a pass over it, and shares of the columns each copy the boxes.
    const std::int64_t most_layers = std::clamp<std::int64_t>(places / 256, 1, threads);
    const std::int64_t fitting_shares = ceil_divide(rows_ * outputs_ * sizeof(T), 4 * box_bytes);
    column_shares_ = std::min({panels, threads, std::max(fitting_shares, threads / most_layers)});
    layers_ = threads / column_shares_;
    return ceil_divide(places, round_up(ceil_divide(places, fitting), 2 * layers_));
  }

  void use_boxes(Boxes boxes) {
    box_ = this->reserve(boxes.elements() + this->products_.lanes);
    layers_ = std::clamp<std::int64_t>(boxes.count(), 1, layers_);
    this->parts = static_cast<int>(layers_ * column_shares_);
    this->shared_bytes = layers_ * rows_ * stride_ * sizeof(T);
    boxes_.emplace(std::move(boxes));
  }

  T* fill(const Frame& frame, std::int64_t box, Range channels) const {
    boxes_->fill(frame.local + box_, frame.operands[1], box, channels);
    return this->scratch(frame, box_);
  }

  /// For a result that is [outputs, taps * channels].
  void finish_transposed(Matrix<T> sums, Range outputs, const Frame& frame, T* room) const {
    const Matrix<T> turned{room, this->columns_};
    transfer_(turned.untyped(), sums.transposed().untyped(), outputs.size(), this->columns_);
    this->epilogue(frame).evaluate({outputs, {0, this->columns_}}, turned.untyped());
  }

  virtual void add_box(Matrix<T> sums, std::int64_t box, Range columns,
                       const Frame& frame) const = 0;
  /// `sums` start at the first of at most a panel's `columns`.
  virtual void finish(Matrix<T> sums, Range columns, const Frame& frame) const = 0;

  std::int64_t rows_, outputs_;
  std::optional<Boxes> boxes_;

 private:
  Matrix<T> layer(const Frame& frame, std::int64_t index) const {
    return {reinterpret_cast<T*>(frame.shared) + index * rows_ * stride_, stride_};
  }

  void add_layers(Range own, const Frame& frame) const {
    const std::int64_t panel = this->products_.panel_columns;
    for (std::int64_t first = own.begin; first < own.end; first += panel) {
      const Range columns{first, std::min(first + panel, own.end)};
      const Matrix<T> sums = layer(frame, 0).from(0, first);
      for (std::int64_t other = 1; other < layers_; ++other) {
        for (std::int64_t row = 0; row < rows_; ++row) {
          const T* const terms = &layer(frame, other)(row, first);
#pragma omp simd
          for (std::int64_t i = 0; i < columns.size(); ++i) (&sums(row, 0))[i] += terms[i];
        }
      }
      finish(sums, columns, frame);
    }
  }

  std::int64_t stride_;
  std::int64_t column_shares_ = 1, layers_ = 1;
  std::int64_t box_ = -1;
  Transfer transfer_ = transfer_for(dtype_of<T>(), dtype_of<T>());
};

/// For both `convolve_weights` and `depthwise_weights`.
template <class T>
class DirectWeights final : public WeightsKernel<T> {
  using Base = WeightsKernel<T>;
  using Base::boxes_, Base::products_, Base::scratch;

 public:
  /// `gradient` is [batch, places, outputs].
  DirectWeights(const KernelSpec& spec, const Access& gradient, const ir::Convolution& settings)
      : Base(spec, settings.windows.taps() * depth_of_tap(spec), gradient.layout.shape[2],
             spec.head.op == ir::Op::depthwise_weights
                 ? gradient.layout.shape[2]
                 : settings.windows.taps() * depth_of_tap(spec),
             settings.precision),
        gradient_(gradient),
        is_depthwise_(spec.head.op == ir::Op::depthwise_weights),
        channels_(spec.head.inputs[1].layout.shape[2]),
        width_(even_block(this->outputs_, widest_depthwise / sizeof(T), products_.panel_columns)) {
    const std::int64_t room = is_depthwise_ ? std::min(width_, round_up(channels_, products_.lanes))
                                            : padded_row<T>(channels_, 1);
    const std::int64_t place_bytes =
        std::max<std::int64_t>(room, 16) * sizeof(T) * points_per_place(settings.windows);
    const std::int64_t places = gradient.layout.shape.range(0, 2).numel();
    const std::int64_t wanted =
        this->share_out(spec, places, std::max(Base::box_bytes / place_bytes, deepest));
    this->use_boxes({spec.head.inputs[1], settings.windows, wanted, room});
    for (const std::int64_t tap : boxes_->tap_offsets) {
      for (std::int64_t i = 0; i < depth_of_tap(spec); ++i) entries_.push_back(tap + i);
    }
    packed_ = this->reserve(deepest * width_);
    if (products_.narrow != nullptr) gathered_ = this->reserve(products_.strip_rows * deepest);
    if (!is_depthwise_) turned_ = this->reserve(products_.panel_columns * this->rows_);
  }

 private:
  /// A strip of the patches takes a cache line for each place.
  static constexpr std::int64_t deepest = 192;

  static std::int64_t depth_of_tap(const KernelSpec& spec) {
    return spec.head.op == ir::Op::depthwise_weights ? 1 : spec.head.inputs[1].layout.shape[2];
  }

  Panels<T> pack_gradient(Range places, Range columns, const Frame& frame) const {
    const Layout& layout = gradient_.layout;
    const Panels<T> packed = products_.packed_at(scratch(frame, packed_), places.size());
    Panels<T> rest = packed;
    for (std::int64_t place = places.begin, count = 0; place < places.end; place += count) {
      count = std::min(layout.shape[1] - place % layout.shape[1], places.end - place);
      const Matrix<const T> sample{
          elements<T>(frame, 0, gradient_) + place / layout.shape[1] * layout.strides[0],
          layout.strides[1], layout.strides[2]};
      products_.pack(rest, sample.from(place % layout.shape[1], columns.begin), count,
                     columns.size());
      rest.data += count * rest.row_stride;
    }
    if (products_.narrow != nullptr) products_.narrow(packed, places.size(), columns.size());
    return packed;
  }

  void add_box(Matrix<T> sums, std::int64_t box, Range own, const Frame& frame) const override {
    const Range places = boxes_->places(box);
    const std::int64_t depth = even_block(places.size(), deepest);
    const T* points = is_depthwise_ ? nullptr : this->fill(frame, box, {0, channels_});
    for (std::int64_t first = own.begin; first < own.end; first += width_) {
      const Range columns{first, std::min(first + width_, own.end)};
      if (is_depthwise_) points = this->fill(frame, box, columns);
      for (std::int64_t done = 0; done < places.size(); done += depth) {
        const Range some{places.begin + done, std::min(places.begin + done + depth, places.end)};
        (is_depthwise_ ? products_.multiply_by_columns : products_.multiply)(
            {.c = sums.from(0, first),
             .a = {points},
             .b = pack_gradient(some, columns, frame),
             .rows = this->rows_,
             .depth = some.size(),
             .columns = columns.size(),
             .accumulates = true,
             .offsets = {entries_.data(), boxes_->place_offsets.data() + done},
             .gathered = scratch(frame, gathered_)});
      }
    }
  }

  void finish(Matrix<T> sums, Range columns, const Frame& frame) const override {
    if (!is_depthwise_)
      return this->finish_transposed(sums, columns, frame, scratch(frame, turned_));
    this->epilogue(frame).evaluate({{0, this->rows_}, columns}, sums.untyped());
  }

  Access gradient_;
  bool is_depthwise_;
  std::int64_t channels_, width_;
  std::vector<std::int64_t> entries_;
  /// Offsets in scratch, or -1.
  std::int64_t packed_ = -1, gathered_ = -1, turned_ = -1;
};

/// Sums the gradients of the weights' 16 terms.
template <class T>
class WinogradWeights final : public WeightsKernel<T> {
  using Base = WeightsKernel<T>;
  using Base::boxes_, Base::products_, Base::scratch;
  using Transforms = WinogradTransforms<T>;

 public:
  WinogradWeights(const KernelSpec& spec, const Access& gradient, const ir::Convolution& settings)
      : Base(spec, Transforms::terms * spec.head.inputs[1].layout.shape[2],
             gradient.layout.shape[2], 9 * spec.head.inputs[1].layout.shape[2], settings.precision),
        x_(spec.head.inputs[1]),
        gradient_(gradient),
        windows_(settings.windows),
        channels_(spec.head.inputs[1].layout.shape[2]),
        room_(padded_row<T>(channels_, products_.lanes)),
        panel_(products_.panel_columns),
        width_(even_block(this->outputs_, 64, panel_)) {
    const ir::Windows tiles = winograd_tiles(settings.windows);
    const std::int64_t tile_bytes = Transforms::terms * (channels_ + width_) * sizeof(T);
    const std::int64_t wanted =
        this->share_out(spec, gradient.layout.shape[0] * tiles.places(),
                        std::max<std::int64_t>(2 * Base::box_bytes / tile_bytes, 64));
    this->use_boxes({spec.head.inputs[1], tiles, wanted, room_});
    results_.emplace(gradient, winograd_tiles(settings.windows, true), wanted, width_);
    const std::int64_t most = boxes_->most_places();
    gradients_ = this->reserve(results_->elements());
    points_ = this->reserve(Transforms::terms * padded_row<T>(most * room_));
    factors_ = this->reserve(Transforms::terms * padded_row<T>(most * width_));
    taps_ = this->reserve(panel_ * this->columns_);
    turned_ = this->reserve(panel_ * this->columns_);
    for (std::int64_t i = 0; i < channels_; ++i) channel_offsets_.push_back(i * panel_);
  }

 private:
  void add_box(Matrix<T> sums, std::int64_t box, Range own, const Frame& frame) const override {
    const std::int64_t tiles = boxes_->places(box).size(), most = boxes_->most_places();
    const typename Transforms::Terms points{{scratch(frame, points_), room_},
                                            padded_row<T>(most * room_)};
    transforms_.of_points({this->fill(frame, box, {0, channels_}), boxes_->place_offsets.data(),
                           boxes_->line(), room_},
                          points, tiles, channels_);
    const std::int64_t stride = padded_row<T>(most * width_);
    for (std::int64_t first = own.begin; first < own.end; first += width_) {
      const Range columns{first, std::min(first + width_, own.end)};
      results_->fill(frame.local + gradients_, frame.operands[0], box, columns);
      for (std::int64_t column = 0; column < columns.size(); column += panel_) {
        transforms_.of_gradients({scratch(frame, gradients_) + column,
                                  results_->place_offsets.data(), results_->line(), width_},
                                 {{scratch(frame, factors_) + column * tiles, panel_}, stride},
                                 tiles, std::min(panel_, columns.size() - column));
      }
      for (std::int64_t term = 0; term < Transforms::terms; ++term) {
        products_.multiply({sums.from(term * channels_, first), points[term].transposed(),
                            products_.packed_at(scratch(frame, factors_) + term * stride, tiles),
                            channels_, tiles, columns.size(), /*accumulates=*/true});
      }
    }
  }

  void finish(Matrix<T> sums, Range columns, const Frame& frame) const override {
    const Matrix<T> taps{scratch(frame, taps_), panel_};
    const std::int64_t tap = channels_ * panel_;
    const bool is_finite =
        transforms_.to_weights({taps.data, channel_offsets_.data(), 3 * tap, tap},
                               {sums, channels_ * sums.row_stride}, channels_, columns.size());
    for (std::int64_t row = 0; !is_finite && row < this->columns_; ++row) {
      for (std::int64_t i = 0; i < columns.size(); ++i) {
        if (std::isfinite(taps(row, i))) continue;
        taps(row, i) = plain_sum(row / channels_, row % channels_, columns.begin + i, frame);
      }
    }
    this->finish_transposed(taps, columns, frame, scratch(frame, turned_));
  }

  /// The transforms turn infinity into NaN, and spread that to taps which never met it.
  T plain_sum(std::int64_t tap, std::int64_t channel, std::int64_t output,
              const Frame& frame) const {
    const ir::Slide &down = windows_.axes[0], &across = windows_.axes[1];
    const Shape &in_x = x_.layout.strides, &in_g = gradient_.layout.strides;
    const T* const x = elements<T>(frame, 1, x_) + channel * in_x[2];
    const T* const g = elements<T>(frame, 0, gradient_) + output * in_g[2];
    Total<T> sum = 0;
    for (std::int64_t n = 0; n < x_.layout.shape[0] && !std::isnan(sum); ++n) {
      for (std::int64_t place = 0; place < gradient_.layout.shape[1] && !std::isnan(sum); ++place) {
        const std::int64_t line = down.point(place / across.places, tap / 3);
        const std::int64_t point = across.point(place % across.places, tap % 3);
        const bool is_inside = line >= 0 && line < down.size && point >= 0 && point < across.size;
        const T value = is_inside ? x[n * in_x[0] + (line * across.size + point) * in_x[1]] : 0;
        sum += value * g[n * in_g[0] + place * in_g[1]];
      }
    }
    return static_cast<T>(sum);
  }

  Access x_, gradient_;
  ir::Windows windows_;
  std::int64_t channels_, room_, panel_, width_;
  Transforms transforms_ = winograd_transforms_for<T>();
  /// The same boxes in the result's gradient.
  std::optional<Boxes> results_;
  std::vector<std::int64_t> channel_offsets_;
  /// Offsets in scratch.
  std::int64_t gradients_ = -1, points_ = -1, factors_ = -1, taps_ = -1, turned_ = -1;
};

}  // namespace

std::unique_ptr<Kernel> prepare_convolve_weights(const KernelSpec& spec) {
  const auto& settings = spec.head.attributes.as<ir::Convolution>();
  const auto& [dtype, given] = spec.head.inputs[0];
  const Shape& x = spec.head.inputs[1].layout.shape;
  const std::int64_t places = settings.windows.places(), outputs = given.shape[0];
  const Access gradient{dtype,
                        {{x[0], places, outputs},
                         {places * given.strides[1], given.strides[1], given.strides[0]},
                         given.offset}};
  return with_real_type(dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    if (suits_winograd(settings, x[0], x[2], outputs))
      return std::make_unique<WinogradWeights<T>>(spec, gradient, settings);
    return std::make_unique<DirectWeights<T>>(spec, gradient, settings);
  });
}

std::unique_ptr<Kernel> prepare_depthwise_weights(const KernelSpec& spec) {
  const ir::Convolution settings{spec.head.attributes.as<ir::Depthwise>().windows, Precision::full};
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    return std::make_unique<DirectWeights<T>>(spec, spec.head.inputs[0], settings);
  });
}

}  // namespace glia::cpu
