#include "cpu/random.hpp"

#include "cpu/evaluator.hpp"

namespace glia::cpu {

/// The numbers go to the program a strip at a time, so dropout stores only its mask.
std::unique_ptr<Kernel> prepare_uniform(const KernelSpec& spec) {
  constexpr std::int64_t work_per_number = 12;
  const std::int64_t count = spec.program.count;
  const Evaluator evaluator(spec.program);
  const std::size_t stores = 1 + spec.program.loads.size();
  return with_real_type(spec.program.dtype, [&]<class T>(T) {
    const Uniform<T> uniform(spec.head.attributes.as<Access>().layout.shape);
    auto kernel =
        kernel_over(count, finer_parts_for(spec, evaluator.work() + count * work_per_number),
                    [=, head = spec.head](Range range, const Frame& frame) {
                      const Evaluator::Run program(evaluator, frame.operands + 1,
                                                   frame.operands + stores, frame.local);
                      std::byte* const strip = frame.local + evaluator.local_bytes();
                      constexpr std::int64_t length = strip_bytes / sizeof(T);
                      for (std::int64_t first = range.begin; first < range.end; first += length) {
                        const Range positions{first, std::min(first + length, range.end)};
                        uniform.fill(reinterpret_cast<T*>(strip),
                                     *input<ir::Stream>(frame, head, 0), positions);
                        program.evaluate(positions, strip);
                      }
                    });
    kernel->local_bytes = evaluator.local_bytes() + strip_bytes;
    return kernel;
  });
}

}  // namespace glia::cpu
