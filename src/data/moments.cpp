#include "data/moments.hpp"

#include <glia/ops.hpp>

#include "signature/fields.hpp"

#include <algorithm>

namespace glia {

void Moments::merge(const Moments& other) {
  if (other.count == 0) return;
  const double distance = other.mean - mean, share = other.count / (count + other.count);
  squares += other.squares + distance * distance * count * share;
  mean += distance * share;
  count += other.count;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
}

std::vector<Moments> pool(const std::vector<Moments>& entries, const Shape& from, const Shape& to) {
  if (from == to) return entries;
  std::vector<Moments> groups(to.numel());
  const Tensor group_of = broadcast_to(reshape(arange(to.numel()), to), from);
  auto entry = entries.begin();
  for (const std::int64_t group : group_of.read<std::int64_t>()) groups[group].merge(*entry++);
  return groups;
}

ElementMoments::ElementMoments(Shape sample)
    : sample_(std::move(sample)),
      first_(fixed_part(sample_).numel(), NAN),
      count_(first_.size()),
      sum_(first_.size()),
      squares_(first_.size()),
      min_(first_.size(), INFINITY),
      max_(first_.size(), -INFINITY) {}

void ElementMoments::add(const Tensor& samples) {
  Tensor rows = samples.to(Device::cpu());
  if (!is_fixed(sample_) && sample_.size() > 1) {
    Axes order = arange(rows.rank()).to_vector<std::int64_t>();
    std::stable_partition(order.begin() + 1, order.end(), [&](std::int64_t axis) {
      return sample_[axis - 1] == Signature::dynamic;
    });
    rows = permute(rows, order);
  }
  const auto add_rows = [&, width = first_.size()]<class Real>(const View<const Real>& values) {
    for (const Real* row = values.data(); row != values.data() + values.size(); row += width) {
#pragma omp simd
      for (std::size_t i = 0; i < width; ++i) {
        // Infinities become NaN, which loses each comparison.
        const double value = row[i] + (row[i] - row[i]);
        first_[i] = std::isnan(first_[i]) ? value : first_[i];
        const double distance = std::isnan(value) ? 0 : value - first_[i];
        count_[i] += std::isnan(value) ? 0 : 1;
        sum_[i] += distance;
        squares_[i] += distance * distance;
        min_[i] = value < min_[i] ? value : min_[i];
        max_[i] = value > max_[i] ? value : max_[i];
      }
    }
  };
  if (rows.dtype() == DType::float32) return add_rows(rows.read<float>());
  add_rows(rows.to(DType::float64).read<double>());
}

void ElementMoments::merge(const dist::Communicator& ranks) {
  if (ranks.size() == 1) return;
  const auto column = [](const std::vector<double>& all) { return tensor(all, {std::ssize(all)}); };
  const Tensor count = column(count_), sum = column(sum_);
  const Tensor own = where(count > 0, column(first_), INFINITY), common = ranks.min(own);
  const Tensor moved = where(count > 0, own - common, 0);
  first_ = where(isfinite(common), common, NAN).to_vector<double>();
  squares_ = ranks.sum(column(squares_) + moved * (2 * sum + count * moved)).to_vector<double>();
  sum_ = ranks.sum(sum + count * moved).to_vector<double>();
  count_ = ranks.sum(count).to_vector<double>();
  min_ = ranks.min(column(min_)).to_vector<double>();
  max_ = ranks.max(column(max_)).to_vector<double>();
}

Moments ElementMoments::operator[](std::size_t element) const {
  if (count_[element] == 0) return {};
  const double distance = sum_[element] / count_[element];
  return {count_[element], first_[element] + distance,
          std::max(0.0, squares_[element] - distance * sum_[element]), min_[element],
          max_[element]};
}

}  // namespace glia
