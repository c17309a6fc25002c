#include "cuda/steps.hpp"

#include <glia/detail/per_thread.hpp>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/functions.hpp"
#include "cuda/kernels/launch.cuh"
#include "cuda/queue.hpp"

#include <algorithm>
#include <climits>

namespace glia::cuda {

Array Steps::reserve(DType dtype, Layout layout) {
  const std::int64_t bytes = round_up(bytes_of(extent(layout), dtype), memory_alignment);
  return {{Place::scratch, std::exchange(shared_bytes, shared_bytes + bytes)},
          dtype,
          std::move(layout)};
}

void Steps::launch(const Object& job, std::int64_t blocks) {
  if (blocks == 0) return;
  if (blocks > INT_MAX) fail("a kernel would need {} blocks, which is too many for a GPU", blocks);
  const std::string name = "glia_" + job.type().substr(0, job.type().find('<'));
  const std::string source = fmt::format(
      R"({}
namespace glia::device {{
using Job = {};
static_assert(sizeof(Job) == {}, "the host has given it other members");
extern "C" __global__ void __launch_bounds__(block_threads) {}(const Fault* fault, const __grid_constant__ Job job) {{
  if (fault == nullptr || fault->check == 0) job.run();
}}
}}
)",
      job.source(), job.type(), job.bytes(), name);
  add([&function = function_in(source, name), job, blocks](const ir::Frame& frame, Stream stream) {
    auto& words = detail::per_thread<std::vector<std::int64_t>>();
    job.lay_out(frame, words);
    std::byte* fault = frame.local;
    std::array<void*, 2> arguments{&fault, words.data()};
    function.launch(blocks, device::block_threads, arguments.data(), stream);
  });
}

void Steps::for_each(std::int64_t count, const Object& body) {
  // Twice what a processor holds at once.
  const std::int64_t most_blocks = 16 * gpu().processors;
  launch(Object::from("for_each", "ForEach", {body.type()}).with(count, body),
         std::min(ceil_divide(count, device::block_threads), most_blocks));
}

void Steps::fill(const Array& to, const Object& source) {
  const Object target = operand(to);
  for_each(to.shape().numel(),
           Object::from("for_each", "Assign", {target.type(), source.type()}).with(target, source));
}

void Steps::copy(const Array& from, const Array& to, bool rounds) {
  const Shape order = memory_order(to.layout);
  const Object source = operand(from.viewed(permuted(from.layout, order)));
  fill(to.viewed(permuted(to.layout, order)),
       rounds ? Object::from("for_each", "RoundedToBFloat16", {source.type()}).with(source)
              : source);
}

void Steps::enqueue(const ir::Frame& frame, Stream stream) const {
  for (const Step& step : steps_) step(frame, stream);
}

void Steps::run(int /*phase*/, int /*part*/, const ir::Frame& frame) const {
  const Turn turn;
  enqueue(frame, turn.stream());
}

}  // namespace glia::cuda
