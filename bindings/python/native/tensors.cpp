// The elements of tensors on their way in and out, cells, and generators.
#include <glia/compile.hpp>
#include <glia/complex.hpp>
#include <glia/dlpack.hpp>

#include "boundary.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace glia::python {
namespace {

using AnyArray = nb::ndarray<nb::ro>;
using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using LentArray = nb::ndarray<nb::ro, nb::array_api>;

template <class T>
nb::capsule capsule_of(T value) {
  return {new T(std::move(value)), [](void* own) noexcept { delete static_cast<T*>(own); }};
}

Tensor copy_array(const DenseArray& array, std::string_view dtype) {
  return from_bytes({static_cast<const std::byte*>(array.data()), array.nbytes()},
                    Shape(std::span(array.shape_ptr(), array.ndim())), parse_dtype(dtype));
}

/// One tensor, or the two parts of a complex one.
std::vector<Tensor> borrow_array(const AnyArray& array) {
  struct Loan {
    Reference owner;
    DLManagedTensor managed = {};
  };
  auto loan = std::make_unique<Loan>(Loan{Reference(capsule_of(array))});
  const auto [code, bits, lanes] = array.dtype();
  loan->managed = {
      .dl_tensor = {.data = const_cast<void*>(array.data()),
                    .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
                    .ndim = static_cast<int>(array.ndim()),
                    .dtype = {code, bits, lanes},
                    .shape = const_cast<std::int64_t*>(array.shape_ptr()),
                    .strides = const_cast<std::int64_t*>(array.stride_ptr()),
                    .byte_offset = 0},
      .manager_ctx = loan.get(),
      .deleter = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};

  const InLibrary inside;
  std::vector<Tensor> parts;
  if (code == kDLComplex) {
    const ComplexTensor z = complex_from_dlpack(&loan->managed);
    parts = {z.real, z.imag};
  } else {
    parts = {from_dlpack(&loan->managed)};
  }
  std::ignore = loan.release();
  // The lender may have written it on any stream.
  Context{.device = parts[0].device()}.synchronize();
  return parts;
}

nb::dlpack::dtype_code code_of(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  if (dtype == DType::bfloat16) return Code::Bfloat;
  if (dtype == DType::boolean) return Code::Bool;
  if (dtype == DType::uint8) return Code::UInt;
  return is_floating(dtype) ? Code::Float : Code::Int;
}

/// With `as_complex`, the last axis holds the two parts.
LentArray lend_array(const Tensor& x, std::string_view device, bool as_complex) {
  if (as_complex && (x.rank() == 0 || x.size(-1) != 2)) throw Error("these are no complex numbers");
  // nanobind aborts at ranks far beyond NumPy's limit.
  if (x.rank() > 64) throw Error("an array cannot have more than 64 axes");
  const Device where = parse_device(device);
  // While the value is shared, no training step updates its memory in place.
  auto held = [&] {
    const InLibrary inside;
    const Tensor value = detach(x);
    std::pair opened(value, value.read<std::byte>(where));
    Context{.device = where}.synchronize();
    return opened;
  }();
  const void* const data = held.second.data();
  const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end() - (as_complex ? 1 : 0));
  const auto code = as_complex ? nb::dlpack::dtype_code::Complex : code_of(x.dtype());
  const std::size_t bits = size_of(x.dtype()) * (as_complex ? 16 : 8);
  return {data,
          shape.size(),
          shape.data(),
          capsule_of(std::move(held)),
          nullptr,
          {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits), 1},
          where == Device::cpu() ? kDLCPU : kDLCUDA,
          where.index};
}

std::variant<bool, std::int64_t, double> only_element(const Tensor& x) {
  if (is_floating(x.dtype())) return x.item<double>();
  if (is_integer(x.dtype())) return x.item<std::int64_t>();
  return x.item<bool>();
}

const Cell& cell_in(nb::handle object) {
  const Held* const held = held_by(object);
  if (held == nullptr || held->cell() == nullptr) throw nb::type_error("this is no cell");
  return *held->cell();
}

}  // namespace

Tensor copy_of_plain_array(nb::handle object) {
  if (Py_TYPE(object.ptr())->tp_name != std::string_view("numpy.ndarray")) return {};
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&view, PyBuffer_Release);
  static constexpr std::pair<std::string_view, DType> formats[] = {{"f", DType::float32},
                                                                   {"d", DType::float64},
                                                                   {"l", DType::int64},
                                                                   {"i", DType::int32},
                                                                   {"B", DType::uint8}};
  for (const auto& [format, dtype] : formats) {
    if (format != view.format) continue;
    const nb::gil_scoped_release without_gil;
    return from_bytes({static_cast<const std::byte*>(view.buf), static_cast<std::size_t>(view.len)},
                      Shape(std::span(view.shape, view.ndim)), dtype);
  }
  return {};
}

void bind_tensors(nb::module_& native) {
  const nb::call_guard<InLibrary> in_library;
  native.def("copy_array", copy_array, in_library);
  native.def("copy_of_plain_array", copy_of_plain_array);
  native.def("borrow_array", borrow_array);
  native.def("lend_array", lend_array);
  native.def("item", only_element, in_library);
  native.def("has_history", has_history, in_library);
  native.def(
      "placeholder",
      [](const std::vector<std::int64_t>& shape, std::string_view dtype, std::string_view device) {
        return placeholder({shape, parse_dtype(dtype), parse_device(device)});
      },
      in_library);

  native.def("reset", [](nb::handle object, const Tensor& value) {
    const Cell& cell = cell_in(object);
    const InLibrary inside;
    cell.reset(value);
  });
  native.def(
      "trainable", [](const Parameter& cell) { return cell.trainable(); }, in_library);
  native.def(
      "set_trainable", [](const Parameter& cell, bool on) { cell.set_trainable(on); }, in_library);

  nb::class_<Generator>(native, "Generator")
      .def(nb::init<std::uint64_t>(), in_library)
      .def("seed", &Generator::seed, in_library)
      .def_prop_ro("state", &Generator::state);
  native.def("manual_seed", manual_seed, in_library);

  native.def("thread_count", thread_count, in_library);
  native.def("set_thread_count", set_thread_count, in_library);
  native.def("cuda_device_count", cuda_device_count, in_library);
}

}  // namespace glia::python
