#pragma once

#include "core/fail.hpp"

#include <algorithm>

namespace glia::onnx {

struct ElementType {
  std::int64_t code;
  /// What safetensors calls it.
  std::string_view encoding;
  std::size_t size;
  /// What it is read as.
  DType dtype;
};

/// The first of each dtype is the one that is written.
constexpr ElementType element_types[] = {
    {1, "F32", 4, DType::float32},  {11, "F64", 8, DType::float64},  {7, "I64", 8, DType::int64},
    {6, "I32", 4, DType::int32},    {2, "U8", 1, DType::uint8},      {9, "BOOL", 1, DType::boolean},
    {10, "F16", 2, DType::float32}, {16, "BF16", 2, DType::bfloat16}};

inline const ElementType& element_type(DType dtype) {
  return *std::ranges::find(element_types, dtype, &ElementType::dtype);
}

/// Throws, with its name, for a type that Glia lacks.
inline const ElementType& element_type(std::int64_t code) {
  const auto* found = std::ranges::find(element_types, code, &ElementType::code);
  if (found != std::end(element_types)) return *found;
  constexpr std::pair<std::int64_t, const char*> lacking[] = {
      {3, "int8"},          {4, "uint16"},
      {5, "int16"},         {8, "string"},
      {12, "uint32"},       {13, "uint64"},
      {14, "complex64"},    {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"}};
  for (const auto& [other, name] : lacking) {
    if (other == code) fail<InputError>("the element type {} is not supported", name);
  }
  fail<InputError>("the element type number {} is not supported", code);
}

}  // namespace glia::onnx
