#pragma once

#include <glia/dist/communicator.hpp>

#include "memory/storage.hpp"
#include "ops/collectives.hpp"

#include <list>

namespace glia::ir {

/// A tensor's type as a message of fixed length, and back.
Tensor describe_type(const TensorType& type);
Tensor room_for_description();
TensorType described_type(const Tensor& description);

struct PendingTransfer {
  /// A message comes as its type and then its elements, each under a tag of its own.
  struct Incoming {
    int from;
    int tag;
    std::optional<TensorType> expected;
    Tensor description;
    /// Until the description has come.
    std::optional<Transport::Ticket> ticket;
  };

  /// Of all that the transport reads and writes.
  std::vector<Pin> pins = {};
  Tensor result = {};
  std::vector<Transport::Ticket> tickets = {};
  std::optional<Incoming> incoming = {};
  /// Turns what the transport wrote into what the caller gets.
  std::function<Tensor(const Tensor&)> finish = {};
  dist::Transfer::Callback on_done = {};
  bool is_done = false;
};

/// A communicator's eager transfers that have not ended.
class TransferQueue : public std::enable_shared_from_this<TransferQueue> {
 public:
  using Callback = dist::Transfer::Callback;

  explicit TransferQueue(Ranks transport) : ranks(std::move(transport)) {}
  ~TransferQueue();

  /// The sum over the ranks, divided by `divisor`.
  dist::Transfer sum(const Tensor& x, int divisor, Callback on_done);
  /// Only the root needs a tensor.
  dist::Transfer broadcast(const Tensor& x, const TensorType& type, int root,
                           Callback on_done = {});
  dist::Transfer all_gather(const Tensor& x, Callback on_done);
  dist::Transfer send(const Tensor& x, int to, int tag, Callback on_done = {});
  dist::Transfer receive(int from, const dist::ReceiveOptions& options);

  /// Notes all that has ended, and runs its callbacks.
  void advance();
  void wait_all();

  const Ranks ranks;

 private:
  using Entry = std::shared_ptr<PendingTransfer>;

  dist::Transfer add(PendingTransfer transfer);
  void expect_elements(PendingTransfer& transfer);
  bool has_ended(PendingTransfer& transfer);

  /// Oldest first.
  std::list<Entry> pending_;
};

}  // namespace glia::ir
