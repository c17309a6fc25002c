#pragma once

#include <glia/cell.hpp>
#include <glia/compile.hpp>
#include <glia/tensor_map.hpp>

#include <functional>
#include <string>
#include <utility>
#include <vector>

// Compares Glia with the results that tools/reference/generate.py stored in data/.
namespace glia::test {

using X = const Tensor&;
using Tensors = std::vector<Tensor>;

/// The stored tensors of one case, in the precision and on the device under test.
class Stored {
 public:
  Stored(TensorMap tensors, DType dtype, Device device)
      : tensors_(std::move(tensors)), dtype_(dtype), device_(device) {}

  DType dtype() const { return dtype_; }
  Stored in_float64() const { return {tensors_, DType::float64, device_}; }
  Device device() const { return device_; }
  TensorMap group(const std::string& name) const;
  Tensors inputs() const;
  /// Expects the same names, types and values as in the group.
  void expect(const std::string& group_name, const TensorMap& actual) const;

 private:
  TensorMap tensors_;
  DType dtype_;
  Device device_;
};

enum class Execution : std::uint8_t { eager, compiled };

template <class Lambda>
auto executed(Execution execution, Lambda lambda) {
  std::function function(std::move(lambda));
  if (execution == Execution::compiled) function = compile(function);
  return function;
}

struct Check {
  std::string name;
  std::function<void(const Stored&, Execution)> run;
};

/// Registers a test per check, which runs it eager and compiled in float32 and float64, the same
/// for a GPU, and one that the checks and the cases in data/<topic>.safetensors have the same
/// names.
bool register_checks(const std::string& topic, const std::vector<Check>& checks);

template <class Case>
bool register_table(const std::string& topic, const std::vector<Case>& table,
                    void (*check)(const Case&, const Stored&, Execution)) {
  std::vector<Check> checks;
  checks.reserve(table.size());
  for (const Case& entry : table) checks.push_back({entry.name, std::bind_front(check, entry)});
  return register_checks(topic, checks);
}

/// A function or capture-free lambda of any number of tensors that gives one tensor or several.
class Function {
 public:
  template <class Plain>
  Function(Plain function) : call_(on_lists(+function)) {}

  Tensors operator()(const Tensors& inputs) const { return call_(inputs); }

 private:
  template <class Result, class... Arguments>
  static std::function<Tensors(const Tensors&)> on_lists(Result (*function)(Arguments...)) {
    return [function](const Tensors& inputs) {
      return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
        return Tensors{function(inputs.at(Index)...)};
      }
      (std::index_sequence_for<Arguments...>());
    };
  }

  std::function<Tensors(const Tensors&)> call_;
};

using NamedParameters = std::vector<std::pair<std::string, Parameter>>;

/// Compares the outputs, and the first and second derivatives by the inputs and the parameters.
void check_derivatives(const Stored& stored, Execution execution,
                       const std::function<Tensors(const Tensors&)>& function,
                       const NamedParameters& parameters = {});

struct FunctionCase {
  std::string name;
  Function function;
};
using FunctionTable = std::vector<FunctionCase>;

inline void check_function(const FunctionCase& entry, const Stored& stored, Execution execution) {
  check_derivatives(stored, execution, entry.function);
}

}  // namespace glia::test
