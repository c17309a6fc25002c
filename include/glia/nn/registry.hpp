#pragma once

#include <glia/nn/module.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::nn {

/// The module that a config describes. Given the types of its inputs, it infers input sizes, takes
/// on their floating-point dtype and checks that each layer can take what reaches it. Any fault is
/// an `InputError` with the config's origin and the module's path.
Module make_module(const Config& config, const std::vector<TensorType>& inputs = {});

/// A saved module again: made from its config, tied as it was, and holding the state in its own
/// dtypes. It draws no random numbers.
Module restore_module(const Config& config, const State& state);

/// What a factory gets: a config whose keys were checked, and the inputs' types if they are known.
class Blueprint : public Config {
 public:
  Blueprint(Config config, std::vector<TensorType> inputs)
      : Config(std::move(config)), inputs_(std::move(inputs)) {}

  const std::vector<TensorType>& inputs() const { return inputs_; }
  /// The option `key`, or else the size of the first input along `axis`.
  std::int64_t input_size(std::string_view key, std::int64_t axis) const;

 private:
  std::vector<TensorType> inputs_;
};

struct ModuleType {
  std::string name;
  /// The options that a config may have beside "type" and "name".
  std::vector<std::string> keys;
  std::function<Module(const Blueprint&)> make;
};

/// Lets `make_module`, and so job files and loading, make modules of a type of your own.
void register_module(ModuleType type);
/// The names of all registered types, sorted.
std::vector<std::string> module_types();

}  // namespace glia::nn

#pragma GCC visibility pop
