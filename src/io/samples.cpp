#include "io/samples.hpp"

#include "ir/value.hpp"
#include "signature/fields.hpp"

#include <algorithm>

namespace glia::io {

SampleWriter::SampleWriter(const Shape& shape, DType dtype)
    : result_(ir::uninitialized({shape, dtype})),
      bytes_(result_.overwrite<std::byte>()),
      sample_bytes_(sample_shape(shape).numel() * size_of(dtype)) {}

void SampleWriter::add(const Tensor& samples) {
  const View<const std::byte> added = samples.read<std::byte>();
  std::copy_n(added.begin(), added.size(), bytes_.begin() + filled_);
  filled_ += added.size();
}

void SampleWriter::set(std::int64_t position, const std::byte* sample) {
  std::copy_n(sample, sample_bytes_, bytes_.begin() + position * sample_bytes_);
}

Tensor SampleWriter::finish() && {
  const View<std::byte> closing = std::move(bytes_);
  return std::move(result_);
}

}  // namespace glia::io
