#include "ops/fourier.hpp"

#include "cuda/primitives.hpp"

#include <algorithm>

namespace glia::cuda {
namespace {

/// One or two arrays of [outer, points, inner].
using ComplexArray = std::vector<Array>;

/// Adds the steps of kernels/fourier.cuh. Tables are made on each run, which is little beside a
/// pass.
class FourierSteps {
 public:
  FourierSteps(Steps& steps, const ir::Fourier& settings)
      : steps_(steps),
        settings_(settings),
        dtype_(steps.operands.inputs[0].dtype),
        shape_(steps.operands.inputs[0].shape()),
        passes_(settings.length, shape_[1], settings.kept),
        roots_(waves(passes_.size, passes_.size, -1, /*squares=*/false, passes_.size)) {}

  void add() {
    const ComplexArray &x = steps_.operands.inputs, &y = steps_.operands.outputs;
    const std::int64_t size = passes_.size, given = shape_[1], kept = settings_.kept;
    if (!passes_.convolves) {
      transform(x, y, room_for_passes(shape_), settings_.is_inverse, settings_.scale);
      return;
    }
    // As on the CPU, a convolution between two chirps.
    const std::int64_t period = 2 * settings_.length, sign = settings_.is_inverse ? 1 : -1;
    const std::int64_t longer = std::max(given, kept);
    const ComplexArray chirp = waves(longer, period, sign, /*squares=*/true, longer);
    const ComplexArray filter = reserve({1, size, 1});
    transform(waves(size, period, -sign, /*squares=*/true, kept), filter,
              room_for_passes({1, size, 1}), /*is_inverse=*/false, 1.0 / size);
    const Room room = room_for_passes(shape_);
    const ComplexArray first = reserve({shape_[0], size, shape_[2]}),
                       second = reserve(first[0].shape());
    multiply(x, chirp, first);
    transform(first, second, room, /*is_inverse=*/false, settings_.scale);
    multiply(second, filter, first);
    transform(first, second, room, /*is_inverse=*/true, 1);
    multiply(second, chirp, y);
  }

 private:
  /// What lies between the passes, in turn.
  using Room = std::vector<ComplexArray>;

  ComplexArray reserve(const Shape& shape) {
    return {steps_.reserve(dtype_, dense(shape)), steps_.reserve(dtype_, dense(shape))};
  }

  Room room_for_passes(const Shape& shape) {
    Room room(std::min<std::size_t>(passes_.radices.size() - 1, 2));
    for (ComplexArray& each : room) each = reserve({shape[0], passes_.size, shape[2]});
    return room;
  }

  Object object(const char* name) const {
    return Object::from("fourier", name, {type_name(dtype_)});
  }

  Object signals(const ComplexArray& parts) const {
    const Shape& shape = parts[0].shape();
    const bool is_input = parts[0].base.buffer == steps_.operands.inputs[0].base.buffer;
    const std::int64_t real_ends = is_input && settings_.gives_real ? settings_.length : 0;
    Object result = object("Signals").with(parts.size(), shape[1], shape[2], real_ends);
    for (const Array& part : {parts.front(), parts.back()}) {
      result.add(part);
      for (const std::int64_t stride : part.layout.strides) result.add(stride);
    }
    return result;
  }

  ComplexArray waves(std::int64_t count, std::int64_t period, std::int64_t sign, bool squares,
                     std::int64_t wrap) {
    ComplexArray table = reserve({1, count, 1});
    steps_.for_each(count, object("Waves").with(signals(table), period, sign, squares, wrap));
    return table;
  }

  void multiply(const ComplexArray& from, const ComplexArray& factors, const ComplexArray& to) {
    steps_.for_each(to[0].shape().numel(),
                    object("TimesFactors").with(signals(to), signals(from), signals(factors)));
  }

  void transform(ComplexArray from, const ComplexArray& result, const Room& room, bool is_inverse,
                 double scale) {
    std::int64_t stride = 1;
    for (std::size_t i = 0; i < passes_.radices.size(); ++i) {
      const bool is_last = i + 1 == passes_.radices.size();
      const ComplexArray& to = is_last ? result : room[i % 2];
      steps_.for_each(to[0].shape().numel(),
                      object("FourierPass")
                          .with(signals(to), signals(from), signals(roots_), passes_.radices[i],
                                stride, is_inverse, is_last ? scale : 1.0));
      stride *= passes_.radices[i];
      from = to;
    }
  }

  Steps& steps_;
  ir::Fourier settings_;
  DType dtype_;
  Shape shape_;
  ir::FourierPasses passes_;
  ComplexArray roots_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_fourier(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& /*at*/) {
    FourierSteps(steps, spec.head.attributes.as<ir::Fourier>()).add();
  });
}

}  // namespace glia::cuda
