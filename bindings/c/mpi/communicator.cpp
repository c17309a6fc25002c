// The functions of "glia/mpi.h".
#include <glia/mpi.h>

#include <glia/mpi.hpp>

#include "c/boundary.hpp"

glia_status glia_set_communicator(glia_model* model, MPI_Comm ranks) {
  return glia::c::guard(__func__, model,
                        [&] { model->trainer.distribute(glia::mpi::communicator(ranks)); });
}

glia_status glia_set_fortran_communicator(glia_model* model, MPI_Fint ranks) {
  // MPI would end the process for a conversion outside its lifetime.
  int has_begun = 0, has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return glia_set_communicator(
      model, has_begun != 0 && has_ended == 0 ? MPI_Comm_f2c(ranks) : MPI_COMM_NULL);
}
