#ifndef GLIA_MPI_H
#define GLIA_MPI_H

/* Training on many ranks, from C. Link with `glia::mpi`. */

#include <glia/glia.h>

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* All ranks of the communicator must call this. They get rank 0's weights, normalisation and
 * ranges, and train together from then on. Glia works on a duplicate of the communicator. */
glia_status glia_set_communicator(glia_model* model, MPI_Comm ranks);
/* The same for a handle from Fortran. */
glia_status glia_set_fortran_communicator(glia_model* model, MPI_Fint ranks);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
