#include <glia/nn/module.hpp>
#include <glia/optim.hpp>

#include "boundary.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace glia::python {
namespace {

/// A Python function, for the library to call.
template <class Result, class... Arguments>
std::function<Result(Arguments...)> calling_back(nb::handle function) {
  return [function = Reference(function)](Arguments... arguments) {
    const InPython in_python;
    return nb::cast<Result>(function.get()(arguments...));
  };
}

void bind_schedule_class(nb::module_& native) {
  using optim::Schedule;
  nb::class_<Schedule>(native, "Schedule")
      .def_static(
          "from_function",
          [](nb::handle function) {
            return Schedule::from_function(calling_back<double, double, std::int64_t>(function));
          })
      .def_static("from_config",
                  [](nb::handle config) { return Schedule::from_config(to_config(config)); })
      .def_static("make", [](nb::handle config) { return optim::make_schedule(to_config(config)); })
      .def_static("warmup", Schedule::warmup)
      .def("by_epoch", &Schedule::by_epoch)
      .def("starting_at", &Schedule::starting_at)
      .def("config", [](const Schedule& self) { return to_python(self.config()); })
      .def(
          "rate", [](const Schedule& self, double lr, std::int64_t t) { return self(lr, t); },
          nb::call_guard<InLibrary>());
}

void bind_optimizer_class(nb::module_& native) {
  using optim::Optimizer;
  using Groups = std::vector<std::pair<std::vector<Parameter>, nb::object>>;
  const nb::call_guard<InLibrary> in_library;
  nb::class_<Optimizer>(native, "Optimizer")
      .def("__init__",
           [](Optimizer* self, nb::handle given, const std::vector<Parameter>& parameters,
              const Groups& given_groups) {
             const Config config = to_config(given);
             std::vector<optim::Group<Config>> groups;
             for (const auto& [members, options] : given_groups)
               groups.push_back({members, to_config(options)});
             const InLibrary library;
             new (self) Optimizer(optim::make_optimizer(config, parameters, groups));
           })
      .def("config", [](const Optimizer& self) { return to_python(self.config()); })
      .def("step", nb::overload_cast<const std::vector<Tensor>&>(&Optimizer::step, nb::const_),
           in_library)
      .def("step_on",
           [](const Optimizer& self, nb::handle function) {
             const auto objective = calling_back<std::pair<Tensor, std::vector<Tensor>>>(function);
             const InLibrary library;
             return self.step(objective);
           })
      .def("step_count", &Optimizer::step_count, in_library)
      .def("lr", &Optimizer::lr, in_library)
      .def("set_lr", nb::overload_cast<double>(&Optimizer::set_lr, nb::const_), in_library)
      .def("set_group_lr", nb::overload_cast<double, std::size_t>(&Optimizer::set_lr, nb::const_),
           in_library)
      .def("scale_lr", &Optimizer::scale_lr, in_library)
      .def("schedule", &Optimizer::schedule)
      .def("set_schedule", &Optimizer::set_schedule, nb::arg().none(), in_library)
      .def("state", &Optimizer::state, in_library)
      .def("load_state", &Optimizer::load_state, in_library);
}

void bind_gradient_tools(nb::module_& native) {
  using optim::GradientAccumulator;
  using optim::WeightAverage;
  const nb::call_guard<InLibrary> in_library;
  native.def("grad_norm", optim::grad_norm, in_library);
  native.def("clip_grad_norm", optim::clip_grad_norm, in_library);
  nb::class_<GradientAccumulator>(native, "GradientAccumulator")
      .def(nb::init<const std::vector<Parameter>&>())
      .def(
          "add",
          [](const GradientAccumulator& self, const std::vector<Tensor>& gradients,
             const Tensor& weight) { self.add(gradients, weight); },
          in_library)
      .def("take", &GradientAccumulator::take, in_library);
  nb::class_<WeightAverage>(native, "WeightAverage")
      .def("__init__",
           [](WeightAverage* self, const nn::Module& model, double decay, std::int64_t start) {
             const InLibrary library;
             new (self) WeightAverage(model, {decay, start});
           })
      .def("update", &WeightAverage::update, in_library)
      .def("apply", &WeightAverage::apply, in_library)
      .def("state", &WeightAverage::state, in_library)
      .def("load_state", &WeightAverage::load_state, in_library);
}

}  // namespace

void bind_optimizers(nb::module_& native) {
  bind_schedule_class(native);
  bind_optimizer_class(native);
  bind_gradient_tools(native);
}

}  // namespace glia::python
