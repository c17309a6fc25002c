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

}  // namespace

void Workspace::replay(const Plan& plan, const Tensors& arguments, Tensors& results,
                       double* seconds) {
  memory_.reserve(plan.report.arena_bytes + plan.report.scratch_bytes + 1);
  if (outputs_.size() < plan.outputs.size()) outputs_.resize(plan.outputs.size());
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    results.push_back(plan.outputs[i] ? recycle(outputs_[i], *plan.outputs[i]) : Tensor());
  }

  const auto is_host_call = [](const Launch& launch) { return launch.kernel == nullptr; };
  auto host_call = plan.host_calls.begin();
  for (auto first = plan.launches.begin();; ++host_call) {
    // Each time, since the user's code may have read or assigned cells.
    claim_cells(plan);
    bind(plan, arguments, results);
    const auto end = std::find_if(first, plan.launches.end(), is_host_call);
    plan.backend->run(
        {.launches = {first, end},
         .buffers = buffers_.data(),
         .threads = plan.threads,
         .local = memory_.data() + plan.report.arena_bytes,
         .local_bytes = plan.local_bytes,
         .flush_denormals = true,
         .seconds = seconds != nullptr ? seconds + (first - plan.launches.begin()) : nullptr});
    if (end == plan.launches.end()) return;
    const auto start = std::chrono::steady_clock::now();
    call_host(*host_call, end->first_buffer + 1);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (seconds != nullptr) seconds[end - plan.launches.begin()] = taken.count();
    first = end + 1;
  }
}

Tensor Workspace::recycle(Recycled& earlier, const TensorType& type) {
  for (const Tensor& tensor : earlier) {
    if (tensor.defined() && is_exclusive(tensor) && tensor.type() == type) return tensor;
  }
  std::swap(earlier[0], earlier[1]);
  return earlier[0] = uninitialized(type);
}

void Workspace::bind(const Plan& plan, const Tensors& arguments, const Tensors& results) {
  const auto holder = [&](const Plan::Place& place) -> const Tensor& {
    if (place.home == Home::argument) return arguments[place.index];
    if (place.home == Home::constant) return plan.constants[place.index];
    return place.home == Home::cell ? plan.cells[place.index].cell->contents : results[place.index];
  };
  buffers_.clear();
  for (const Plan::Place& place : plan.places) {
    buffers_.push_back(place.home == Home::arena ? memory_.data() + place.index
                                                 : Value::of(holder(place)).data());
  }
}

/// The user's code gets copies, which it may keep.
void Workspace::call_host(const Operation& call, std::size_t first_buffer) const {
  auto buffer = buffers_.begin() + static_cast<std::ptrdiff_t>(first_buffer);
  Tensors inputs;
  for (const Access& input : call.inputs) {
    const auto borrowed = std::make_shared<Storage>(static_cast<const void*>(*buffer++));
    inputs.push_back(copy(Value::tensor(std::make_shared<Value>(input, Device(), borrowed))));
  }
  for (const Tensor& result : call.attributes.as<HostCall>()(inputs)) {
    const auto bytes = result.read<std::byte>();
    std::copy(bytes.begin(), bytes.end(), *buffer++);
  }
}

}  // namespace glia::ir
