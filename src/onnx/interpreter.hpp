#pragma once

#include "core/fail.hpp"
#include "onnx/element_types.hpp"
#include "onnx/graph.hpp"

#include <glia/dispatch.hpp>
#include <glia/ops.hpp>

#include <functional>
#include <optional>
#include <unordered_map>

// Runs a graph as ordinary operations, so that it can be traced and differentiated. Sizes, and all
// that follows from them and from constants, keep their elements even in a trace.
namespace glia::onnx {

constexpr Integer newest_opset = 27;

/// A tensor, or else a sequence of them, or else something that only Glia's own operations take.
struct Value {
  Value() = default;
  Value(Tensor only) : tensor(std::move(only)) {}
  explicit Value(Tensors items) : sequence(std::move(items)) {}

  Tensor tensor;
  std::optional<Tensors> sequence;
  /// A number, a cell or a child module's function.
  dispatch::Argument native;
};
using Values = std::vector<Value>;

struct Call;

/// The values that a graph sees.
struct Scope {
  /// Sees each call before it is made, in bodies too.
  using Observer = std::function<void(const Call&)>;

  Integer opset;
  /// The graph's main floating-point dtype, and the one that takes its place in this run.
  DType native, working;
  Observer observer = {};
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Value> values = {};

  /// Where Glia's own operations run.
  Device device = {};

  Scope inner() const { return {opset, native, working, observer, this, {}, device}; }
  /// Null if there is none.
  const Value* find(std::string_view name) const;
  const Value& operator[](const std::string& name) const;
  DType in_use(DType dtype) const { return dtype == native ? working : dtype; }
};

Values run(const Graph& graph, const Values& inputs, Scope scope);
Tensors tensors_of(const Values& values);

/// All names that the graph and its bodies read.
std::vector<std::string_view> names_read_by(const Graph& graph);

/// Throws an `InputError` that lists all operators and attributes that Glia lacks.
void require_support(const Graph& graph, Integer opset);

/// One node, with its inputs.
struct Call {
  const Node& node;
  const Scope& scope;
  Values inputs;

  Integer opset() const { return scope.opset; }
  bool has(std::size_t input) const {
    return input < inputs.size() && inputs[input].tensor.defined();
  }
  const Tensor& operator[](std::size_t input) const;
  /// Undefined if it is left out.
  Tensor optional(std::size_t input) const { return has(input) ? inputs[input].tensor : Tensor(); }
  Tensors all() const;
  const Tensors& sequence(std::size_t input) const;
  bool wants(std::size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }

  /// The elements of an input that sets a shape or an option.
  Shape integers(std::size_t input) const;
  std::vector<double> reals(std::size_t input) const;
  Integer only_integer(std::size_t input) const;
  double only_real(std::size_t input) const;
  /// An attribute that later opsets have as an input.
  std::optional<Shape> integers(const char* key, std::size_t input) const;

  bool has(std::string_view key) const { return node.attributes.contains(key); }
  Integer integer(const char* key) const { return node.attributes.get<Integer>(key); }
  Integer integer(const char* key, Integer usual) const { return node.attributes.get(key, usual); }
  bool flag(const char* key, bool usual = false) const { return integer(key, usual) != 0; }
  double real(const char* key, double usual) const { return node.attributes.get(key, usual); }
  /// One of `known`, of which the first is the default.
  std::string choice(const char* key, const Names& known) const;
  /// A list of so many integers, which are at least `least`.
  Shape each(const char* key, std::size_t count, Integer least) const;
  /// The attribute "axis", counted from the front of the first input.
  Integer axis(Integer usual) const;
  DType dtype(Integer code) const { return scope.in_use(element_type(code).dtype); }
  const Graph& body(const char* name) const;
};

/// An operator's inputs from the `first` on. They are weights only if the file says so.
struct FixedInputs {
  FixedInputs(std::size_t from = SIZE_MAX, bool settings = true)
      : first(from), are_settings(settings) {}

  std::size_t first;
  /// Whether they are shapes or options, which even a trace must know. No cell can hold those.
  bool are_settings;
};

/// For bounds, exponents, scales and statistics.
inline FixedInputs constants_from(std::size_t first) { return {first, false}; }

struct Operator {
  Operator(std::string_view op, std::string_view keys, Tensor (*one)(const Call&),
           FixedInputs inputs = {})
      : name(op), attributes(keys), run_one(one), fixed(inputs) {}
  Operator(std::string_view op, std::string_view keys, Values (*many)(const Call&),
           FixedInputs inputs = {})
      : name(op), attributes(keys), run_many(many), fixed(inputs) {}

  std::string_view name;
  /// All that it understands, with spaces between them.
  std::string_view attributes;
  Tensor (*run_one)(const Call&) = nullptr;
  Values (*run_many)(const Call&) = nullptr;
  FixedInputs fixed;
};
using Operators = std::vector<Operator>;

/// Null if Glia lacks it.
const Operator* find_operator(std::string_view name);

// Each file of operators gives the table its own.
Operators control_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators layer_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators sequence_operators();
Operators shaping_operators();
Operators signal_operators();
Operators window_operators();
/// For a name such as "glia.sum". Null if there is no such operation that a graph may hold.
const Operator* native_operator(std::string_view name);

// What several of those files need.

Integer checked_axis(Integer axis, const Tensor& x);
/// The least value of a dtype, which for real numbers is minus infinity.
Scalar lowest_of(DType dtype);
/// 0, 1, ... along one axis of `x`, to broadcast over it.
Tensor positions_along(const Tensor& x, Integer axis);
/// `log_softmax`, with all the digits of a result near 0, as ONNX asks.
Tensor log_probabilities_of(const Tensor& logits, Integer axis);
Tensor integer_vector(const Shape& values);
/// The operator "Conv" with the attributes of this call.
Tensor convolution(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace glia::onnx
