#include <glia/dispatch.hpp>

#include "boundary.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace glia::python {
namespace {

using dispatch::Argument;
using dispatch::Arguments;

TensorFunction to_function(nb::handle callable) {
  return [function = Reference(callable)](const std::vector<Tensor>& inputs) {
    const InPython python;
    const nb::object results = function.get()(inputs);
    std::vector<Tensor> tensors;
    for (const nb::handle result : results) {
      const Held* const held = held_by(result);
      if (held == nullptr && !result.is_none())
        nb::raise_type_error("the function gave a %s in place of a tensor",
                             nb::inst_name(result).c_str());
      tensors.push_back(held != nullptr ? held->value() : Tensor());
    }
    return tensors;
  };
}

Argument to_argument(nb::handle object, const char* operation);

Arguments to_arguments(nb::handle sequence, const char* operation) {
  const Nesting nesting;
  Arguments items;
  items.reserve(nb::len(sequence));
  for (const nb::handle item : sequence) items.push_back(to_argument(item, operation));
  return items;
}

Argument to_argument(nb::handle object, const char* operation) {
  if (const Held* held = held_by(object))
    return std::visit([](const auto& content) { return Argument(content); }, held->content);
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return object.is(Py_True);
  if (nb::isinstance<nb::float_>(object)) return PyFloat_AsDouble(object.ptr());
  if (nb::isinstance<nb::int_>(object)) {
    std::int64_t integer = 0;
    return nb::try_cast(object, integer) ? Argument(integer) : nb::cast<double>(nb::float_(object));
  }
  if (nb::isinstance<nb::str>(object)) return to_text(object);
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object))
    return to_arguments(object, operation);
  if (nb::isinstance<nb::callable>(object)) return to_function(object);
  // NumPy's scalars, and its vectors of sizes.
  if (nb::hasattr(object, "__array_interface__") && nb::hasattr(object, "tolist")) {
    const Nesting nesting;
    return to_argument(object.attr("tolist")(), operation);
  }
  if (PyIndex_Check(object.ptr()) != 0) return to_integer(object);
  nb::raise_type_error("%s: an argument cannot be a %s", operation, nb::inst_name(object).c_str());
}

nb::object from_result(const Argument& result) {
  if (const auto* tensor = result.get_if<Tensor>()) return nb::cast(*tensor);
  if (const auto* truth = result.get_if<bool>()) return nb::bool_(*truth);
  if (const auto* integer = result.get_if<std::int64_t>()) return nb::int_(*integer);
  if (const auto* real = result.get_if<double>()) return nb::float_(*real);
  const auto* const items = result.get_if<Arguments>();
  if (items == nullptr) return nb::none();
  nb::list list;
  for (const Argument& item : *items) list.append(from_result(item));
  return list;
}

const dispatch::Operation& operation_named(const char* name) {
  const dispatch::Operation* const operation = dispatch::find(name);
  if (operation == nullptr) throw nb::key_error(name);
  return *operation;
}

nb::object apply(const char* name, const nb::tuple& given) {
  const dispatch::Operation& operation = operation_named(name);
  const Arguments arguments = to_arguments(given, name);
  Argument result;
  {
    const InLibrary library;
    result = operation.call(arguments);
  }
  return from_result(result);
}

}  // namespace

void bind_dispatch(nb::module_& native) {
  native.def("apply", apply);
  native.def("keeps_functions",
             [](const char* name) { return operation_named(name).keeps_functions; });
}

}  // namespace glia::python
