#pragma once

#include <glia/nn/module.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace serve {
class Engine;
}

/// A compiled model that takes and gives the user's own names and units. A classifier gives
/// probabilities. Any number of threads may call it at once, and no call changes the model.
/// "docs/solvers.md" is the manual.
///
///     const Predictor closure("runs/closure");
///     TensorMap results = closure({{"strain", strain}, {"density", density}});
class Predictor {
 public:
  /// The caller's memory, which is used in place. It has the samples along its first axis, and is
  /// row-major unless it has strides. Without a name, each sample holds all fields, one after
  /// another.
  struct Array {
    template <class T>
    Array(std::string_view field, const T* values, Shape sizes, Shape steps = {})
        : Array(field, values, std::move(sizes), dtype_of<T>(), std::move(steps)) {}
    Array(std::string_view field, const void* values, Shape sizes, DType type, Shape steps = {})
        : name(field),
          data(values),
          shape(std::move(sizes)),
          dtype(type),
          strides(std::move(steps)) {}

    std::string_view name;
    const void* data;
    Shape shape;
    DType dtype;
    /// In elements, one for each axis or none.
    Shape strides;
  };
  using Arrays = std::vector<Array>;

  /// Opens what `load_model` opens. The network runs on `device`, and results come back to where
  /// the inputs are.
  explicit Predictor(const std::string& path, Device device = {});
  /// Shares the module's weights and signature, and so follows its training. A module without a
  /// signature runs as it is.
  explicit Predictor(const nn::Module& model);

  /// From all inputs to all outputs, by name. A model with a signature gives values in float64.
  TensorMap operator()(const TensorMap& inputs) const;
  /// The same with all inputs joined in one tensor, and all outputs in another.
  Tensor operator()(const Tensor& samples) const;
  /// Fills any of the outputs.
  void operator()(const Arrays& inputs, const Arrays& outputs) const;
  /// From a tensor for each input field or port, to one for each output port.
  std::vector<Tensor> call(const std::vector<Tensor>& inputs) const;

  /// A bool for each sample: whether all its inputs lie within the ranges of the training data.
  Tensor in_range(const TensorMap& inputs) const;
  Tensor in_range(const Tensor& samples) const;
  Tensor in_range(const std::vector<Tensor>& inputs) const;
  void in_range(const Arrays& inputs, const Array& flags) const;

  /// The derivatives as [sample, output, input], where the fields follow each other.
  Tensor jacobian(const TensorMap& inputs) const;
  Tensor jacobian(const Tensor& samples) const;
  void jacobian(const Arrays& inputs, const Array& jacobians) const;

  /// The tangent-linear product: how all outputs change when the inputs move by `input_changes`.
  /// Inputs that are not named there stay as they are. `outputs` gets the prediction.
  TensorMap tangent(const TensorMap& inputs, const TensorMap& input_changes,
                    TensorMap* outputs = nullptr) const;
  void tangent(const Arrays& inputs, const Arrays& input_changes, const Arrays& output_changes,
               const Arrays& outputs = {}) const;
  /// The adjoint product: from the gradients of some cost by the outputs, to those by all inputs
  /// but indices and categories. Outputs that are not named count as zero.
  TensorMap adjoint(const TensorMap& inputs, const TensorMap& output_gradients,
                    TensorMap* outputs = nullptr) const;
  void adjoint(const Arrays& inputs, const Arrays& output_gradients, const Arrays& input_gradients,
               const Arrays& outputs = {}) const;

  /// Whether each result is sure to depend on its own sample alone, so that samples like these may
  /// come in any number of calls.
  bool keeps_samples_apart(const std::vector<Tensor>& inputs) const;
  /// The arrays as a batch that a `Trainer` of this model takes. It may borrow their memory.
  Batch batch(const Arrays& inputs, const Arrays& targets) const;

  /// The model's own, or else one of what the module says of itself.
  std::shared_ptr<const Signature> signature() const;
  /// What a call gives. These are the signature's outputs, but that a port of classes is the one
  /// field "probability", or "probability.<port>" if there are several, which lists them.
  const std::vector<Signature::Field>& outputs() const;
  /// What training takes: the signature's outputs without spreads and quantiles. Labels list their
  /// classes, even if those are only numbers.
  const std::vector<Signature::Field>& targets() const;
  /// The network alone, which works on normalised values.
  const nn::Module& model() const;
  /// The columns or variables in their order. Empty for a model without a signature.
  std::vector<std::string> input_names() const;
  std::vector<std::string> target_names() const;
  /// Those of the first output that has classes.
  std::vector<std::string> classes() const;

 private:
  std::shared_ptr<const serve::Engine> engine_;
};

}  // namespace glia

#pragma GCC visibility pop
