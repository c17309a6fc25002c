#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim/gradients.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/clipping.hpp"

namespace glia::optim {

Tensor grad_norm(const std::vector<Tensor>& gradients) {
  if (gradients.empty()) fail("grad_norm: there are no gradients");
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& gradient : gradients) norms.push_back(norm(gradient).to(DType::float64));
  return norm(stack(norms)).to(gradients[0].dtype());
}

std::vector<Tensor> clip_grad_norm(const std::vector<Tensor>& gradients, double max_norm) {
  Spec("clip_grad_norm").positive("max_norm", max_norm);
  return clip_to(gradients, grad_norm(gradients), max_norm);
}

std::vector<Tensor> clip_to(std::vector<Tensor> gradients, const Tensor& norm, double max_norm) {
  const Tensor scale = minimum(max_norm / (norm + 1e-6), 1);
  for (Tensor& gradient : gradients) gradient *= scale.to(gradient.dtype());
  return gradients;
}

GradientAccumulator::GradientAccumulator(const std::vector<Parameter>& parameters) {
  if (parameters.empty()) fail("GradientAccumulator: there are no parameters");
  for (const Parameter& parameter : parameters) sums_.emplace_back(zeros_like(parameter));
  total_weight_ = Buffer(scalar(0, DType::float64, parameters[0].device()));
}

void GradientAccumulator::add(const std::vector<Tensor>& gradients, const Operand& weight) const {
  if (gradients.size() != sums_.size()) {
    fail("GradientAccumulator: got {} gradients for {} parameters", gradients.size(), sums_.size());
  }
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (gradients[i].type() == sums_[i].type()) continue;
    fail("GradientAccumulator: gradient {} is {}, and its parameter is {}", i, gradients[i].type(),
         sums_[i].type());
  }
  const NoGrad no_grad;
  const Tensor share = weight.is_number() ? full_like(total_weight_, weight.number())
                                          : reshape(weight.tensor(), {}).to(DType::float64);
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    sums_[i].assign(sums_[i] + share.to(sums_[i].dtype()) * gradients[i]);
  }
  total_weight_.assign(total_weight_ + share);
}

std::vector<Tensor> GradientAccumulator::take() const {
  const Tensor scale = safe_reciprocal(total_weight_);
  std::vector<Tensor> means;
  for (const Buffer& total : sums_) {
    means.push_back(total * scale.to(total.dtype()));
    total.assign(zeros_like(total));
  }
  total_weight_.assign(zeros_like(total_weight_));
  return means;
}

}  // namespace glia::optim
