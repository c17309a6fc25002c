#pragma once

#include <glia/random.hpp>

#include "ir/primitive.hpp"

namespace glia::ir {

/// A generator's state: an int64 vector with these entries.
struct Stream {
  std::int64_t seed;
  /// Counts the draws. Each is a stream of its own, with a number for every element.
  std::int64_t draw;
  /// Where this process' samples start in a batch that is spread over several.
  std::int64_t first_sample;
};

/// The stream so many draws and samples further on.
Tensor advanced(const Tensor& stream, std::int64_t draws, std::int64_t samples);
std::int64_t draws_of(const Tensor& stream);
/// The generator's state for one draw, after which it has moved on.
Tensor next_stream(const Generator& generator);
/// The default generator's next stream, for a tensor whose first axis the replicas share.
Tensor dropout_stream(const Shape& shape);
/// The numbers in [0, 1) that a stream gives, in float32 or float64.
Tensor uniform_from(const Tensor& stream, const Shape& shape, DType dtype);
/// Dropout with the numbers of a stream.
Tensor dropout_from(const Tensor& stream, const Tensor& x, double p);
void check_probability(std::string_view operation, double p);

/// Makes the default generator's draws those of the samples from `first` on, while it lives.
class SampleOffset {
 public:
  explicit SampleOffset(std::int64_t first);
  ~SampleOffset();
  SampleOffset(const SampleOffset&) = delete;
  SampleOffset& operator=(const SampleOffset&) = delete;

 private:
  std::int64_t first_;
};

}  // namespace glia::ir
