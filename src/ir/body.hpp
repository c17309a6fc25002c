#pragma once

#include <glia/custom.hpp>

#include "ir/history.hpp"
#include "ir/recipe.hpp"

// Functions within functions: the body of a loop, what `vmap` maps, and what a solver solves.
namespace glia::ir {

/// A traced function that can be done again on other values. It holds none but single numbers.
class Body {
 public:
  /// Takes the arguments, and then what the function has captured. See `Recipe` for `known`.
  Tensors operator()(const Tensors& given, const Tensors& known = {}) const;
  /// Whether a result depends on an input: in any way, or only as gradients go.
  bool comes_from(std::size_t result, std::size_t input, bool by_history) const {
    return sources_[by_history][result][input];
  }
  /// Users' operators are compared by their names and settings.
  bool operator==(const Body& other) const;

  std::vector<TensorType> inputs, results;
  /// Of one call: the operations that compute, their arithmetic, and the bytes that they make.
  std::int64_t operations = 0;
  double flops = 0, bytes = 0;
  /// What it has at any depth: a user's kernel, a rule for derivatives, and a loop that the data
  /// end.
  bool calls_user = false, has_custom = false, may_not_end = false;

 private:
  friend class NestedTrace;
  explicit Body(Recipe recipe) : recipe_(std::move(recipe)) {}

  Recipe recipe_;
  /// For each of the recipe's starts: its number, or else its place among the inputs.
  Tensors numbers_;
  std::vector<std::size_t> places_;
  std::array<std::vector<std::vector<bool>>, 2> sources_;
};

struct Closure {
  Tensors operator()(Tensors arguments) const;
  /// Whether both do the same with the same captured values.
  bool operator==(const Closure& other) const;

  std::shared_ptr<const Body> body;
  Tensors captured;
};

/// One run of a function on row-major stand-ins, inside a trace or outside any. It changes no cell.
class NestedTrace {
 public:
  /// The stand-ins have the types, padded rows and axes of samples of the `examples`.
  NestedTrace(const TensorFunction& function, const Tensors& examples);

  /// Those that the function has made and its results need, oldest first.
  const Nodes& nodes() const { return nodes_; }
  bool uses(std::size_t argument) const;
  /// With `hoists`, work that depends on no argument stays outside, and its results are captured.
  Closure close(bool hoists) const;

  /// What no gradient of a result can reach, if the stand-ins stood for `given`.
  SharedCut cut_outside(const Tensor& result, const Tensors& given) const;
  /// Throws if the function takes a derivative through this argument by something outside, which
  /// the `values` that the argument takes were computed from.
  void refuse_partial_derivatives(std::string_view operation, std::size_t argument,
                                  const Tensors& values) const;

  Tensors stand_ins, results;
  /// The cells that the function assigns to.
  std::vector<Parameter> assigned;
  /// Its host calls and collectives, which `close` leaves out.
  Nodes effects;

 private:
  std::uint64_t first_serial_ = Node::next_serial();
  Nodes nodes_;
  std::vector<Trace::WatchedArgument> watched_;
};

}  // namespace glia::ir
