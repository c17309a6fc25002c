#pragma once

#include "compile/overflow.hpp"
#include "ir/custom.hpp"

#include <array>

namespace glia::ir {

/// One call of a plan.
struct Replay {
  const Plan& plan;
  const Tensors& arguments;
  /// Gets the plan's outputs. Any that it holds already are row-major, and are overwritten.
  Tensors& results;
  /// If not null, gets each launch's time.
  double* seconds = nullptr;
};

/// The memory that one call at a time replays plans in. It grows to suit the largest, and then a
/// replay allocates nothing.
class Workspace {
 public:
  /// Runs the plan to its end, or to its pause if it has one.
  void replay(const Replay& call);
  /// The pause or host call that is next, and copies of its inputs.
  const HostCall& reached(const Replay& call) const;
  Tensors handed_out(const Replay& call) const;
  /// Goes on after the pause, with these as its outputs.
  void resume(const Replay& call, const Tensors& reply);

 private:
  /// Outputs that were handed out, and are used again once the caller has dropped them. Two serve a
  /// loop that keeps its last result.
  using Recycled = std::array<Tensor, 2>;

  static Tensor recycle(Recycled& earlier, const TensorType& type);
  void run(const Replay& call);
  void run_to_host_call(const Replay& call);
  void run_stage(const Replay& call, std::byte* arena);
  void prepare_to_move(const Replay& call);
  void read_ahead(const Replay& call, std::size_t stage) const;
  const Stage& stage(const Replay& call) const { return call.plan.executable.stages[next_stage_]; }
  /// A host call's operand as a value.
  Value value_at(const Replay& call, const Address& address, Access access) const;
  void take_reply(const Replay& call, const Tensors& reply);

  std::shared_ptr<Storage> memory_;
  Overflow overflow_;
  /// The arena's, and then those of a stage's holders that need one.
  std::vector<Pin> pins_;
  /// Of the arena and all holders, and of the launches' buffers.
  std::vector<std::byte*> starts_, buffers_;
  std::vector<Recycled> outputs_;
  /// How far the call has come.
  std::size_t next_stage_ = 0;
};

}  // namespace glia::ir
