#include <glia/context.hpp>
#include <glia/dist/world.hpp>

#include "core/fail.hpp"
#include "core/plugin.hpp"
#include "dist/mpi_module.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

namespace glia::dist {
namespace {

/// An MPI library's `PMPI_Initialized`, which has the same type in all of them.
using MpiProbe = int (*)(int*);

/// One for each MPI library in this process. Python loads libraries out of the global scope.
std::set<MpiProbe> loaded_mpis() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* names) {
        static_cast<std::vector<std::string>*>(names)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  std::set<MpiProbe> probes;
  for (const std::string& file : files) {
    void* const library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    probes.insert(reinterpret_cast<MpiProbe>(dlsym(library, "PMPI_Initialized")));
    dlclose(library);
  }
  probes.erase(nullptr);
  return probes;
}

bool has_started(MpiProbe probe) {
  int initialized = 0;
  probe(&initialized);
  return initialized != 0;
}

#ifdef GLIA_MPI_MODULE
const char* file_of(MpiProbe probe) {
  Dl_info place{};
  dladdr(reinterpret_cast<void*>(probe), &place);
  return place.dli_fname;
}

const MpiModule& mpi_module() {
  constexpr const char* way_out =
      "To use another MPI, build Glia from source with its mpicxx on the PATH: for Python, with "
      "`pip install .`";
  std::string why_not;
  const void* const symbol = load_plugin(GLIA_MPI_MODULE, "glia_mpi_module", why_not);
  if (symbol == nullptr) {
    fail<InputError>("Glia's MPI part needs the MPI that it was built for: {}. {}", why_not,
                     way_out);
  }
  // A second MPI knows nothing of the first one's ranks, and would crash on its handles.
  if (const std::set<MpiProbe> mpis = loaded_mpis(); mpis.size() > 1) {
    fail<InputError>("Glia and the rest of this program use different MPIs, {} and {}. {}",
                     file_of(*mpis.begin()), file_of(*mpis.rbegin()), way_out);
  }
  return *static_cast<const MpiModule*>(symbol);
}
#else
const MpiModule& mpi_module() {
  fail<InputError>("this Glia cannot run as several ranks; build it with -DGLIA_WITH_MPI=ON");
}
#endif

}  // namespace

void require_lone_launch() {
  // Slurm's comes last, since other launchers run inside its steps.
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* count = std::getenv(name);
    if (count == nullptr) continue;
    if (std::strtol(count, nullptr, 10) <= 1) return;
    fail<InputError>(
        "the launcher started {} ranks, but MPI finds 1. Use the mpirun of the MPI that Glia was "
        "built with, or give srun an --mpi that suits it. For separate runs, unset {}",
        count, name);
  }
}

Communicator world() {
  if (is_launched_as_rank() || std::ranges::any_of(loaded_mpis(), has_started)) {
    return mpi_module().world();
  }
  require_lone_launch();
  return {};
}

Communicator from_mpi_handle(int handle) { return mpi_module().from_handle(handle); }

}  // namespace glia::dist
