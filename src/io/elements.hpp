#pragma once

#include "core/private_api.hpp"
#include "io/file.hpp"

#include <glia/tensor.hpp>

#include <bit>
#include <functional>

namespace glia::io {

static_assert(std::endian::native == std::endian::little, "the writers copy memory as it is");

/// One way to store a number, and what each format calls it.
struct Encoding {
  std::string_view npy;
  std::string_view safetensors;
  /// 0 where the format has no such type.
  std::uint8_t idx;
  std::size_t size;
  /// What it is read as.
  DType dtype;
  /// Converts stored elements to `dtype`, and says whether they all fit. Null for a plain copy.
  bool (*convert)(const std::byte* stored, std::byte* out, std::size_t count) = nullptr;
};

/// Null if no encoding has that name in that format.
GLIA_PRIVATE_API const Encoding* npy_encoding(std::string_view name);
GLIA_PRIVATE_API const Encoding* safetensors_encoding(std::string_view name);
const Encoding* idx_encoding(std::uint8_t code);
/// How a dtype is written.
GLIA_PRIVATE_API const Encoding& encoding_of(DType dtype);

/// How a file holds an array.
struct StoredForm {
  Shape shape;
  const Encoding* encoding;
  std::endian order = std::endian::little;
  bool is_column_major = false;
};

/// Throws if the shape is negative, has too many axes, or is too large to count.
GLIA_PRIVATE_API std::uint64_t stored_size(const std::string& origin, const StoredForm& form);

/// The array whose stored bytes `fill` supplies.
GLIA_PRIVATE_API Tensor decode_elements(const std::string& origin, const StoredForm& form,
                                        const std::function<void(std::span<std::byte>)>& fill);
GLIA_PRIVATE_API Tensor read_elements(Source& source, const StoredForm& form);

/// What a reader of a format does with an array's elements: `read_elements`, or less.
using ElementReader = std::function<Tensor(Source&, const StoredForm&)>;

/// An unsigned integer of up to eight bytes.
std::uint64_t read_unsigned(Source& source, std::size_t size,
                            std::endian order = std::endian::little);
GLIA_PRIVATE_API std::string little_endian(std::uint64_t value, std::size_t size);

}  // namespace glia::io
