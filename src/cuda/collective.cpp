// Collectives stay outside graphs: NCCL wants all ranks to capture alike, and their plans may
// differ.
#include "core/fail.hpp"
#include "cuda/memory.hpp"
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"
#include "cuda/vendor/nccl.hpp"
#include "ops/collectives.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

namespace glia::cuda {
namespace {

enum class Route : std::uint8_t { nccl, mpi, host };

Route wanted_route() {
  const std::vector<std::string> names{"nccl", "mpi", "host"};
  const char* const setting = std::getenv("GLIA_COLLECTIVES");
  if (setting == nullptr) return Route::nccl;
  const auto found = std::ranges::find(names, setting);
  if (found == names.end()) {
    fail<InputError>("GLIA_COLLECTIVES is '{}'; {}", setting, suggest(setting, names));
  }
  return static_cast<Route>(found - names.begin());
}

/// How the GPUs of a transport's ranks reach each other.
struct Link {
  /// All ranks get here in their first collective.
  explicit Link(ir::Transport& ranks) : route(wanted_route()) {
    struct Member {
      std::array<std::byte, 16> gpu;
      Route route;
    };
    // The last is this rank's own.
    const auto members =
        std::make_shared<std::vector<Member>>(ranks.size + 1, Member{gpu().uuid, route});
    try {
      ranks.wait(ranks.gather(reinterpret_cast<std::byte*>(&members->back()),
                              reinterpret_cast<std::byte*>(members->data()),
                              std::vector<std::int64_t>(ranks.size, 1), sizeof(Member)));
    } catch (...) {
      ir::keep_forever(members);
      throw;
    }
    std::set<std::array<std::byte, 16>> gpus;
    for (const Member& member : *members) {
      if (member.route != route) fail<InputError>("GLIA_COLLECTIVES differs between the ranks");
      gpus.insert(member.gpu);
    }
    // NCCL refuses ranks that share a GPU.
    if (route == Route::nccl && gpus.size() < ranks.size) route = Route::host;
    if (route != Route::nccl) return;
    const Turn turn;
    nccl.emplace(ranks);
  }

  static Link& of(ir::Transport& ranks) {
    if (!ranks.device_link) ranks.device_link = std::make_shared<Link>(ranks);
    return *static_cast<Link*>(ranks.device_link.get());
  }

  Route route;
  std::optional<Nccl> nccl;
};

/// Its transfers run beside the kernels.
Stream network_stream() {
  static auto* const stream = make_stream(/*follows_default_stream=*/false);
  return stream;
}

class DeviceCollective final : public Kernel {
 public:
  explicit DeviceCollective(const KernelSpec& spec)
      : head_(spec.head), settings_(head_.attributes.as<ir::Collective>()), operands_(spec) {
    phases = 2;
    communicates = true;
  }
  ~DeviceCollective() override {
    if (exchange_) ir::keep_forever(copies_);
  }

  void run(int phase, int /*part*/, const ir::Frame& frame) const override {
    Link& link = Link::of(*settings_.ranks);
    const std::byte* const own = operands_.inputs[0].first().in(frame);
    std::byte* const result = operands_.outputs[0].first().in(frame);
    if (phase == 0 && settings_.gives_zeros())
      fill_with_zeros(result, result_bytes(), Turn().stream());
    if (link.route == Route::nccl) {
      phase == 0 ? start(*link.nccl, own, result) : finish(*link.nccl);
    } else {
      phase == 0 ? start(link.route, own, result) : finish(link.route, result);
    }
  }

 private:
  static std::int64_t bytes_in(const Array& array) {
    return bytes_of(array.shape().numel(), array.dtype);
  }
  std::int64_t result_bytes() const { return bytes_in(operands_.outputs[0]); }

  void start(Nccl& nccl, const std::byte* own, std::byte* result) const {
    const Turn turn;
    const Stream stream = network_stream();
    if (!passed_) passed_.emplace();
    passed_->record(turn.stream());
    passed_->hold_up(stream);
    const Array& whole = operands_.outputs[0];
    if (settings_.kind == ir::Collective::Kind::reduce) {
      nccl.reduce(settings_.fold, own, result, whole.shape().numel(), whole.dtype, stream);
    } else if (settings_.kind == ir::Collective::Kind::gather) {
      const Shape& rows = settings_.rows;
      nccl.gather(own, result, {rows.begin(), rows.end()}, result_bytes() / whole.shape()[0],
                  stream);
    } else {
      nccl.shift(own, settings_.to, result, settings_.from, result_bytes(), stream);
    }
    passed_->record(stream);
    watch(nccl);
  }

  void finish(Nccl& nccl) const {
    passed_->hold_up(Turn().stream());
    // A wait between the phases has ended the watch, but not the transfer.
    watch(nccl);
  }

  void watch(Nccl& nccl) const {
    watch_while_waiting(&nccl, [&nccl, known = std::weak_ptr(settings_.ranks)] {
      const ir::Ranks ranks = known.lock();
      if (!ranks) return;
      try {
        ranks->require_no_failure();
        nccl.require_no_failure();
      } catch (...) {
        nccl.abort();
        throw;
      }
    });
  }

  void start(Route route, const std::byte* own, std::byte* result) const {
    if (route == Route::mpi) {
      Turn().finish();
      exchange_.emplace(head_, own, result);
      return;
    }
    const std::int64_t own_bytes = bytes_in(operands_.inputs[0]);
    copies_->resize(result_bytes() + own_bytes);
    device_memory().download(copies_->data() + result_bytes(), own, own_bytes);
    exchange_.emplace(head_, copies_->data() + result_bytes(), copies_->data());
  }

  void finish(Route route, std::byte* result) const {
    exchange_->wait();
    exchange_.reset();
    if (route == Route::host && !settings_.gives_zeros()) {
      device_memory().upload(result, copies_->data(), result_bytes());
    }
  }

  ir::Operation head_;
  const ir::Collective& settings_;
  Operands operands_;

  // Between the phases. Ranks take their collectives in one order, so calls cannot overlap.
  mutable std::optional<Event> passed_;
  mutable std::optional<ir::Exchange> exchange_;
  /// The result on the host, and then the input.
  std::shared_ptr<std::vector<std::byte>> copies_ = std::make_shared<std::vector<std::byte>>();
};

}  // namespace

std::unique_ptr<Kernel> prepare_collective(const KernelSpec& spec) {
  return std::make_unique<DeviceCollective>(spec);
}

}  // namespace glia::cuda
