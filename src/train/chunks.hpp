#pragma once

#include <glia/tensor.hpp>

#include <algorithm>
#include <functional>

namespace glia {

/// Applies `function` to `rows` entries of the first axis at a time, and joins the results.
Tensor map_chunks(const Tensor& samples, std::int64_t rows,
                  const std::function<Tensor(const Tensor&)>& function);

/// How many samples of this shape stay in the cache as float64.
inline std::int64_t rows_per_chunk(const Shape& sample) {
  constexpr std::int64_t elements = 1 << 16;
  return std::max<std::int64_t>(1, elements / std::max<std::int64_t>(1, sample.numel()));
}

inline Shape with_batch_axis(Shape sample, std::int64_t samples) {
  sample.insert(0, samples);
  return sample;
}

}  // namespace glia
