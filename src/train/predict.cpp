#include "core/fail.hpp"
#include "io/csv_writer.hpp"
#include "nn/mode_scope.hpp"
#include "train/chunks.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/train.hpp>

namespace glia {

Tensor map_chunks(const Tensor& samples, std::int64_t rows,
                  const std::function<Tensor(const Tensor&)>& function) {
  if (samples.size(0) <= rows) return function(samples);
  // Filling one tensor takes half the memory that `concat` would.
  Tensor result;
  std::size_t filled = 0;
  for (std::int64_t first = 0; first < samples.size(0); first += rows) {
    const Tensor chunk = slice(samples, 0, first, first + rows);
    const Tensor part = function(chunk);
    if (first == 0) {
      result = zeros(with_batch_axis(io::sample_shape(part), samples.size(0)), part.dtype());
    }
    if (part.shape() != with_batch_axis(io::sample_shape(result), chunk.size(0))) {
      fail("predict: the samples {} give {}, which is not a row for each", chunk.shape(),
           part.shape());
    }
    const View<const std::byte> bytes = part.read<std::byte>();
    std::ranges::copy(bytes, result.write<std::byte>().begin() + filled);
    filled += bytes.size();
  }
  return result;
}

Tensor predict(const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
  if (batch_size < 1) fail("predict: batch_size must be at least 1, not {}", batch_size);
  const ModeScope mode(model, nn::Mode::inference);
  const NoGrad no_history;
  // A vector may be the features of one sample, which must stay together.
  if (samples.rank() < 2) return model(samples);
  return map_chunks(samples, batch_size, [&](const Tensor& chunk) { return model(chunk); });
}

Tensor predict_one(const nn::Module& model, const Tensor& sample) {
  return squeeze(predict(model, unsqueeze(sample, 0)), 0);
}

}  // namespace glia
