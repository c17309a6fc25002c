#include "dist/mpi/transport.hpp"

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "dist/mpi/alarm.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <vector>

namespace glia::mpi {
namespace {

thread_local int transfers_under_way = 0;

/// Any call that looks for a message lets MPI move all transfers.
void poll() {
  int has_come = 0;
  if (!has_ended()) MPI_Iprobe(0, 0, MPI_COMM_SELF, &has_come, MPI_STATUS_IGNORE);
}

MPI_Datatype datatype_of(DType dtype) {
  if (dtype == DType::float32) return MPI_FLOAT;
  if (dtype == DType::float64) return MPI_DOUBLE;
  if (dtype == DType::int64) return MPI_INT64_T;
  return dtype == DType::int32 ? MPI_INT32_T : MPI_UINT8_T;
}

MPI_Op operation_of(ir::Fold fold) {
  if (fold == ir::Fold::sum) return MPI_SUM;
  return fold == ir::Fold::min ? MPI_MIN : MPI_MAX;
}

class Transport final : public ir::Transport {
 public:
  Transport(Comm comm, std::shared_ptr<Alarm> alarm, std::int64_t piece_bytes)
      : ir::Transport(comm.rank(), comm.size()),
        comm_(std::move(comm)),
        alarm_(std::move(alarm)),
        piece_bytes_(piece_bytes) {}

  ~Transport() override {
    if (std::ranges::none_of(*slots_, &Slot::is_taken)) return;
    ir::keep_forever(slots_);
    ir::keep_forever(std::make_shared<Comm>(std::move(comm_)));
  }

  Ticket reduce(ir::Fold fold, const std::byte* own, std::byte* result, std::int64_t count,
                DType dtype) override {
    const auto element_bytes = static_cast<int>(size_of(dtype));
    return in_pieces(
        take_collective_slot(), bytes_of(count, dtype), [&](auto at, int bytes, auto* request) {
          return MPI_Iallreduce(own + at, result + at, bytes / element_bytes, datatype_of(dtype),
                                operation_of(fold), comm_, request);
        });
  }

  Ticket broadcast(std::span<std::byte> bytes, int root) override {
    return broadcast(take_collective_slot(), bytes.data(), std::ssize(bytes), root);
  }

  Ticket gather(const std::byte* own, std::byte* all, std::span<const std::int64_t> rows,
                std::int64_t row_bytes) override {
    const Ticket ticket = take_collective_slot();
    if (std::accumulate(rows.begin(), rows.end(), std::int64_t{0}) * row_bytes > piece_bytes_) {
      for (int root = 0; root < size; all += rows[root++] * row_bytes) {
        if (root == rank) std::copy_n(own, rows[root] * row_bytes, all);
        broadcast(ticket, all, rows[root] * row_bytes, root);
      }
      return ticket;
    }
    auto& [is_taken, collective, requests, counts, starts] = (*slots_)[ticket];
    counts.clear();
    for (const std::int64_t count : rows) counts.push_back(static_cast<int>(count * row_bytes));
    starts.resize(size);
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    check(MPI_Iallgatherv(own, counts[rank], MPI_BYTE, all, counts.data(), starts.data(), MPI_BYTE,
                          comm_, &requests.emplace_back(MPI_REQUEST_NULL)));
    return ticket;
  }

  Ticket send(std::span<const std::byte> bytes, int to, int tag) override {
    return in_pieces(take_slot(), std::ssize(bytes), [&](auto at, int count, auto* request) {
      return MPI_Isend(bytes.data() + at, count, MPI_BYTE, to, tag, comm_, request);
    });
  }

  Ticket receive(std::span<std::byte> bytes, int from, int tag) override {
    return in_pieces(take_slot(), std::ssize(bytes), [&](auto at, int count, auto* request) {
      return MPI_Irecv(bytes.data() + at, count, MPI_BYTE, from, tag, comm_, request);
    });
  }

  bool is_done(Ticket ticket) override {
    alarm_->throw_if_raised();
    Slot& slot = (*slots_)[ticket];
    int are_done = 0;
    check(MPI_Testall(static_cast<int>(slot.requests.size()), slot.requests.data(), &are_done,
                      MPI_STATUSES_IGNORE));
    if (are_done == 0) {
      constexpr unsigned polls_per_listen = 256;
      if (++idle_polls_ % polls_per_listen == 0) alarm_->listen();
      if (is_original) alarm_->require_neighbour_in(slot.collective);
      return false;
    }
    slot.is_taken = false;
    if (--transfers_under_way == 0) ir::move_transfers_with(nullptr);
    return true;
  }

  void require_no_failure() override {
    alarm_->listen();
    alarm_->throw_if_raised();
  }

  std::shared_ptr<ir::Transport> split(int colour, int key) override {
    meet();
    return std::make_shared<Transport>(comm_.split(colour, key), alarm_, piece_bytes_);
  }

  std::shared_ptr<ir::Transport> split_by_node() override {
    meet();
    return std::make_shared<Transport>(comm_.split_by_node(), alarm_, piece_bytes_);
  }

  void announce_failure(const std::exception& cause) noexcept override { alarm_->raise(cause); }
  bool leave_together(int status) {
    if (status != 0) return alarm_->do_all_give_up();
    alarm_->say_farewell(collectives_);
    return true;
  }

  /// Whether its ranks are the alarm's, and not split off.
  bool is_original = false;

 private:
  /// What MPI needs to be kept for one ticket. Slots are used again, so that replays allocate none.
  struct Slot {
    bool is_taken = false;
    /// Its number, from 1; 0 for a message.
    std::int64_t collective = 0;
    std::vector<MPI_Request> requests;
    std::vector<int> counts;
    std::vector<int> starts;
  };

  Ticket take_slot() {
    if (has_ended()) fail("a communicator was used after MPI_Finalize, or in a forked child");
    alarm_->throw_if_raised();
    const auto ticket =
        static_cast<Ticket>(std::ranges::find(*slots_, false, &Slot::is_taken) - slots_->begin());
    Slot& slot = ticket == slots_->size() ? slots_->emplace_back() : (*slots_)[ticket];
    slot.is_taken = true;
    slot.collective = 0;
    slot.requests.clear();
    ++transfers_under_way;
    ir::move_transfers_with(poll);
    return ticket;
  }

  Ticket take_collective_slot() {
    const Ticket ticket = take_slot();
    (*slots_)[ticket].collective = ++collectives_;
    return ticket;
  }

  template <class Start>
  Ticket in_pieces(Ticket ticket, std::int64_t bytes, const Start& start) {
    for (std::int64_t at = 0; at < bytes; at += piece_bytes_) {
      check(start(at, static_cast<int>(std::min(piece_bytes_, bytes - at)),
                  &(*slots_)[ticket].requests.emplace_back(MPI_REQUEST_NULL)));
    }
    return ticket;
  }

  Ticket broadcast(Ticket ticket, std::byte* data, std::int64_t bytes, int root) {
    return in_pieces(ticket, bytes, [&](auto at, int count, auto* request) {
      return MPI_Ibcast(data + at, count, MPI_BYTE, root, comm_, request);
    });
  }

  /// Goes before a call that blocks, in which no alarm would be heard.
  void meet() {
    const Ticket ticket = take_collective_slot();
    check(MPI_Ibarrier(comm_, &(*slots_)[ticket].requests.emplace_back(MPI_REQUEST_NULL)));
    wait(ticket);
  }

  Comm comm_;
  std::shared_ptr<Alarm> alarm_;
  std::int64_t piece_bytes_;
  std::shared_ptr<std::deque<Slot>> slots_ = std::make_shared<std::deque<Slot>>();
  std::int64_t collectives_ = 0;
  unsigned idle_polls_ = 0;
};

}  // namespace

std::shared_ptr<ir::Transport> make_transport(MPI_Comm ranks, const TransportOptions& options) {
  auto alarm = std::make_shared<Alarm>(ranks, options.abort_on_failure);
  auto transport =
      std::make_shared<Transport>(Comm::duplicate(ranks), std::move(alarm), options.piece_bytes);
  transport->is_original = true;
  return transport;
}

bool leave_together(ir::Transport& transport, int status) {
  return static_cast<Transport&>(transport).leave_together(status);
}

}  // namespace glia::mpi
