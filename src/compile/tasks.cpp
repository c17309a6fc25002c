#include "compile/tasks.hpp"

#include "ir/custom.hpp"
#include "ir/loop.hpp"
#include "ir/lowering.hpp"
#include "ops/reduce.hpp"

#include <algorithm>
#include <unordered_map>

namespace glia::ir {
namespace {

std::string name_of(const Operation& operation) {
  if (operation.op == Op::user_forward || operation.op == Op::user_backward) {
    const std::string name = operation.attributes.as<UserOperator>().instance->name();
    return operation.op == Op::user_forward ? name : name + "_backward";
  }
  std::string name(primitive(operation.op).name);
  if (operation.op != Op::reduce) return name;
  return name.append("_").append(primitive(operation.attributes.as<Reduce>().combine).name);
}

/// Counts an element once, however often it repeats.
std::int64_t distinct_bytes(const Access& access) {
  std::int64_t count = std::min<std::int64_t>(access.layout.shape.numel(), 1);
  for (std::size_t axis = 0; axis < access.layout.shape.size(); ++axis) {
    if (access.layout.strides[axis] != 0) count *= access.layout.shape[axis];
  }
  return bytes_of(count, access.dtype);
}

std::int64_t traffic_of(const KernelSpec& spec) {
  std::int64_t bytes = 0;
  for (const auto* operands : {&spec.head.inputs, &spec.head.outputs, &spec.program.loads}) {
    for (const Access& operand : *operands) bytes += distinct_bytes(operand);
  }
  for (const Program::Store& store : spec.program.stores) bytes += distinct_bytes(store.access);
  return bytes;
}

/// A step that several groups repeat counts in the last of them.
KernelReport report_of(const Graph& graph, const Group& group, const KernelSpec& spec,
                       const std::vector<int>& uses_left) {
  KernelReport report{.bytes = traffic_of(spec)};
  for (const int place : group.steps) {
    const Operation& operation = graph.steps[place].operation;
    report.name += (report.name.empty() ? "" : "+") + name_of(operation);
    const auto flops = primitive(operation.op).flops;
    if (flops != nullptr && uses_left[place] == 1) report.flops += flops(operation);
  }
  const Operation& head = spec.head;
  if (head.op == Op::matmul) {
    report.shape = head.inputs[0].layout.shape;
    report.shape.push_back(head.inputs[1].layout.shape.back());
  } else if (spec.program.has_product) {
    report.shape = graph.steps[group.head].operation.outputs[0].layout.shape;
  } else if (head.op == Op::loop) {
    report.shape = {head.attributes.as<Loop>().length};
  } else if (!head.outputs.empty()) {
    report.shape = head.outputs[0].layout.shape;
    if (head.op == Op::reduce) report.shape[1] = head.attributes.as<Reduce>().length;
  } else {
    report.shape = {spec.program.count};
  }
  return report;
}

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Group& group, Task& task)
      : graph_(graph), group_(group), task_(task), program_(task.spec.program) {}

  void write(const std::vector<bool>& is_stored) {
    program_.dtype = group_.dtype.value_or(DType::float32);
    const Step& head = graph_.steps[group_.head >= 0 ? group_.head : group_.steps.back()];
    task_.spec.head = {head.operation.op, head.operation.attributes};
    program_.has_product = head.form() == Form::product;
    if (program_.has_product) {
      task_.spec.head.inputs = head.operation.inputs;
      task_.reads = head.inputs;
    }
    for (const int place : group_.steps) {
      const Step& step = graph_.steps[place];
      if (step.form() != Form::reduction) continue;
      task_.spec.head.outputs.push_back(step.operation.outputs[0]);
      task_.writes.push_back(step.outputs[0]);
    }
    const auto& side = program_.has_product ? head.operation.outputs : head.operation.inputs;
    program_.count = side[0].layout.shape.numel();

    // Slots can be numbered only when all loads are known.
    for (const int place : group_.steps) {
      const Step& step = graph_.steps[place];
      for (std::size_t i = 0; i < step.inputs.size() && step.form() != Form::product; ++i)
        slot_of(step, i);
      computed_[step.outputs[0]] = -1;
    }
    for (const int place : group_.steps) add(graph_.steps[place], is_stored);
  }

 private:
  void add(const Step& step, const std::vector<bool>& is_stored) {
    if (step.form() == Form::reduction) {
      program_.reduced.push_back(
          {slot_of(step, 0), step.operation.attributes.as<Reduce>().combine});
      return;
    }
    int slot = static_cast<int>(program_.loads.size());
    if (step.form() == Form::elementwise) {
      Program::Instruction instruction{step.operation.op};
      instruction.arguments.fill(slot_of(step, 0));
      for (std::size_t i = 1; i < step.inputs.size(); ++i)
        instruction.arguments[i] = slot_of(step, i);
      slot = program_.first_instruction_slot() + static_cast<int>(program_.code.size());
      program_.code.push_back(instruction);
    }
    computed_[step.outputs[0]] = slot;
    if (!is_stored[step.outputs[0]]) return;
    program_.stores.push_back({slot, step.operation.outputs[0]});
    task_.writes.push_back(step.outputs[0]);
  }

  /// Adds a load if the input is new to the program.
  int slot_of(const Step& step, std::size_t input) {
    const int array = step.inputs[input];
    if (const auto found = computed_.find(array); found != computed_.end()) return found->second;
    const Access& access = step.operation.inputs[input];
    const std::size_t first = task_.spec.head.inputs.size();
    int slot = 0;
    for (; slot < std::ssize(program_.loads); ++slot) {
      if (task_.reads[first + slot] == array && program_.loads[slot] == access) return slot;
    }
    program_.loads.push_back(access);
    task_.reads.push_back(array);
    return slot;
  }

  const Graph& graph_;
  const Group& group_;
  Task& task_;
  Program& program_;
  /// The slots of the arrays that the group makes.
  std::unordered_map<int, int> computed_;
};

/// By array: whether anything outside the group that makes it needs it.
std::vector<bool> find_stored(const Graph& graph, const std::vector<Group>& groups) {
  std::vector<const Group*> makers(graph.arrays.size());
  std::vector<bool> is_stored(graph.arrays.size(), true);
  for (const Group& group : groups) {
    for (const int place : group.steps) {
      const Step& step = graph.steps[place];
      for (const int array : step.inputs) {
        if (makers[array] != &group) is_stored[array] = true;
      }
      for (const int array : step.outputs) {
        makers[array] = &group;
        is_stored[array] = graph.arrays[array].home != Home::arena;
      }
    }
  }
  return is_stored;
}

}  // namespace

std::vector<Task> make_tasks(Graph& graph, const std::vector<Group>& groups) {
  const std::vector<bool> is_stored = find_stored(graph, groups);
  std::vector<Task> tasks;
  tasks.reserve(groups.size());
  std::vector<int> uses_left(graph.steps.size());
  for (const Group& group : groups) {
    for (const int place : group.steps) ++uses_left[place];
  }
  for (const Group& group : groups) {
    Task& task = tasks.emplace_back();
    task.position = group.head >= 0 ? group.head : group.steps.back();
    const Step& step = graph.steps[task.position];
    task.is_repeat = step.is_repeat;
    if (step.form() == Form::opaque || step.form() == Form::host) {
      task.spec.head = step.operation;
      task.reads = step.inputs;
      task.writes = step.outputs;
    } else {
      ProgramWriter(graph, group, task).write(is_stored);
    }
    task.report = report_of(graph, group, task.spec, uses_left);
    for (const int place : group.steps) {
      if (--uses_left[place] == 0) graph.steps[place] = Step();
    }
  }
  graph.steps = std::vector<Step>();
  return tasks;
}

Task task_for(const Operation& operation, int from, int to) {
  KernelSpec spec = kernel_for(flattened(operation), 1);
  const KernelReport report{name_of(operation), operation.inputs[0].layout.shape, 0,
                            traffic_of(spec)};
  return {std::move(spec), {from}, {to}, 0, report};
}

}  // namespace glia::ir
