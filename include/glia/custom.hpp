#pragma once

#include <glia/tensor.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Gives a gradient for each input; an undefined tensor stands for zeros.
using BackwardFunction = std::function<std::vector<Tensor>(
    const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
    const std::vector<Tensor>& output_gradients)>;

/// `forward` with `backward` as its gradient rule. Higher derivatives differentiate `backward`.
/// Either may use `host_call` to run code that is not made of Glia's operations. Gradients reach
/// only the inputs: one by a parameter that `forward` captures is refused.
TensorFunction custom_vjp(TensorFunction forward, BackwardFunction backward);

/// Gives the change of each output from those of the inputs, and must be linear in those.
using TangentFunction = std::function<std::vector<Tensor>(
    const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
    const std::vector<Tensor>& input_tangents)>;

/// The same with a rule for forward mode, from which Glia derives the gradient.
TensorFunction custom_jvp(TensorFunction forward, TangentFunction tangent);

/// `block`, with none of its intermediate values kept for the backward pass, which computes them
/// again. Results and derivatives stay the same, also with parameters and dropout inside it.
TensorFunction recompute(TensorFunction block);

/// Runs `function` on real values, on the calling thread, and in a compiled step on every call.
/// It must return tensors of `result_types`. It has no gradient unless `custom_vjp` gives it one.
std::vector<Tensor> host_call(TensorFunction function, const std::vector<Tensor>& inputs,
                              std::vector<TensorType> result_types);

/// The same stretch of elements from each of several tensors.
template <class Pointer>
class BasicSpans {
 public:
  BasicSpans(std::span<const Pointer> data, std::span<const DType> dtypes, std::size_t length)
      : data_(data), dtypes_(dtypes), length_(length) {}

  std::size_t count() const { return data_.size(); }
  std::size_t length() const { return length_; }
  DType dtype(std::size_t index) const { return dtypes_[index]; }

  /// The elements of one tensor. Throws unless `T` is their type.
  template <class T>
  auto get(std::size_t index) const {
    using Element = std::conditional_t<std::is_const_v<std::remove_pointer_t<Pointer>>, const T, T>;
    require(index, dtype_of<T>());
    return std::span(static_cast<Element*>(data_[index]), length_);
  }

 private:
  void require(std::size_t index, DType dtype) const;

  std::span<const Pointer> data_;
  std::span<const DType> dtypes_;
  std::size_t length_;
};
using InputSpans = BasicSpans<const void*>;
using OutputSpans = BasicSpans<void*>;
extern template class BasicSpans<const void*>;
extern template class BasicSpans<void*>;

/// An elementwise operation written as plain loops. Glia broadcasts the inputs, and calls `forward`
/// and `backward` on stretches of them from several threads at once. It has first derivatives only.
class ElementwiseOperator {
 public:
  using Factory = std::function<std::unique_ptr<ElementwiseOperator>(std::span<const double>)>;

  virtual ~ElementwiseOperator() = default;

  /// The name under which it is registered, saved and profiled.
  virtual std::string name() const = 0;
  /// The outputs' dtypes for these inputs. Throw to refuse them.
  virtual std::vector<DType> output_dtypes(std::span<const DType> inputs) const = 0;
  virtual void forward(InputSpans inputs, OutputSpans outputs) const = 0;
  /// Gradients have the dtypes of their tensors, and start as zeros.
  virtual void backward(InputSpans inputs, InputSpans output_gradients,
                        OutputSpans input_gradients) const = 0;
  virtual std::unique_ptr<ElementwiseOperator> clone() const = 0;
  /// The numbers from which the registered factory makes an equal operator.
  virtual std::vector<double> settings() const { return {}; }
  /// CUDA C++ that defines `forward` and `backward` for one element; see "docs/gpu.md". Without it,
  /// tensors on a GPU take a detour through the host.
  virtual std::string device_source() const { return {}; }

  /// Applies a clone, so later changes to this object do not reach the result or its gradient.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

  /// Lets `create`, and so the loading of a model, make operators of this name.
  static void register_type(const std::string& name, Factory factory);
  static std::unique_ptr<ElementwiseOperator> create(const std::string& name,
                                                     std::span<const double> settings);

 protected:
  ElementwiseOperator() = default;
  ElementwiseOperator(const ElementwiseOperator&) = default;
  ElementwiseOperator& operator=(const ElementwiseOperator&) = default;
};

}  // namespace glia

#pragma GCC visibility pop
