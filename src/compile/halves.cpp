#include "compile/halves.hpp"

#include "ops/custom.hpp"

namespace glia::ir {

Tensors pause(const Tensors& values, std::vector<TensorType> reply) {
  return perform_all(Op::host_call, detached(values),
                     Attributes::of(HostCall{nullptr, std::move(reply)}));
}

Halves::Halves(TensorFunction function)
    : plans_([function = std::move(function)](detail::Unpacker arguments, detail::Packed& result) {
        result.put(function(arguments.take<Tensors>()));
      }) {}

Tensors Halves::start(const Tensors& arguments) {
  if (idle_.empty()) idle_.emplace_back();
  paused_.splice(paused_.end(), idle_, idle_.begin());
  Call& call = paused_.back();
  call.arguments = {};
  call.arguments.put(arguments);
  call.traced = plans_.traced_for(call.arguments);
  flops_ += call.traced->plan().report.flops();
  call.workspace.replay(call.replay());
  return call.workspace.handed_out(call.replay());
}

Tensors Halves::finish(const Tensors& reply) {
  idle_.splice(idle_.begin(), paused_, paused_.begin());
  Call& call = idle_.front();
  call.workspace.resume(call.replay(), reply);
  call.traced->finish(call.result);
  return std::exchange(call.result, {}).tensors;
}

}  // namespace glia::ir
