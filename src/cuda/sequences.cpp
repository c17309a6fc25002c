#include "cuda/sequences.hpp"

#include <glia/detail/per_thread.hpp>

#include "core/fail.hpp"
#include "core/transport.hpp"
#include "cuda/kernels/launch.cuh"
#include "cuda/memory.hpp"
#include "cuda/queue.hpp"
#include "cuda/steps.hpp"

#include <algorithm>
#include <chrono>

namespace glia::cuda {
namespace {

const Steps* steps_of(const ir::Launch& launch) {
  return dynamic_cast<const Steps*>(launch.kernel);
}

ir::Frame frame_of(const ir::Sequence& sequence, const ir::Launch& launch, std::byte* fault) {
  std::byte* const* const buffers = sequence.buffers + launch.first_buffer;
  return {buffers + 1, buffers[0], fault};
}

/// Launches that are all `Steps`.
class Stretch {
 public:
  Stretch(const ir::Sequence& sequence, std::span<const ir::Launch> launches)
      : sequence_(sequence), launches_(launches) {
    const auto checks = [](const ir::Launch& launch) { return launch.kernel->local_bytes > 0; };
    if (std::ranges::any_of(launches, checks)) fault_ = sequence.local;
  }

  void run() const {
    const Turn turn;
    const Graph* const graph = launches_.size() > 1 ? find_graph() : nullptr;
    graph != nullptr ? graph->launch(turn.stream()) : enqueue(turn.stream());
  }

  double run_timed() const {
    const Turn turn;
    const Event start(/*is_timed=*/true), end(/*is_timed=*/true);
    start.record(turn.stream());
    enqueue(turn.stream());
    end.record(turn.stream());
    turn.finish();
    return end.seconds_since(start);
  }

  void require_no_fault() const {
    if (fault_ == nullptr) return;
    ir::Overlap::catch_up();
    device::Fault fault{};
    device_memory().download(reinterpret_cast<std::byte*>(&fault), fault_, sizeof fault);
    for (const ir::Launch& launch : launches_) {
      const std::optional<Steps::Check>& check = kernel(launch).check;
      if (!check || check->serial != fault.check) continue;
      const Shape& shape = kernel(launch).operands.inputs[0].shape();
      check->range.refuse(fault.value, shape.numel() - fault.from_end, shape);
    }
  }

 private:
  static const Steps& kernel(const ir::Launch& launch) {
    return static_cast<const Steps&>(*launch.kernel);
  }

  void enqueue(Stream stream) const {
    if (fault_ != nullptr) fill_with_zeros(fault_, sizeof(device::Fault), stream);
    for (const ir::Launch& launch : launches_)
      kernel(launch).enqueue(frame_of(sequence_, launch, fault_), stream);
  }

  /// Null if these addresses are new. The pool hands out the same blocks again, so a loop soon
  /// meets only a few sets of them.
  const Graph* find_graph() const {
    constexpr std::size_t most_remembered = 32;
    static auto* const recorder = make_stream(/*follows_default_stream=*/false);
    auto& addresses = detail::per_thread<std::vector<const void*>>();
    const auto& [inputs, loads, outputs, stores] = kernel(launches_.back()).operands;
    const std::size_t end = launches_.back().first_buffer + 1 + inputs.size() + loads.size() +
                            outputs.size() + stores.size();
    addresses.assign(sequence_.buffers + launches_[0].first_buffer, sequence_.buffers + end);
    addresses.insert(addresses.end(), {launches_.data(), fault_});

    std::list<Steps::Replay>& replays = kernel(launches_[0]).replays;
    const auto found = std::ranges::find(replays, addresses, &Steps::Replay::addresses);
    if (found == replays.end()) {
      if (replays.size() == most_remembered) replays.pop_back();
      replays.push_front({addresses});
      return nullptr;
    }
    replays.splice(replays.begin(), replays, found);
    if (!found->graph) found->graph.emplace(recorder, [&](Stream stream) { enqueue(stream); });
    return &*found->graph;
  }

  const ir::Sequence& sequence_;
  std::span<const ir::Launch> launches_;
  std::byte* fault_ = nullptr;
};

void run_on_host(const ir::Sequence& sequence, const ir::Launch& launch, double* seconds) {
  const auto start = std::chrono::steady_clock::now();
  launch.kernel->run(launch.phase, 0, frame_of(sequence, launch, nullptr));
  if (seconds == nullptr) return;
  Turn().finish();
  *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void run_sequence(const ir::Sequence& sequence) {
  const std::span<const ir::Launch> all = sequence.launches;
  for (auto first = all.begin(), end = first; first != all.end(); first = end) {
    double* const seconds =
        sequence.seconds != nullptr ? sequence.seconds + (first - all.begin()) : nullptr;
    end = first + 1;
    ir::keep_transfers_moving();
    if (steps_of(*first) == nullptr) {
      run_on_host(sequence, *first, seconds);
      continue;
    }
    if (seconds == nullptr) end = std::find_if_not(end, all.end(), steps_of);
    const Stretch stretch(sequence, {first, end});
    if (seconds != nullptr) {
      *seconds = stretch.run_timed();
    } else {
      stretch.run();
    }
    stretch.require_no_fault();
  }
}

}  // namespace glia::cuda
