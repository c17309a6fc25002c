#include "training.hpp"

#include <glia/dist/data_parallel.hpp>
#include <glia/dist/world.hpp>

#include <nanobind/stl/string.h>

namespace glia::python {
namespace {

/// Lives from the start of a `with` block until `close`.
struct RankScope {
  std::optional<dist::DataParallel> together;
  std::optional<dist::Alone> alone;
};

}  // namespace

void bind_ranks(nb::module_& native) {
  using dist::Communicator;
  nb::class_<Communicator>(native, "Communicator")
      .def_static("from_mpi_handle", dist::from_mpi_handle, Unlocked())
      .def_prop_ro("rank", &Communicator::rank)
      .def_prop_ro("size", &Communicator::size)
      .def("barrier", &Communicator::barrier, Unlocked())
      .def("sum", &Communicator::sum, Unlocked())
      .def("mean", &Communicator::mean, Unlocked())
      .def("min", &Communicator::min, Unlocked())
      .def("max", &Communicator::max, Unlocked())
      .def(
          "all_gather",
          [](const Communicator& self, const Tensor& x, std::int64_t axis) {
            return self.all_gather(x, axis);
          },
          nb::arg("x"), nb::arg("axis") = 0, Unlocked())
      .def(
          "announce_failure",
          [](const Communicator& self, const std::string& cause) {
            self.announce_failure(Error(cause));
          },
          Unlocked());
  nb::class_<RankScope>(native, "RankScope")
      .def("__init__", [](RankScope* self) { (new (self) RankScope)->alone.emplace(); })
      .def(
          "__init__",
          [](RankScope* self, const nn::Module& model, const Communicator& ranks) {
            (new (self) RankScope)->together.emplace(model, ranks);
          },
          Unlocked())
      .def("close", [](RankScope& self) {
        self.together.reset();
        self.alone.reset();
      });
}

}  // namespace glia::python
