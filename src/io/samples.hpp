#pragma once

#include <glia/tensor.hpp>

// Tensors that have samples along their first axis.
namespace glia::io {

/// Fills a tensor a few samples at a time, which takes half the memory that `concat` would.
class SampleWriter {
 public:
  SampleWriter(const Shape& shape, DType dtype);

  /// Appends samples of the tensor's dtype.
  void add(const Tensor& samples);
  /// Puts one sample's bytes at a position.
  void set(std::int64_t position, const std::byte* sample);
  std::size_t sample_bytes() const { return sample_bytes_; }
  Tensor finish() &&;

 private:
  Tensor result_;
  View<std::byte> bytes_;
  std::size_t sample_bytes_;
  std::size_t filled_ = 0;
};

}  // namespace glia::io
