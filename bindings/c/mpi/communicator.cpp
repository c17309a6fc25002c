// The functions of "glia/mpi.h".
#include <glia/mpi.h>

#include <glia/mpi.hpp>
#include <glia/ops/creation.hpp>

#include "c/boundary.hpp"

glia_status glia_set_communicator(glia_model* model, MPI_Comm ranks) {
  using namespace glia;
  return c::guard(__func__, [&] {
    // A rank without a model takes part until the others know of that.
    const dist::Communicator all = mpi::communicator(ranks);
    const int without = all.max(scalar(model ? -1 : all.rank(), DType::int32)).item<int>();
    if (model == nullptr || without >= 0) c::refuse("rank {}: 'model' is null", without);
    const auto lock = model->lock();
    model->trainer.distribute(all);
  });
}

glia_status glia_set_fortran_communicator(glia_model* model, MPI_Fint ranks) {
  // MPI would end the process for a conversion outside its lifetime.
  int has_begun = 0, has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return glia_set_communicator(
      model, has_begun != 0 && has_ended == 0 ? MPI_Comm_f2c(ranks) : MPI_COMM_NULL);
}
