#pragma once

#include <mpi.h>

namespace glia::mpi {

/// Throws with MPI's own words unless `code` is success.
void check(int code);
/// Whether MPI is finalised, or this is the forked child of a rank, which shares its connections.
bool has_ended();

/// A communicator of Glia's own, whose errors are returned.
class Comm {
 public:
  static Comm duplicate(MPI_Comm original);
  Comm split(int colour, int key) const;
  Comm split_by_node() const;

  Comm(Comm&& other) noexcept;
  Comm& operator=(Comm&&) = delete;
  ~Comm();

  operator MPI_Comm() const { return handle_; }
  int rank() const;
  int size() const;

 private:
  explicit Comm(MPI_Comm handle);

  MPI_Comm handle_;
};

}  // namespace glia::mpi
