#pragma once

#include <glia/tensor.hpp>

#include <atomic>
#include <memory>

#pragma GCC visibility push(default)

namespace glia {

namespace ir {
struct CellState;
struct FlagState;
}  // namespace ir

/// A shared place that holds a tensor: all copies of a cell see each `assign`. A compiled function
/// reads its cells on every call, and repeats its assignments.
class Cell {
 public:
  Cell(const Cell& other) noexcept : state_(other.state_) {}
  /// Makes this handle name the other cell. Compiled functions that read it follow, and so do the
  /// copies of a module whose member it is.
  Cell& operator=(const Cell& other);
  ~Cell() = default;

  bool defined() const { return state_ != nullptr; }
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  Device device() const { return type().device; }
  std::int64_t numel() const { return shape().numel(); }
  /// Equal for copies of one cell, and for no others.
  const void* id() const { return state_.get(); }

  /// What the cell holds now. Later assignments do not change the result.
  Tensor value() const;
  operator Tensor() const { return value(); }

  /// Stores a tensor of the cell's type, without its history.
  void assign(const Tensor& value) const;
  /// Stores a tensor of any shape, dtype or device. Not allowed in a compiled function.
  void reset(const Tensor& value) const;

 protected:
  Cell() = default;
  Cell(const Tensor& initial, bool trainable);

 private:
  friend struct ir::CellState;
  std::shared_ptr<ir::CellState> state_;
  /// Whether a compiled function has used this very handle.
  mutable std::atomic<bool> was_traced_ = false;
};

/// State that is not trained: running statistics, step counts, a learning rate.
class Buffer : public Cell {
 public:
  Buffer() = default;
  explicit Buffer(const Tensor& initial) : Cell(initial, false) {}
};

/// Floating-point state that `grad` differentiates by, unless it is frozen.
class Parameter : public Cell {
 public:
  Parameter() = default;
  explicit Parameter(const Tensor& initial) : Cell(initial, true) {}

  bool trainable() const;
  void set_trainable(bool trainable) const;
};

/// A shared switch that C++ code may branch on inside a compiled function, such as a module's
/// training mode. The function keeps a plan for each setting that it has read.
class Flag {
 public:
  explicit Flag(bool initial = false);

  bool get() const;
  void set(bool value) const;

 private:
  std::shared_ptr<ir::FlagState> state_;
};

}  // namespace glia

#pragma GCC visibility pop
