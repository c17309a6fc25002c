#pragma once

#include <glia/custom.hpp>
#include <glia/nn/module.hpp>

#include <functional>
#include <limits>

#pragma GCC visibility push(default)

// Modules that hold no state. An option named `dim` is an axis, as in PyTorch.
namespace glia::nn {

/// A function as a module. To be loaded from a file, it needs a config whose type is registered.
class Lambda : public Layer<Lambda> {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function, Config config = "lambda");
  /// For `least` to `most` inputs, and any number of outputs.
  Lambda(TensorFunction function, std::size_t least, std::size_t most, Config config = "lambda");

 protected:
  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;

 private:
  TensorFunction function_;
  std::size_t least_;
  std::size_t most_;
};

/// Returns its inputs, however many.
struct Identity : Layer<Identity, Lambda> {
  Identity();

 protected:
  void declare(Traits& traits) const override;
};
struct ReLU : Layer<ReLU, Lambda> {
  ReLU();
};
struct ReLU6 : Layer<ReLU6, Lambda> {
  ReLU6();
};
struct ReLU1 : Layer<ReLU1, Lambda> {
  ReLU1();
};
struct LeakyReLU : Layer<LeakyReLU, Lambda> {
  explicit LeakyReLU(double negative_slope = 0.01);
};
struct ELU : Layer<ELU, Lambda> {
  explicit ELU(double alpha = 1);
};
struct SELU : Layer<SELU, Lambda> {
  SELU();
};
/// `approximate` is "none" or "tanh".
struct GELU : Layer<GELU, Lambda> {
  explicit GELU(const std::string& approximate = "none");
};
struct SiLU : Layer<SiLU, Lambda> {
  SiLU();
};
struct Sigmoid : Layer<Sigmoid, Lambda> {
  Sigmoid();
};
struct LogSigmoid : Layer<LogSigmoid, Lambda> {
  LogSigmoid();
};
struct Softplus : Layer<Softplus, Lambda> {
  explicit Softplus(double beta = 1);
};
struct Softsign : Layer<Softsign, Lambda> {
  Softsign();
};
struct Tanh : Layer<Tanh, Lambda> {
  Tanh();
};
/// `beta` is an inverse temperature.
struct Softmax : Layer<Softmax, Lambda> {
  explicit Softmax(std::int64_t dim = -1, double beta = 1);
};
struct LogSoftmax : Layer<LogSoftmax, Lambda> {
  explicit LogSoftmax(std::int64_t dim = -1, double beta = 1);
};

struct Flatten : Layer<Flatten, Lambda> {
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1);
};
struct Unflatten : Layer<Unflatten, Lambda> {
  Unflatten(std::int64_t dim, const Shape& unflattened_size);
};
struct Transpose : Layer<Transpose, Lambda> {
  Transpose(std::int64_t dim0, std::int64_t dim1);
};
/// One entry along an axis, without that axis.
struct Select : Layer<Select, Lambda> {
  Select(std::int64_t dim, std::int64_t index);
};
struct Mean : Layer<Mean, Lambda> {
  explicit Mean(const Axes& dim);
};
/// One input to several outputs of these sizes.
struct Split : Layer<Split, Lambda> {
  explicit Split(const Shape& sizes, std::int64_t dim = 1);
};
/// Several inputs to one output.
struct Concat : Layer<Concat, Lambda> {
  explicit Concat(std::int64_t dim = 1);
};
struct Sum : Layer<Sum, Lambda> {
  Sum();
};

struct Slice : Layer<Slice, Lambda> {
  static constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();
  Slice(std::int64_t dim, std::int64_t start, std::int64_t stop = to_end, std::int64_t step = 1);
};

enum class Arithmetic : std::uint8_t { add, subtract, multiply, divide };
enum class FusedActivation : std::uint8_t { none, relu, relu1, relu6, tanh, sigmoid };

/// `activation(a operation b)` with broadcasting. Compiled or built, it is one kernel.
struct BinaryArithmetic : Layer<BinaryArithmetic, Lambda> {
  explicit BinaryArithmetic(Arithmetic operation,
                            FusedActivation activation = FusedActivation::none);
};

/// A clone of an operator as a module. It can be loaded if the operator's type is registered.
struct Elementwise : Layer<Elementwise, Lambda> {
  explicit Elementwise(const ElementwiseOperator& operation);
};

}  // namespace glia::nn

#pragma GCC visibility pop
