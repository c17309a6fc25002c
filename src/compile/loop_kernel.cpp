#include "compile/loop_kernel.hpp"

#include <glia/autodiff.hpp>

#include "core/arithmetic.hpp"
#include "ir/lowering.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

std::int64_t bytes_in(const TensorType& type) { return bytes_of(type.shape.numel(), type.dtype); }

Access at_start(Access access) {
  access.layout.offset = 0;
  return access;
}

/// Whether a result is the argument itself, under any aliases.
bool is_unchanged(const Tensor& result, const Tensor& argument) {
  const Value& value = Value::of(result);
  if (value.node == nullptr || primitive(value.node->op).form != Form::alias)
    return &value == &Value::of(argument);
  return is_unchanged(sources_of(*value.node)[output_index(value)], argument);
}

/// A part of the state that the body leaves as it is has no result.
Plan plan_round(const Loop& loop, const KernelSpec& spec, Device device) {
  const Setting alone(&Settings::replicas, nullptr);
  const Trace trace;
  Tensors arguments;
  for (const Access& input : std::span(spec.head.inputs).subspan(1)) {
    const std::size_t i = arguments.size();
    const Layout layout = i < loop.state        ? dense(input.layout.shape)
                          : loop.is_sequence(i) ? entry_of(input.layout)
                                                : input.layout;
    arguments.push_back(traced_input(at_start({input.dtype, layout}), loop.body->inputs[i].device));
  }
  Tensors results = loop.round(arguments);
  for (std::size_t i = 0; i < loop.state; ++i) {
    if (is_unchanged(results[i], arguments[i])) results[i] = {};
  }
  return make_plan(trace, arguments, results, spec.threads,
                   BodyOfLoop{device, loop.state + loop.sequences});
}

}  // namespace

LoopKernel::LoopKernel(const KernelSpec& spec, Device device)
    : operation_(spec.head),
      loop_(spec.head.attributes.as<Loop>()),
      plan_(plan_round(loop_, spec, device)) {
  parts = plan_.threads;
  body_local_bytes = plan_.local_bytes;
  reserve(plan_.report.arena_bytes);
  const auto first_output = static_cast<int>(operation_.inputs.size());
  for (int i = 1; i < first_output; ++i) {
    const auto& [dtype, layout] = operation_.inputs[i];
    const std::int64_t step = loop_.is_sequence(i - 1) ? layout.strides[0] : 0;
    inputs_.push_back({i, bytes_of(layout.offset, dtype), bytes_of(step, dtype)});
  }
  for (std::size_t i = 0; i < loop_.results(); ++i) {
    const std::int64_t bytes = bytes_in(loop_.type_of(i));
    Place& result = results_.emplace_back(Place{static_cast<int>(first_output + 1 + i)});
    if (i >= loop_.state) {
      result.step = bytes;
      continue;
    }
    const Access initial = at_start(operation_.inputs[1 + i]);
    add_first({Op::copy, {}, {initial}, {operation_.outputs[1 + i]}}, inputs_[i], result, parts);
    if (plan_.outputs[i]) result.twin = reserve(bytes);
    inputs_[i] = result;
    result.is_next = true;
  }
  const Stage& stage = plan_.executable.stages[0];
  std::vector<Place> holders{Place()};
  for (const Stage::Holder& holder : stage.holders) holders.push_back(place_of(holder.address));
  for (const auto& [holder, offset] : stage.places)
    places_.push_back(holder == 0 ? Place{.offset = offset} : holders[holder]);
}

LoopKernel::~LoopKernel() = default;

std::int64_t LoopKernel::reserve(std::int64_t bytes) {
  return std::exchange(shared_bytes, shared_bytes + round_up(bytes, memory_alignment));
}

auto LoopKernel::place_of(const Address& address) -> Place {
  if (address.home == Home::argument) return inputs_[address.index];
  if (address.home == Home::output) return results_[address.index];
  if (address.home == Home::constant) {
    constants_.push_back(Value::of(plan_.constants[address.index]).pin(Use::read, plan_.tier));
    return {Place::constant, std::ssize(constants_) - 1};
  }
  const auto& [source, pack] = plan_.packed[address.index];
  const Place packed{.offset = reserve(pack->outputs[0].layout.shape.numel())};
  add_first(*pack, place_of(source), packed, parts);
  return packed;
}

void LoopKernel::add_first(const Operation& operation, const Place& from, const Place& to,
                           int threads) {
  if (is_void(operation)) return;
  const Kernel& kernel = *first_kernels_.emplace_back(
      plan_.backend->prepare(kernel_for(flattened(operation), threads)));
  for (int phase = 0; phase < kernel.phases; ++phase)
    first_launches_.push_back({&kernel, phase, first_places_.size(), 0, phase > 0});
  first_places_.insert(first_places_.end(), {{.offset = reserve(kernel.shared_bytes)}, from, to});
  body_local_bytes = std::max(body_local_bytes, round_up(kernel.local_bytes, memory_alignment));
}

std::byte* LoopKernel::address(const Place& place, const Frame& frame, std::int64_t round,
                               std::int64_t entry) const {
  if (place.operand == Place::scratch) return frame.shared + place.offset;
  if (place.operand == Place::constant) return constants_[place.offset].data();
  if (place.twin >= 0 && (round + int{place.is_next}) % 2 == 1) return frame.shared + place.twin;
  return frame.operands[place.operand] + place.offset + entry * place.step;
}

void LoopKernel::run_rounds(const Frame& frame, Crew& crew, std::byte** table) const {
  std::int64_t limit = loop_.length, round = 0, entry = 0;
  const auto now = [&](const Place& place) { return address(place, frame, round, entry); };
  std::byte** const body_table = std::ranges::transform(first_places_, table, now).out;
  if (!crew.run(first_launches_, table)) return;
  if (!loop_.is_fixed) {
    const std::int64_t offset = bytes_of(operation_.inputs[0].layout.offset, DType::int64);
    crew.fetch(reinterpret_cast<std::byte*>(&limit), frame.operands[0] + offset, sizeof limit);
    limit = std::clamp<std::int64_t>(limit, 0, loop_.length);
  }
  for (std::byte goes_on{1}; round < limit; ++round) {
    if (loop_.has_condition) crew.fetch(&goes_on, now(inputs_[0]), 1);
    if (goes_on == std::byte{0}) break;
    entry = loop_.is_reversed ? limit - 1 - round : round;
    std::ranges::transform(places_, body_table, now);
    if (!crew.run(plan_.executable.launches, body_table)) return;
  }
  crew.store(frame.operands[operation_.inputs.size()], reinterpret_cast<std::byte*>(&round),
             sizeof round);
  for (std::size_t i = 0; i < loop_.body->results.size(); ++i) {
    std::byte* const output = frame.operands[results_[i].operand];
    const std::int64_t bytes = bytes_in(loop_.type_of(i));
    if (i >= loop_.state) {
      crew.clear(output + round * bytes, (loop_.length - round) * bytes);
    } else if (now(inputs_[i]) != output) {
      crew.copy(output, now(inputs_[i]), bytes);
    }
  }
}

}  // namespace glia::ir
