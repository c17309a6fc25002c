#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/ops.hpp>

#include "dist/agreement.hpp"
#include "dist/transfers.hpp"
#include "ir/checks.hpp"

#include <algorithm>

namespace glia::dist {
namespace {

constexpr int largest_tag = 9999;
constexpr int gather_tag = largest_tag + 1;

class OneProcess final : public ir::Transport {
 public:
  OneProcess() : Transport(0, 1) {}

  Ticket reduce(ir::Fold /*fold*/, const std::byte* own, std::byte* result, std::int64_t count,
                DType dtype) override {
    std::copy_n(own, bytes_of(count, dtype), result);
    return 0;
  }
  Ticket broadcast(std::span<std::byte> /*bytes*/, int /*root*/) override { return 0; }
  Ticket gather(const std::byte* own, std::byte* all, std::span<const std::int64_t> rows,
                std::int64_t row_bytes) override {
    std::copy_n(own, rows[0] * row_bytes, all);
    return 0;
  }
  Ticket send(std::span<const std::byte> /*bytes*/, int /*to*/, int /*tag*/) override {
    fail("send: there is no other rank");
  }
  Ticket receive(std::span<std::byte> /*bytes*/, int /*from*/, int /*tag*/) override {
    fail("receive: there is no other rank");
  }
  bool is_done(Ticket /*ticket*/) override { return true; }
  ir::Ranks split(int /*colour*/, int /*key*/) override { return std::make_shared<OneProcess>(); }
  ir::Ranks split_by_node() override { return split(0, 0); }
  void announce_failure(const std::exception& /*cause*/) noexcept override {}
};

void check_eager(std::string_view operation) {
  if (is_tracing()) fail("{}: cannot be compiled; call it outside, or in a `host_call`", operation);
}

void check_rank(std::string_view operation, const Communicator& ranks, int rank) {
  check_eager(operation);
  if (rank < 0 || rank >= ranks.size()) {
    fail("{}: there is no rank {} among {}", operation, rank, ranks.size());
  }
}

void check_message(std::string_view operation, const Communicator& ranks, int other, int tag) {
  check_rank(operation, ranks, other);
  if (other == ranks.rank()) fail("{}: rank {} is this one", operation, other);
  if (tag < 0 || tag > largest_tag)
    fail("{}: a tag is from 0 to {}, not {}", operation, largest_tag, tag);
}

}  // namespace

Communicator::Communicator() : Communicator(std::make_shared<OneProcess>()) {}

Communicator::Communicator(ir::Ranks transport) : queue_(transport->queue.lock()) {
  if (!queue_) transport->queue = queue_ = std::make_shared<ir::TransferQueue>(transport);
}

const ir::Ranks& Communicator::transport() const { return queue_->ranks; }
int Communicator::rank() const { return transport()->rank; }
int Communicator::size() const { return transport()->size; }

Communicator Communicator::split(int colour) const {
  if (colour < 0) fail("split: a colour cannot be negative, as {} is", colour);
  return Communicator(transport()->split(colour, 0));
}

Communicator Communicator::split_by_node() const {
  return Communicator(transport()->split_by_node());
}

void Communicator::barrier() const { sum_async(scalar(0)).wait(); }

Tensor Communicator::sum(const Tensor& x) const { return ir::all_reduce(transport(), x); }

Tensor Communicator::mean(const Tensor& x) const {
  ir::check_floating("mean", x);
  return sum(x) / size();
}

Tensor Communicator::min(const Tensor& x) const {
  return ir::all_reduce(transport(), x, ir::Fold::min);
}

Tensor Communicator::max(const Tensor& x) const {
  return ir::all_reduce(transport(), x, ir::Fold::max);
}

Tensor Communicator::all_gather(const Tensor& x, std::int64_t axis, const Shape& sizes) const {
  const std::int64_t own = x.size(ir::check_axis("all_gather", axis, x.shape()));
  const Shape rows = sizes.empty() ? Shape::filled(size(), own) : sizes;
  if (rows.size() != size() || rows[rank()] != own || std::ranges::min(rows) < 0) {
    fail("all_gather: the sizes {} do not fit rank {} of {}, which has {}", sizes, rank(), size(),
         own);
  }
  return move_axis(ir::all_gather(transport(), move_axis(x, axis, 0), rows), 0, axis);
}

Tensor Communicator::shift(const Tensor& x, int distance, bool periodic) const {
  const auto rank_at = [&](std::int64_t place) {
    if (periodic) place = (place % size() + size()) % size();
    return place >= 0 && place < size() ? static_cast<int>(place) : -1;
  };
  const std::int64_t here = rank();
  return ir::shift(transport(), x, rank_at(here + distance), rank_at(here - distance));
}

Tensor Communicator::broadcast(const Tensor& x, int root) const {
  check_rank("broadcast", *this, root);
  const Tensor own = rank() == root ? ir::describe_type(x.type()) : ir::room_for_description();
  const Tensor description = broadcast_async(own, root).wait();
  const Tensor result = queue_->broadcast(x, ir::described_type(description), root).wait();
  return x.defined() ? result.to(x.device()) : result;
}

TensorMap Communicator::broadcast(const TensorMap& tensors, int root) const {
  const bool has_them = rank() == root;
  const auto count = broadcast(scalar(tensors.size(), DType::int64), root).item<std::int64_t>();
  TensorMap result;
  for (std::int64_t i = 0; i < count; ++i) {
    const TensorMap::Entry own = has_them ? tensors.begin()[i] : TensorMap::Entry();
    const std::string name = broadcast_text(*this, own.first, root);
    result.set(name, broadcast(own.second, root));
  }
  return result;
}

std::vector<Tensor> Communicator::gather(const Tensor& x, int root) const {
  check_rank("gather", *this, root);
  if (rank() != root) {
    queue_->send(x, root, gather_tag).wait();
    return {};
  }
  std::vector<Tensor> all(size());
  for (int other = 0; other < size(); ++other) {
    all[other] = other == root ? detach(x) : queue_->receive(other, {gather_tag}).wait();
  }
  return all;
}

void Communicator::send(const Tensor& x, int to, int tag) const { send_async(x, to, tag).wait(); }

Tensor Communicator::receive(int from, int tag) const { return receive_async(from, {tag}).wait(); }

Transfer Communicator::sum_async(const Tensor& x, Transfer::Callback on_done) const {
  check_eager("sum_async");
  return queue_->sum(x, 1, std::move(on_done));
}

Transfer Communicator::mean_async(const Tensor& x, Transfer::Callback on_done) const {
  check_eager("mean_async");
  ir::check_floating("mean_async", x);
  return queue_->sum(x, size(), std::move(on_done));
}

Transfer Communicator::broadcast_async(const Tensor& x, int root,
                                       Transfer::Callback on_done) const {
  check_rank("broadcast", *this, root);
  return queue_->broadcast(x, x.type(), root, std::move(on_done));
}

Transfer Communicator::all_gather_async(const Tensor& x, Transfer::Callback on_done) const {
  check_eager("all_gather_async");
  ir::check_axis("all_gather_async", 0, x.shape());
  return queue_->all_gather(x, std::move(on_done));
}

Transfer Communicator::send_async(const Tensor& x, int to, int tag,
                                  Transfer::Callback on_done) const {
  check_message("send", *this, to, tag);
  return queue_->send(x, to, tag, std::move(on_done));
}

Transfer Communicator::receive_async(int from, const ReceiveOptions& options) const {
  check_message("receive", *this, from, options.tag);
  return queue_->receive(from, options);
}

void Communicator::wait_all() const { queue_->wait_all(); }

void Communicator::announce_failure(const std::exception& cause) const noexcept {
  transport()->announce_failure(cause);
}

}  // namespace glia::dist
