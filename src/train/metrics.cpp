#include "train/metrics.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "dist/agreement.hpp"
#include "ops/replicas.hpp"

#include <algorithm>

namespace glia {
namespace {

/// Appends a part's rows to those of the last one, unless their shapes differ.
void append_rows(std::vector<std::vector<Tensor>>& parts, const std::vector<Tensor>& part) {
  const auto fits = [](const Tensor& a, const Tensor& b) {
    return a.rank() > 0 && a.rank() == b.rank() &&
           a.shape().range(1, a.rank()) == b.shape().range(1, b.rank());
  };
  if (parts.empty() || !std::ranges::equal(parts.back(), part, fits)) return parts.push_back(part);
  for (std::size_t i = 0; i < part.size(); ++i) {
    Tensor& rows = parts.back()[i];
    rows = concat({rows, part[i].to(rows.device())});
  }
}

/// Moves the entries along some axes into the first. Those axes stay, with size 1.
Tensor folded_into_rows(const Tensor& x, const Shape& axes) {
  Shape order{0}, shape = x.shape();
  for (const std::int64_t axis : axes) {
    order.push_back(axis);
    shape[0] *= std::exchange(shape[axis], 1);
  }
  for (std::int64_t axis = 1; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  return reshape(permute(x, order), shape);
}

/// Keeps what `counts`, and gives that fraction. Labels lack the prediction's `class_axis`.
double keep_counted(Tensor& prediction, Tensor& target, const Tensor& counts,
                    std::int64_t class_axis) {
  if (counts.numel() == 0 || min(counts).item<bool>()) return 1;
  Shape axes, predictions_axes;
  for (std::int64_t axis = 1; axis < counts.rank(); ++axis) {
    if (min(counts == slice(counts, axis, 0, 1)).item<bool>()) continue;
    axes.push_back(axis);
    predictions_axes.push_back(prediction.rank() > target.rank() && axis >= class_axis ? axis + 1
                                                                                       : axis);
  }
  const Tensor folded = folded_into_rows(counts, axes);
  const auto is_kept = max(reshape(folded, {folded.size(0), -1}), 1).to_vector<bool>();
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < std::ssize(is_kept); ++row) {
    if (is_kept[row]) rows.push_back(row);
  }
  const Tensor indices = tensor(rows).to(target.device());
  prediction = index_select(folded_into_rows(prediction, predictions_axes), 0, indices);
  target = index_select(folded_into_rows(target, axes), 0, indices);
  return static_cast<double>(rows.size()) / static_cast<double>(is_kept.size());
}

}  // namespace

void MetricTotals::add(const TensorMap& measured, std::int64_t samples) {
  if (measured.empty()) return;
  if (criterion_.is_encoded()) return add_means(measured, static_cast<double>(samples));
  Part part;
  for (const auto& [name, values] : measured) part.push_back(values);
  append_rows(parts_, part);
}

auto MetricTotals::gather_parts() -> std::vector<Part> {
  std::vector<Part> all = std::exchange(parts_, {});
  const Shape sizes = dist::gather_numbers(replicas_, all.empty() ? 0 : std::ssize(all[0]));
  std::vector<Part> others(replicas_.size());
  for (std::int64_t i = 0; i < std::ranges::max(sizes); ++i) {
    const std::vector<Tensor> found = replicas_.gather(all.empty() ? zeros({0}) : all[0][i]);
    for (std::size_t rank = 1; rank < found.size(); ++rank) others[rank].push_back(found[rank]);
  }
  if (!replicas_.is_root()) return {};
  for (int rank = 1; rank < replicas_.size(); ++rank) {
    if (sizes[rank] > 0) append_rows(all, others[rank]);
  }
  return all;
}

void MetricTotals::end_batch(std::int64_t all_samples) {
  if (!criterion_.has_metrics() || criterion_.is_encoded()) return;
  const ir::ReplicaScope alone(nullptr);
  const NoGrad no_history;
  const std::vector<Part> parts = replicas_.size() > 1 ? gather_parts() : std::exchange(parts_, {});
  const auto rows_in = [](const Part& part) { return part[0].rank() > 0 ? part[0].size(0) : 1; };
  std::int64_t rows = 0;
  for (const Part& part : parts) rows += rows_in(part);
  for (const Part& part : parts)
    compare(part, static_cast<double>(all_samples * rows_in(part)) / static_cast<double>(rows));
  samples_ += static_cast<double>(all_samples);
}

void MetricTotals::compare(const Part& part, double samples) {
  const std::size_t ports = part.size() / 3;
  const Device device = criterion_.device();
  for (std::size_t i = 0; i < ports; ++i) {
    Tensor prediction = part[3 * i].to(device), target = part[3 * i + 1].to(device);
    const double fraction =
        keep_counted(prediction, target, part[3 * i + 2], criterion_.class_axis(i, prediction));
    if (fraction > 0)
      add_means(criterion_.metrics(i, ports, prediction, target), fraction * samples);
  }
}

void MetricTotals::add_means(const TensorMap& means, double weight) {
  for (const auto& [name, mean] : means) {
    const Tensor total = detach(mean).to(Device::cpu()).to(DType::float64) * weight;
    if (sums_.contains(name) && sums_[name].shape() != total.shape()) {
      fail("the metric '{}' is {} for one batch and {} for another", name, sums_[name].shape(),
           total.shape());
    }
    sums_.set(name, sums_.contains(name) ? sums_[name] + total : total);
    weights_[name] += weight;
  }
}

TensorMap MetricTotals::totals(const dist::Communicator& world) const {
  TensorMap own;
  for (const auto& [name, total] : sums_)
    own.set(name, criterion_.is_encoded() ? total : total * (samples_ / weights_.at(name)));
  return dist::sum_by_name(world, own);
}

}  // namespace glia
