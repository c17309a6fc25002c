#include "onnx/interpreter.hpp"

#include "ir/checks.hpp"
#include "ir/value.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace glia::onnx {
namespace {

void find_gaps(const Graph& graph, std::set<std::string>& gaps) {
  for (const Node& node : graph.nodes) {
    for (const Graph& body : node.bodies) find_gaps(body, gaps);
    const Operator* op = find_operator(node.op);
    if (op == nullptr) {
      gaps.insert("the operator " + node.op);
      continue;
    }
    const std::string known = fmt::format(" {} ", op->attributes);
    for (const std::string& key : node.attributes.keys()) {
      if (known.find(fmt::format(" {} ", key)) != std::string::npos) continue;
      gaps.insert(fmt::format("the attribute '{}' of {}", key, node.op));
    }
  }
}

/// Constants and sizes are made on the CPU, and follow the data.
void gather_on_one_device(Values& values) {
  Device device;
  for (const Value& value : values) {
    if (value.tensor.defined() && value.tensor.device() != Device::cpu())
      device = value.tensor.device();
  }
  for (Value& value : values) {
    if (value.tensor.defined()) value.tensor = value.tensor.to(device);
  }
}

void run_node(const Node& node, Scope& scope) {
  Call call{node, scope, {}};
  for (const std::string& name : node.inputs)
    call.inputs.push_back(name.empty() ? Value() : scope[name]);
  gather_on_one_device(call.inputs);
  if (scope.observer) scope.observer(call);
  const Operator& op = *find_operator(node.op);
  const Values results = op.run_one != nullptr ? Values{op.run_one(call)} : op.run_many(call);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= results.size()) fail("its output number {} is not supported", i + 1);
    scope.values[node.outputs[i]] = results[i];
  }
}

const Tensor& known(const Call& call, std::size_t input) {
  if (ir::Value::of(call[input]).is_traced()) {
    fail("'{}' sets a shape or an option from the data, which is not supported in a compiled call",
         call.node.inputs[input]);
  }
  return call[input];
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  static const auto* const table = [] {
    auto* all = new std::unordered_map<std::string_view, Operator>;
    for (const auto list :
         {control_operators, elementwise_operators, indexing_operators, layer_operators,
          product_operators, recurrent_operators, reduction_operators, resampling_operators,
          sequence_operators, shaping_operators, signal_operators, window_operators}) {
      for (const Operator& op : list()) all->emplace(op.name, op);
    }
    return all;
  }();
  const auto found = table->find(name);
  return found == table->end() ? native_operator(name) : &found->second;
}

void require_support(const Graph& graph, Integer opset) {
  std::set<std::string> gaps;
  find_gaps(graph, gaps);
  std::string list;
  for (const std::string& gap : gaps) list += (list.empty() ? "" : ", ") + gap;
  if (!gaps.empty()) fail<InputError>("these are not supported: {}", list);
  if (opset < 1 || opset > newest_opset) {
    fail<InputError>("opset {} is not supported; export with one from 1 to {}", opset,
                     newest_opset);
  }
}

std::vector<std::string_view> names_read_by(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node& node : graph.nodes) {
    names.insert(names.end(), node.inputs.begin(), node.inputs.end());
    for (const Graph& body : node.bodies)
      std::ranges::copy(names_read_by(body), std::back_inserter(names));
  }
  for (const ValueInfo& output : graph.outputs) names.push_back(output.name);
  return names;
}

Values run(const Graph& graph, const Values& inputs, Scope scope) {
  if (inputs.size() != graph.inputs.size()) {
    fail("a graph of {} inputs is given {}", graph.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) scope.values[graph.inputs[i].name] = inputs[i];
  std::unordered_map<std::string_view, const Node*> last_uses;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.inputs) last_uses[name] = &node;
    for (const Graph& body : node.bodies) {
      for (const std::string_view name : names_read_by(body)) last_uses[name] = &node;
    }
  }
  for (const ValueInfo& output : graph.outputs) last_uses[output.name] = nullptr;
  for (const Node& node : graph.nodes) {
    try {
      run_node(node, scope);
    } catch (const Error& error) {
      // Glia's own operations name themselves, and their results have no names that a user knows.
      if (native_operator(node.op) != nullptr) throw InputError(error.what());
      fail<InputError>("{} for '{}': {}", node.op, node.outputs.empty() ? "" : node.outputs[0],
                       error.what());
    }
    for (const std::string& name : node.inputs) {
      if (last_uses[name] == &node) scope.values.erase(name);
    }
  }
  Values outputs;
  for (const ValueInfo& output : graph.outputs) outputs.push_back(scope[output.name]);
  return outputs;
}

Tensors tensors_of(const Values& values) {
  Tensors tensors(values.size());
  std::ranges::transform(values, tensors.begin(), &Value::tensor);
  return tensors;
}

const Value* Scope::find(std::string_view name) const {
  if (const auto found = values.find(name); found != values.end()) return &found->second;
  return outer == nullptr ? nullptr : outer->find(name);
}

const Value& Scope::operator[](const std::string& name) const {
  const Value* value = find(name);
  if (value == nullptr) fail<InputError>("no earlier node gives '{}'", name);
  return *value;
}

const Tensor& Call::operator[](std::size_t input) const {
  if (!has(input)) fail("its input number {} must be a tensor", input + 1);
  return inputs[input].tensor;
}

Tensors Call::all() const {
  Tensors tensors{(*this)[0]};
  for (std::size_t i = 1; i < inputs.size(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

const Tensors& Call::sequence(std::size_t input) const {
  if (input < inputs.size()) {
    if (const auto& items = inputs[input].sequence) return *items;
  }
  fail("its input number {} must be a sequence", input + 1);
}

Shape Call::integers(std::size_t input) const { return known(*this, input).to_vector<Integer>(); }
std::vector<double> Call::reals(std::size_t input) const {
  return known(*this, input).to_vector<double>();
}
Integer Call::only_integer(std::size_t input) const { return known(*this, input).item<Integer>(); }
double Call::only_real(std::size_t input) const { return known(*this, input).item<double>(); }

std::optional<Shape> Call::integers(const char* key, std::size_t input) const {
  if (has(key)) return node.attributes.get<Axes>(key);
  return has(input) ? std::optional(integers(input)) : std::nullopt;
}

std::string Call::choice(const char* key, const Names& known) const {
  std::string given = node.attributes.get(key, known[0]);
  if (std::ranges::count(known, given) == 0) fail("the {} '{}' is not supported", key, given);
  return given;
}

Shape Call::each(const char* key, std::size_t count, Integer least) const {
  Shape values = node.attributes.get<Axes>(key, Shape::filled(count, least));
  if (values.size() != count || std::ranges::any_of(values, [&](Integer value) {
        return value < least || value > INT32_MAX;
      })) {
    fail("'{}' must be {} integers from {} to 2^31, not {}", key, count, least, values);
  }
  return values;
}

Integer Call::axis(Integer usual) const { return checked_axis(integer("axis", usual), (*this)[0]); }

const Graph& Call::body(const char* name) const {
  const std::size_t place = std::ranges::find(node.body_names, name) - node.body_names.begin();
  if (place == node.bodies.size()) fail("it has no '{}'", name);
  return node.bodies[place];
}

Integer checked_axis(Integer axis, const Tensor& x) {
  return ir::check_axis("axis", axis, x.shape());
}

Scalar lowest_of(DType dtype) {
  if (is_floating(dtype)) return -INFINITY;
  return dtype == DType::int64 ? INT64_MIN : dtype == DType::int32 ? INT32_MIN : 0;
}

Tensor positions_along(const Tensor& x, Integer axis) {
  Shape shape = Shape::filled(x.rank(), 1);
  shape[checked_axis(axis, x)] = x.size(axis);
  return reshape(arange(x.size(axis), DType::int64, x.device()), shape);
}

Tensor integer_vector(const Shape& values) {
  return tensor(std::vector(values.begin(), values.end()));
}

}  // namespace glia::onnx
