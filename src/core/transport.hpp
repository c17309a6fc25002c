#pragma once

#include <glia/dtype.hpp>

#include "core/private_api.hpp"

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>

namespace glia::ir {

class TransferQueue;

enum class Fold : std::uint8_t { sum, min, max };

/// Moves bytes among a group of processes, which are called ranks. A transfer starts at once, and
/// its memory must stay as it is until its ticket is done. All ranks start collectives in one
/// order.
class GLIA_PRIVATE_API Transport {
 public:
  using Ticket = int;
  static constexpr int largest_tag = 32767;

  Transport(int own_rank, int ranks) : rank(own_rank), size(ranks) {}
  virtual ~Transport() = default;

  virtual Ticket reduce(Fold fold, const std::byte* own, std::byte* result, std::int64_t count,
                        DType dtype) = 0;
  virtual Ticket broadcast(std::span<std::byte> bytes, int root) = 0;
  /// Lines up each rank's `rows`, of `row_bytes` each.
  virtual Ticket gather(const std::byte* own, std::byte* all, std::span<const std::int64_t> rows,
                        std::int64_t row_bytes) = 0;
  virtual Ticket send(std::span<const std::byte> bytes, int to, int tag) = 0;
  virtual Ticket receive(std::span<std::byte> bytes, int from, int tag) = 0;

  /// A ticket that was found done is spent. Throws once any rank has failed.
  virtual bool is_done(Ticket ticket) = 0;
  void wait(Ticket ticket);
  /// The same check, for one who waits for the ranks by other means.
  virtual void require_no_failure() {}

  /// The ranks of equal colour, ordered by their keys and then as they are now.
  virtual std::shared_ptr<Transport> split(int colour, int key) = 0;
  virtual std::shared_ptr<Transport> split_by_node() = 0;

  /// Tells the ranks of this and all related transports, which might otherwise wait for ever.
  virtual void announce_failure(const std::exception& cause) noexcept = 0;

  const int rank;
  const int size;
  /// That of its communicators, while there are any.
  std::weak_ptr<TransferQueue> queue;
  /// How the ranks' devices reach each other, once a back end has found that out.
  std::shared_ptr<void> device_link;
};

/// The time spent in a loop that polls for another rank.
class GLIA_PRIVATE_API Waiting {
 public:
  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  /// Call between polls. The rank that is waited for may need this very core.
  void relax();
  /// Of this thread so far.
  static double total_seconds();

 private:
  int polls_ = 0;
  double start_;
};

/// Transfers move only while their library is called, so back ends call this between kernels.
GLIA_PRIVATE_API void keep_transfers_moving();
/// Sets what that does on this thread. Null while no transfer is under way.
GLIA_PRIVATE_API void move_transfers_with(void (*poll)());

/// For the memory of transfers that were given up. They cannot be stopped, and may yet use it.
GLIA_PRIVATE_API void keep_forever(std::shared_ptr<const void> memory);

}  // namespace glia::ir
