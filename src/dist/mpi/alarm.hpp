#pragma once

#include "dist/mpi/handles.hpp"

#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace glia::mpi {

/// How a rank that has failed tells the others. After that they are out of step for good.
class Alarm {
 public:
  Alarm(MPI_Comm ranks, bool aborts) : comm_(Comm::duplicate(ranks)), aborts_(aborts) {}

  /// Does nothing if another rank has been first.
  void raise(const std::exception& cause) noexcept;
  /// Looks for news from the other ranks.
  void listen();
  void throw_if_raised() const;

  /// At exit, tells the next rank how many collectives this one has joined, and waits for all ranks
  /// to do so. If any waits instead for one that has left, one of them finds out, and this throws.
  void say_farewell(std::int64_t collectives);
  /// At an exit with another status than 0: whether all ranks come to one within a few seconds.
  bool do_all_give_up();
  /// Raises the alarm if the rank before has left without joining the collective of this number.
  void require_neighbour_in(std::int64_t collective);

  /// Whether this process has raised or heard any.
  static bool has_any_rung();

 private:
  Comm comm_;
  bool aborts_;
  std::string message_;
  bool is_input_error_ = false;
  std::int64_t own_collectives_ = 0;
  std::optional<std::int64_t> neighbours_collectives_;
};

}  // namespace glia::mpi
