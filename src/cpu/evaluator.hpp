#pragma once

#include "cpu/kernels.hpp"
#include "cpu/routines.hpp"

#include <vector>

namespace glia::cpu {

/// A rectangle among a program's positions, which are seen as rows of one length.
struct Block {
  Range rows;
  Range columns;
};

/// How much of a product goes to its program at once, so that it is still in the first-level cache.
constexpr std::int64_t strip_bytes = 8 * 1024;

/// Takes the values that a program reduces, a tile at a time.
class Consumer {
 public:
  virtual void consume(std::size_t output, const Block& tile, const Grid& values) = 0;

 protected:
  ~Consumer() = default;
};

/// Interprets an elementwise program. Each instruction, or each chain of simple ones, is a vector
/// loop over a tile so small that all slots stay in the first-level cache. Operands are used where
/// they lie if they can be.
class Evaluator {
 public:
  /// Rows have `row_length` positions, or if that is 0 as many as all operands hold evenly spaced.
  explicit Evaluator(const ir::Program& program, std::int64_t row_length = 0,
                     std::int64_t widest = INT64_MAX);

  std::int64_t local_bytes() const;
  /// In elements read, computed or written.
  std::int64_t work() const;
  /// `Kernel::cuts` of a load or a store, if the parts' positions end at `ends`.
  std::vector<std::int64_t> cuts(std::size_t operand, std::vector<std::int64_t> ends) const;

  /// One part's use of an evaluator.
  class Run {
   public:
    Run(const Evaluator& evaluator, std::byte* const* loads, std::byte* const* stores,
        std::byte* local, Consumer* consumer = nullptr);

    /// `product` starts at the block's corner.
    void evaluate(const Block& block, const Grid& product = {}) const;
    /// Positions in row-major order, as in `product`.
    void evaluate(Range positions, std::byte* product = nullptr) const;

   private:
    void sweep(const Block& area, std::int64_t skipped_columns) const;
    void evaluate_tile(const Block& tile, std::int64_t row, std::int64_t column,
                       bool continues_rows) const;
    std::byte* buffer(int index) const { return buffers_ + index * evaluator_.buffer_bytes_; }

    const Evaluator& evaluator_;
    std::byte* const* loads_;
    std::byte* const* stores_;
    Consumer* consumer_;
    std::byte* buffers_;
    Grid* slots_;
    /// Where the current stretch of each source and store starts.
    Grid* corners_;
  };

 private:
  /// A load, the product or a store.
  struct Operand {
    Layout rows = {};
    Layout columns = {};
    std::int64_t element_bytes = 0;
    Transfer transfer = nullptr;
    int slot = 0;
    /// Whether instructions may work on its memory, strides permitting.
    bool is_direct = false;
    bool is_uniform = false;
    /// Whether it has the positions in order, from the start of its buffer.
    bool is_plain = false;
    /// The elements of a uniform operand that the instructions read.
    std::int64_t repeats = 0;
  };

  struct Step {
    /// Null if a later step's machine code computes it.
    Instruction run;
    Arguments arguments;
    int slot;
    int buffer;
    /// The store into which it can write its result, among the operands, or -1.
    int store = -1;
  };

  void add_operands(const ir::Program& program, std::int64_t row_length);
  void add_steps(const ir::Program& program);
  void join_steps(const ir::Program& program, const std::vector<int>& last_reader);

  std::int64_t count_;
  std::int64_t lanes_;
  std::int64_t element_bytes_;
  std::int64_t buffer_bytes_;
  int loads_;
  /// The loads and the product, which come first among the operands, the slots and the buffers.
  int sources_;
  int slots_;
  std::vector<ir::Program::Reduced> reduced_;
  int buffers_ = 0;
  std::int64_t row_length_ = 1;
  /// The sizes of the innermost axes, within which every operand has one stride.
  std::int64_t row_stretch_ = 1;
  std::int64_t column_stretch_ = 1;
  /// The most columns of a tile that has several rows.
  std::int64_t widest_;
  std::vector<Operand> operands_;
  std::vector<Step> steps_;
};

}  // namespace glia::cpu
