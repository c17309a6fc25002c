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

/// Where a buffer is: `index` is as for `Array`, or in the arena an offset.
struct Address {
  Home home;
  std::size_t index;
};

/// A form of a constant or a cell that stays with its storage, for all plans, until that changes.
struct PackedWeight {
  Address source;
  std::shared_ptr<const Operation> pack;
};

struct HostStep {
  Operation operation;
  /// Its inputs, and then its outputs.
  std::vector<Address> operands = {};
};

/// Launches during which nothing moves in memory. Without a budget, only host calls end a stage.
struct Stage {
  /// Between the arena and the plan's space in the tier below.
  struct Move {
    std::int64_t offset;
    std::int64_t spilled_at;
    std::int64_t bytes;
    bool spills;
  };
  /// A tensor outside the arena.
  struct Holder {
    Address address;
    Use use;
  };
  /// An offset from the start of a holder, counted from 1, or of the arena.
  struct Place {
    std::size_t holder;
    std::int64_t offset;
  };

  /// In this order: the moves are made, the holders are pinned, the launches run, and the user's
  /// code is called.
  std::vector<Move> moves = {};
  std::vector<Holder> holders = {};
  std::int64_t pinned_bytes = 0;
  std::size_t first_launch = 0;
  std::size_t launches = 0;
  /// The launches' table of buffers.
  std::vector<Place> places = {};
  std::optional<HostStep> host_call = {};
};

struct Executable {
  /// One without a kernel stands for a host call.
  std::vector<Launch> launches;
  std::vector<Stage> stages;
};

/// All that a replay needs. It never changes, so any number of calls may share it.
struct Plan {
  struct CellUse {
    std::shared_ptr<CellState> cell;
    TensorType type;
    bool is_written = false;
  };

  Device device;
  memory::Tier tier = memory::Tier::host;
  const Backend* backend = nullptr;
  std::vector<std::unique_ptr<Kernel>> kernels;
  Executable executable;
  /// Those of its collectives.
  std::set<std::shared_ptr<Transport>> transports;
  /// Whether its launches run on the host, and wait neither for ranks nor for the user's code.
  bool is_self_contained = false;
  Tensors constants;
  std::vector<CellUse> cells;
  std::vector<PackedWeight> packed;
  /// None where the function returns an undefined tensor.
  std::vector<std::optional<TensorType>> outputs;
  int threads = 1;
  /// For each thread.
  std::int64_t local_bytes = 0;
  /// The memory of its tier that it was made to fit, or 0, and whether cells take turns in that.
  std::int64_t budget = 0;
  bool swaps_cells = false;
  /// The part of the budget that a replay needs to itself.
  std::int64_t claim = 0;
  /// Keeps the plan's own memory in the process' report.
  std::shared_ptr<void> entry;
  /// Has a kernel for each launch of a first phase, and for each wait for a transfer.
  PlanReport report;
};

/// What the plan of a loop's body is made for. It has one stage, and the loop's budget.
struct BodyOfLoop {
  Device device;
  /// The arguments from this one on are the same in each round.
  std::size_t first_invariant;
};

/// Runs all passes on a finished trace. See `make_graph` for the lists.
Plan make_plan(const Trace& trace, const Tensors& arguments, const Tensors& results, int threads,
               std::optional<BodyOfLoop> body = {});

}  // namespace glia::ir
