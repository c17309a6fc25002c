// MPI's lifetime, and the communicators that users start from.
#include <glia/mpi.hpp>

#include "core/fail.hpp"
#include "core/launch.hpp"
#include "dist/mpi/alarm.hpp"
#include "dist/mpi/transport.hpp"
#include "dist/mpi_module.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace glia::mpi {
namespace {

bool is_initialized() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized != 0;
}

/// Never destroyed, since it is needed at exit.
const dist::Communicator& all_ranks() {
  static const auto* const all = new dist::Communicator(communicator(MPI_COMM_WORLD));
  return *all;
}

/// `MPI_Finalize` would wait for ranks that are themselves waiting for this one, and an abort
/// meanwhile can hang Open MPI's launcher. So no rank calls it before all are sure to. An abort is
/// the last resort, as `srun` then reports a kill in place of the status.
void end_mpi(int status, void* /*unused*/) {
  if (has_ended()) return;
  std::fflush(nullptr);
  if (!Alarm::has_any_rung()) {
    try {
      if (leave_together(*all_ranks().transport(), status)) {
        MPI_Finalize();
        return;
      }
    } catch (const Error& error) {
      // It is too late for the program to catch this.
      if (all_ranks().is_root()) std::fprintf(stderr, "glia: %s\n", error.what());
    }
  }
  if (Alarm::has_any_rung() && !all_ranks().is_root()) {
    // The root has the cause too. It ends all ranks once it has saved and printed what it wants.
    constexpr std::chrono::seconds patience(10);
    std::this_thread::sleep_for(patience);
  }
  MPI_Abort(MPI_COMM_WORLD, status != 0 ? status : 1);
}

void start_mpi() {
  int level = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level));
  on_exit(end_mpi, nullptr);
}

/// Launchers often give several ranks the same processors, and each would start a thread on all.
void count_neighbours(MPI_Comm ranks) {
  const Comm node = Comm::duplicate(ranks).split_by_node();
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> masks(node.size());
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, masks.data(), sizeof own, MPI_BYTE, node));
  const auto overlaps = [&](cpu_set_t other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) > 0;
  };
  share_processors(static_cast<int>(std::ranges::count_if(masks, overlaps)), node.size());
}

bool is_intercommunicator(MPI_Comm ranks) {
  int joins_groups = 0;
  check(MPI_Comm_test_inter(ranks, &joins_groups));
  return joins_groups != 0;
}

dist::Communicator from_handle(int handle) {
  // MPI would end the process for a conversion outside its lifetime.
  return communicator(is_initialized() && !has_ended() ? MPI_Comm_f2c(handle) : MPI_COMM_NULL);
}

}  // namespace

dist::Communicator world() {
  if (!is_initialized() && is_launched_as_rank()) start_mpi();
  dist::Communicator all = is_initialized() ? all_ranks() : dist::Communicator();
  if (all.size() == 1) dist::require_lone_launch();
  return all;
}

dist::Communicator communicator(MPI_Comm ranks, const Options& options) {
  if (!is_initialized() || has_ended()) {
    fail("mpi::communicator: MPI is {}",
         has_ended() ? "finalised, or belongs to this process' parent" : "not initialised");
  }
  // Open MPI turns an invalid handle from Fortran into a null pointer.
  if (ranks == MPI_COMM_NULL || ranks == MPI_Comm())
    fail<InputError>("mpi::communicator: the communicator is MPI_COMM_NULL, or invalid");
  if (is_intercommunicator(ranks)) {
    fail<InputError>(
        "mpi::communicator: this is an intercommunicator; join its groups with "
        "MPI_Intercomm_merge");
  }
  count_neighbours(ranks);
  return dist::Communicator(make_transport(ranks, {options.abort_on_failure}));
}

extern "C" GLIA_PRIVATE_API const dist::MpiModule glia_mpi_module{world, from_handle};

}  // namespace glia::mpi
