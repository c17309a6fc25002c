#include "ir/padding.hpp"

#include <glia/autodiff.hpp>
#include <glia/detail/packing.hpp>

#include "ir/views.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// It ends the names of a `Packed` that has padding.
constexpr char padding_mark = '\0';

const Padding* padding_of(const Tensor& x) {
  return x.defined() ? Value::of(x).padding.get() : nullptr;
}

/// Where the rows of input number `leader` are in the output, unless the primitive mixes them.
std::optional<SampleAxis> axis_in_result(Op op, const Attributes& attributes, const Tensor& input,
                                         std::size_t leader, const Shape& to) {
  const Padding& padding = *padding_of(input);
  const SampleAxis at = padding.at;
  const Shape& from = input.shape();
  const auto keep_if = [&](bool holds) {
    return holds && at.axis < to.size() && to[at.axis] == from[at.axis] ? std::optional(at)
                                                                        : std::nullopt;
  };
  switch (op) {
    case Op::reshape:
      return at.reshaped(from, to, padding.is_real.numel());
    case Op::permute:
      return SampleAxis{inverse_order(attributes.as<Shape>())[at.axis], at.run};
    case Op::broadcast:
      return SampleAxis{at.axis + std::ssize(to) - std::ssize(from), at.run};
    case Op::matmul:
      return keep_if(at.axis + 2 < from.size() || at.axis + 2 == from.size() + leader);
    case Op::take:
    case Op::scatter_add:
    case Op::reduce:
      return keep_if(leader == 0 && at.axis != 1);
    case Op::host_call:
    case Op::collective:
    case Op::convolve_weights:
      return {};
    default:
      return keep_if(from.size() == to.size());
  }
}

}  // namespace

Tensor with_padding(const Tensor& x, Padding padding) {
  if (!x.defined() || padding.is_real.numel() == 0) return x;
  const GradMode keeps_history(true);
  Tensor marked = perform(Op::alias, {x});
  Value::of(marked).padding = std::make_shared<const Padding>(std::move(padding));
  return marked;
}

Tensor with_padding_like(const Tensor& x, std::span<const Tensor> others) {
  for (const Tensor& other : padding_of(x) == nullptr ? others : others.first(0)) {
    const Padding* padding = padding_of(other);
    if (padding == nullptr || padding->at.axis >= x.rank()) continue;
    if (x.size(padding->at.axis) == other.size(padding->at.axis)) return with_padding(x, *padding);
  }
  return x;
}

std::shared_ptr<const Padding> padding_of_result(Op op, const Attributes& attributes,
                                                 std::span<const Tensor> inputs,
                                                 const Value& output) {
  if (std::ranges::none_of(inputs, padding_of)) return nullptr;
  const Shape& shape = output.type.shape;
  const Padding* indices = inputs.size() == 2 ? padding_of(inputs[1]) : nullptr;
  if (op == Op::take && indices != nullptr) {
    const Padding* values = padding_of(inputs[0]);
    return std::make_shared<const Padding>(
        Padding{indices->is_real,
                values != nullptr ? values->is_real_target : Tensor(),
                {1, indices->at.run}});
  }
  if (op == Op::scatter_add && indices != nullptr && indices->is_real_target.defined() &&
      indices->is_real_target.numel() == shape[1]) {
    return std::make_shared<const Padding>(Padding{indices->is_real_target, {}, {1, 1}});
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::shared_ptr<const Padding>& own = Value::of(inputs[i]).padding;
    const auto at = own ? axis_in_result(op, attributes, inputs[i], i, shape) : std::nullopt;
    if (at == std::nullopt) continue;
    if (*at == own->at) return own;
    return std::make_shared<const Padding>(Padding{own->is_real, own->is_real_target, *at});
  }
  return nullptr;
}

void pack_padding(detail::Packed& packed) {
  const std::int64_t count = std::ssize(packed.tensors);
  if (std::ranges::none_of(packed.tensors, padding_of)) return;
  const auto place_of = [&](const Tensor& mask) -> std::int64_t {
    if (!mask.defined()) return -1;
    for (std::int64_t i = count; i < std::ssize(packed.tensors); ++i) {
      if (&Value::of(packed.tensors[i]) == &Value::of(mask)) return i;
    }
    packed.tensors.push_back(mask);
    return std::ssize(packed.tensors) - 1;
  };
  for (std::int64_t i = count; i-- > 0;) {
    const Padding* padding = padding_of(packed.tensors[i]);
    if (padding != nullptr) {
      packed.integers.insert(packed.integers.end(), {padding->at.run, padding->at.axis,
                                                     place_of(padding->is_real_target)});
    }
    packed.integers.push_back(padding != nullptr ? place_of(padding->is_real) : -1);
  }
  packed.integers.push_back(count);
  packed.names += padding_mark;
}

void unpack_padding(detail::Packed& packed) {
  if (!packed.names.ends_with(padding_mark)) return;
  auto next = packed.integers.rbegin();
  const auto next_mask = [&] { return *next++ < 0 ? Tensor() : packed.tensors[next[-1]]; };
  for (Tensor& x : std::span(packed.tensors).first(*next++)) {
    if (const Tensor is_real = next_mask(); is_real.defined())
      x = with_padding(x, {is_real, next_mask(), {*next++, *next++}});
  }
}

}  // namespace glia::ir
