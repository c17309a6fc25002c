#pragma once

#include <glia/compile.hpp>

#include "ir/recipe.hpp"
#include "ir/trace.hpp"

namespace glia::detail {

/// One run of a function on stand-ins for its arguments. The trace is current while this lives.
struct Tracing {
  struct Options {
    /// Whether an argument's history passes to its stand-in.
    bool keeps_history = false;
    /// Whether the function gets row-major copies of borrowed arguments.
    bool copies_borrowed = false;
  };

  Tracing(const PackedFunction& function, const Packed& arguments, Options options);

  ir::Trace trace;
  Packed stand_ins;
  Packed result;
};

/// All that a trace computes and changes, in a form that can be compared.
class Outline {
 public:
  explicit Outline(const Tracing& tracing);

  /// Constants are compared by their bits.
  bool operator==(const Outline& other) const;

 private:
  ir::Tensors starts_;
  ir::Recipe recipe_;
  /// The place of each traced start among the arguments and cells, and the results' integers.
  std::vector<std::int64_t> integers_;
  /// Null for borrowed memory.
  std::vector<const void*> cells_;
};

}  // namespace glia::detail
