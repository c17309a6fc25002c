#pragma once

#include <glia/cell.hpp>

#include "core/settings.hpp"
#include "ir/value.hpp"

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

namespace glia::ir {

/// Nodes and cells, which it does not keep alive.
using Ancestors = std::set<std::weak_ptr<const void>, std::owner_less<>>;

struct CellState {
  static const std::shared_ptr<CellState>& of(const Cell& cell);
  static Parameter parameter(std::shared_ptr<CellState> state);

  std::unique_lock<std::recursive_mutex> lock() {
    return mutex ? std::unique_lock(*mutex) : std::unique_lock<std::recursive_mutex>();
  }

  /// Row-major, in Glia's own memory, and without history. Traced while the cell is deferred.
  Tensor contents;
  TensorType type;
  Flag trainable;
  /// Whether it was made as a `Parameter`, which may be frozen by now.
  bool is_parameter = false;
  /// Nodes with a lower serial saw other contents.
  std::uint64_t changed_at = 0;
  /// Whether an optimizer has taken a step on it.
  bool is_trained = false;
  /// How often a handle that a trace had used was made to name another cell.
  std::atomic<std::uint32_t> rebindings = 0;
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
    /// Whether gradients may be taken by it, so that it is likely to change before the next call.
    bool has_history = false;
  };

  struct FlagUse {
    std::shared_ptr<FlagState> flag;
    /// The setting at the start, if the function depends on it.
    std::optional<bool> read = {};
    std::optional<bool> written = {};
  };

  /// An argument that has history outside the function.
  struct WatchedArgument {
    std::size_t index;
    Tensor stand_in;
    /// The targets of the derivatives that the function takes through it.
    Ancestors targets = {};
  };

  /// The trace of a function that is called within others, such as a loop's body. It stands in only
  /// for the cells that are assigned during it, and leaves all else to what surrounds it.
  struct Nested {};

  explicit Trace(bool is_literal = false);
  explicit Trace(Nested /*tag*/);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Null outside a trace.
  static Trace* current();
  /// The current trace, or the nearest around it that is not nested. Null if there is none.
  static Trace* enclosing();
  /// The trace that stands in for the cell. Null if its own contents count.
  static Trace* holder_of(const CellState& cell);
  /// Whether the current trace is to be read rather than run. It then records the work on constants
  /// too, has no fused primitives, and takes no shortcut that only some sizes allow.
  static bool is_literal();

  /// The next trace on the way to the enclosing one. Null if this is not nested.
  Trace* around() const { return enclosing_ != this ? outer_ : nullptr; }
  CellUse& use(const std::shared_ptr<CellState>& cell);
  FlagUse& use(const std::shared_ptr<FlagState>& flag);
  /// The plan serves only while `holds` gives true. Every call asks it.
  void assume(std::function<bool()> holds);
  /// A row-major stand-in for what borrowed memory will hold at each call.
  Tensor read_anew(const Tensor& borrowed);
  /// For borrowed memory that a replay cannot read: in a trace, a copy, which limits the plan to
  /// one call. Elsewhere, `borrowed` itself.
  static Tensor as_of_now(const Tensor& borrowed);

  std::deque<CellUse> cells;
  std::deque<FlagUse> flags;
  /// Host calls and collectives.
  Nodes effects;
  std::vector<std::function<bool()>> assumptions;
  std::vector<WatchedArgument> watched;
  /// Those that the function has taken by parameters.
  Tensors gradients;

 private:
  /// Places in `cells` and `flags`.
  std::unordered_map<const void*, std::size_t> places_;
  /// Borrowed tensors and their stand-ins.
  std::vector<std::pair<Tensor, Tensor>> borrowed_;
  Trace* outer_;
  Trace* enclosing_ = this;
  bool is_literal_;
};

}  // namespace glia::ir
