#pragma once

#include <glia/cell.hpp>

#include <atomic>

// How modules learn what is done to their cells.
namespace glia::ir {

/// Is told of each cell that its thread is about to read or to assign.
struct CellObserver {
  virtual ~CellObserver() = default;
  virtual void on_read(const Cell& cell) = 0;
  virtual void on_assign(const Cell& cell) = 0;
  /// The thread is about to `watch` a tensor.
  virtual void on_watch() {}

  /// The innermost call of a module.
  static inline thread_local CellObserver* current = nullptr;
  /// One that is told as well, inside modules and outside them.
  static inline thread_local CellObserver* bystander = nullptr;
};

/// Called before `handle` is made to name the cell `other`, unless it is null.
inline std::atomic<void (*)(const Cell& handle, const Cell& other)> on_rebinding;

}  // namespace glia::ir
