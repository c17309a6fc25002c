#pragma once

#include "ir/trace.hpp"

#include <vector>

// A traced function as operations on buffers. Views are gone: they are the operands' layouts.
namespace glia::ir {

enum class Home : std::uint8_t { arena, argument, constant, cell, output, packed };

/// The contents of a buffer. At most one step writes them.
struct Array {
  Home home = Home::arena;
  /// Which argument, constant, cell, output or packed weight holds it.
  std::size_t index = 0;
  std::int64_t bytes = 0;
  /// -1 if it is there from the start, or empty.
  int producer = -1;
};

struct Step {
  /// Flattened.
  Operation operation;
  /// Arrays, one for each operand.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// As for a `Node`.
  bool is_repeat = false;

  Form form() const { return primitive(operation.op).form; }
};

struct Graph {
  /// An assigned cell is the home of two: its old contents, and the new ones that replace them.
  std::vector<Array> arrays;
  /// In an order that computes each array before its uses. None is dead or a duplicate.
  std::vector<Step> steps;
  /// An array starts at its constant's first element.
  Tensors constants;
  /// Where all steps run: on a GPU if any of their operands is there.
  Device device = {};
  /// In a loop's body, the arguments from this one on are the same in each round.
  std::size_t first_invariant = SIZE_MAX;
};

/// `arguments` are the stand-ins that the function was given. Some of both lists may be undefined.
Graph make_graph(const Trace& trace, const Tensors& arguments, const Tensors& results);

}  // namespace glia::ir
