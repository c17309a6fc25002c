#include <glia/model_file.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/ensemble.hpp>
#include <glia/nn/registry.hpp>
#include <glia/nn/transformer.hpp>
#include <glia/onnx.hpp>

#include "boundary.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace glia::python {
namespace {

/// An exception from a module's Python code. The library, which may try several ways to call a
/// module, takes it for an error of its own, and Python gets it back as it was.
struct ModuleError : Error {
  explicit ModuleError(nb::handle raised)
      : Error(std::string(nb::str(raised).c_str())), exception(raised) {}

  Reference exception;
};

/// A module that is written in Python. Its object keeps a bare copy of this, for the mode and the
/// signature. Only the copies that the library gets refer back to it, so there is no cycle.
struct PythonModule : nn::Layer<PythonModule> {
  PythonModule() : Layer("python") {}

  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override {
    const InPython in_python;
    try {
      return nb::cast<std::vector<Tensor>>(adapter.value().get().attr("forward")(inputs));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw ModuleError(error.value());
    }
  }

  void members(nn::Members& members) override {
    for (auto& [name, parameter] : own_parameters) members.add(name, parameter);
    for (auto& [name, buffer] : own_buffers) members.add(name, buffer);
    for (auto& [name, child] : own_children) members.add(name, child);
  }

  void describe(Config& config) const override {
    const InPython in_python;
    const Config own = to_config(adapter.value().get().attr("describe")());
    for (const std::string& key : own.keys()) config.set(key, own[key]);
  }

  void declare(nn::Traits& traits) const override {
    if (!begins_with_its_layers) return;
    const auto takes_inputs = [](const auto& child) {
      return !child.second.traits().passes_inputs_on;
    };
    const auto first = std::ranges::find_if(own_children, takes_inputs);
    if (first != own_children.end()) traits.inputs = first->second.traits().inputs;
  }

  std::optional<Reference> adapter;
  bool begins_with_its_layers = false;
  nn::Named<Parameter> own_parameters;
  nn::Named<Buffer> own_buffers;
  nn::Named<nn::Module> own_children;
};

/// A copy of a Python module that has these members. Without an adapter, it is a bare one.
nn::Module adapted(const nn::Module& core, nb::handle adapter, nn::Named<Parameter> parameters,
                   nn::Named<Buffer> buffers, nn::Named<nn::Module> children) {
  auto module = core.as<PythonModule>();
  module.adapter = adapter.is_none() ? std::nullopt : std::optional(Reference(adapter));
  module.begins_with_its_layers =
      nb::cast<bool>(nb::getattr(adapter, "begins_with_its_layers", nb::bool_(false)));
  module.own_parameters = std::move(parameters);
  module.own_buffers = std::move(buffers);
  module.own_children = std::move(children);
  return module;
}

/// `tie` reaches every copy of a module, but only from a cell in the same tree.
void rebind_cells(const nn::Module& module, nn::Named<Parameter> parameters,
                  nn::Named<Buffer> buffers) {
  PythonModule tree;
  tree.own_parameters = std::move(parameters);
  tree.own_buffers = std::move(buffers);
  tree.own_children.emplace_back("module", module);
  for (const auto& [path, cell] : tree.own_parameters) tree.tie("module." + path, path);
  for (const auto& [path, cell] : tree.own_buffers) tree.tie("module." + path, path);
}

nn::Module container_of(nb::handle empty, const nn::Named<nn::Module>& layers, bool training) {
  auto container = nn::make_module(to_config(empty));
  container.train(training);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const auto& [name, layer] = layers[i];
    const bool is_by_position = layer.name().empty() && name == std::to_string(i);
    container.as<nn::Container>().add(is_by_position ? layer : layer.named(name));
  }
  return container;
}

void load_named_state(const nn::Module& module, const TensorMap& tensors, nb::handle by_path) {
  const Config signatures = to_config(by_path);
  const InLibrary library;
  nn::State state{tensors};
  for (const std::string& path : signatures.keys()) {
    state.signatures.emplace_back(
        path, std::make_shared<const Signature>(Signature::from_config(signatures[path])));
  }
  module.load_state(state);
}

void bind_module_class(nb::module_& native) {
  using nn::Module;
  const nb::call_guard<InLibrary> in_library;
  nb::class_<Module>(native, "Module")
      // All copies have one context, but only those of one signature compute the same.
      .def_prop_ro("id",
                   [](const Module& self) {
                     const void* const slot = self.signature_slot();
                     return reinterpret_cast<std::uintptr_t>(slot ? slot : &self.context());
                   })
      .def_prop_ro("type", &Module::type)
      .def_prop_ro("training", &Module::training)
      .def_prop_ro("has_signature", [](const Module& self) { return !!self.signature(); })
      .def("signature",
           [](const Module& self) {
             return to_python(self.signature() ? self.signature()->to_config() : Config());
           })
      .def("with_signature",
           [](const Module& self, nb::handle given) {
             const Config config = to_config(given);
             const InLibrary library;
             return self.with_signature(Signature::from_config(config));
           })
      .def("without_signature", &Module::without_signature)
      .def("config",
           [](const Module& self) {
             return to_python([&] {
               const InLibrary library;
               return self.config();
             }());
           })
      .def("call", &Module::call, in_library)
      .def("children", &Module::children)
      .def("named_parameters", &Module::named_parameters)
      .def("named_buffers", &Module::named_buffers)
      .def(
          "ties", [](const Module& self) { return self.state().ties; }, in_library)
      .def("load_state", load_named_state)
      .def("rebind", rebind_cells, in_library)
      .def("train", &Module::train, in_library)
      .def("freeze", &Module::freeze, in_library)
      .def("unfreeze", &Module::unfreeze, in_library)
      .def(
          "to_dtype", [](const Module& self, std::string_view name) { self.to(parse_dtype(name)); },
          in_library)
      .def(
          "to_device",
          [](const Module& self, std::string_view name) { self.to(parse_device(name)); },
          in_library)
      .def("adapted", adapted, nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def(
          "generate",
          [](const Module& self, const Tensor& prompt, std::int64_t count, double temperature,
             std::int64_t top_k) {
            return self.as<nn::GPT2>().generate(prompt, count, {temperature, top_k});
          },
          in_library);
}

void bind_model_files(nb::module_& native) {
  using nn::Module;
  using Optimizer = std::optional<optim::Optimizer>;
  const nb::call_guard<InLibrary> in_library;
  native.def(
      "save",
      [](const Module& model, const std::string& path, const Optimizer& optimizer) {
        optimizer ? save(model, *optimizer, path) : save(model, path);
      },
      nb::arg(), nb::arg(), nb::arg().none(), in_library);
  native.def(
      "load",
      [](const Module& model, const std::string& path, const Optimizer& optimizer) {
        optimizer ? load(model, *optimizer, path) : load(model, path);
      },
      nb::arg(), nb::arg(), nb::arg().none(), in_library);
  native.def("save_weights", save_weights, in_library);
  native.def("load_model", load_model, in_library);
  native.def(
      "export_model",
      [](const Module& model, const std::string& path, bool float64, bool by_field) {
        export_onnx(model, path, {.float64 = float64, .by_field = by_field});
      },
      in_library);
  native.def(
      "export_call",
      [](const Module& model, const std::string& path, const TensorMap& examples,
         const nn::Named<std::vector<std::string>>& dynamic_axes) {
        export_onnx(model, examples, path, {dynamic_axes});
      },
      in_library);
}

}  // namespace

void bind_modules(nb::module_& native) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ModuleError& error) {
      PyErr_SetObject(error.exception.get().type().ptr(), error.exception.get().ptr());
    }
  });
  nb::class_<Flag>(native, "Flag")
      .def(nb::init<bool>())
      .def("get", &Flag::get)
      .def("set", &Flag::set);
  bind_module_class(native);
  bind_model_files(native);
  native.def("python_module", [] { return nn::Module(PythonModule()); });
  native.def("make_container", container_of);
  native.def("make_ensemble", nn::make_ensemble, nb::call_guard<InLibrary>());
  native.def("module_types", nn::module_types);
  native.def("make_module", [](nb::handle given) {
    const Config config = to_config(given);
    const InLibrary library;
    return nn::make_module(config);
  });
  native.def("restore_module",
             [](nb::handle given, const TensorMap& tensors, const nn::Named<std::string>& ties) {
               const Config config = to_config(given);
               const InLibrary library;
               return nn::restore_module(config, {tensors, ties});
             });
}

}  // namespace glia::python
