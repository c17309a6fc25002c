#include "compile/workspace.hpp"

#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/run_once.hpp"
#include "ir/views.hpp"
#include "memory/manager.hpp"
#include "memory/turn.hpp"

#include <malloc.h>

#include <algorithm>
#include <chrono>

namespace glia::ir {
namespace {

/// Reads from disk start this many stages before they are needed.
constexpr std::size_t stages_ahead = 4;

/// Gives each cell that the plan writes memory of its own, so that earlier values stay as they are.
void claim_cells(const Plan& plan) {
  for (const auto& [cell, type, is_written] : plan.cells) {
    if (cell->type != type) {
      fail("compile: a host call changed a cell from {} to {}", type, cell->type);
    }
    if (Value::of(cell->contents).is_traced()) fail_deferred();
    if (is_written && !is_exclusive(cell->contents)) cell->contents = copy(cell->contents);
  }
}

const Tensor& holder_of(const Address& place, const Replay& call) {
  if (place.home == Home::argument) return call.arguments[place.index];
  if (place.home == Home::constant) return call.plan.constants[place.index];
  return place.home == Home::cell ? call.plan.cells[place.index].cell->contents
                                  : call.results[place.index];
}

/// Packs the weight if no plan has done so since it last changed. The storage keeps the `Value`.
const Value& packed_form(const PackedWeight& weight, const Replay& call) {
  const Value& source = Value::of(holder_of(weight.source, call));
  const Storage::Derived* form = source.storage->find_derived(*weight.pack, source.offset);
  if (form == nullptr) {
    Operation pack = *weight.pack;
    pack.inputs[0].layout.offset += source.offset;
    const Tensor result = uninitialized({pack.outputs[0].layout.shape, pack.outputs[0].dtype});
    run_once(std::move(pack), {source.storage, Value::of(result).storage}, call.plan.device);
    form = &source.storage->add_derived({weight.pack, source.offset, Value::handle(result)});
  }
  return *static_cast<const Value*>(form->result.get());
}

}  // namespace

void Workspace::replay(const Replay& call) {
  const Plan& plan = call.plan;
  const std::int64_t bytes = plan.report.arena_bytes + plan.report.scratch_bytes + 1;
  if (!memory_ || memory_->bytes() < bytes || (plan.budget > 0 && memory_->bytes() > bytes)) {
    memory_ = std::make_shared<Storage>(bytes);
    // Tracing a long function has left a heap of many times the plan's size.
    if (plan.report.plan_bytes > 1 << 20) malloc_trim(0);
  }
  if (outputs_.size() < plan.outputs.size()) outputs_.resize(plan.outputs.size());
  for (std::size_t i = call.results.size(); i < plan.outputs.size(); ++i) {
    call.results.push_back(plan.outputs[i] ? recycle(outputs_[i], *plan.outputs[i]) : Tensor());
  }
  next_stage_ = 0;
  run(call);
}

void Workspace::resume(const Replay& call, const Tensors& reply) {
  take_reply(call, reply);
  run(call);
}

void Workspace::run(const Replay& call) try {
  while (true) {
    run_to_host_call(call);
    if (!stage(call).host_call || reached(call).is_pause()) return;

    const std::size_t launch = stage(call).first_launch + stage(call).launches;
    const auto start = std::chrono::steady_clock::now();
    take_reply(call, reached(call)(handed_out(call)));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (call.seconds != nullptr) call.seconds[launch] = taken.count();
  }
} catch (const std::exception& error) {
  if (!call.plan.transports.empty()) {
    // This rank has left out collectives that the others wait in, and some may be under way.
    for (const auto& transport : call.plan.transports) transport->announce_failure(error);
    keep_forever(std::make_shared<std::vector<Pin>>(std::move(pins_)));
  }
  pins_.clear();
  memory_.reset();
  throw;
} catch (...) {
  pins_.clear();
  throw;
}

void Workspace::run_to_host_call(const Replay& call) {
  const Plan& plan = call.plan;
  // Other ranks wait for a plan that communicates, so it does not wait itself.
  const memory::Turn turn(plan.tier, plan.transports.empty() ? plan.claim : 0);
  // Each time, since the user's code may have read or assigned cells.
  claim_cells(plan);
  std::byte* const arena =
      pins_.emplace_back(memory_, next_stage_ == 0 ? Use::write : Use::update, plan.tier).data();
  if (plan.budget > 0) prepare_to_move(call);
  const std::size_t last = plan.executable.stages.size() - 1;
  for (run_stage(call, arena); !stage(call).host_call && next_stage_ < last;) {
    ++next_stage_;
    run_stage(call, arena);
  }
  memory_->set_disposable(next_stage_ == last);
  pins_.clear();
}

/// A want of memory or disk must show before any cell changes.
void Workspace::prepare_to_move(const Replay& call) {
  const Plan& plan = call.plan;
  overflow_.reserve(plan);
  for (const Stage& later : std::span(plan.executable.stages).subspan(next_stage_ + 1)) {
    for (const auto& [address, use] : later.holders) {
      if (!plan.swaps_cells || use == Use::write)
        Value::of(holder_of(address, call)).pin(use, plan.tier);
    }
  }
  if (!plan.swaps_cells) return;
  memory::Manager::instance().guarantee(
      plan.tier,
      std::ranges::max_element(plan.executable.stages, {}, &Stage::pinned_bytes)->pinned_bytes);
}

void Workspace::run_stage(const Replay& call, std::byte* arena) {
  const Plan& plan = call.plan;
  const Stage& now = stage(call);
  if (plan.budget > 0) {
    const std::size_t ahead = next_stage_ + stages_ahead;
    for (std::size_t at = next_stage_ == 0 ? 0 : ahead; at <= ahead; ++at) read_ahead(call, at);
  }
  for (const Stage::Move& move : now.moves) overflow_.carry_out(move, arena);
  while (pins_.size() > 1) pins_.pop_back();
  std::optional<Stillness> stillness;
  if (plan.is_self_contained) stillness.emplace();
  starts_.assign(1, arena);
  for (const auto& [address, use] : now.holders) {
    const Value& value = address.home == Home::packed
                             ? packed_form(plan.packed[address.index], call)
                             : Value::of(holder_of(address, call));
    std::byte* const start = stillness && use == Use::read && value.writers == 0
                                 ? stillness->data_of(*value.elements())
                                 : nullptr;
    starts_.push_back(start != nullptr ? start + bytes_of(value.offset, value.type.dtype)
                                       : pins_.emplace_back(value.pin(use, plan.tier)).data());
  }
  buffers_.resize(now.places.size());
  std::ranges::transform(now.places, buffers_.begin(),
                         [&](const auto& place) { return starts_[place.holder] + place.offset; });
  plan.backend->run(
      {.launches = std::span(plan.executable.launches).subspan(now.first_launch, now.launches),
       .buffers = buffers_.data(),
       .threads = plan.threads,
       .local = arena + plan.report.arena_bytes,
       .local_bytes = plan.local_bytes,
       .flush_denormals = true,
       .seconds = call.seconds != nullptr ? call.seconds + now.first_launch : nullptr});
}

void Workspace::read_ahead(const Replay& call, std::size_t stage) const {
  if (stage >= call.plan.executable.stages.size()) return;
  const Stage& coming = call.plan.executable.stages[stage];
  for (const Stage::Move& move : coming.moves) overflow_.read_ahead(move);
  for (const auto& [address, use] : coming.holders) {
    if (use == Use::write) continue;
    memory::Manager::instance().read_ahead(*Value::of(holder_of(address, call)).storage);
  }
}

const HostCall& Workspace::reached(const Replay& call) const {
  return stage(call).host_call->operation.attributes.as<HostCall>();
}

Value Workspace::value_at(const Replay& call, const Address& address, Access access) const {
  if (address.home == Home::arena) {
    access.layout.offset += static_cast<std::int64_t>(address.index / size_of(access.dtype));
    return {access, call.plan.device, memory_};
  }
  const Value& holder = Value::of(holder_of(address, call));
  access.layout.offset += holder.offset;
  return {access, holder.type.device, holder.storage};
}

Tensors Workspace::handed_out(const Replay& call) const {
  const auto& [operation, operands] = *stage(call).host_call;
  Tensors inputs;
  for (const Access& input : operation.inputs) {
    const Value value = value_at(call, operands[inputs.size()], input);
    const Device device = reached(call).input_devices[inputs.size()];
    inputs.push_back(copy(Value::tensor(std::make_shared<Value>(value))).to(device));
  }
  return inputs;
}

void Workspace::take_reply(const Replay& call, const Tensors& reply) {
  const auto& [operation, operands] = *stage(call).host_call;
  for (std::size_t i = 0; i < reply.size(); ++i) {
    const Value value = value_at(call, operands[operation.inputs.size() + i], operation.outputs[i]);
    const View<const std::byte> bytes = reply[i].read<std::byte>(call.plan.device);
    call.plan.backend->copy(value.pin(Use::update, call.plan.tier).data(), bytes.data(),
                            std::ssize(bytes));
  }
  ++next_stage_;
}

Tensor Workspace::recycle(Recycled& earlier, const TensorType& type) {
  for (const Tensor& tensor : earlier) {
    if (tensor.defined() && is_exclusive(tensor) && tensor.type() == type) return tensor;
  }
  std::swap(earlier[0], earlier[1]);
  return earlier[0] = uninitialized(type);
}

}  // namespace glia::ir
