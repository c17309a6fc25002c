#pragma once

#include "core/layout.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace glia::ir {

/// A primitive. The list is in "ir/primitive.hpp".
enum class Op : std::uint8_t;

/// A primitive's settings: any struct that has `==`.
class Attributes {
 public:
  Attributes() = default;
  template <class T>
  static Attributes of(T settings) {
    Attributes result;
    result.settings_ = std::make_shared<T>(std::move(settings));
    result.equal_ = [](const Attributes& a, const Attributes& b) { return a.as<T>() == b.as<T>(); };
    return result;
  }

  template <class T>
  const T& as() const {
    return *static_cast<const T*>(settings_.get());
  }

  /// For the attributes of one and the same primitive.
  friend bool operator==(const Attributes& a, const Attributes& b) {
    return a.settings_ == b.settings_ || (a.settings_ && b.settings_ && a.equal_(a, b));
  }

 private:
  std::shared_ptr<const void> settings_;
  bool (*equal_)(const Attributes&, const Attributes&) = nullptr;
};

/// One use of a primitive.
struct Operation {
  Op op = {};
  Attributes attributes = {};
  std::vector<Access> inputs = {};
  std::vector<Access> outputs = {};

  friend bool operator==(const Operation&, const Operation&) = default;
};

/// Elementwise work on `count` positions. Each operand's layout walks those positions in row-major
/// order. Values are numbered in slots: the loads, then the result of the kernel's product if it
/// has one, then the instructions.
struct Program {
  static constexpr int most_arguments = 5;

  struct Instruction {
    Op op;
    std::array<int, most_arguments> arguments = {};

    friend bool operator==(const Instruction&, const Instruction&) = default;
  };

  struct Store {
    int slot;
    Access access;
    /// The load whose memory this is, or -1.
    int overwrites = -1;

    friend bool operator==(const Store&, const Store&) = default;
  };

  struct Reduced {
    int slot;
    /// `add`, `minimum` or `maximum`.
    Op combine;

    friend bool operator==(const Reduced&, const Reduced&) = default;
  };

  std::int64_t count = 0;
  /// What all slots hold. Loads and stores convert, and a bool is 0 or 1.
  DType dtype = DType::float32;
  std::vector<Access> loads = {};
  bool has_product = false;
  std::vector<Instruction> code = {};
  std::vector<Store> stores = {};
  /// What a reduction consumes, for each of its outputs.
  std::vector<Reduced> reduced = {};

  int first_instruction_slot() const { return static_cast<int>(loads.size()) + has_product; }
  friend bool operator==(const Program&, const Program&) = default;
};

/// What one kernel does. A product hands its result to `program` in place of an output, a reduction
/// takes its input from `program`, and for elementwise work `program` is all there is.
struct KernelSpec {
  Operation head = {};
  Program program = {};
  int threads = 1;
  /// Whether it writes to a cell, which must stay as it is once an earlier kernel has failed.
  bool writes_cell = false;

  friend bool operator==(const KernelSpec&, const KernelSpec&) = default;
};

/// The memory that a kernel runs on.
struct Frame {
  /// The buffers of the head's inputs, the loads, the head's outputs and the stores, in that order.
  std::byte* const* operands;
  /// Scratch that all parts see in all phases.
  std::byte* shared;
  /// Scratch for one part in one phase.
  std::byte* local;
};

/// Prepared work. Its parts may run at once; each phase starts when the one before has ended.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Allocates nothing, and throws only if the primitive says that it may fail.
  virtual void run(int phase, int part, const Frame& frame) const = 0;

  /// If each part touches one stretch of an operand's buffer, in order: the offsets in bytes at
  /// which the stretches end. A kernel that follows with the same cuts then needs no barrier.
  virtual std::vector<std::int64_t> cuts(std::size_t /*operand*/) const { return {}; }

  int phases = 1;
  /// With more parts than threads, a thread that has done its own takes over those of others.
  int parts = 1;
  /// Its first phase starts a transfer and its second waits for that, both on the calling thread.
  /// Other kernels may run between them.
  bool communicates = false;
  /// It is a loop whose body has kernels of several parts, so all threads must enter it together.
  bool needs_team = false;
  std::int64_t shared_bytes = 0;
  std::int64_t local_bytes = 0;
};

}  // namespace glia::ir
