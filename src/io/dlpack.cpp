#include <glia/complex.hpp>
#include <glia/context.hpp>
#include <glia/dlpack.hpp>
#include <glia/ops/creation.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"
#include "ops/dtypes.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>

namespace glia {
namespace {

/// `kDLBool`, which headers before version 0.8 lack.
constexpr std::uint8_t bool_code = 6;

constexpr std::pair<DType, std::uint8_t> dlpack_codes[] = {
    {DType::float32, kDLFloat}, {DType::float64, kDLFloat}, {DType::bfloat16, kDLBfloat},
    {DType::int64, kDLInt},     {DType::int32, kDLInt},     {DType::uint8, kDLUInt},
    {DType::boolean, bool_code}};

DType dtype_in(const DLDataType& type) {
  if (type.code == kDLComplex)
    fail<InputError>("from_dlpack: the tensor is complex; call complex_from_dlpack");
  for (const auto& [dtype, code] : dlpack_codes) {
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  fail<InputError>("from_dlpack: Glia has no dtype with the code {}, {} bits and {} lanes",
                   type.code, type.bits, type.lanes);
}

DType dtype_of_parts(const DLDataType& type) {
  if (type.code != kDLComplex || (type.bits != 64 && type.bits != 128) || type.lanes != 1) {
    fail<InputError>(
        "complex_from_dlpack: the code {} with {} bits and {} lanes is not complex64 or complex128",
        type.code, type.bits, type.lanes);
  }
  return type.bits == 64 ? DType::float32 : DType::float64;
}

Device device_in(const DLDevice& device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  fail<InputError>("from_dlpack: Glia has no device of type {}",
                   static_cast<int>(device.device_type));
}

/// Complex numbers come as [..., 2].
Tensor adopt(DLManagedTensor* tensor, bool is_complex) {
  if (tensor == nullptr) fail<InputError>("from_dlpack: the tensor is null");
  const DLTensor& given = tensor->dl_tensor;
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr)) {
    fail<InputError>("from_dlpack: the tensor has no shape for its {} axes", given.ndim);
  }
  const auto list = [&](const std::int64_t* values) {
    return Shape(std::span(values, given.ndim));
  };
  TensorType type{list(given.shape), (is_complex ? dtype_of_parts : dtype_in)(given.dtype),
                  device_in(given.device)};
  Shape strides = given.strides != nullptr ? list(given.strides) : row_major(type.shape);
  if (is_complex) {
    for (std::int64_t& stride : strides) stride *= 2;
    strides.push_back(1);
    type.shape.push_back(2);
  }
  Tensor result =
      wrap(static_cast<const std::byte*>(given.data) + given.byte_offset, type, strides);
  std::shared_ptr<Storage>& storage = ir::Value::of(result).storage;
  storage = {storage.get(), [owner = storage, tensor](Storage* /*same*/) {
               if (tensor->deleter != nullptr) tensor->deleter(tensor);
             }};
  return result;
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* tensor) { return adopt(tensor, /*is_complex=*/false); }

ComplexTensor complex_from_dlpack(DLManagedTensor* tensor) {
  return from_interleaved(adopt(tensor, /*is_complex=*/true));
}

DLManagedTensor* to_dlpack(Tensor tensor) {
  struct Export {
    View<std::byte> elements;
    Shape shape, strides;
    DLManagedTensor managed = {};
  };
  const auto [shape, dtype, device] = tensor.type();
  auto owner =
      std::make_unique<Export>(Export{tensor.write<std::byte>(device), shape, row_major(shape)});
  // The receiver may read it on any stream.
  Context{.device = device}.synchronize();
  const std::uint8_t code =
      std::ranges::find(dlpack_codes, dtype, &std::pair<DType, std::uint8_t>::first)->second;
  owner->managed = {
      .dl_tensor = {.data = owner->elements.data(),
                    .device = {device == Device::cpu() ? kDLCPU : kDLCUDA, device.index},
                    .ndim = static_cast<int>(shape.size()),
                    .dtype = {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1},
                    .shape = owner->shape.begin(),
                    .strides = owner->strides.begin()},
      .manager_ctx = owner.get(),
      .deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &owner.release()->managed;
}

DLManagedTensor* complex_to_dlpack(const ComplexTensor& tensor) {
  DLManagedTensor* const pairs = to_dlpack(ir::widened(to_interleaved(tensor)));
  DLTensor& numbers = pairs->dl_tensor;
  numbers.dtype = {kDLComplex, static_cast<std::uint8_t>(2 * numbers.dtype.bits), 1};
  for (std::int64_t& stride : std::span(numbers.strides, --numbers.ndim)) stride /= 2;
  return pairs;
}

}  // namespace glia
