#include "boundary.hpp"

#include <glia/matching.hpp>
#include <glia/predictor.hpp>
#include <glia/train.hpp>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace glia::python {
namespace {

/// A member of `Predictor`, out of its overloads.
template <class Result, class... Arguments>
auto on_tensors(Result (Predictor::*member)(const Arguments&...) const) {
  return member;
}

Signature::Field field_from(nb::handle table) {
  return Signature::from_config({{"inputs", Config::list({to_config(table)})}}).inputs[0];
}

}  // namespace

void bind_serving(nb::module_& native) {
  const nb::call_guard<InLibrary> unlocked;
  nb::class_<Predictor>(native, "Predictor")
      .def(nb::init<const nn::Module&>(), unlocked)
      .def("call", &Predictor::call, unlocked)
      .def("call_named", on_tensors<TensorMap, TensorMap>(&Predictor::operator()), unlocked)
      .def("in_range", on_tensors<Tensor, TensorMap>(&Predictor::in_range), unlocked)
      .def("jacobian", on_tensors<Tensor, TensorMap>(&Predictor::jacobian), unlocked)
      .def(
          "tangent",
          [](const Predictor& self, const TensorMap& inputs, const TensorMap& changes) {
            return self.tangent(inputs, changes);
          },
          unlocked)
      .def(
          "adjoint",
          [](const Predictor& self, const TensorMap& inputs, const TensorMap& gradients) {
            return self.adjoint(inputs, gradients);
          },
          unlocked)
      .def("signature",
           [](const Predictor& self) { return to_python(self.signature()->to_config()); })
      .def("outputs", [](const Predictor& self) {
        return to_python(Signature{.outputs = self.outputs()}.to_config()["outputs"]);
      });
  native.def(
      "predict",
      [](const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
        return predict(model, samples, batch_size);
      },
      unlocked);
  native.def(
      "output_shapes",
      [](const nn::Module& model, const std::vector<Tensor>& inputs) {
        std::vector<TensorType> types;
        types.reserve(inputs.size());
        for (const Tensor& x : inputs) types.push_back({x.shape(), x.dtype(), model.device()});
        std::vector<std::vector<std::int64_t>> shapes;
        for (const TensorType& type : model.output_types(types))
          shapes.emplace_back(type.shape.begin(), type.shape.end());
        return shapes;
      },
      unlocked);
  native.def("require_matching",
             [](nb::handle wanted, nb::handle found, const std::string& origin) {
               require_matching(field_from(wanted), field_from(found), origin);
             });
}

}  // namespace glia::python
