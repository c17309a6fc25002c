#include <glia/compile.hpp>

#include "boundary.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <span>
#include <sstream>
#include <utility>

namespace glia::python {
namespace {

/// Nested containers as a compiled function takes and gives them.
struct Flat {
  std::vector<Tensor> tensors;
  /// A `Tag` for each part, followed by its length, its bits or its place among the statics.
  std::vector<std::int64_t> shape;
};
using FlatPair = std::pair<std::vector<Tensor>, std::vector<std::int64_t>>;

enum Tag : std::uint8_t { tensor, none, tuple, list, dict, integer, real, other_node, other_leaf };

/// Takes trees apart and puts them together. It does the common cases of `glia._trees`, for speed.
class Trees {
 public:
  /// That is a `glia._trees.Statics`.
  explicit Trees(nb::handle statics) : statics_(statics) {}

  void flatten(nb::handle tree, Flat& flat) const {
    PyObject* const object = tree.ptr();
    const auto add = [&](Tag tag, std::int64_t detail) {
      flat.shape.insert(flat.shape.end(), {tag, detail});
    };
    const Held* const held = held_by(tree);
    // A cell stays one, so that the function can assign to it and differentiate by it.
    if (held != nullptr && (held->cell() == nullptr || reads_cells_)) {
      flat.tensors.push_back(held->value());
      return add(tensor, 0);
    }
    if (tree.is_none()) return add(none, 0);
    if (PyFloat_CheckExact(object))
      return add(real, std::bit_cast<std::int64_t>(PyFloat_AsDouble(object)));
    if (PyLong_CheckExact(object)) return add(integer, to_integer(tree));
    const Nesting nesting;
    if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
      add(PyTuple_CheckExact(object) ? tuple : list, Py_SIZE(object));
      for (const nb::handle item : tree) flatten(item, flat);
    } else if (PyDict_CheckExact(object)) {
      add(dict, PyDict_Size(object));
      for (const auto [key, value] : nb::borrow<nb::dict>(tree)) {
        flatten(key, flat);
        flatten(value, flat);
      }
    } else if (Tensor copy = copy_of_plain_array(tree); copy.defined()) {
      flat.tensors.push_back(std::move(copy));
      add(tensor, 0);
    } else if (const nb::object known = place_of_text(tree); known.is_valid()) {
      add(other_leaf, to_integer(known));
    } else {
      const nb::object parts = statics_.attr("split")(tree);
      const nb::object children = parts[1];
      add(children.is_none() ? other_leaf : other_node, to_integer(parts[0]));
      if (!children.is_none()) flatten(children, flat);
    }
  }

  nb::object unflatten(const std::vector<Tensor>& tensors,
                       const std::vector<std::int64_t>& shape) const {
    const Tensor* next_tensor = tensors.data();
    const std::int64_t* next = shape.data();
    return build(next_tensor, next);
  }

  Trees reading_cells() const {
    Trees trees = *this;
    trees.reads_cells_ = true;
    return trees;
  }

 private:
  nb::object place_of_text(nb::handle text) const {
    if (!PyUnicode_CheckExact(text.ptr())) return {};
    return nb::borrow(PyDict_GetItem(statics_.ptr(), text.ptr()));
  }

  nb::object build(const Tensor*& tensors, const std::int64_t*& shape) const {
    const auto tag = static_cast<Tag>(*shape++);
    const std::int64_t detail = *shape++;
    switch (tag) {
      case tensor:
        return to_python(Held{*tensors++});
      case integer:
        return nb::int_(detail);
      case real:
        return nb::float_(std::bit_cast<double>(detail));
      case other_leaf:
        return statics_.attr("objects")[nb::int_(detail)];
      case other_node:
        return statics_.attr("objects")[nb::int_(detail)](build(tensors, shape));
      case dict: {
        nb::dict entries;
        for (std::int64_t i = 0; i < detail; ++i) {
          const nb::object key = build(tensors, shape);
          entries[key] = build(tensors, shape);
        }
        return entries;
      }
      case tuple:
      case list: {
        nb::list items;
        for (std::int64_t i = 0; i < detail; ++i) items.append(build(tensors, shape));
        return tag == list ? nb::object(items) : nb::tuple(items);
      }
      case none:
        break;
    }
    return nb::none();
  }

  nb::handle statics_;
  bool reads_cells_ = false;
};

/// The plans of a Python function. Each call brings the function along, so that they hold no object
/// of Python's, and a cycle through them can be collected.
class Plans {
 public:
  Plans() : compiled_(trace) {}

  nb::object call(nb::handle function, nb::handle statics, nb::handle arguments) const {
    const auto [tensors, shape] = with_flat(function, statics, arguments, [&](const Flat& flat) {
      return compiled_(flat.tensors, flat.shape);
    });
    return Trees(statics).unflatten(tensors, shape);
  }

  /// Without any `repeats` it runs nothing.
  PlanReport report(nb::handle function, nb::handle statics, nb::handle arguments,
                    int repeats) const {
    return with_flat(function, statics, arguments, [&](const Flat& flat) {
      return repeats > 0 ? compiled_.profile(repeats, flat.tensors, flat.shape)
                         : compiled_.build(flat.tensors, flat.shape);
    });
  }

 private:
  struct Caller {
    Caller(nb::handle given_function, nb::handle statics)
        : function(given_function), trees(statics), outer(std::exchange(innermost, this)) {}
    ~Caller() { innermost = outer; }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;

    static inline thread_local const Caller* innermost = nullptr;
    nb::handle function;
    Trees trees;
    const Caller* outer;
  };

  template <class Action>
  static std::invoke_result_t<Action, const Flat&> with_flat(nb::handle function,
                                                             nb::handle statics,
                                                             nb::handle arguments,
                                                             const Action& action) {
    const Caller caller(function, statics);
    Flat flat;
    flat.tensors.reserve(8);
    flat.shape.reserve(32);
    caller.trees.flatten(arguments, flat);
    const InLibrary library;
    return action(flat);
  }

  static FlatPair trace(const std::vector<Tensor>& tensors,
                        const std::vector<std::int64_t>& shape) {
    const Caller& caller = *Caller::innermost;
    const InPython python;
    Flat result;
    caller.trees.reading_cells().flatten(caller.function(caller.trees.unflatten(tensors, shape)),
                                         result);
    return {std::move(result.tensors), std::move(result.shape)};
  }

  Compiled<FlatPair(const std::vector<Tensor>&, const std::vector<std::int64_t>&)> compiled_;
};

bool has_items(PyObject* holder, PyObject* tuple) {
  const auto items = nb::steal(PySequence_Fast(holder, "this holds no items"));
  if (!items.is_valid()) throw nb::python_error();
  return std::ranges::equal(std::span(PySequence_Fast_ITEMS(items.ptr()), Py_SIZE(items.ptr())),
                            std::span(PySequence_Fast_ITEMS(tuple), Py_SIZE(tuple)));
}

bool holds(PyObject* holder, PyObject* key, PyObject* content, nb::handle absent) {
  if (key == Py_Ellipsis) return has_items(holder, content);
  if (!PyCell_Check(holder) && !PyDict_Check(holder))
    return nb::getattr(holder, key, absent).ptr() == content;
  PyObject* const now = PyCell_Check(holder) ? PyCell_GET(holder) : PyDict_GetItem(holder, key);
  return (now == nullptr ? absent.ptr() : now) == content;
}

/// Whether each `glia._captures.Capture` still has those very objects.
bool are_unchanged(const nb::list& captures, nb::handle absent) {
  for (const nb::handle capture : captures) {
    PyObject* const* const parts = PySequence_Fast_ITEMS(capture.ptr());
    if (!holds(parts[0], parts[1], parts[2], absent)) return false;
  }
  return true;
}

void bind_reports(nb::module_& native) {
  nb::class_<KernelReport>(native, "KernelReport")
      .def_ro("name", &KernelReport::name)
      .def_prop_ro(
          "shape",
          [](const KernelReport& self) { return nb::tuple(to_python(Config(self.shape))); })
      .def_ro("flops", &KernelReport::flops)
      .def_ro("bytes", &KernelReport::bytes)
      .def_ro("seconds", &KernelReport::seconds)
      .def_ro("threads", &KernelReport::threads);
  nb::class_<PlanReport>(native, "PlanReport")
      .def_ro("kernels", &PlanReport::kernels)
      .def_ro("arena_bytes", &PlanReport::arena_bytes)
      .def_prop_ro("flops", &PlanReport::flops)
      .def("__repr__", [](const PlanReport& self) { return (std::ostringstream() << self).str(); });
}

}  // namespace

void bind_compile(nb::module_& native) {
  bind_reports(native);
  nb::class_<Plans>(native, "Plans")
      .def(nb::init<>())
      .def("call", &Plans::call)
      .def("report", &Plans::report);
  native.def("are_unchanged", are_unchanged);
}

}  // namespace glia::python
