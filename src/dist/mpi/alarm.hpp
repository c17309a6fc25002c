#pragma once

#include "dist/mpi/handles.hpp"

#include <exception>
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

  /// Whether this process has raised or heard any.
  static bool has_any_rung();

 private:
  Comm comm_;
  bool aborts_;
  std::string message_;
  bool is_input_error_ = false;
};

}  // namespace glia::mpi
