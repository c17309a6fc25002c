// A block's history is traded for a recipe of its nodes. The backward pass follows the recipe and
// not the user's code, so it draws no new random numbers and updates no statistics twice.

#include <glia/autodiff.hpp>
#include <glia/custom.hpp>

#include "autodiff/backward.hpp"
#include "core/fail.hpp"
#include "ir/value.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace glia {
namespace ir {
namespace {

bool any_has_history(const Tensors& tensors) { return std::ranges::any_of(tensors, has_history); }

bool records_history(const Node& node) {
  return std::ranges::any_of(node.outputs, &Value::has_history);
}

/// The nodes behind `outputs` that are newer than `serial` and can be done again, oldest first.
std::vector<const Node*> repeatable_nodes(const Tensors& outputs, std::uint64_t serial) {
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto reach = [&](const Tensors& tensors) {
    for (const Tensor& tensor : tensors) {
      const Node* node = Value::of(tensor).node;
      if (node == nullptr || node->serial < serial || !seen.insert(node).second) continue;
      const bool starts_history = records_history(*node) && !any_has_history(node->inputs);
      if (node->op != Op::input && !primitive(node->op).has_effects() && !starts_history) {
        nodes.push_back(node);
      }
    }
  };
  reach(outputs);
  for (std::size_t next = 0; next < nodes.size();) reach(nodes[next++]->inputs);
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

class BlockRecipe {
 public:
  /// `kept` gets the values that the recipe starts from.
  BlockRecipe(const Tensors& outputs, std::uint64_t serial, Tensors& kept) {
    std::unordered_map<const Value*, Slot> slots;
    const auto slots_of = [&](const Tensors& tensors) {
      std::vector<Slot> found;
      for (const Tensor& tensor : tensors) {
        const auto [entry, is_new] = slots.try_emplace(&Value::of(tensor), Slot{true, kept.size()});
        if (is_new) kept.push_back(tensor);
        found.push_back(entry->second);
      }
      return found;
    };
    std::size_t made = 0;
    for (const Node* node : repeatable_nodes(outputs, serial)) {
      lines_.push_back(
          {node->op, node->attributes, slots_of(node->inputs), records_history(*node)});
      for (const Value& output : node->outputs) slots[&output] = {false, made++};
    }
    outputs_ = slots_of(outputs);
  }

  Tensors gradients(Tensors kept, const Tensors& cotangents) const {
    std::vector<std::size_t> watched;
    Targets targets;
    for (std::size_t i = 0; i < kept.size(); ++i) {
      if (!has_history(kept[i])) continue;
      // New aliases keep apart the values that come from each other.
      targets.emplace_back(kept[i] = watch(kept[i]));
      watched.push_back(i);
    }
    const Tensors found = propagate(follow(kept), cotangents, targets);
    Tensors all(kept.size());
    for (std::size_t i = 0; i < found.size(); ++i) all[watched[i]] = found[i];
    return all;
  }

 private:
  struct Slot {
    bool is_kept;
    std::size_t index;
  };
  struct Line {
    Op op;
    Attributes attributes;
    std::vector<Slot> inputs;
    bool records_history;
  };

  Tensors follow(const Tensors& kept) const {
    Tensors made;
    const auto values_in = [&](const std::vector<Slot>& slots) {
      Tensors values;
      for (const auto [is_kept, index] : slots) values.push_back((is_kept ? kept : made)[index]);
      return values;
    };
    for (const Line& line : lines_) {
      const GradMode mode(line.records_history);
      for (Tensor& output : perform_all(line.op, values_in(line.inputs), line.attributes)) {
        if (Node* node = Value::of(output).node) node->is_repeat = true;
        made.push_back(std::move(output));
      }
    }
    return values_in(outputs_);
  }

  std::vector<Line> lines_;
  std::vector<Slot> outputs_;
};

}  // namespace
}  // namespace ir

TensorFunction recompute(TensorFunction block) {
  using ir::Tensors;
  if (!block) fail("recompute: the function is empty");
  return [block = std::move(block)](const Tensors& inputs) {
    const std::uint64_t serial = ir::Node::next_serial();
    Tensors outputs = block(inputs);
    if (!GradMode::recording() || !ir::any_has_history(outputs)) return outputs;
    Tensors kept;
    const auto recipe = std::make_shared<const ir::BlockRecipe>(outputs, serial, kept);
    const auto backward = [recipe](const Tensors& values, const Tensors&, const Tensors& seeds) {
      return recipe->gradients(values, seeds);
    };
    return custom_vjp([&](const Tensors&) { return outputs; }, backward)(kept);
  };
}

}  // namespace glia
