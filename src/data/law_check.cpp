#include "data/law_check.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <cmath>
#include <numeric>

namespace glia {

namespace {

constexpr std::int64_t first_term = 3;

}  // namespace

LawCheck::LawCheck(const Codec& codec) : codec_(codec) {
  if (codec.signature.is_built_in) return;
  for (const Law& law : codec.constraints.laws)
    sums_.push_back(
        zeros({first_term + 2 * static_cast<std::int64_t>(law.term_count())}, DType::float64));
}

void LawCheck::add(const std::vector<Tensor>& joined_inputs,
                   const std::vector<Tensor>& joined_targets, std::int64_t first_sample) {
  if (sums_.empty() || joined_inputs.empty() || joined_targets.empty()) return;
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
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const Law& law = codec_.constraints.laws[i];
    const std::vector<Tensor> terms = law.terms(values, given, /*skips_gaps=*/false);
    const Tensor residual = std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
    std::vector<Tensor> parts{ones_like(residual), square(residual),
                              law.squared_size(values, given)};
    for (const Tensor& term : terms) parts.insert(parts.end(), {square(term), term * residual});
    for (Tensor& part : parts) part = sum(where(isfinite(residual), part, 0));
    sums_[i] += stack(parts).to(Device::cpu());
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
  for (Tensor& own : sums_) own = ranks.sum(own);
}

void LawCheck::require_obeyed() const {
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const Law& law = codec_.constraints.laws[i];
    const std::vector<double> sums = sums_[i].to_vector<double>();
    const auto refuse = [&](const std::string& cause) {
      fail<InputError>("the data contradict the law '{}', {}: {}; check the signs and the units",
                       law.law.name, law.law.equation, cause);
    };
    // A slip in a small term leaves a small residual, but one that follows that term.
    constexpr double least_count = 30, least_explained = 0.7;
    for (std::size_t term = 0; term < law.term_count() && sums[0] >= least_count; ++term) {
      const double squares = sums[first_term + 2 * term], overlap = sums[first_term + 2 * term + 1];
      const double factor = 1 - overlap / squares;
      const bool explains = overlap * overlap > least_explained * squares * sums[1];
      if (!explains || (factor > 0.5 && factor < 2)) continue;
      const Names& names = law.variables_of(term);
      refuse(fmt::format("it would fit them if {} were {:.3g} times as large",
                         names.empty() ? "its constant" : "the term with " + quoted_list(names),
                         factor));
    }
    // The budgets of real output close only to some per cent.
    constexpr double tolerated = 0.2;
    if (const double share = std::sqrt(sums[1] / sums[2]); share > tolerated)
      refuse(fmt::format("its two sides differ by {:.0f}% of the size of its terms", 100 * share));
  }
}

}  // namespace glia
