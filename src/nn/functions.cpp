#include <glia/nn/functions.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"

#include <numeric>

namespace glia::nn {
namespace {

using Tensors = std::vector<Tensor>;
using Integer = std::int64_t;
using Unary = Tensor (*)(const Tensor&);

constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

// In the order of their enumerators.
std::vector<std::string> operation_names() { return {"add", "subtract", "multiply", "divide"}; }
std::vector<std::string> fused_names() {
  return {"none", "relu", "relu1", "relu6", "tanh", "sigmoid"};
}

Tensor binary_arithmetic(const Tensors& inputs, Arithmetic operation, FusedActivation activation) {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  static constexpr std::array<Binary, 4> operations{operator+, operator-, operator*, operator/ };
  static constexpr std::array<Unary, 6> activations{
      [](const Tensor& x) { return x; }, relu, relu1, relu6, tanh, sigmoid};
  const Tensor result = operations[static_cast<std::size_t>(operation)](inputs[0], inputs[1]);
  return activations[static_cast<std::size_t>(activation)](result);
}

Unary gelu_form(const std::string& approximate) {
  const bool exact =
      Spec("gelu").set("approximate", approximate).choice("approximate", {"none", "tanh"}) == 0;
  return exact ? gelu : gelu_tanh;
}

template <class Plain>
ModuleType without_options() {
  return {Plain().type(), {}, [](const Blueprint&) { return Plain(); }};
}

template <class Simple>
ModuleType with_number(const char* key) {
  return {Simple().type(), {key}, [key](const Blueprint& b) {
            return b.contains(key) ? Simple(b.get<double>(key)) : Simple();
          }};
}

template <class Normalizer>
ModuleType softmax_type() {
  return {Normalizer().type(), {"dim", "beta"}, [](const Blueprint& b) {
            return Normalizer(b.get<Integer>("dim", -1), b.get("beta", 1.0));
          }};
}

Config config_of(const ElementwiseOperator& operation) {
  const std::vector<double> settings = operation.settings();
  return Spec("elementwise")
      .set("operator", operation.name())
      .set("settings", Config::list({settings.begin(), settings.end()}));
}

}  // namespace

Lambda::Lambda(std::function<Tensor(const Tensor&)> function, Config config)
    : Lambda([function = std::move(function)](const Tensors& x) { return Tensors{function(x[0])}; },
             1, 1, std::move(config)) {}

Lambda::Lambda(TensorFunction function, std::size_t least, std::size_t most, Config config)
    : Layer(std::move(config)), function_(std::move(function)), least_(least), most_(most) {}

Tensors Lambda::forward_many(const Tensors& inputs) const {
  require_inputs(inputs, least_, most_);
  return function_(inputs);
}

Identity::Identity() : Layer([](const Tensors& x) { return x; }, 1, any_number, "identity") {}
ReLU::ReLU() : Layer(relu, "relu") {}
ReLU6::ReLU6() : Layer(relu6, "relu6") {}
ReLU1::ReLU1() : Layer(relu1, "relu1") {}
SELU::SELU() : Layer(selu, "selu") {}
SiLU::SiLU() : Layer(silu, "silu") {}
Sigmoid::Sigmoid() : Layer(sigmoid, "sigmoid") {}
LogSigmoid::LogSigmoid() : Layer(log_sigmoid, "log_sigmoid") {}
Softsign::Softsign() : Layer(softsign, "softsign") {}
Tanh::Tanh() : Layer(tanh, "tanh") {}

void Identity::declare(Traits& traits) const { traits.passes_inputs_on = true; }

LeakyReLU::LeakyReLU(double negative_slope)
    : Layer([=](const Tensor& x) { return leaky_relu(x, negative_slope); },
            Spec("leaky_relu").finite("negative_slope", negative_slope)) {}

ELU::ELU(double alpha)
    : Layer([=](const Tensor& x) { return elu(x, alpha); }, Spec("elu").finite("alpha", alpha)) {}

GELU::GELU(const std::string& approximate)
    : Layer(gelu_form(approximate), Spec("gelu").set("approximate", approximate)) {}

Softplus::Softplus(double beta)
    : Layer([=](const Tensor& x) { return softplus(x, beta); },
            Spec("softplus").positive("beta", beta)) {}

Softmax::Softmax(Integer dim, double beta)
    : Layer([=](const Tensor& x) { return softmax(x, dim, beta); },
            Spec("softmax").set("dim", dim).finite("beta", beta)) {}

LogSoftmax::LogSoftmax(Integer dim, double beta)
    : Layer([=](const Tensor& x) { return log_softmax(x, dim, beta); },
            Spec("log_softmax").set("dim", dim).finite("beta", beta)) {}

Flatten::Flatten(Integer start_dim, Integer end_dim)
    : Layer([=](const Tensor& x) { return flatten(x, start_dim, end_dim); },
            Spec("flatten").set("start_dim", start_dim).set("end_dim", end_dim)) {}

Unflatten::Unflatten(Integer dim, const Shape& unflattened_size)
    : Layer([=](const Tensor& x) { return unflatten(x, dim, unflattened_size); },
            Spec("unflatten")
                .set("dim", dim)
                .each_at_least("unflattened_size", unflattened_size, -1)) {}

Transpose::Transpose(Integer dim0, Integer dim1)
    : Layer([=](const Tensor& x) { return transpose(x, dim0, dim1); },
            Spec("transpose").set("dim0", dim0).set("dim1", dim1)) {}

Select::Select(Integer dim, Integer index)
    : Layer([=](const Tensor& x) { return select(x, dim, index); },
            Spec("select").set("dim", dim).set("index", index)) {}

Mean::Mean(const Axes& dim)
    : Layer([=](const Tensor& x) { return mean(x, dim); }, Spec("mean").set("dim", dim)) {}

Slice::Slice(Integer dim, Integer start, Integer stop, Integer step)
    : Layer([=](const Tensor& x) { return slice(x, dim, start, stop, step); },
            Spec("slice")
                .set("dim", dim)
                .set("start", start)
                .set("stop", stop)
                .at_least("step", step)) {}

Split::Split(const Shape& sizes, Integer dim)
    : Layer([=](const Tensors& x) { return split(x[0], sizes, dim); }, 1, 1,
            Spec("split").each_at_least("sizes", sizes, 0).set("dim", dim)) {}

Concat::Concat(Integer dim)
    : Layer([=](const Tensors& x) { return Tensors{concat(x, dim)}; }, 1, any_number,
            Spec("concat").set("dim", dim)) {}

Sum::Sum()
    : Layer([](const Tensors& x) { return Tensors{std::accumulate(x.begin() + 1, x.end(), x[0])}; },
            1, any_number, "sum") {}

BinaryArithmetic::BinaryArithmetic(Arithmetic operation, FusedActivation activation)
    : Layer([=](const Tensors& x) { return Tensors{binary_arithmetic(x, operation, activation)}; },
            2, 2,
            Spec("binary_arithmetic")
                .one_of("operation", operation_names(), operation)
                .one_of("activation", fused_names(), activation)) {}

Elementwise::Elementwise(const ElementwiseOperator& operation)
    : Layer([own = std::shared_ptr(operation.clone())](const Tensors& x) { return (*own)(x); }, 1,
            any_number, config_of(operation)) {}

std::vector<ModuleType> function_types() {
  return {
      without_options<Identity>(),
      without_options<ReLU>(),
      without_options<ReLU6>(),
      without_options<ReLU1>(),
      without_options<SELU>(),
      without_options<SiLU>(),
      without_options<Sigmoid>(),
      without_options<LogSigmoid>(),
      without_options<Softsign>(),
      without_options<Tanh>(),
      without_options<Sum>(),
      with_number<LeakyReLU>("negative_slope"),
      with_number<ELU>("alpha"),
      with_number<Softplus>("beta"),
      softmax_type<Softmax>(),
      softmax_type<LogSoftmax>(),
      {"gelu",
       {"approximate"},
       [](const Blueprint& b) { return GELU(b.get<std::string>("approximate", "none")); }},
      {"flatten",
       {"start_dim", "end_dim"},
       [](const Blueprint& b) {
         return Flatten(b.get<Integer>("start_dim", 1), b.get<Integer>("end_dim", -1));
       }},
      {"unflatten",
       {"dim", "unflattened_size"},
       [](const Blueprint& b) {
         return Unflatten(b.get<Integer>("dim", 1), b.get<Axes>("unflattened_size"));
       }},
      {"transpose",
       {"dim0", "dim1"},
       [](const Blueprint& b) {
         return Transpose(b.get<Integer>("dim0"), b.get<Integer>("dim1"));
       }},
      {"select",
       {"dim", "index"},
       [](const Blueprint& b) { return Select(b.get<Integer>("dim"), b.get<Integer>("index")); }},
      {"mean", {"dim"}, [](const Blueprint& b) { return Mean(b.get<Axes>("dim")); }},
      {"slice",
       {"dim", "start", "stop", "step"},
       [](const Blueprint& b) {
         return Slice(b.get<Integer>("dim"), b.get<Integer>("start", 0),
                      b.get("stop", Slice::to_end), b.get<Integer>("step", 1));
       }},
      {"split",
       {"sizes", "dim"},
       [](const Blueprint& b) { return Split(b.get<Axes>("sizes"), b.get<Integer>("dim", 1)); }},
      {"concat", {"dim"}, [](const Blueprint& b) { return Concat(b.get<Integer>("dim", 1)); }},
      {"binary_arithmetic",
       {"operation", "activation"},
       [](const Blueprint& b) {
         return BinaryArithmetic(static_cast<Arithmetic>(b["operation"].choice(operation_names())),
                                 get_choice(b, "activation", fused_names(), FusedActivation::none));
       }},
      {"elementwise",
       {"operator", "settings"},
       [](const Blueprint& b) {
         const auto settings = b.get<std::vector<double>>("settings", {});
         return Elementwise(*ElementwiseOperator::create(b.get<std::string>("operator"), settings));
       }},
  };
}

}  // namespace glia::nn
