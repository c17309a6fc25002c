#include "io/elements.hpp"

#include "ir/value.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/shaping.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace glia::io {
namespace {

/// NumPy's own limit.
constexpr std::size_t max_rank = 64;

struct Float16 {
  explicit operator float() const {
    const int exponent = (bits >> 10) & 0x1f;
    const int fraction = bits & 0x3ff;
    float magnitude = std::ldexp(static_cast<float>(fraction | 0x400), exponent - 25);
    if (exponent == 0) magnitude = std::ldexp(static_cast<float>(fraction), -24);
    if (exponent == 0x1f) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
  }

  std::uint16_t bits;
};

template <class Stored, class Wanted>
bool convert(const std::byte* stored, std::byte* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, stored + i * sizeof(Stored), sizeof(Stored));
    if constexpr (std::is_same_v<Stored, std::uint64_t>) {
      if (!std::in_range<Wanted>(element)) return false;
    }
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these bytes are signed numbers.
    reinterpret_cast<Wanted*>(out)[i] = static_cast<Wanted>(element);
  }
  return true;
}

/// The first row of each dtype is the one that is written.
constexpr std::array<Encoding, 13> encodings{{
    {"f4", "F32", 0x0d, 4, DType::float32},
    {"f8", "F64", 0x0e, 8, DType::float64},
    {"", "BF16", 0, 2, DType::bfloat16},
    {"i8", "I64", 0, 8, DType::int64},
    {"i4", "I32", 0x0c, 4, DType::int32},
    {"u1", "U8", 0x08, 1, DType::uint8},
    {"b1", "BOOL", 0, 1, DType::boolean, convert<std::uint8_t, bool>},
    {"f2", "F16", 0, 2, DType::float32, convert<Float16, float>},
    {"i1", "I8", 0x09, 1, DType::int32, convert<std::int8_t, std::int32_t>},
    {"i2", "I16", 0x0b, 2, DType::int32, convert<std::int16_t, std::int32_t>},
    {"u2", "U16", 0, 2, DType::int32, convert<std::uint16_t, std::int32_t>},
    {"u4", "U32", 0, 4, DType::int64, convert<std::uint32_t, std::int64_t>},
    {"u8", "U64", 0, 8, DType::int64, convert<std::uint64_t, std::int64_t>},
}};

template <class Key>
const Encoding* find_encoding(Key Encoding::*field, Key key) {
  const auto* found = std::ranges::find(encodings, key, field);
  return found == encodings.end() ? nullptr : found;
}

void reverse_each(std::span<std::byte> bytes, std::size_t size) {
  for (auto element = bytes.begin(); element != bytes.end(); element += size) {
    std::reverse(element, element + size);
  }
}

}  // namespace

const Encoding* npy_encoding(std::string_view name) {
  return name.empty() ? nullptr : find_encoding(&Encoding::npy, name);
}
const Encoding* safetensors_encoding(std::string_view name) {
  return find_encoding(&Encoding::safetensors, name);
}
const Encoding* idx_encoding(std::uint8_t code) {
  return code == 0 ? nullptr : find_encoding(&Encoding::idx, code);
}
const Encoding& encoding_of(DType dtype) { return *find_encoding(&Encoding::dtype, dtype); }

std::uint64_t stored_size(const std::string& origin, const StoredForm& form) {
  const Shape& shape = form.shape;
  if (shape.size() > max_rank) {
    fail<InputError>("{}: an array has {} axes; the limit is {}", origin, shape.size(), max_rank);
  }
  // The strides of an empty array must not overflow either.
  std::int64_t extent = sizeof(double);
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(extent, std::max<std::int64_t>(size, 1), &extent)) {
      fail<InputError>("{}: no array can have the shape {}", origin, shape);
    }
  }
  return static_cast<std::uint64_t>(shape.numel()) * form.encoding->size;
}

Tensor decode_elements(const std::string& origin, const StoredForm& form,
                       const std::function<void(std::span<std::byte>)>& fill) {
  const Encoding& encoding = *form.encoding;
  const auto size = static_cast<std::int64_t>(stored_size(origin, form));
  Shape shape = form.shape;
  if (form.is_column_major) std::ranges::reverse(shape);
  Tensor array = ir::uninitialized({shape, encoding.dtype});
  if (size > 0) {
    Tensor scratch =
        encoding.convert != nullptr ? ir::uninitialized({{size}, DType::uint8}) : Tensor();
    const View<std::byte> stored = (scratch.defined() ? scratch : array).overwrite<std::byte>();
    fill(stored.span());
    if (form.order != std::endian::native) reverse_each(stored.span(), encoding.size);
    if (scratch.defined() &&
        !encoding.convert(stored.data(), array.overwrite<std::byte>().data(), shape.numel())) {
      fail<InputError>("{}: an array of shape {} holds a number that does not fit {}", origin,
                       form.shape, encoding.dtype);
    }
  }
  if (!form.is_column_major) return array;
  Shape reversed_axes;
  for (std::int64_t axis = array.rank(); axis-- > 0;) reversed_axes.push_back(axis);
  return permute(array, reversed_axes);
}

Tensor read_elements(Source& source, const StoredForm& form) {
  const std::uint64_t size = stored_size(source.name(), form);
  const std::string what = fmt::format("an array of shape {}", form.shape);
  if (source.has(size, what)) {
    return decode_elements(source.name(), form, [&](auto out) { source.read(out, what); });
  }
  const std::string bytes = source.read(size, what);
  return decode_elements(source.name(), form,
                         [&](auto out) { std::memcpy(out.data(), bytes.data(), size); });
}

std::uint64_t read_unsigned(Source& source, std::size_t size, std::endian order) {
  std::string bytes = source.read(size, "the header");
  if (order != std::endian::native) reverse_each(std::as_writable_bytes(std::span(bytes)), size);
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), size);
  return value;
}

std::string little_endian(std::uint64_t value, std::size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

}  // namespace glia::io
