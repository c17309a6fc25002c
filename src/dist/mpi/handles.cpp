#include "dist/mpi/handles.hpp"

#include "core/fail.hpp"
#include "dist/mpi/alarm.hpp"

#include <pthread.h>

#include <utility>

namespace glia::mpi {
namespace {

bool is_forked_child = false;

}  // namespace

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail("MPI: {}", text.substr(0, length));
}

bool has_ended() {
  if (is_forked_child) return true;
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

Comm::Comm(MPI_Comm handle) : handle_(handle) {
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  check(MPI_Comm_set_errhandler(handle, MPI_ERRORS_RETURN));
}

Comm::Comm(Comm&& other) noexcept : handle_(std::exchange(other.handle_, MPI_COMM_NULL)) {}

Comm::~Comm() {
  // A failure leaves messages behind, which a new communicator would get if it had this one's id.
  if (handle_ != MPI_COMM_NULL && !has_ended() && !Alarm::has_any_rung()) MPI_Comm_free(&handle_);
}

Comm Comm::duplicate(MPI_Comm original) {
  MPI_Comm handle = MPI_COMM_NULL;
  check(MPI_Comm_dup(original, &handle));
  return Comm(handle);
}

Comm Comm::split(int colour, int key) const {
  MPI_Comm handle = MPI_COMM_NULL;
  check(MPI_Comm_split(handle_, colour, key, &handle));
  return Comm(handle);
}

Comm Comm::split_by_node() const {
  MPI_Comm handle = MPI_COMM_NULL;
  check(MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &handle));
  return Comm(handle);
}

int Comm::rank() const {
  int rank = 0;
  check(MPI_Comm_rank(handle_, &rank));
  return rank;
}

int Comm::size() const {
  int size = 0;
  check(MPI_Comm_size(handle_, &size));
  return size;
}

}  // namespace glia::mpi
