#include "data/law_check.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <cmath>

namespace glia {

LawCheck::LawCheck(const Codec& codec)
    : codec_(codec),
      residuals_(codec.signature.is_built_in ? 0 : codec.constraints.laws.size()),
      sizes_(residuals_.size()) {}

void LawCheck::add(const std::vector<Tensor>& joined_inputs,
                   const std::vector<Tensor>& joined_targets, std::int64_t first_sample) {
  if (sizes_.empty() || joined_inputs.empty() || joined_targets.empty()) return;
  // A mistake in a law shows in any samples, but a dead end for the constraints may be in one.
  constexpr std::int64_t enough = 64;
  const std::int64_t rows = joined_targets[0].size(0);
  const std::int64_t step = codec_.constraints.may_conflict() ? 1 : (rows / enough) | 1;
  const auto some_of = [&](std::vector<Tensor> joined) {
    for (Tensor& x : joined) x = step > 1 && x.rank() > 0 ? slice(x, 0, 0, x.size(0), step) : x;
    return joined;
  };
  const TensorMap given = codec_.given(some_of(joined_inputs));
  std::vector<Tensor> values = codec_.outputs.separate(some_of(joined_targets));
  for (Tensor& each : values) each = each.to(DType::float64);
  for (std::size_t i = 0; i < sizes_.size(); ++i) {
    const Law& law = codec_.constraints.laws[i];
    const Tensor residual = law.residual(values, given, /*skips_gaps=*/false);
    const Tensor counts = isfinite(residual);
    residuals_[i] += sum(where(counts, square(residual), 0)).item<double>();
    sizes_[i] += sum(where(counts, law.squared_size(values, given), 0)).item<double>();
  }
  for (const auto& [law, fails] : codec_.constraints.enforce(values, given)) {
    if (!any(fails).item<bool>()) continue;
    const auto position = argmax(fails.to(DType::int32)).item<std::int64_t>();
    fail<InputError>("in sample {} (counting from 0), {}",
                     first_sample + position / sample_shape(fails).numel() * step,
                     law->complaint());
  }
}

void LawCheck::merge(const dist::Communicator& ranks) {
  if (sizes_.empty()) return;
  for (std::vector<double>* sums : {&residuals_, &sizes_})
    *sums = ranks.sum(tensor(*sums, {std::ssize(*sums)})).to_vector<double>();
}

void LawCheck::require_obeyed() const {
  // The budgets of real output close only to some per cent.
  constexpr double tolerated = 0.2;
  for (std::size_t i = 0; i < sizes_.size(); ++i) {
    const double share = std::sqrt(residuals_[i] / sizes_[i]);
    if (!(share > tolerated)) continue;
    const Signature::Law& law = codec_.signature.laws[i];
    fail<InputError>(
        "the data contradict the law '{}', {}: its two sides differ by {:.0f}% of the size of its "
        "terms; check their signs and units",
        law.name, law.equation, 100 * share);
  }
}

}  // namespace glia
