#pragma once

#include <glia/cell.hpp>

#include "core/settings.hpp"
#include "ir/value.hpp"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace glia::ir {

struct CellState {
  static const std::shared_ptr<CellState>& of(const Cell& cell);

  std::unique_lock<std::recursive_mutex> lock() {
    return mutex ? std::unique_lock(*mutex) : std::unique_lock<std::recursive_mutex>();
  }

  /// Row-major, in Glia's own memory, and without history. Traced while the cell is deferred.
  Tensor contents;
  TensorType type;
  Flag trainable;
  /// Only a cell that any thread may assign to has one: a generator's.
  std::optional<std::recursive_mutex> mutex;
};

inline bool is_deferring() { return Settings::current().construction != Construction::whole; }
[[noreturn]] void fail_deferred();

struct FlagState {
  std::atomic<bool> value;
};

/// What a function reads and changes besides its arguments and results. While a trace lives, cells
/// and flags on its thread report to it and stay as they are.
class Trace {
 public:
  struct CellUse {
    std::shared_ptr<CellState> cell;
    /// Stands for the contents at the start of a call.
    Tensor initial;
    /// Undefined until the function assigns to the cell.
    Tensor assigned = {};
  };

  struct FlagUse {
    std::shared_ptr<FlagState> flag;
    /// The setting at the start, if the function depends on it.
    std::optional<bool> read = {};
    std::optional<bool> written = {};
  };

  explicit Trace(bool is_literal = false);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Null outside a trace.
  static Trace* current();
  /// Whether the current trace is to be read rather than run. It then records the work on constants
  /// too, has no fused primitives, and takes no shortcut that only some sizes allow.
  static bool is_literal();

  CellUse& use(const std::shared_ptr<CellState>& cell);
  FlagUse& use(const std::shared_ptr<FlagState>& flag);

  std::deque<CellUse> cells;
  std::deque<FlagUse> flags;
  /// Host calls and collectives.
  std::vector<std::shared_ptr<Node>> effects;

 private:
  /// Places in `cells` and `flags`.
  std::unordered_map<const void*, std::size_t> places_;
  Trace* outer_;
  bool is_literal_;
};

}  // namespace glia::ir
