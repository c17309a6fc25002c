#pragma once

#include <glia/compile.hpp>

#include "compile/graph.hpp"
#include "core/backend.hpp"
#include "core/transport.hpp"

#include <memory>
#include <optional>
#include <set>
#include <vector>

namespace glia::ir {

/// All that a replay needs. It never changes, so any number of calls may share it.
struct Plan {
  /// Where a buffer is: `index` is as for `Array`, or in the arena an offset.
  struct Place {
    Home home;
    std::size_t index;
  };

  struct CellUse {
    std::shared_ptr<CellState> cell;
    TensorType type;
    bool is_written = false;
  };

  const Backend* backend = nullptr;
  std::vector<std::unique_ptr<Kernel>> kernels;
  /// One without a kernel is the next of the host calls.
  std::vector<Launch> launches;
  std::vector<Operation> host_calls;
  /// Those of its collectives.
  std::set<std::shared_ptr<Transport>> transports;
  /// The launches' table of buffers.
  std::vector<Place> places;
  Tensors constants;
  std::vector<CellUse> cells;
  /// None where the function returns an undefined tensor.
  std::vector<std::optional<TensorType>> outputs;
  int threads = 1;
  /// For each thread.
  std::int64_t local_bytes = 0;
  /// Has a kernel for each launch of a first phase, and for each wait for a transfer.
  PlanReport report;
};

/// Runs all passes on a finished trace. See `make_graph` for the lists.
Plan make_plan(const Trace& trace, const Tensors& arguments, const Tensors& results, int threads);

}  // namespace glia::ir
