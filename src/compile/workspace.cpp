#include "compile/workspace.hpp"

#include "core/fail.hpp"
#include "ops/custom.hpp"
#include "ops/views.hpp"

#include <algorithm>
#include <chrono>

namespace glia::ir {
namespace {

/// Gives each cell that the plan writes memory of its own, so that earlier values stay as they are.
void claim_cells(const Plan& plan) {
  for (const auto& [cell, type, is_written] : plan.cells) {
    if (cell->contents.type() != type) {
      fail("compile: a host call changed a cell from {} to {}", type, cell->contents.type());
    }
    if (is_written && !is_exclusive(cell->contents)) cell->contents = copy(cell->contents);
  }
}

const Tensor& holder_of(const Plan::Place& place, const Replay& call) {
  if (place.home == Home::argument) return call.arguments[place.index];
  if (place.home == Home::constant) return call.plan.constants[place.index];
  return place.home == Home::cell ? call.plan.cells[place.index].cell->contents
                                  : call.results[place.index];
}

}  // namespace

void Workspace::replay(const Replay& call) {
  const Plan& plan = call.plan;
  memory_->reserve(plan.report.arena_bytes + plan.report.scratch_bytes + 1);
  if (outputs_.size() < plan.outputs.size()) outputs_.resize(plan.outputs.size());
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    call.results.push_back(plan.outputs[i] ? recycle(outputs_[i], *plan.outputs[i]) : Tensor());
  }
  next_launch_ = next_host_call_ = 0;
  run(call);
}

void Workspace::resume(const Replay& call, const Tensors& reply) {
  take_reply(call, reply);
  run(call);
}

void Workspace::run(const Replay& call) try {
  for (run_kernels(call); next_launch_ < call.plan.launches.size(); run_kernels(call)) {
    const HostCall& host_call = reached(call);
    if (host_call.is_pause()) return;
    const auto start = std::chrono::steady_clock::now();
    take_reply(call, host_call(handed_out(call)));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (call.seconds != nullptr) call.seconds[next_launch_ - 1] = taken.count();
  }
} catch (const std::exception& error) {
  if (!call.plan.transports.empty()) abandon_transfers(call, error);
  throw;
}

/// Those up to the next host call.
void Workspace::run_kernels(const Replay& call) {
  const Plan& plan = call.plan;
  // Each time, since the user's code may have read or assigned cells.
  claim_cells(plan);
  buffers_.clear();
  for (const Plan::Place& place : plan.places) {
    buffers_.push_back(place.home == Home::arena ? memory_->data() + place.index
                                                 : Value::of(holder_of(place, call)).data());
  }
  const std::span rest = std::span(plan.launches).subspan(next_launch_);
  const auto end = std::ranges::find(rest, nullptr, &Launch::kernel);
  plan.backend->run({.launches = {rest.begin(), end},
                     .buffers = buffers_.data(),
                     .threads = plan.threads,
                     .local = memory_->data() + plan.report.arena_bytes,
                     .local_bytes = plan.local_bytes,
                     .flush_denormals = true,
                     .seconds = call.seconds != nullptr ? call.seconds + next_launch_ : nullptr});
  next_launch_ += end - rest.begin();
}

const HostCall& Workspace::reached(const Replay& call) const {
  return call.plan.host_calls[next_host_call_].attributes.as<HostCall>();
}

Tensors Workspace::handed_out(const Replay& call) const {
  std::size_t buffer = call.plan.launches[next_launch_].first_buffer + 1;
  Tensors inputs;
  for (const Access& input : call.plan.host_calls[next_host_call_].inputs) {
    const auto borrowed = std::make_shared<Storage>(static_cast<const void*>(buffers_[buffer++]));
    inputs.push_back(copy(Value::tensor(std::make_shared<Value>(input, Device(), borrowed))));
  }
  return inputs;
}

void Workspace::take_reply(const Replay& call, const Tensors& reply) {
  std::size_t buffer = call.plan.launches[next_launch_++].first_buffer + 1 +
                       call.plan.host_calls[next_host_call_++].inputs.size();
  for (const Tensor& tensor : reply)
    std::ranges::copy(tensor.read<std::byte>(), buffers_[buffer++]);
}

/// This rank has left out collectives that the others wait in, and some may be under way.
void Workspace::abandon_transfers(const Replay& call, const std::exception& cause) {
  for (const auto& transport : call.plan.transports) transport->announce_failure(cause);
  keep_forever(std::exchange(memory_, std::make_shared<Storage>()));
  for (const Plan::Place& place : call.plan.places) {
    if (place.home != Home::arena) keep_forever(Value::of(holder_of(place, call)).storage);
  }
}

Tensor Workspace::recycle(Recycled& earlier, const TensorType& type) {
  for (const Tensor& tensor : earlier) {
    if (tensor.defined() && is_exclusive(tensor) && tensor.type() == type) return tensor;
  }
  std::swap(earlier[0], earlier[1]);
  return earlier[0] = uninitialized(type);
}

}  // namespace glia::ir
