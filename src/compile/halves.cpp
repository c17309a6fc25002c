#include "compile/halves.hpp"

#include "ir/custom.hpp"

namespace glia::ir {

Tensors pause(const Tensors& values, std::vector<TensorType> reply) {
  Tensors inputs = detached(values);
  HostCall call{nullptr, {}, std::move(reply)};
  for (Trace::CellUse& use : Trace::current()->cells) {
    if (!use.assigned.defined()) continue;
    call.assigned.push_back(use.cell);
    inputs.push_back(std::exchange(use.assigned, {}));
  }
  call.input_devices = devices_of(inputs);
  return perform_all(Op::host_call, std::move(inputs), Attributes::of(std::move(call)));
}

void Halves::Call::swap_contents() {
  for (auto& [cell, contents] : old_contents) std::swap(cell->contents, contents);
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

  Tensors values = call.workspace.handed_out(call.replay());
  const auto& cells = call.workspace.reached(call.replay()).assigned;
  call.old_contents.clear();
  for (auto cell = cells.rbegin(); cell != cells.rend(); ++cell, values.pop_back()) {
    call.old_contents.emplace_back(cell->get(), values.back());
  }
  call.swap_contents();
  return values;
}

Tensors Halves::finish(const Tensors& reply) {
  idle_.splice(idle_.begin(), paused_, paused_.begin());
  Call& call = idle_.front();
  call.swap_contents();
  try {
    call.workspace.resume(call.replay(), reply);
  } catch (...) {
    call.swap_contents();
    throw;
  }
  call.swap_contents();
  call.traced->finish(call.arguments, call.result);
  return std::exchange(call.result, {}).tensors;
}

}  // namespace glia::ir
