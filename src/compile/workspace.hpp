#pragma once

#include "compile/plan.hpp"

#include <array>

namespace glia::ir {

/// The memory that one call at a time replays plans in. It grows to suit the largest, and then a
/// replay allocates nothing.
class Workspace {
 public:
  /// Appends the plan's outputs to `results`. If not null, `seconds` gets each launch's time.
  void replay(const Plan& plan, const Tensors& arguments, Tensors& results,
              double* seconds = nullptr);

 private:
  /// Outputs that were handed out, and are used again once the caller has dropped them. Two serve a
  /// loop that keeps its last result.
  using Recycled = std::array<Tensor, 2>;

  static Tensor recycle(Recycled& earlier, const TensorType& type);
  void bind(const Plan& plan, const Tensors& arguments, const Tensors& results);
  void call_host(const Operation& call, std::size_t first_buffer) const;

  Storage memory_;
  std::vector<std::byte*> buffers_;
  std::vector<Recycled> outputs_;
};

}  // namespace glia::ir
