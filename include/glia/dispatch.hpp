#pragma once

#include <glia/cell.hpp>
#include <glia/custom.hpp>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

// Every operation by name, for other languages and for models that a file holds as a graph.
//
//     dispatch::find("sum")->call({x, dispatch::Arguments{0, 2}, true})
//
// The arguments are those of the C++ function, followed by the members of its options. An enum or a
// dtype is its name, a complex tensor is a list of its two parts, and a struct comes back as a
// list.
namespace glia::dispatch {

struct Argument;
using Arguments = std::vector<Argument>;

/// An argument or a result. An empty one stands for an undefined tensor or an unset option.
struct Argument : std::variant<std::monostate, bool, std::int64_t, double, std::string, Tensor,
                               Parameter, Buffer, Arguments, TensorFunction> {
  using variant::variant;

  template <class T>
  const T* get_if() const {
    return std::get_if<T>(static_cast<const variant*>(this));
  }
};

/// An argument of the wrong kind, such as a text in place of a tensor.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

struct Operation {
  std::string_view name;
  /// Arguments that are left out at the end count as empty.
  std::function<Argument(const Arguments&)> call;
  /// Whether it may call a function that it is given after it has returned.
  bool keeps_functions = false;
};

/// Null if there is none of that name.
const Operation* find(std::string_view name);

}  // namespace glia::dispatch

#pragma GCC visibility pop
