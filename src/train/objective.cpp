#include "train/objective.hpp"

#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "autodiff/joint.hpp"
#include "core/fail.hpp"
#include "ir/history.hpp"
#include "nn/counted_losses.hpp"
#include "ops/replicas.hpp"

#include <algorithm>

namespace glia {

ObjectiveTerms::ObjectiveTerms(const Objective& objective, const Batch& batch,
                               std::int64_t samples) {
  const nn::CountedLosses losses;
  for (const auto& [name, term] : objective.terms(batch)) {
    if (term.numel() != 1) {
      fail("the objective gives {}{}, which is not one number; take its mean",
           name.empty() ? "" : fmt::format("'{}' as ", name), term.type());
    }
    terms.set(name, ir::joint_value(reshape(term, {}), samples));
  }
  if (terms.empty()) fail("the objective gives no terms");
  all_samples = scalar(samples, DType::float64, terms.begin()->second.device());
  if (ir::replicas()) all_samples = ir::all_reduce(ir::replicas(), all_samples);
  means_ = losses.means;
  for (const Tensor& count : losses.counts)
    counts_.push_back(reshape(detach(count), {}).to(DType::float64).to(all_samples.device()));
}

Tensor ObjectiveTerms::counts() const {
  return counts_.empty() ? zeros({0}, DType::float64) : stack(counts_);
}

ir::Tensors ObjectiveTerms::parts_of(const Tensor& term) const {
  Targets losses;
  for (const Tensor& mean : means_) losses.emplace_back(has_history(mean) ? mean : watch(mean));
  ir::Tensors parts =
      losses.empty() ? ir::Tensors() : ir::propagate({term}, {ones_like(term)}, losses);
  const ir::Ancestors behind_slopes = ir::ancestors_of(parts);
  const auto is_in_slopes = [&](const Target& loss) {
    return behind_slopes.contains(ir::node_of(loss.tensor()));
  };
  if (std::ranges::any_of(losses, is_in_slopes)) return ir::Tensors(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].defined()) parts[i] = reshape(parts[i] * means_[i], {}).to(DType::float64);
  }
  return parts;
}

void ObjectiveTerms::reweigh(const ir::Tensors& factors) {
  if (factors.size() != counts_.size()) return;
  for (auto [name, term] : TensorMap(terms)) {
    const ir::Tensors parts = parts_of(term);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i].defined()) continue;
      term += (parts[i] * (counts_[i] * factors[i] / all_samples - 1)).to(term.dtype());
    }
    terms.set(name, term);
  }
}

TensorMap ObjectiveTerms::parts() const {
  TensorMap all;
  for (const auto& [name, term] : terms) {
    ir::Tensors own = parts_of(term);
    for (Tensor& part : own) part = part.defined() ? detach(part) : zeros_like(all_samples);
    all.set(name, stack({own.empty() ? counts() : stack(own), counts()}));
  }
  return all;
}

void LossesByCount::add(const TensorMap& parts, std::int64_t samples) {
  samples_ += samples;
  for (const auto& [name, rows] : parts) {
    const Tensor own = stack({rows[0] * rows[1], rows[1], rows[0] * samples});
    const auto [entry, is_first] = totals_.emplace(name, own);
    Tensor& total = entry->second;
    if (!is_first) total = total.defined() && total.type() == own.type() ? total + own : Tensor();
  }
}

double LossesByCount::correction(const std::string& term) const {
  const auto found = totals_.find(term);
  if (found == totals_.end() || !found->second.defined()) return 0;
  const Tensor& rows = found->second;
  return sum(safe_divide(rows[0], rows[1]) * samples_ - rows[2]).item<double>();
}

}  // namespace glia
