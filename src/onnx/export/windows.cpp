// Convolutions and max pooling become ONNX's own. The rest goes through a table of each tap's
// point.
#include "ops/windows.hpp"

#include "onnx/export/primitives.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

/// An `ir::Slide` whose sizes may be dynamic.
struct WrittenSlide {
  Size size, before, places;
  Integer taps, stride, dilation;
  /// Whether both ends have the same fixed padding.
  bool is_even;

  Integer reach() const { return (taps - 1) * dilation + 1; }
};

class WindowWriter {
 public:
  WindowWriter(Wiring& wiring, const Twins& node) : wiring_(wiring), writer_(wiring.writer) {
    const bool is_product =
        node.first().op == ir::Op::convolve || node.first().op == ir::Op::convolve_weights;
    for (const ir::Node* twin : node.nodes) {
      probes_.push_back(is_product ? twin->attributes.as<ir::Convolution>().windows
                                   : twin->attributes.as<ir::Windows>());
    }
    const bool spreads = node.first().op == ir::Op::fold || node.first().op == ir::Op::unpool;
    for (std::size_t axis = 0; axis < probes_[0].axes.size(); ++axis)
      axes_.push_back(slide_along(axis, spreads));
    points_ = places_ = taps_ = axes_[0].size.like(1);
    for (const WrittenSlide& axis : axes_) {
      points_ = points_ * axis.size;
      places_ = places_ * axis.places;
      taps_ = taps_ * axis.taps;
    }
    for (const Size& size : {points_, places_}) wiring.sizes.note(size);
  }

  Wire patches(const Wire& x, double padding = 0) {
    Wire blank = wiring_.broadcast({writer_.number(padding, x.dtype), x.dtype, {}},
                                   {x.shape[0], wiring_.fixed(1), x.shape[2]});
    const std::string padded =
        writer_.emit("Concat", {wiring_.whole(x).name, wiring_.whole(blank).name}, {{"axis", 1}});
    return {writer_.emit("Gather", {padded, points_of_taps().name}, {{"axis", 1}}),
            x.dtype,
            {x.shape[0], places_.values, taps_.values, x.shape[2]}};
  }

  Wire fold(const Wire& x) {
    const Series count = (places_ * taps_).values;
    const Wire sums =
        wiring_.scatter_add(wiring_.reshape(x, {x.shape[0], count, x.shape[3]}), 1,
                            wiring_.reshape(points_of_taps(), {count}), (points_ + 1).values);
    return wiring_.slice(sums, 1, points_.like(0), points_);
  }

  Wire convolve(const Wire& x, const Wire& w) {
    if (x.dtype == DType::float64) {  // ONNX Runtime has no Conv for it.
      const Series depth = (wiring_.sizes.fit(x.shape[2]) * taps_).values;
      const Names factors{wiring_.reshape(patches(x), {x.shape[0], places_.values, depth}).name,
                          wiring_.permute(wiring_.reshape(w, {w.shape[0], depth}), {1, 0}).name};
      return {writer_.emit("MatMul", factors), x.dtype, {x.shape[0], places_.values, w.shape[0]}};
    }
    Dimensions kernel;
    for (const WrittenSlide& axis : axes_) kernel.push_back(wiring_.fixed(axis.taps));
    const Wire weight = channels_first(w, kernel);
    Wire image = channels_first(x, each(&WrittenSlide::size));
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const WrittenSlide& axis = axes_[i];
      if (axis.is_even) continue;
      const Size beyond = (axis.places - 1) * axis.stride + axis.reach() - axis.before - axis.size;
      image = wiring_.pad(image, 2 + i, axis.before, larger_of(beyond, beyond.like(0)));
    }
    return channels_last(writer_.emit("Conv", {image.name, weight.name}, attributes()), x,
                         w.shape[0]);
  }

  Wire convolve_weights(const Wire& g, const Wire& x) {
    const Series width = (wiring_.sizes.fit(x.shape[2]) * taps_).values;
    const Wire rows = wiring_.reshape(patches(x), {g.shape[1], width});
    return {
        writer_.emit("MatMul", {wiring_.whole(g).name, rows.name}), x.dtype, {g.shape[0], width}};
  }

  std::vector<Wire> max_pool(const Wire& x) {
    const std::string candidates = patches(x, -INFINITY).name;
    const Dimensions shape{x.shape[0], places_.values, x.shape[2]};
    const std::string best = writer_.emit("ArgMax", {candidates}, {{"axis", 2}, {"keepdims", 0}});
    const Wire winners{writer_.cast(best, DType::int64, DType::int32), DType::int32, shape};
    if (!std::ranges::all_of(axes_, &WrittenSlide::is_even)) {
      return {{writer_.emit("ReduceMax", {candidates, writer_.integers({2})}, {{"keepdims", 0}}),
               x.dtype, shape},
              winners};
    }
    const Wire image = channels_first(x, each(&WrittenSlide::size));
    return {channels_last(writer_.emit("MaxPool", {image.name}, attributes()), x, x.shape[2]),
            winners};
  }

  Wire unpool(const Wire& x, const Wire& winners) {
    const Dimensions spread{x.shape[0], x.shape[1], wiring_.fixed(1), x.shape[2]};
    const Wire taps = wiring_.reshape(wiring_.range(taps_), {taps_.values, wiring_.fixed(1)});
    const std::string wins = writer_.emit(
        "Equal", {writer_.cast(wiring_.reshape(winners, spread).name, DType::int32, DType::int64),
                  taps.name});
    return fold(
        {writer_.emit("Where", {wins, wiring_.reshape(x, spread).name, writer_.number(0, x.dtype)}),
         x.dtype,
         {x.shape[0], x.shape[1], taps_.values, x.shape[2]}});
  }

 private:
  Series series(std::size_t axis, Integer ir::Slide::*field) const {
    Series values;
    for (const ir::Windows& windows : probes_) values.push_back(windows.axes[axis].*field);
    return values;
  }

  /// A primitive that `spreads` may be the first to meet the size, which then follows the places.
  WrittenSlide slide_along(std::size_t axis, bool spreads) {
    for (const auto field : {&ir::Slide::taps, &ir::Slide::stride, &ir::Slide::dilation}) {
      if (!is_fixed(series(axis, field)))
        fail("the size of a window must not follow a dynamic axis");
    }
    const ir::Slide& first = probes_[0].axes[axis];
    const Series before = series(axis, &ir::Slide::before),
                 places = series(axis, &ir::Slide::places);
    Sizes& sizes = wiring_.sizes;
    if (spreads) sizes.fit(places);
    const Size size = sizes.fit(series(axis, &ir::Slide::size));
    WrittenSlide slide{size,         size.like(first.before), size, first.taps,
                       first.stride, first.dilation,          false};
    slide.places = (size + (2 * first.before - slide.reach() + first.stride)) / first.stride;
    slide.is_even = is_fixed(before) && slide.places.values == places;
    if (!slide.is_even) {  // Most likely, the padding is "same".
      sizes.note((size + (first.stride - 1)) / first.stride);
      slide.places = sizes.fit(places);
      sizes.note(larger_of((slide.places - 1) * first.stride + slide.reach() - size, size.like(0)) /
                 2);
      slide.before = sizes.fit(before);
    }
    sizes.note(slide.places);
    return slide;
  }

  Dimensions each(Size WrittenSlide::*field) const {
    Dimensions values;
    for (const WrittenSlide& axis : axes_) values.push_back((axis.*field).values);
    return values;
  }

  /// Without the padding of uneven axes.
  Config attributes() const {
    const ir::Windows& windows = probes_[0];
    Shape pads;
    for (std::size_t i = 0; i < 2 * axes_.size(); ++i) {
      const WrittenSlide& axis = axes_[i % axes_.size()];
      pads.push_back(axis.is_even ? axis.before.values[0] : 0);
    }
    return {{"kernel_shape", windows.each(&ir::Slide::taps)},
            {"strides", windows.each(&ir::Slide::stride)},
            {"dilations", windows.each(&ir::Slide::dilation)},
            {"pads", pads}};
  }

  Wire channels_first(const Wire& x, Dimensions space) {
    space.insert(space.begin(), {x.shape[0], x.shape[2]});
    return wiring_.reshape(wiring_.permute(x, {0, 2, 1}), space);
  }

  /// For what a convolution or a pooling made of `x`.
  Wire channels_last(const std::string& image, const Wire& x, const Series& channels) {
    Dimensions shape = each(&WrittenSlide::places);
    shape.insert(shape.begin(), {x.shape[0], channels});
    return wiring_.permute(
        wiring_.reshape({image, x.dtype, shape}, {x.shape[0], channels, places_.values}),
        {0, 2, 1});
  }

  /// [places, taps]. A tap in the padding has the point after the last.
  Wire points_of_taps() {
    const std::size_t rank = axes_.size();
    Dimensions shape(2 * rank);
    const auto steps = [&](const Size& count, std::size_t axis, Integer step) {
      Dimensions along(2 * rank, wiring_.fixed(1));
      shape[axis] = along[axis] = count.values;
      return writer_.emit(
          "Mul", {wiring_.reshape(wiring_.range(count), along).name, writer_.integers({step})});
    };
    const std::string zero = writer_.integers({0});
    std::string points = zero, is_inside = writer_.number(true, DType::boolean);
    for (std::size_t i = 0; i < rank; ++i) {
      const WrittenSlide& axis = axes_[i];
      const std::string starts =
          writer_.emit("Sub", {steps(axis.places, i, axis.stride), axis.before.name});
      const std::string at =
          writer_.emit("Add", {starts, steps(axis.size.like(axis.taps), rank + i, axis.dilation)});
      const std::string fits = writer_.emit("And", {writer_.emit("LessOrEqual", {zero, at}),
                                                    writer_.emit("Less", {at, axis.size.name})});
      is_inside = writer_.emit("And", {is_inside, fits});
      points = writer_.emit("Add", {writer_.emit("Mul", {points, axis.size.name}), at});
    }
    return wiring_.reshape(
        {writer_.emit("Where", {is_inside, points, points_.name}), DType::int64, shape},
        {places_.values, taps_.values});
  }

  Wiring& wiring_;
  Writer& writer_;
  std::vector<ir::Windows> probes_;
  std::vector<WrittenSlide> axes_;
  Size points_, places_, taps_;
};

}  // namespace

std::vector<Wire> write_windows(Wiring& wiring, const Twins& node,
                                const std::vector<Wire>& inputs) {
  WindowWriter windows(wiring, node);
  const ir::Op op = node.first().op;
  if (op == ir::Op::convolve) return {windows.convolve(inputs[0], inputs[1])};
  if (op == ir::Op::convolve_weights) return {windows.convolve_weights(inputs[0], inputs[1])};
  if (op == ir::Op::max_pool) return windows.max_pool(inputs[0]);
  if (op == ir::Op::unpool) return {windows.unpool(inputs[0], inputs[1])};
  return {op == ir::Op::patches ? windows.patches(inputs[0]) : windows.fold(inputs[0])};
}

}  // namespace glia::onnx
