#include "dist/transfers.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

constexpr std::int64_t most_axes = 30;

constexpr int description_tag(int tag) { return 2 * tag; }
constexpr int elements_tag(int tag) { return 2 * tag + 1; }

/// Row-major, and in memory that no caller can change.
Tensor settled(const Tensor& x) { return owned(contiguous(detach(x))); }

/// Stays where it is until the transfer ends.
std::span<std::byte> memory_of(PendingTransfer& transfer, const Tensor& x, Use use) {
  return {transfer.pins.emplace_back(Value::of(x).pin(use)).data(),
          static_cast<std::size_t>(bytes_of(x.numel(), x.dtype()))};
}

}  // namespace

Tensor describe_type(const TensorType& type) {
  if (type.shape.size() > most_axes) {
    fail("a tensor of {} axes cannot be sent; the limit is {}", type.shape.size(), most_axes);
  }
  std::vector<std::int64_t> words{static_cast<std::int64_t>(type.dtype), std::ssize(type.shape)};
  words.insert(words.end(), type.shape.begin(), type.shape.end());
  words.resize(2 + most_axes);
  return tensor(words);
}

Tensor room_for_description() { return uninitialized({{2 + most_axes}, DType::int64}); }

TensorType described_type(const Tensor& description) {
  const View<const std::int64_t> words = description.read<std::int64_t>();
  return {Shape(words.span().subspan(2, words[1])), static_cast<DType>(words[0])};
}

TransferQueue::~TransferQueue() {
  for (const Entry& transfer : pending_) keep_forever(transfer);
}

dist::Transfer TransferQueue::sum(const Tensor& x, int divisor, Callback on_done) {
  const Tensor own = settled(x.to(reduced_dtype(x.dtype(), Fold::sum)));
  const auto finish = [divisor, dtype = x.dtype()](const Tensor& result) {
    return (divisor == 1 ? result : result / divisor).to(dtype);
  };
  PendingTransfer transfer{
      .result = uninitialized(own.type()), .finish = finish, .on_done = std::move(on_done)};
  transfer.tickets = {ranks->reduce(Fold::sum, memory_of(transfer, own, Use::read).data(),
                                    memory_of(transfer, transfer.result, Use::write).data(),
                                    x.numel(), own.dtype())};
  return add(std::move(transfer));
}

dist::Transfer TransferQueue::broadcast(const Tensor& x, const TensorType& type, int root,
                                        Callback on_done) {
  const bool sends = ranks->rank == root;
  PendingTransfer transfer{.result = sends ? settled(x) : uninitialized(type),
                           .on_done = std::move(on_done)};
  transfer.tickets = {
      ranks->broadcast(memory_of(transfer, transfer.result, sends ? Use::read : Use::write), root)};
  return add(std::move(transfer));
}

dist::Transfer TransferQueue::all_gather(const Tensor& x, Callback on_done) {
  TensorType type = x.type();
  type.shape[0] *= ranks->size;
  PendingTransfer transfer{.result = uninitialized(type), .on_done = std::move(on_done)};
  const std::span<std::byte> own = memory_of(transfer, settled(x), Use::read);
  transfer.tickets = {ranks->gather(own.data(),
                                    memory_of(transfer, transfer.result, Use::write).data(),
                                    std::vector<std::int64_t>(ranks->size, 1), std::ssize(own))};
  return add(std::move(transfer));
}

dist::Transfer TransferQueue::send(const Tensor& x, int to, int tag, Callback on_done) {
  PendingTransfer transfer{.on_done = std::move(on_done)};
  const std::span<std::byte> description = memory_of(transfer, describe_type(x.type()), Use::read);
  const std::span<std::byte> elements = memory_of(transfer, settled(x), Use::read);
  transfer.tickets = {ranks->send(description, to, description_tag(tag)),
                      ranks->send(elements, to, elements_tag(tag))};
  return add(std::move(transfer));
}

dist::Transfer TransferQueue::receive(int from, const dist::ReceiveOptions& options) {
  const Tensor description = room_for_description();
  PendingTransfer transfer{.on_done = options.on_done};
  transfer.incoming = {from, options.tag, options.type, description,
                       ranks->receive(memory_of(transfer, description, Use::write), from,
                                      description_tag(options.tag))};
  dist::Transfer handle = add(std::move(transfer));
  expect_elements(*pending_.back());
  return handle;
}

dist::Transfer TransferQueue::add(PendingTransfer transfer) {
  dist::Transfer handle;
  handle.queue_ = shared_from_this();
  handle.pending_ = pending_.emplace_back(std::make_shared<PendingTransfer>(std::move(transfer)));
  return handle;
}

/// Asks for a message's elements, once their type is known and all before them have been asked for.
void TransferQueue::expect_elements(PendingTransfer& transfer) {
  const PendingTransfer::Incoming& message = *transfer.incoming;
  const auto is_in_line = [&](const Entry& other) {
    return other->incoming && !other->result.defined() && other->incoming->from == message.from &&
           other->incoming->tag == message.tag;
  };
  if (transfer.result.defined() || !message.expected ||
      std::ranges::find_if(pending_, is_in_line)->get() != &transfer) {
    return;
  }
  transfer.result = uninitialized(*message.expected);
  transfer.tickets = {ranks->receive(memory_of(transfer, transfer.result, Use::write), message.from,
                                     elements_tag(message.tag))};
}

bool TransferQueue::has_ended(PendingTransfer& transfer) {
  if (transfer.incoming) {
    auto& [from, tag, expected, description, ticket] = *transfer.incoming;
    if (ticket && !ranks->is_done(*ticket)) return false;
    ticket.reset();
    TensorType type = described_type(description);
    if (expected) type.device = expected->device;
    if (expected && type != *expected) {
      const Error error(fmt::format("receive: rank {} sent {}, not {}", from, type, *expected));
      ranks->announce_failure(error);
      throw Error(error);
    }
    expected = type;
    expect_elements(transfer);
    if (!transfer.result.defined()) return false;
  }
  std::erase_if(transfer.tickets, [&](Transport::Ticket ticket) { return ranks->is_done(ticket); });
  return transfer.tickets.empty();
}

void TransferQueue::advance() {
  for (auto at = pending_.begin(); at != pending_.end();) {
    if (!has_ended(**at)) {
      ++at;
      continue;
    }
    const Entry ended = *at;
    at = pending_.erase(at);
    ended->pins.clear();
    if (ended->finish) ended->result = ended->finish(ended->result);
    ended->is_done = true;
    if (!ended->on_done) continue;
    ended->on_done(ended->result);
    at = pending_.begin();  // The callback may have started or ended others.
  }
}

void TransferQueue::wait_all() {
  for (Waiting waiting; !pending_.empty(); waiting.relax()) advance();
}

}  // namespace ir

bool dist::Transfer::is_done() const {
  if (!pending_->is_done) queue_->advance();
  return pending_->is_done;
}

Tensor dist::Transfer::wait() const {
  for (ir::Waiting waiting; !is_done();) waiting.relax();
  return pending_->result;
}

}  // namespace glia
