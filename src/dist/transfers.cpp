#include "dist/transfers.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>

#include "core/fail.hpp"
#include "ops/value.hpp"
#include "ops/views.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

constexpr std::int64_t most_axes = 30;

constexpr int description_tag(int tag) { return 2 * tag; }
constexpr int elements_tag(int tag) { return 2 * tag + 1; }

/// Row-major, and in memory that no caller can change.
Tensor pinned(const Tensor& x) { return owned(contiguous(detach(x))); }

std::span<std::byte> memory_of(const Tensor& x) {
  return {Value::of(x).data(), static_cast<std::size_t>(bytes_of(x.numel(), x.dtype()))};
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
  const Tensor own = pinned(x.to(reduced_dtype(x.dtype(), Fold::sum)));
  const Tensor total = uninitialized(own.type());
  const Transport::Ticket ticket = ranks->reduce(Fold::sum, memory_of(own).data(),
                                                 memory_of(total).data(), x.numel(), own.dtype());
  const auto finish = [divisor, dtype = x.dtype()](const Tensor& result) {
    return (divisor == 1 ? result : result / divisor).to(dtype);
  };
  return add({{own}, total, {ticket}, {}, finish, std::move(on_done)});
}

dist::Transfer TransferQueue::broadcast(const Tensor& x, const TensorType& type, int root,
                                        Callback on_done) {
  const Tensor result = ranks->rank == root ? pinned(x) : uninitialized(type);
  return add({.result = result,
              .tickets = {ranks->broadcast(memory_of(result), root)},
              .on_done = std::move(on_done)});
}

dist::Transfer TransferQueue::all_gather(const Tensor& x, Callback on_done) {
  const Tensor own = pinned(x);
  TensorType type = x.type();
  type.shape[0] *= ranks->size;
  const Tensor all = uninitialized(type);
  const Transport::Ticket ticket =
      ranks->gather(memory_of(own).data(), memory_of(all).data(),
                    std::vector<std::int64_t>(ranks->size, 1), std::ssize(memory_of(own)));
  return add({.sources = {own}, .result = all, .tickets = {ticket}, .on_done = std::move(on_done)});
}

dist::Transfer TransferQueue::send(const Tensor& x, int to, int tag, Callback on_done) {
  const Tensor description = describe_type(x.type());
  const Tensor elements = pinned(x);
  const std::span<const std::byte> bytes = memory_of(elements);
  return add({.sources = {description, elements},
              .tickets = {ranks->send(memory_of(description), to, description_tag(tag)),
                          ranks->send(bytes, to, elements_tag(tag))},
              .on_done = std::move(on_done)});
}

dist::Transfer TransferQueue::receive(int from, const dist::ReceiveOptions& options) {
  const Tensor description = room_for_description();
  const Transport::Ticket ticket =
      ranks->receive(memory_of(description), from, description_tag(options.tag));
  dist::Transfer transfer =
      add({.incoming = {{from, options.tag, options.type, description, ticket}},
           .on_done = options.on_done});
  expect_elements(*pending_.back());
  return transfer;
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
  transfer.tickets = {
      ranks->receive(memory_of(transfer.result), message.from, elements_tag(message.tag))};
}

bool TransferQueue::has_ended(PendingTransfer& transfer) {
  if (transfer.incoming) {
    auto& [from, tag, expected, description, ticket] = *transfer.incoming;
    if (ticket && !ranks->is_done(*ticket)) return false;
    ticket.reset();
    const TensorType type = described_type(description);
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
    if (ended->finish) ended->result = ended->finish(ended->result);
    ended->sources.clear();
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
