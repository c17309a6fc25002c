#include "ir/deferred.hpp"

#include <glia/autodiff.hpp>

#include "core/fail.hpp"
#include "ir/custom.hpp"

#include <map>
#include <unordered_map>

namespace glia::ir {

Tensor deferred(const Tensor& x) {
  const std::vector<Value> outputs{Value(Value::of(x).access(), x.device())};
  return outputs_of(std::make_shared<Node>(Op::alias, Attributes(), Tensors{x}, outputs))[0];
}

Tensors evaluate(const Tensors& results, const std::function<Tensor(const Tensor&)>& substitute) {
  std::unordered_map<const Value*, Tensor> known;
  std::map<std::uint64_t, const Node*> needed;
  for (Tensors open = results; !open.empty();) {
    const Tensor x = std::move(open.back());
    open.pop_back();
    const Value& value = Value::of(x);
    const auto [entry, is_new] = known.try_emplace(&value);
    if (!is_new) continue;
    entry->second = !value.is_traced() ? x : substitute ? substitute(x) : Tensor();
    if (entry->second.defined()) continue;
    if (value.node->op == Op::input) fail("a placeholder of {} has no elements", x.type());
    if (!needed.emplace(value.node->serial, value.node).second) continue;
    open.insert(open.end(), value.node->inputs.begin(), value.node->inputs.end());
  }
  const auto values_of = [&](Tensors tensors) {
    for (Tensor& x : tensors) x = known[&Value::of(x)];
    return tensors;
  };
  const NoGrad no_history;
  for (const auto& [serial, node] : needed) {
    const Tensors inputs = values_of(node->inputs);
    const Tensors outputs = node->op == Op::host_call
                                ? node->attributes.as<HostCall>()(inputs)
                                : perform_all(node->op, inputs, node->attributes);
    for (std::size_t i = 0; i < outputs.size(); ++i) known[&node->outputs[i]] = outputs[i];
  }
  return values_of(results);
}

}  // namespace glia::ir
