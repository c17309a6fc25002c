#include "compile/tracing.hpp"

#include <glia/autodiff.hpp>

#include "ir/padding.hpp"
#include "ir/usage.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia::detail {

using ir::Tensors;
using ir::Value;

namespace {

/// The results, what the cells end up with, and what goes to the host or to other ranks.
Tensors ends_of(const Tracing& tracing) {
  Tensors ends = tracing.result.tensors;
  for (const auto& use : tracing.trace.cells) {
    ends.push_back(use.assigned.defined() ? use.assigned : use.initial);
  }
  for (const auto& effect : tracing.trace.effects) {
    ends.insert(ends.end(), effect->inputs.begin(), effect->inputs.end());
  }
  std::erase_if(ends, std::not_fn(&Tensor::defined));
  return ends;
}

bool is_given(const Value& value) { return !value.is_traced() || value.node->op == ir::Op::input; }

}  // namespace

Tracing::Tracing(const PackedFunction& function, const Packed& arguments, Options options)
    : stand_ins(arguments) {
  Packed given = arguments;
  for (std::size_t i = 0; i < arguments.tensors.size(); ++i) {
    if (!arguments.tensors[i].defined()) continue;
    const Value& argument = Value::of(arguments.tensors[i]);
    const Access access{argument.type.dtype, {argument.type.shape, argument.strides}};
    const Tensor& stand_in = stand_ins.tensors[i] = ir::traced_input(access, argument.type.device);
    Value::of(stand_in).used_if = argument.used_if;
    if (options.keeps_history && argument.has_history) {
      Value::of(stand_in).has_history = true;
      trace.watched.push_back({i, stand_in});
    }
    const GradMode passes_history(true);
    const bool copies = options.copies_borrowed && argument.is_borrowed();
    given.tensors[i] = copies ? ir::contiguous(stand_in) : stand_in;
  }
  ir::unpack_padding(given);
  function(Unpacker(given), result);
  for (ir::Trace::CellUse& use : trace.cells) {
    // A cell that the function has made and dropped starts afresh in each call.
    if (use.cell.use_count() == 1) use.assigned = {};
  }
  ir::pack_padding(result);
  for (Tensor& tensor : result.tensors) {
    if (tensor.defined()) tensor = ir::owned(tensor);
  }
}

Outline::Outline(const Tracing& tracing)
    : recipe_(ends_of(tracing), is_given, starts_), integers_(tracing.result.integers) {
  std::unordered_map<const Value*, std::int64_t> places;
  for (const Tensor& stand_in : tracing.stand_ins.tensors) {
    if (stand_in.defined()) places.emplace(&Value::of(stand_in), places.size());
  }
  for (const auto& use : tracing.trace.cells) {
    places.emplace(&Value::of(use.initial), places.size());
    cells_.push_back(Value::of(use.cell->contents).is_borrowed() ? nullptr : use.cell.get());
  }
  for (const Tensor& start : starts_) {
    if (const auto found = places.find(&Value::of(start)); found != places.end()) {
      integers_.push_back(found->second);
    }
  }
}

bool Outline::operator==(const Outline& other) const {
  return recipe_ == other.recipe_ && integers_ == other.integers_ && cells_ == other.cells_ &&
         std::ranges::equal(starts_, other.starts_, ir::is_same_start);
}

}  // namespace glia::detail
