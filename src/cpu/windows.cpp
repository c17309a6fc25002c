// The kernels that move values between points and windows. Convolutions are in "cpu/convolve.cpp".
#include "cpu/evaluator.hpp"
#include "cpu/links.hpp"

namespace glia::cpu {
namespace {

Links links_of(const KernelSpec& spec, Links::From from) {
  return {spec.head.attributes.as<ir::Windows>(), spec.head.inputs[0].layout.shape.back(), from};
}

/// The threads for visiting every tap of every place.
int parts_for_taps(const KernelSpec& spec) {
  const auto& windows = spec.head.attributes.as<ir::Windows>();
  const Shape& x = spec.head.inputs[0].layout.shape;
  return parts_for(spec, 2 * x[0] * windows.places() * windows.taps() * x.back());
}

/// Has `fill(links, to, points, frame)` make a strip of points at a time, and runs the program on
/// it.
template <class T, class Fill>
std::unique_ptr<Kernel> prepare_by_points(const KernelSpec& spec, Fill fill) {
  const Links links = links_of(spec, Links::From::points);
  const std::int64_t channels = links.channels;
  const Evaluator evaluator(spec.program, channels);
  const std::int64_t height = ceil_divide(strip_bytes, channels * sizeof(T));
  const std::size_t loads = spec.head.inputs.size();
  const std::size_t stores = loads + spec.program.loads.size();
  auto kernel =
      kernel_over(spec.program.count / channels,
                  std::max(parts_for_taps(spec), parts_for(spec, evaluator.work())),
                  [=](Range points, const Frame& frame) {
                    const Evaluator::Run epilogue(evaluator, frame.operands + loads,
                                                  frame.operands + stores, frame.local);
                    std::byte* const strip = frame.local + evaluator.local_bytes();
                    for (std::int64_t first = points.begin; first < points.end; first += height) {
                      const Range rows{first, std::min(first + height, points.end)};
                      fill(links, reinterpret_cast<T*>(strip), rows, frame);
                      epilogue.evaluate({rows, {0, channels}}, {strip, channels});
                    }
                  });
  kernel->local_bytes = evaluator.local_bytes() + height * channels * sizeof(T);
  return kernel;
}

}  // namespace

std::unique_ptr<Kernel> prepare_patches(const KernelSpec& spec) {
  const Shape& result = spec.head.outputs[0].layout.shape;
  const std::int64_t width = result[2] * result[3];
  return with_real_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(
        result[0] * result[1], parts_for_taps(spec),
        [width, head = spec.head, links = links_of(spec, Links::From::places_in_runs),
         loops = window_loops_for<T>()](Range places, const Frame& frame) {
          loops.unfold(links, {output<T>(frame, head) + places.begin * width, width},
                       input<T>(frame, head, 0), places, {0, width});
        });
  });
}

std::unique_ptr<Kernel> prepare_max_pool(const KernelSpec& spec) {
  const Shape& result = spec.head.outputs[0].layout.shape;
  return with_real_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    return kernel_over(result[0] * result[1], parts_for_taps(spec),
                       [head = spec.head, links = links_of(spec, Links::From::places),
                        loops = window_loops_for<T>()](Range places, const Frame& frame) {
                         loops.max_pool(links, output<T>(frame, head),
                                        output<std::int32_t>(frame, head, 1),
                                        input<T>(frame, head, 0), places);
                       });
  });
}

std::unique_ptr<Kernel> prepare_fold(const KernelSpec& spec) {
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    return prepare_by_points<T>(
        spec, [head = spec.head, loops = window_loops_for<T>()](const Links& links, T* to,
                                                                Range points, const Frame& frame) {
          loops.fold(links, to, input<T>(frame, head, 0), points);
        });
  });
}

std::unique_ptr<Kernel> prepare_unpool(const KernelSpec& spec) {
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    return prepare_by_points<T>(
        spec, [head = spec.head, loops = window_loops_for<T>()](const Links& links, T* to,
                                                                Range points, const Frame& frame) {
          loops.unpool(links, to, input<T>(frame, head, 0), input<std::int32_t>(frame, head, 1),
                       points);
        });
  });
}

}  // namespace glia::cpu
