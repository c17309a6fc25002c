#pragma once

#include <glia/autodiff.hpp>
#include <glia/nn/module.hpp>

#include "ir/cell_observer.hpp"
#include "nn/past_passes.hpp"

#include <unordered_set>

namespace glia::nn {

/// "module '2.0' (linear)" for the innermost module that runs on this thread, or "".
std::string running_module();

/// A call of a module that is under way. It refuses state that the outermost module does not list,
/// since that would not be trained, saved or put in evaluation mode.
class Running final : public ir::CellObserver {
 public:
  explicit Running(const Module& module);
  ~Running() override;
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  /// Null if no module runs on this thread.
  static Running* innermost() { return static_cast<Running*>(current); }
  /// A module that is made during a call needs no listing, unless it has parameters.
  static void on_creation(const Module& module);
  static void on_mode_read(const Module& module, bool training);

  /// In the outermost call: each cell that was assigned, with its value before that.
  CellValues assigned;
  /// Whether it records history only for derivatives of its own, as its caller wants none.
  bool records_for_itself = false;

 private:
  friend std::string running_module();

  void on_read(const Cell& cell) override;
  void on_assign(const Cell& cell) override;
  void on_watch() override;
  /// Takes a cell's id, or what a module's copies share.
  bool is_listed(const void* id);
  /// The innermost call of a module that is listed.
  const Running& holder();

  const Module& module_;
  Running* const outer_;
  Running& outermost_;
  const bool caller_records_ = GradMode::recording();
  /// In the outermost call, and filled on first use.
  std::unordered_set<const void*> listed_;
};

}  // namespace glia::nn
