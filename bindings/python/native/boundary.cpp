#include "boundary.hpp"

#include <glia/compile.hpp>
#include <glia/dispatch.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <atomic>

namespace glia::python {
namespace {

// These live as long as the process.
nb::handle value_class;
/// In the order of `Held::content`.
std::array<nb::handle, 3> tensor_classes;
nb::handle overrides_variable;

/// A list of the objects that threads without the GIL have let go of.
struct Dropped {
  PyObject* object;
  Dropped* next;
};
std::atomic<Dropped*> dropped = nullptr;

void release_dropped() {
  if (dropped.load(std::memory_order_relaxed) == nullptr) return;
  for (Dropped* entry = dropped.exchange(nullptr); entry != nullptr;) {
    const std::unique_ptr<Dropped> owned(entry);
    entry = entry->next;
    Py_DECREF(owned->object);
  }
}

void drop(PyObject* object) {
  if (!nb::is_alive()) return;
  if (PyGILState_Check() != 0) return Py_DecRef(object);
  auto* const entry = new Dropped{object, dropped};
  while (!dropped.compare_exchange_weak(entry->next, entry)) continue;
}

nb::object current_overrides() {
  PyObject* value = nullptr;
  PyContextVar_Get(overrides_variable.ptr(), nullptr, &value);
  return nb::steal(value);
}

void set_overrides(nb::handle value) {
  Py_XDECREF(PyContextVar_Set(overrides_variable.ptr(), value.ptr()));
}

nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void bind_errors(nb::module_& native) {
  static const nb::handle error = PyErr_NewExceptionWithDoc(
      "glia.Error", "What Glia raises for a value that it cannot work with.", PyExc_ValueError,
      nullptr);
  static const nb::handle input_error = PyErr_NewExceptionWithDoc(
      "glia.InputError", "A fault in a file or a setting.", error.ptr(), nullptr);
  native.attr("Error") = error;
  native.attr("InputError") = input_error;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const auto raise = [](nb::handle type, const Error& cause) {
      PyErr_SetObject(type.ptr(), text_of(cause.what()).ptr());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const dispatch::ArgumentError& cause) {
      raise(PyExc_TypeError, cause);
    } catch (const InputError& cause) {
      raise(input_error, cause);
    } catch (const Error& cause) {
      raise(error, cause);
    }
  });
}

void bind_values(nb::module_& native) {
  value_class =
      nb::class_<Held>(native, "Value")
          .def("__init__",
               [](Held* self, const Tensor& x, std::string_view kind) {
                 new (self) Held(kind == "parameter" ? Held{Parameter(x)}
                                 : kind == "buffer"  ? Held{Buffer(x)}
                                                     : Held{x});
               })
          .def_prop_ro("_shape",
                       [](const Held& self) {
                         const Shape& shape = self.type().shape;
                         nb::object sizes = nb::steal(PyTuple_New(std::ssize(shape)));
                         for (std::size_t axis = 0; axis < shape.size(); ++axis)
                           PyTuple_SetItem(sizes.ptr(), static_cast<Py_ssize_t>(axis),
                                           PyLong_FromLongLong(shape[axis]));
                         return sizes;
                       })
          .def_prop_ro("_dtype", [](const Held& self) { return to_string(self.type().dtype); })
          .def_prop_ro("_device", [](const Held& self) { return to_string(self.type().device); })
          .def_prop_ro("_cell_id", [](const Held& self) {
            return reinterpret_cast<std::uintptr_t>(self.cell() != nullptr ? self.cell()->id()
                                                                           : nullptr);
          });
  tensor_classes.fill(value_class);
  native.def("set_classes",
             [](nb::type_object tensor, nb::type_object parameter, nb::type_object buffer) {
               tensor_classes = {tensor.release(), parameter.release(), buffer.release()};
             });
}

void bind_settings(nb::module_& native) {
  overrides_variable = PyContextVar_New("glia.overrides", Py_None);
  native.attr("overrides") = overrides_variable;
  nb::enum_<Precision>(native, "Precision")
      .value("full", Precision::full)
      .value("bfloat16", Precision::bfloat16)
      .value("tf32", Precision::tf32);
  nb::class_<Overrides>(native, "Overrides")
      .def(nb::init<>())
      .def(nb::init<const Overrides&>())
      .def_rw("records_history", &Overrides::records_history)
      .def_rw("precision", &Overrides::precision)
      .def_rw("threads", &Overrides::threads)
      .def_rw("generator", &Overrides::generator);
  native.def("is_tracing", is_tracing);
}

}  // namespace

void bind_boundary(nb::module_& native) {
  bind_errors(native);
  bind_values(native);
  bind_settings(native);
}

const Cell* Held::cell() const {
  if (const auto* parameter = std::get_if<Parameter>(&content)) return parameter;
  return std::get_if<Buffer>(&content);
}

const TensorType& Held::type() const {
  return cell() != nullptr ? cell()->type() : std::get<Tensor>(content).type();
}

Tensor Held::value() const {
  if (cell() == nullptr) return std::get<Tensor>(content);
  const PythonSettings settings;
  return cell()->value();
}

const Held* held_by(nb::handle object) {
  const bool is_value =
      PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(value_class.ptr()));
  return is_value && nb::inst_ready(object) ? nb::inst_ptr<Held>(object) : nullptr;
}

nb::object to_python(Held held) {
  nb::object object = nb::inst_alloc(tensor_classes.at(held.content.index()));
  new (nb::inst_ptr<Held>(object)) Held(std::move(held));
  nb::inst_mark_ready(object);
  return object;
}

Reference::Reference(nb::handle object) : object_(object.inc_ref().ptr(), drop) {}

PythonSettings::PythonSettings() {
  const nb::object given = current_overrides();
  if (given.is_none()) return;
  const auto& overrides = nb::cast<const Overrides&>(given);
  if (overrides.records_history) history_.emplace(*overrides.records_history);
  if (overrides.precision) precision_.emplace(*overrides.precision);
  if (overrides.threads) context_.emplace(Context{.threads = *overrides.threads});
  if (overrides.generator) generator_.emplace(*overrides.generator);
}

PythonSettings::~PythonSettings() { release_dropped(); }

InPython::InPython() : outer_overrides_(current_overrides()) {
  if (!outer_overrides_.is_none()) set_overrides(nb::none());
  release_dropped();
}

InPython::~InPython() {
  if (!outer_overrides_.is_none()) set_overrides(outer_overrides_);
}

Nesting::Nesting() {
  if (Py_EnterRecursiveCall(" in an argument of Glia's") != 0) throw nb::python_error();
}

Nesting::~Nesting() { Py_LeaveRecursiveCall(); }

std::int64_t to_integer(nb::handle object) {
  const std::int64_t integer = PyLong_AsLongLong(object.ptr());
  if (integer == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return integer;
}

std::string to_text(nb::handle object) {
  const nb::object bytes = nb::steal(PyUnicode_EncodeFSDefault(object.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return {PyBytes_AsString(bytes.ptr()), static_cast<std::size_t>(PyBytes_Size(bytes.ptr()))};
}

Config to_config(nb::handle object) {
  const Nesting nesting;
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return object.is(Py_True);
  if (nb::isinstance<nb::int_>(object)) return to_integer(object);
  if (nb::isinstance<nb::float_>(object)) return PyFloat_AsDouble(object.ptr());
  if (nb::isinstance<nb::str>(object)) return to_text(object);
  if (nb::isinstance<nb::dict>(object)) {
    Config table = Config::table();
    for (const auto [key, value] : nb::borrow<nb::dict>(object)) {
      if (!nb::isinstance<nb::str>(key))
        nb::raise_type_error("the key %s is not a text", nb::repr(key).c_str());
      table.set(to_text(key), to_config(value));
    }
    return table;
  }
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    Config list = Config::list();
    for (const nb::handle item : object) list.push_back(to_config(item));
    return list;
  }
  if (nb::hasattr(object, "__fspath__")) return to_config(object.attr("__fspath__")());
  if (nb::hasattr(object, "tolist")) return to_config(object.attr("tolist")());
  nb::raise_type_error("a setting cannot be a %s", nb::inst_name(object).c_str());
}

nb::object to_python(const Config& config) {
  switch (config.kind()) {
    case Config::Kind::boolean:
      return nb::bool_(config.as<bool>());
    case Config::Kind::integer:
      return nb::int_(config.as<std::int64_t>());
    case Config::Kind::real:
      return nb::float_(config.as<double>());
    case Config::Kind::text: {
      const auto text = config.as<std::string>();
      return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
    }
    case Config::Kind::list: {
      nb::list list;
      for (const Config& item : config.items()) list.append(to_python(item));
      return list;
    }
    case Config::Kind::table: {
      nb::dict table;
      for (const std::string& key : config.keys())
        table[to_python(Config(key))] = to_python(config[key]);
      return table;
    }
    case Config::Kind::null:
      break;
  }
  return nb::none();
}

}  // namespace glia::python

namespace nanobind::detail {

bool type_caster<glia::TensorMap>::from_python(handle source, std::uint32_t flags,
                                               cleanup_list* cleanup) noexcept {
  if (!isinstance<dict>(source)) return false;
  value = {};
  for (const auto [key, item] : borrow<dict>(source)) {
    make_caster<std::string_view> name;
    make_caster<glia::Tensor> tensor;
    if (!name.from_python(key, flags, cleanup) || !tensor.from_python(item, flags, cleanup))
      return false;
    value.set(name.value, tensor.value);
  }
  return true;
}

handle type_caster<glia::TensorMap>::from_cpp(const glia::TensorMap& map, rv_policy /*policy*/,
                                              cleanup_list* /*cleanup*/) noexcept {
  dict tensors;
  for (const auto& [name, tensor] : map) tensors[glia::python::text_of(name)] = cast(tensor);
  return tensors.release();
}

}  // namespace nanobind::detail
