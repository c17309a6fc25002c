#pragma once

#include "data/runs.hpp"
#include "io/samples.hpp"
#include "signature/fields.hpp"

#include <algorithm>
#include <functional>

namespace glia {

/// Puts a batch together from parts, in each of which every tensor has a row for each sample.
class BatchWriter {
 public:
  /// `user` is for errors.
  BatchWriter(std::int64_t samples, const char* user) : samples_(samples), user_(user) {}

  void put(const Batch& part, Dataset::Indices places);
  Batch finish() &&;

 private:
  struct Entry {
    std::string name;
    TensorType sample;
    io::SampleWriter writer;
  };

  std::int64_t samples_;
  const char* user_;
  std::vector<Entry> entries_;
};

/// Applies `function` to `rows` entries of the first axis at a time, and joins the results.
Tensor map_chunks(const Tensor& samples, std::int64_t rows,
                  const std::function<Tensor(const Tensor&)>& function);

/// Joins the batches that `function` makes of `rows` of the samples at a time.
Batch make_in_chunks(std::int64_t samples, std::int64_t rows,
                     const std::function<Batch(const io::Run&)>& function);

/// Some of a batch's `samples`. A weight or a mask may stand for all of them, and is kept whole.
Batch slice_batch(const Batch& batch, std::int64_t samples, const io::Run& part);

TensorMap on_device(const TensorMap& tensors, Device device);

/// How many samples of this shape stay in the cache as float64.
inline std::int64_t rows_per_chunk(const Shape& sample) {
  constexpr std::int64_t elements = 1 << 16;
  return std::max<std::int64_t>(1, elements / std::max<std::int64_t>(1, sample.numel()));
}

}  // namespace glia
