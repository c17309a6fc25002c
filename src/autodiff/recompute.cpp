// A block's history is traded for a recipe of its nodes, which the backward pass follows.

#include <glia/autodiff.hpp>
#include <glia/custom.hpp>

#include "autodiff/backward.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ir/recipe.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

bool can_repeat(const Node& node) {
  return node.op != Op::input && !primitive(node.op).has_effects() && !starts_history(node) &&
         parameters_of(node).empty();
}

Tensors gradients_by_recipe(const Recipe& recipe, const Backward& at) {
  const auto follow = [&](const Tensors& kept) { return recipe.follow(kept, /*repeats=*/true); };
  return propagate_through(follow,
                           Tensors(at.inputs.begin(), at.inputs.end() - std::ssize(at.outputs)),
                           at.needs, at.gradients);
}

}  // namespace
}  // namespace ir

TensorFunction recompute(TensorFunction block) {
  using ir::Value;
  if (!block) fail("recompute: the function is empty");
  return [block = std::move(block)](const ir::Tensors& inputs) {
    const std::uint64_t serial = ir::Node::next_serial();
    ir::Tensors outputs = block(inputs);
    if (!GradMode::recording() || std::ranges::none_of(outputs, has_history)) return outputs;
    ir::Tensors kept;
    const auto is_kept = [&](const Value& value) {
      return value.node->serial < serial || !ir::can_repeat(*value.node);
    };
    const auto recipe = std::make_shared<const ir::Recipe>(outputs, is_kept, kept);
    ir::Tensors results = ir::attach_gradient(
        kept, outputs, [recipe](const auto& at) { return ir::gradients_by_recipe(*recipe, at); },
        recipe->results_lead_on());
    for (std::size_t i = 0; i < results.size(); ++i) {
      Value::of(results[i]).cut = Value::of(outputs[i]).cut;
    }
    return results;
  };
}

}  // namespace glia
