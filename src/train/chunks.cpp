#include "train/chunks.hpp"

#include "core/fail.hpp"

#include <glia/ops/shaping.hpp>

namespace glia {

Batch make_in_chunks(std::int64_t samples, std::int64_t rows,
                     const std::function<Batch(const io::Run&)>& function) {
  if (samples <= rows) return function({0, samples});
  Batch first;
  std::vector<io::SampleWriter> writers;
  for (const io::Run& run : io::cut_into({0, samples}, rows)) {
    const Batch part = function(run);
    if (run.first == 0) {
      first = part;
      for (const auto& [name, values] : part) {
        writers.emplace_back(with_batch_axis(io::sample_shape(values), samples), values.dtype());
      }
    }
    auto writer = writers.begin();
    for (const auto& [name, like] : first) {
      if (part[name].type() != TensorType{with_batch_axis(io::sample_shape(like), run.size),
                                          like.dtype(), like.device()}) {
        fail("predict: {} samples give {}, which is not a row for each", run.size,
             part[name].shape());
      }
      writer++->add(part[name]);
    }
  }
  Batch whole;
  auto writer = writers.begin();
  for (const auto& [name, like] : first) whole.set(name, std::move(*writer++).finish());
  return whole;
}

Tensor map_chunks(const Tensor& samples, std::int64_t rows,
                  const std::function<Tensor(const Tensor&)>& function) {
  if (samples.size(0) <= rows) return function(samples);
  return make_in_chunks(samples.size(0), rows, [&](const io::Run& run) {
    return Batch{{"values", function(slice(samples, 0, run.first, run.end()))}};
  })["values"];
}

Batch slice_batch(const Batch& batch, std::int64_t samples, const io::Run& part) {
  Batch sliced;
  for (const auto& [name, values] : batch) {
    const bool has_rows = values.rank() > 0 && values.size(0) == samples;
    sliced.set(name, has_rows ? slice(values, 0, part.first, part.end()) : values);
  }
  return sliced;
}

}  // namespace glia
