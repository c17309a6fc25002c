// MPI's lifetime, and the communicators that users start from.
#include <glia/mpi.hpp>

#include "core/fail.hpp"
#include "core/launch.hpp"
#include "dist/mpi/alarm.hpp"
#include "dist/mpi/transport.hpp"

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
/// meanwhile can hang Open MPI's launcher. So no rank calls it before all are sure to.
void end_mpi(int status, void* /*unused*/) {
  if (is_finalized()) return;
  std::fflush(nullptr);
  if (status == 0 && !Alarm::has_any_rung()) {
    try {
      say_farewell(*all_ranks().transport());
      MPI_Finalize();
      return;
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

}  // namespace

dist::Communicator world() {
  if (!is_initialized()) {
    if (!is_launched_as_rank()) return {};
    start_mpi();
  }
  return all_ranks();
}

dist::Communicator communicator(MPI_Comm ranks, const Options& options) {
  if (!is_initialized() || is_finalized()) {
    fail("mpi::communicator: MPI is {}", is_finalized() ? "finalised" : "not initialised");
  }
  if (ranks == MPI_COMM_NULL) fail("mpi::communicator: the communicator is MPI_COMM_NULL");
  count_neighbours(ranks);
  return dist::Communicator(make_transport(ranks, {options.abort_on_failure}));
}

}  // namespace glia::mpi
