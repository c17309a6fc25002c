// The driver's streams, events and graphs.
#include "cuda/emulator/emulator.hpp"

#include <cuda.h>

#include <bit>
#include <chrono>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

struct CUgraph_st {
  std::vector<emulator::Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  /// False if the oldest work cannot run yet.
  bool step() {
    if (!work.front()()) return false;
    work.pop_front();
    return true;
  }

  bool drain() {
    while (!work.empty() && step()) {
    }
    return work.empty();
  }

  std::deque<emulator::Work> work;
  std::optional<CUgraph_st> capture;
};

struct CUevent_st {
  struct Point {
    bool try_to_pass() const {
      while (!has_passed && stream->step()) {
      }
      return has_passed;
    }

    CUstream stream = nullptr;
    bool has_passed = true;
    std::chrono::steady_clock::time_point time = {};
  };

  bool is_timed;
  std::shared_ptr<Point> point = std::make_shared<Point>();
};

namespace emulator {
namespace {

std::list<CUstream_st>& streams() {
  static auto* const all = new std::list<CUstream_st>;
  return *all;
}

CUresult query(const std::function<bool()>& is_done) {
  const Lock lock(mutex());
  require_context();
  return is_done() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult wait_until(const std::function<bool()>& is_done) {
  ++number("WAITS");
  while (query(is_done) != CUDA_SUCCESS) std::this_thread::yield();
  return CUDA_SUCCESS;
}

bool drain_all() {
  bool are_done = true;
  for (CUstream_st& stream : streams()) are_done &= stream.drain();
  return are_done;
}

}  // namespace

void enqueue(void* stream, Work work) {
  const Lock lock(mutex());
  require_context();
  require(stream != nullptr, "Glia leaves the default stream alone");
  auto& own = *static_cast<CUstream>(stream);
  own.capture ? own.capture->work.push_back(std::move(work)) : own.work.push_back(std::move(work));
}

bool is_capturing(void* stream) { return static_cast<CUstream>(stream)->capture.has_value(); }

void run_in_background() {
  [[maybe_unused]] static const auto* const worker = new std::thread([] {
    while (true) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const Lock lock(mutex());
      drain_all();
    }
  });
}

}  // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return query([&] { return *stream = &streams().emplace_back(); });
}

CUresult cuStreamQuery(CUstream stream) {
  return query([&] { return stream->drain(); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  require(!stream->capture, "nobody waits for a stream that is captured");
  return wait_until([&] { return stream->drain(); });
}

CUresult cuMemFree(CUdeviceptr data) {
  wait_until(drain_all);
  const Lock lock(mutex());
  release(std::bit_cast<void*>(data));
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return query([&] { return *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0}; });
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  require(!stream->capture, "Glia's graphs have one branch");
  event->point = std::make_shared<CUevent_st::Point>(CUevent_st::Point{stream, false});
  enqueue(stream, [point = event->point] {
    point->time = std::chrono::steady_clock::now();
    return point->has_passed = true;
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  require(!stream->capture, "Glia's graphs have one branch");
  enqueue(stream, [point = event->point] { return point->try_to_pass(); });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  return query([&] { return event->point->try_to_pass(); });
}

CUresult cuEventSynchronize(CUevent event) {
  return event->point->has_passed ? CUDA_SUCCESS
                                  : wait_until([&] { return event->point->try_to_pass(); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (!start->is_timed || !end->is_timed) return CUDA_ERROR_INVALID_HANDLE;
  *milliseconds =
      std::chrono::duration<float, std::milli>(end->point->time - start->point->time).count();
  return end->point->has_passed ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  require(!stream->capture, "captures do not nest");
  stream->capture.emplace();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = new CUgraph_st(std::exchange(stream->capture, {}).value());
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph,
                                     unsigned long long /*flags*/) {
  ++number("GRAPHS");
  return query([&] { return *ready = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  ++number("GRAPH_LAUNCHES");
  for (const Work& work : graph->work) enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}
