#include "compile/graph.hpp"

#include "core/fail.hpp"
#include "ir/loop.hpp"
#include "ir/lowering.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

namespace glia::ir {
namespace {

/// An array, and how it is read.
struct Operand {
  int array;
  Access access;
};

class Builder {
 public:
  void add_input(const Tensor& stand_in, Home home, std::size_t index) {
    const Value& value = Value::of(stand_in);
    arrays_[&value] = add_array({home, index, bytes_of(stand_in.numel(), stand_in.dtype())});
  }

  /// The nodes that compute the roots, and those with effects, oldest first.
  std::vector<const Node*> live_nodes(const Tensors& roots, const Trace& trace) {
    std::vector<const Node*> nodes;
    std::pmr::unordered_set<const Node*> seen(&tables_);
    const auto reach = [&](const Node* node) {
      if (node->op != Op::input && seen.insert(node).second) nodes.push_back(node);
    };
    const auto reach_all = [&](const Tensors& tensors) {
      for (const Tensor& tensor : tensors) {
        if (tensor.defined() && Value::of(tensor).is_traced())
          reach(owner_of(Value::of(tensor)).node);
      }
    };
    for (const auto& effect : trace.effects) reach(effect.get());
    reach_all(roots);
    for (std::size_t next = 0; next < nodes.size();) reach_all(nodes[next++]->inputs);
    std::sort(nodes.begin(), nodes.end(), [](auto* a, auto* b) { return a->serial < b->serial; });
    return nodes;
  }

  void add_node(const Node& node) {
    Step step{{node.op, node.attributes}};
    for (const Tensor& input : node.inputs) {
      Operand use = use_of(input);
      step.inputs.push_back(use.array);
      step.operation.inputs.push_back(std::move(use.access));
    }
    for (const Value& output : node.outputs) {
      step.operation.outputs.push_back(output.access());
      note_device(output.type.device);
    }
    step.operation = flattened(std::move(step.operation));
    step.is_repeat = node.is_repeat;
    if (node.op == Op::loop && !step.is_repeat) widen_earlier_loop(step);
    const Step* twin = step.is_repeat ? nullptr : find_twin(step);
    const std::vector<int> outputs = twin != nullptr ? twin->outputs : add_step(std::move(step));
    for (std::size_t i = 0; i < outputs.size(); ++i) arrays_[&node.outputs[i]] = outputs[i];
  }

  /// Has `value` computed in a cell or an output, or else copied there.
  void deliver(const Tensor& value, Home home, std::size_t index) {
    if (value.numel() == 0) return;
    Operand use = use_of(value);
    const Array& array = graph.arrays[use.array];
    const bool is_whole = is_dense(use.access.layout) && use.access.layout.offset == 0 &&
                          bytes_of(value.numel(), value.dtype()) == array.bytes;
    if (is_whole && array.home == home && array.index == index) return;
    if (!is_whole || array.home != Home::arena) {
      const Access result{value.dtype(), dense(value.shape())};
      use.array = add_step({flattened({Op::copy, {}, {use.access}, {result}}), {use.array}})[0];
    }
    graph.arrays[use.array].home = home;
    graph.arrays[use.array].index = index;
  }

  Graph graph;

 private:
  /// The traced value whose buffer a view or alias shares. Each chain of views is walked once.
  const Value& owner_of(const Value& traced) {
    std::vector<const Value*> views;
    const Value* value = &traced;
    while (true) {
      const Node& node = *value->node;
      const Form form = primitive(node.op).form;
      if (form != Form::view && form != Form::alias) break;
      if (const auto known = owners_.find(value); known != owners_.end()) {
        value = known->second;
        break;
      }
      views.push_back(value);
      value = &Value::of(base_of(form, node.inputs, output_index(*value), node.outputs.size()));
    }
    for (const Value* view : views) owners_[view] = value;
    return *value;
  }

  int add_array(const Array& array) {
    graph.arrays.push_back(array);
    return static_cast<int>(graph.arrays.size()) - 1;
  }

  void note_device(Device device) {
    if (device != Device::cpu()) graph.device = device;
  }

  Operand use_of(const Tensor& tensor) {
    note_device(tensor.device());
    if (!Value::of(tensor).is_traced()) return use_of_constant(owned(tensor));
    const auto found = arrays_.find(&owner_of(Value::of(tensor)));
    if (found == arrays_.end()) {
      fail(
          "compile: the function uses a {} tensor that is a placeholder or was kept from another "
          "trace; pass it as an argument, or keep it in a Buffer",
          tensor.type());
    }
    return {found->second, Value::of(tensor).access()};
  }

  /// Single numbers are told apart by value, so that equal work on them is found to be equal.
  Operand use_of_constant(const Tensor& tensor) {
    const Value& value = Value::of(tensor);
    Access access = value.access();
    access.layout.offset = 0;
    const bool is_number = is_uniform(access.layout);
    std::uint64_t bits = 0;
    if (is_number) std::memcpy(&bits, value.pin(Use::read).data(), size_of(access.dtype));
    const auto [entry, is_new] = constants_.try_emplace(
        {is_number ? nullptr : value.storage.get(), is_number ? bits : value.offset, access.dtype});
    if (is_new) {
      entry->second = add_array({Home::constant, graph.constants.size(), value.storage->bytes()});
      graph.constants.push_back(
          Value::tensor(std::make_shared<Value>(value.access(), tensor.device(), value.storage)));
    }
    return {entry->second, std::move(access)};
  }

  static std::size_t hash_of(const Step& step) {
    auto hash = static_cast<std::size_t>(step.operation.op);
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      hash = (hash * 1000003 + step.inputs[i]) * 1000003 + step.operation.inputs[i].layout.offset;
    }
    return hash;
  }

  const Step* find_twin(const Step& step) const {
    for (auto [at, end] = steps_by_hash_.equal_range(hash_of(step)); at != end; ++at) {
      const Step& other = graph.steps[at->second];
      if (step.inputs == other.inputs && step.operation == other.operation) return &other;
    }
    return nullptr;
  }

  /// A gradient runs a loop again to keep its states. The first run keeps them in its place.
  void widen_earlier_loop(const Step& step) {
    for (auto [at, end] = steps_by_hash_.equal_range(hash_of(step)); at != end; ++at) {
      Step& other = graph.steps[at->second];
      if (other.operation.op != Op::loop || other.inputs != step.inputs ||
          other.operation.inputs != step.operation.inputs ||
          !step.operation.attributes.as<Loop>().extends(other.operation.attributes.as<Loop>())) {
        continue;
      }
      other.operation = step.operation;
      return add_outputs(other, at->second);
    }
  }

  void add_outputs(Step& step, int producer) {
    for (const Access& output : std::span(step.operation.outputs).subspan(step.outputs.size())) {
      step.outputs.push_back(add_array(
          {.bytes = bytes_of(extent(output.layout), output.dtype), .producer = producer}));
    }
  }

  /// Returns the arrays that it makes.
  std::vector<int> add_step(Step step) {
    const bool runs = step.form() == Form::host || !is_void(step.operation);
    const int place = runs ? static_cast<int>(graph.steps.size()) : -1;
    add_outputs(step, place);
    if (!runs) return step.outputs;
    steps_by_hash_.emplace(hash_of(step), place);
    return graph.steps.emplace_back(std::move(step)).outputs;
  }

  /// Entries that are freed one by one would leave the heap in scattered pieces for the next
  /// passes.
  std::pmr::monotonic_buffer_resource tables_;
  std::pmr::unordered_map<const Value*, const Value*> owners_{&tables_};
  std::pmr::unordered_map<const Value*, int> arrays_{&tables_};
  std::map<std::tuple<const Storage*, std::uint64_t, DType>, int> constants_;
  std::pmr::unordered_multimap<std::size_t, int> steps_by_hash_{&tables_};
};

}  // namespace

Graph make_graph(const Trace& trace, const Tensors& arguments, const Tensors& results) {
  Builder builder;
  Tensors roots = results;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].defined()) builder.add_input(arguments[i], Home::argument, i);
  }
  for (std::size_t i = 0; i < trace.cells.size(); ++i) {
    builder.add_input(trace.cells[i].initial, Home::cell, i);
    roots.push_back(trace.cells[i].assigned);
  }
  for (const Node* node : builder.live_nodes(roots, trace)) builder.add_node(*node);
  for (std::size_t i = 0; i < trace.cells.size(); ++i) {
    if (trace.cells[i].assigned.defined()) builder.deliver(trace.cells[i].assigned, Home::cell, i);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) builder.deliver(results[i], Home::output, i);
  }
  return std::move(builder.graph);
}

}  // namespace glia::ir
