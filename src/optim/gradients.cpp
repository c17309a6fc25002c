#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/optim/gradients.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/usage.hpp"
#include "ops/constants.hpp"
#include "ops/dtypes.hpp"
#include "ops/replicas.hpp"
#include "optim/clipping.hpp"
#include "optim/method.hpp"
#include "optim/uses.hpp"

namespace glia::optim {
namespace {

using ir::widened;

Tensor wide_norm(const std::vector<Tensor>& gradients) {
  if (gradients.empty()) fail("grad_norm: there are no gradients");
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& gradient : gradients)
    norms.push_back(norm(widened(gradient)).to(DType::float64));
  return norm(stack(norms)).to(working_dtype(gradients[0].dtype()));
}

}  // namespace

Tensor grad_norm(const std::vector<Tensor>& gradients) {
  const Tensor wide = wide_norm(gradients);
  return wide.to(gradients[0].dtype());
}

std::vector<Tensor> clip_grad_norm(const std::vector<Tensor>& gradients, double max_norm) {
  Spec("clip_grad_norm").positive("max_norm", max_norm);
  return clip_to(gradients, wide_norm(gradients), max_norm);
}

std::vector<Tensor> clip_to(std::vector<Tensor> gradients, const Tensor& norm, double max_norm) {
  const Tensor scale = minimum(max_norm / (widened(norm) + 1e-6), 1);
  for (Tensor& gradient : gradients) {
    const Tensor wide = widened(gradient);
    gradient = (wide * scale.to(wide.dtype())).to(gradient.dtype());
  }
  return gradients;
}

GradientAccumulator::GradientAccumulator(const std::vector<Parameter>& parameters) {
  if (parameters.empty()) fail("GradientAccumulator: there are no parameters");
  for (const Parameter& parameter : parameters) {
    const Tensor none =
        zeros(parameter.shape(), working_dtype(parameter.dtype()), parameter.device());
    sums_.push_back({parameter.type(), Buffer(none), Flag()});
  }
  uses_ = Buffer(zeros({std::ssize(sums_)}, DType::int64, parameters[0].device()));
  total_weight_ = Buffer(scalar(0, DType::float64, parameters[0].device()));
}

void GradientAccumulator::add(const std::vector<Tensor>& gradients, const Operand& weight) const {
  if (gradients.size() != sums_.size()) {
    fail("GradientAccumulator: got {} gradients for {} parameters", gradients.size(), sums_.size());
  }
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (gradients[i].type() == sums_[i].type) continue;
    fail("GradientAccumulator: gradient {} is {}, and its parameter is {}", i, gradients[i].type(),
         sums_[i].type);
  }
  const NoGrad no_grad;
  Tensor share = weight.is_number() ? full_like(total_weight_, weight.number())
                                    : reshape(weight.tensor(), {}).to(DType::float64);
  // The gradients are those of all ranks' samples, and so must their weight be.
  const ir::Ranks& ranks = ir::replicas();
  if (ranks) share = ir::all_reduce(ranks, share) / ranks->size;
  const bool is_plain = !ranks && weight.is_number() && share.item<double>() == 1;
  bool is_uncertain = false;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (ir::is_unused(gradients[i])) continue;
    const Buffer& total = sums_[i].total;
    const Tensor term = widened(gradients[i]);
    total.assign(total + (is_plain ? term : share.to(term.dtype()) * term));
    is_uncertain |= may_be_unused(gradients[i]);
    if (!may_be_unused(gradients[i])) sums_[i].is_used.set(true);
  }
  if (is_uncertain) {
    uses_.assign(uses_ + count_uses(gradients, uses_.device()));
    has_counted_uses_.set(true);
  }
  total_weight_.assign(total_weight_ + share);
}

std::vector<Tensor> GradientAccumulator::take() const {
  const Tensor scale = safe_reciprocal(total_weight_);
  std::vector<Tensor> means;
  const bool has_counts = has_counted_uses_.get();
  for (const auto& [type, total, is_used] : sums_) {
    if (!is_used.get() && !has_counts) {
      means.push_back(ir::as_unused(ir::constant(0, type)));
      continue;
    }
    const Tensor mean = (total * scale.to(total.dtype())).to(type.dtype);
    means.push_back(is_used.get() ? mean : ir::used_if(mean, uses_.value()[std::ssize(means)] > 0));
    total.assign(zeros_like(total));
    is_used.set(false);
  }
  if (has_counts) uses_.assign(zeros_like(uses_));
  has_counted_uses_.set(false);
  total_weight_.assign(zeros_like(total_weight_));
  return means;
}

}  // namespace glia::optim
