#include "dist/mpi/alarm.hpp"

#include "core/fail.hpp"
#include "core/transport.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

namespace glia::mpi {
namespace {

std::atomic<bool> has_rung = false;

constexpr int failure_tag = 0;
constexpr int input_error_tag = 1;
constexpr int farewell_tag = 2;
/// MPI libraries send so little without waiting for the receiver.
constexpr std::size_t longest_message = 2000;

}  // namespace

void Alarm::raise(const std::exception& cause) noexcept try {
  if (has_ended()) return;
  listen();
  if (!message_.empty()) return;
  has_rung = true;
  const int rank = comm_.rank();
  message_ = fmt::format("rank {}: {}", rank, cause.what());
  is_input_error_ = dynamic_cast<const InputError*>(&cause) != nullptr;
  if (aborts_) {
    std::fprintf(stderr, "glia: %s\n", message_.c_str());
    MPI_Abort(comm_, 1);
  }

  const auto text = std::make_shared<const std::string>(message_, 0, longest_message);
  ir::keep_forever(text);
  std::vector<MPI_Request> requests(comm_.size(), MPI_REQUEST_NULL);
  for (int other = 0; other < std::ssize(requests); ++other) {
    if (other == rank) continue;
    check(MPI_Isend(text->data(), static_cast<int>(text->size()), MPI_CHAR, other,
                    is_input_error_ ? input_error_tag : failure_tag, comm_, &requests[other]));
  }
  constexpr double patience = 2;  // Seconds. A rank that is busy may have to accept a connection.
  const double start = MPI_Wtime();
  ir::Waiting waiting;
  for (int are_sent = 0; are_sent == 0 && MPI_Wtime() - start < patience; waiting.relax()) {
    check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &are_sent,
                      MPI_STATUSES_IGNORE));
  }
} catch (const std::exception&) {
  has_rung = true;  // MPI itself is broken, and the first cause is the one to report.
}

void Alarm::listen() {
  if (!message_.empty()) return;
  int has_come = 0;
  MPI_Status status;
  check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &has_come, &status));
  if (has_come == 0) return;
  if (status.MPI_TAG == farewell_tag) {
    return check(MPI_Recv(&neighbours_collectives_.emplace(), 1, MPI_INT64_T, status.MPI_SOURCE,
                          farewell_tag, comm_, MPI_STATUS_IGNORE));
  }
  has_rung = true;
  int length = 0;
  check(MPI_Get_count(&status, MPI_CHAR, &length));
  message_.resize(length);
  check(MPI_Recv(message_.data(), length, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, comm_,
                 MPI_STATUS_IGNORE));
  is_input_error_ = status.MPI_TAG == input_error_tag;
}

void Alarm::throw_if_raised() const {
  if (message_.empty()) return;
  if (is_input_error_) throw InputError(message_);
  throw Error(message_);
}

void Alarm::say_farewell(std::int64_t collectives) {
  const auto wait_until = [&](const auto& is_done) {
    for (; !is_done(); throw_if_raised()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      listen();
    }
  };
  own_collectives_ = collectives;
  std::array<MPI_Request, 2> requests{};
  check(MPI_Isend(&own_collectives_, 1, MPI_INT64_T, (comm_.rank() + 1) % comm_.size(),
                  farewell_tag, comm_, &requests[0]));
  wait_until([&] { return neighbours_collectives_.has_value(); });
  check(MPI_Ibarrier(comm_, &requests[1]));
  wait_until([&] {
    int are_done = 0;
    check(MPI_Testall(2, requests.data(), &are_done, MPI_STATUSES_IGNORE));
    return are_done != 0;
  });
}

// The barrier cannot complete with that of `say_farewell`: some rank there would still be waiting
// for its neighbour's message.
bool Alarm::do_all_give_up() {
  constexpr double patience = 5;  // Seconds.
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Ibarrier(comm_, &request));
  int have_met = 0;
  for (const double start = MPI_Wtime(); have_met == 0 && MPI_Wtime() - start < patience;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    check(MPI_Test(&request, &have_met, MPI_STATUS_IGNORE));
  }
  return have_met != 0;
}

void Alarm::require_neighbour_in(std::int64_t collective) {
  if (!neighbours_collectives_ || *neighbours_collectives_ >= collective) return;
  raise(Error(fmt::format(
      "it waits for rank {}, which has exited. Under DataParallel all ranks must "
      "compute each loss, gradient and random draw; hold a dist::Alone for one rank's own work",
      (comm_.rank() + comm_.size() - 1) % comm_.size())));
  throw_if_raised();
}

bool Alarm::has_any_rung() { return has_rung; }

}  // namespace glia::mpi
