#include "cpu/kernels.hpp"
#include "ops/collectives.hpp"

#include <cstring>

namespace glia::cpu {
namespace {

using ir::Transport;

class Collective final : public Kernel {
 public:
  explicit Collective(const ir::Operation& head)
      : head_(head), settings_(head_.attributes.as<ir::Collective>()) {
    phases = 2;
    communicates = true;
    shared_bytes = sizeof(Tickets);
  }

  void run(int phase, int /*part*/, const Frame& frame) const override {
    Tickets& tickets = *reinterpret_cast<Tickets*>(frame.shared);
    if (phase == 0) {
      tickets = start(input<std::byte>(frame, head_, 0), output<std::byte>(frame, head_));
      return;
    }
    for (const Transport::Ticket ticket : tickets) {
      if (ticket != none) settings_.ranks->wait(ticket);
    }
  }

 private:
  using Tickets = std::array<Transport::Ticket, 2>;
  static constexpr Transport::Ticket none = -1;

  Tickets start(const std::byte* own, std::byte* result) const {
    Transport& ranks = *settings_.ranks;
    const auto& [dtype, layout] = head_.outputs[0];
    const std::int64_t count = layout.shape.numel();
    const std::size_t bytes = bytes_of(count, dtype);
    if (settings_.kind == ir::Collective::Kind::reduce) {
      return {ranks.reduce(settings_.fold, own, result, count, dtype), none};
    }
    if (settings_.kind == ir::Collective::Kind::gather) {
      const Shape& rows = settings_.rows;
      return {ranks.gather(own, result, {rows.begin(), rows.end()}, bytes / layout.shape[0]), none};
    }
    const int to = settings_.to, from = settings_.from;
    if (from < 0) std::memset(result, 0, bytes);
    return {from < 0 ? none : ranks.receive({result, bytes}, from, ir::shift_tag),
            to < 0 ? none : ranks.send({own, bytes}, to, ir::shift_tag)};
  }

  ir::Operation head_;
  const ir::Collective& settings_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_collective(const KernelSpec& spec) {
  return std::make_unique<Collective>(spec.head);
}

}  // namespace glia::cpu
