#include <glia/ops/elementwise.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/custom.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace glia {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, ElementwiseOperator::Factory> factories;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::vector<DType> dtypes_of(const ir::Tensors& tensors) {
  std::vector<DType> dtypes;
  for (const Tensor& tensor : tensors) dtypes.push_back(tensor.dtype());
  return dtypes;
}

std::vector<Access> infer_user(const ir::Attributes& attributes, const ir::Tensors& inputs) {
  std::vector<Access> results;
  for (const DType dtype : attributes.as<ir::UserOperator>().result_dtypes) {
    results.push_back({dtype, dense(inputs[0].shape())});
  }
  return results;
}

/// `backward` is linear in the outputs' gradients, so a unit one shows the slopes of an output.
/// That is all that `jvp` asks of it.
ir::Tensors by_output_gradients(const ir::Backward& at) {
  const std::size_t count = at.outputs.size();
  if (std::count(at.needs.begin(), at.needs.begin() + count, true) > 0) {
    fail(
        "{}: an ElementwiseOperator has first derivatives only; for more, write it with Glia's "
        "operations or `custom_vjp`",
        at.attributes.as<ir::UserOperator>().instance->name());
  }
  ir::Tensors gradients(at.inputs.size());
  for (std::size_t output = count; output < gradients.size(); ++output) {
    if (!at.needs[output]) continue;
    ir::Tensors operands = at.inputs;
    for (std::size_t i = count; i < operands.size(); ++i) {
      operands[i] = ir::constant(i == output ? 1 : 0, operands[i].type());
    }
    const ir::Tensors slopes = ir::perform_all(ir::Op::user_backward, operands, at.attributes);
    Tensor& total = gradients[output];
    for (std::size_t i = 0; i < count; ++i) {
      if (!at.gradients[i].defined()) continue;
      const Tensor term = (slopes[i] * at.gradients[i]).to(operands[output].dtype());
      total = total.defined() ? total + term : term;
    }
  }
  return gradients;
}

}  // namespace

ir::Primitive ir::describe_user_forward() {
  return {
      .infer = infer_user,
      .gradient =
          [](const Backward& backward) {
            Tensors operands = backward.inputs;
            for (std::size_t i = 0; i < backward.outputs.size(); ++i) {
              operands.push_back(contiguous(or_zeros(backward.gradients[i], backward.outputs[i])));
            }
            const UserOperator reverse{backward.attributes.as<UserOperator>().instance,
                                       dtypes_of(backward.inputs)};
            return perform_all(Op::user_backward, std::move(operands), Attributes::of(reverse));
          },
      .batched = batched_elements<Op::user_forward>,
      .needs_row_major = true,
      .may_fail = true};
}

ir::Primitive ir::describe_user_backward() {
  return {.infer = infer_user,
          .gradient = by_output_gradients,
          .batched = batched_elements<Op::user_backward>,
          .needs_row_major = true,
          .may_fail = true};
}

template <class Pointer>
void BasicSpans<Pointer>::require(std::size_t index, DType dtype) const {
  if (index >= count()) fail("ElementwiseOperator: there is no span {} among {}", index, count());
  if (dtype != dtypes_[index]) {
    fail("ElementwiseOperator: span {} holds {}, not {}", index, dtypes_[index], dtype);
  }
}

template class BasicSpans<const void*>;
template class BasicSpans<void*>;

std::vector<Tensor> ElementwiseOperator::operator()(const std::vector<Tensor>& inputs) const {
  const std::string operation = name();
  const ir::UserOperator forward{clone(), output_dtypes(dtypes_of(inputs))};
  if (!forward.instance) fail("{}: clone gave null", operation);
  if (inputs.empty() || forward.result_dtypes.empty()) {
    fail("{}: needs at least one input and one output", operation);
  }
  Shape shape;
  for (const Tensor& input : inputs) shape = ir::broadcast_shapes(operation, shape, input.shape());
  ir::Tensors operands;
  for (const Tensor& input : inputs) operands.push_back(broadcast_to(input, shape));
  return ir::perform_all(ir::Op::user_forward, std::move(operands), ir::Attributes::of(forward));
}

void ElementwiseOperator::register_type(const std::string& name, Factory factory) {
  const std::lock_guard lock(registry().mutex);
  registry().factories[name] = std::move(factory);
}

std::unique_ptr<ElementwiseOperator> ElementwiseOperator::create(const std::string& name,
                                                                 std::span<const double> settings) {
  std::unique_lock lock(registry().mutex);
  const auto found = registry().factories.find(name);
  if (found == registry().factories.end()) {
    fail<InputError>("the operator '{}' is unknown; call ElementwiseOperator::register_type first",
                     name);
  }
  const Factory factory = found->second;
  lock.unlock();
  return factory(settings);
}

}  // namespace glia
