#include "train/first_scales.hpp"

#include <glia/ops.hpp>

#include "dist/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace glia {

void require_moderate(const Side& side, const std::vector<Tensor>& joined,
                      const dist::Communicator& ranks) {
  constexpr double limit = 100;
  for (std::size_t i = 0; i < side.fields.size() && !joined.empty(); ++i) {
    const Field& field = side.fields[i];
    bool reaches_far = is_mapped(field) && !field.scale.empty();
    for (std::size_t j = 0; j < std::min(field.scale.size(), field.min.size()); ++j) {
      const double reach = std::max(field.max[j] - field.shift[j], field.shift[j] - field.min[j]);
      reaches_far |= field.scale[j] > 0 && reach > limit * field.scale[j];
    }
    if (!reaches_far || !is_normalized(field) || field.statistic != Statistic::value) continue;
    const Tensor x = side.separate(joined)[i].to(Device::cpu()).to(DType::float64);
    const Shape shape = statistics_shape(field);
    const Tensor z = (x - tensor(field.shift, shape)) / tensor(field.scale, shape);
    const Tensor counts = isfinite(z);
    const Tensor totals =
        ranks.sum(stack({sum(square(where(counts, z, 0))), sum(counts.to(DType::float64))}));
    const double size = sqrt(totals[0] / totals[1]).item<double>();
    if (!(size > limit)) continue;
    dist::fail_together(
        "the {} '{}' is {} times as large as the scale that the first step's samples gave it, "
        "so the step is undone; start again, and fit the normalisation to typical samples before "
        "the first step",
        side.role, field.name, std::isinf(size) ? "infinitely many" : fmt::format("{:.0f}", size));
  }
}

FirstStepDoubts::FirstStepDoubts(const Side& targets) {
  for (std::size_t i = 0; i < targets.fields.size(); ++i) {
    if (is_normalized(targets.fields[i]) && !targets.fields[i].min.empty()) small_steps_[i] = 0;
  }
}

FirstStepDoubts::FirstStepDoubts(const std::string& text) {
  std::istringstream numbers(text);
  for (std::size_t field = 0; numbers >> field;) numbers >> small_steps_[field];
}

std::string FirstStepDoubts::to_text() const {
  std::string text;
  for (const auto& [field, steps] : small_steps_) text += fmt::format("{} {} ", field, steps);
  return text;
}

void FirstStepDoubts::check(const Side& side, const std::vector<Tensor>& joined,
                            const dist::Communicator& ranks) {
  constexpr double least_ratio = 1000;
  constexpr std::uint32_t patience = 100;
  for (std::size_t i = 0; i < side.fields.size() && !joined.empty(); ++i) {
    if (!small_steps_.contains(i) || side.fields[i].min.empty()) continue;
    const Field& field = side.fields[i];
    const Tensor x = flatten(side.separate(joined)[i].to(Device::cpu()).to(DType::float64));
    const Tensor sizes = concat({where(isfinite(x), abs(x), 0), zeros({1}, DType::float64)});
    const double size = ranks.max(max(sizes)).item<double>();
    const double reach = std::max(std::ranges::max(field.max), -std::ranges::min(field.min));
    if (size * least_ratio > reach) {
      small_steps_.erase(i);
    } else if (size > 0 && ++small_steps_[i] >= patience) {
      dist::fail_together(
          "the target '{}' reached {:.3g} in the first step, which gave it its scale, and has "
          "been over {:.0f} times smaller in all {} steps since, so the model cannot resolve it; "
          "start again, and fit the normalisation to typical samples before the first step",
          field.name, reach, least_ratio, small_steps_[i]);
    }
  }
}

}  // namespace glia
