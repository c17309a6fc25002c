#pragma once

#include "cpu/blocking.hpp"
#include "cpu/evaluator.hpp"

#include <optional>

namespace glia::cpu {

/// What matrix products and convolutions share. The elementwise work that follows one runs on each
/// strip of the result while that is in the cache.
template <class T>
class ProductKernel : public Kernel {
 protected:
  static constexpr std::int64_t size = sizeof(T);

  ProductKernel(const KernelSpec& spec, std::int64_t columns, Precision precision)
      : columns_(columns),
        all_rows_(spec.program.count / columns),
        first_load_(spec.head.inputs.size()),
        first_store_(first_load_ + spec.program.loads.size()),
        products_(products_for<T>(precision)),
        evaluator_(spec.program, columns) {
    local_bytes = evaluator_.local_bytes();
  }

  /// Whether a plan has packed the right side, which then comes as a third input.
  bool is_prepacked() const { return first_load_ == 3; }

  /// Returns the offset in a part's scratch.
  std::int64_t reserve(std::int64_t count) {
    return std::exchange(local_bytes, local_bytes + round_up(count * size, memory_alignment));
  }

  static T* scratch(const Frame& frame, std::int64_t offset) {
    return offset < 0 ? nullptr : reinterpret_cast<T*>(frame.local + offset);
  }

  Evaluator::Run epilogue(const Frame& frame) const {
    return {evaluator_, frame.operands + first_load_, frame.operands + first_store_, frame.local};
  }

  /// Readies `multiply_block`. `depth` is that of a part.
  void use_blocks(const Blocks& blocks, const ir::Program& program, std::int64_t depth) {
    blocks_ = blocks;
    if (program.code.empty() && program.stores.size() == 1 &&
        is_dense(program.stores[0].access.layout) && columns_ % products_.lanes == 0) {
      plain_result_ = program.stores[0].access;
    } else {
      keeps_sums_ = blocks.depth < depth;
      find_upcoming(program);
    }
    sums_ = reserve((keeps_sums_ ? blocks.rows : blocks.strip) * blocks.columns);
  }

  /// The most rows that a block may have.
  std::int64_t tallest_block() const { return keeps_sums_ ? blocks_.rows : all_rows_; }

  /// `factors(depth)` gives the `Multiplication` of a block of the depth, but for its result and
  /// sizes, and `multiply` takes it a strip at a time. Sums go to `result` if there is one, and
  /// otherwise to the epilogue.
  template <class Factors, class Multiply>
  void multiply_block(const Block& block, Range own_depth, Matrix<T> result, const Frame& frame,
                      const Evaluator::Run& program, Factors factors, Multiply multiply) const {
    const auto& [rows, columns] = block;
    if (result.data == nullptr && plain_result_)
      result = {elements<T>(frame, first_store_, *plain_result_), columns_};
    const Matrix<T> kept{scratch(frame, sums_), blocks_.columns};
    std::array<Matrix<const T>, most_upcoming> upcoming;
    Range depth{0, own_depth.begin};
    do {
      depth = {depth.end, std::min(depth.end + blocks_.depth, own_depth.end)};
      const bool finishes = result.data == nullptr && depth.end == own_depth.end;
      Multiplication<T> product = factors(depth);
      product.depth = depth.size();
      product.columns = columns.size();
      product.accumulates = depth.begin > own_depth.begin;
      product.upcoming = std::span(upcoming).first(finishes ? upcoming_.size() : 0);
      for (std::int64_t row = rows.begin; row < rows.end; row += product.rows) {
        product.rows = std::min(blocks_.strip, rows.end - row);
        // Seven or eight rows go faster together than as six and the rest.
        if (const std::int64_t rest = rows.end - row - product.rows; rest == 1 || rest == 2)
          product.rows -= product.rows >= 6 ? 2 : 0;
        product.c = result.data != nullptr ? result.from(row, columns.begin)
                                           : kept.from(keeps_sums_ ? row - rows.begin : 0, 0);
        for (std::size_t i = 0; i < product.upcoming.size(); ++i) {
          const T* const first = elements<T>(frame, upcoming_[i].first, upcoming_[i].second);
          upcoming[i] = {first + row * columns_ + columns.begin, columns_};
        }
        multiply(product);
        if (finishes) program.evaluate({{row, row + product.rows}, columns}, product.c.untyped());
        move_on(product);
      }
    } while (depth.end < own_depth.end);
  }

  /// The cuts of the program's operands, if parts take shares of the rows alone.
  std::vector<std::int64_t> cuts_by_rows(std::size_t operand) const {
    return evaluator_.cuts(operand - first_load_, ends_of_shares(all_rows_, parts, 1, columns_));
  }

  std::int64_t columns_;
  std::int64_t all_rows_;
  std::size_t first_load_, first_store_;
  Products<T> products_;
  Evaluator evaluator_;
  Blocks blocks_;

 private:
  static constexpr std::size_t most_upcoming = 6;

  /// To the rows that follow.
  static void move_on(Multiplication<T>& product) {
    if (product.offsets.rows != nullptr) {
      product.offsets.rows += product.rows;
    } else {
      product.a = product.a.from(product.rows, 0);
    }
    product.ahead.first_panel += ceil_divide(product.rows, Products<T>::strip_rows) *
                                 product.depth * product.ahead.bytes_per_step;
  }

  /// Notes the program's operands that lie as the result does.
  void find_upcoming(const ir::Program& program) {
    const auto add = [&](std::size_t operand, const Access& access) {
      if (upcoming_.size() < most_upcoming && access.dtype == program.dtype &&
          is_dense(access.layout))
        upcoming_.emplace_back(operand, access);
    };
    for (std::size_t i = 0; i < program.loads.size(); ++i) add(first_load_ + i, program.loads[i]);
    for (std::size_t i = 0; i < program.stores.size(); ++i) {
      if (program.stores[i].overwrites < 0) add(first_store_ + i, program.stores[i].access);
    }
  }

  /// The result, if the program only stores it.
  std::optional<Access> plain_result_;
  /// Whether unfinished sums wait in scratch for the next block of the depth.
  bool keeps_sums_ = false;
  std::vector<std::pair<std::size_t, Access>> upcoming_;
  std::int64_t sums_ = -1;
};

}  // namespace glia::cpu
