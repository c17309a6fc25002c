#include "ir/usage.hpp"

namespace glia::ir {

Tensor used_if(const Tensor& gradient, const Tensor& is_used) {
  const bool may_be_unused = Value::of(is_used).is_traced() || !is_used.item<bool>();
  Tensor marked = perform(Op::alias, {gradient});
  Value::of(marked).used_if = may_be_unused ? is_used : Tensor();
  return marked;
}

Tensor as_unused(const Tensor& zeros) {
  Tensor never = uninitialized({{}, DType::boolean});
  *never.write<bool>().data() = false;
  return used_if(zeros, never);
}

bool is_unused(const Tensor& gradient) {
  const Tensor& condition = condition_of(gradient);
  return condition.defined() && !Value::of(condition).is_traced();
}

Tensor condition_of_result(Op op, const Tensors& inputs) {
  if (inputs.empty()) return {};
  const Tensor &first = condition_of(inputs.front()), &last = condition_of(inputs.back());
  if (!first.defined() && !last.defined()) return {};
  if (op == Op::multiply) return first.defined() ? first : last;
  if (op == Op::add || op == Op::subtract) {
    if (!first.defined() || !last.defined()) return {};
    if (is_unused(inputs[0])) return last;
    return is_unused(inputs[1]) ? first : perform(Op::maximum, {first, last});
  }
  if (op == Op::alias) return last;
  return op == Op::copy || op == Op::divide || primitive(op).form == Form::view ? first : Tensor();
}

}  // namespace glia::ir
