#include "train/finite.hpp"

#include <glia/autodiff.hpp>
#include <glia/custom.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"

#include <cmath>

namespace glia {
namespace {

/// One number that is finite only if all of the gradient is. A product that is larger than its
/// factors is judged by those, so that the update can still run inside it.
Tensor witness_of(const Tensor& gradient) {
  const ir::Node* maker = ir::Value::of(gradient).node;
  const auto passes_on = [](const ir::Node& node) {
    const ir::Form form = ir::primitive(node.op).form;
    return node.outputs.size() == 1 && (form == ir::Form::view || form == ir::Form::alias);
  };
  while (maker != nullptr && passes_on(*maker)) maker = ir::Value::of(maker->inputs.back()).node;
  if (maker == nullptr || maker->op != ir::Op::matmul || !ir::Value::of(gradient).is_traced())
    return sum(gradient);
  const Tensor &a = maker->inputs[0], &b = maker->inputs[1];
  return a.numel() + b.numel() < gradient.numel() ? sum(abs(a)) * sum(abs(b)) : sum(gradient);
}

}  // namespace

std::string NotFinite::describe(std::string_view what, std::string_view when) const {
  const std::string fault =
      std::isfinite(loss)
          ? "a gradient is NaN or infinite"
          : fmt::format("the {} is {}", what, std::isnan(loss) ? "NaN" : "infinite");
  return fmt::format(
      "{}{}{}", fault, when,
      cause.empty() ? "; a lower learning rate or clip_norm may help" : ": " + cause);
}

void require_finite(const Tensor& loss, const std::vector<Parameter>& parameters,
                    const std::vector<Tensor>& gradients) {
  const NoGrad no_history;
  const Tensor wide = loss.to(DType::float64);
  Tensor total = wide;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].trainable()) total = total + witness_of(gradients[i]).to(DType::float64);
  }
  const auto judge = [](const std::vector<Tensor>& numbers) -> std::vector<Tensor> {
    if (!std::isfinite(numbers[0].item<double>())) throw NotFinite{numbers[1].item<double>()};
    return {};
  };
  host_call(judge, {total, wide}, {});
}

void require_finite_weights(const nn::Module& model, std::int64_t step) {
  for (const auto& [name, values] : model.named_parameters()) {
    if (!values.trainable() || values.numel() == 0 || min(isfinite(values)).item<bool>()) continue;
    fail("'{}' is NaN or infinite after step {}; a lower learning rate may help", name, step);
  }
}

}  // namespace glia
