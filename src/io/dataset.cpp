#include "core/fail.hpp"

#include <glia/data.hpp>
#include <glia/ops/creation.hpp>
#include <glia/ops/indexing.hpp>

#include <algorithm>

namespace glia {
namespace {

std::int64_t count_samples(const TensorMap& variables) {
  if (variables.empty()) fail("Dataset: there are no variables");
  const auto& [first_name, first] = *variables.begin();
  for (const auto& [name, values] : variables) {
    if (values.rank() == 0) fail("Dataset: '{}' is a scalar, which has no samples", name);
    if (values.size(0) != first.size(0)) {
      fail("Dataset: '{}' has {} samples, but '{}' has {}", name, values.size(0), first_name,
           first.size(0));
    }
  }
  return first.size(0);
}

Dataset::Loader gather_from(const TensorMap& variables) {
  return [variables](Dataset::Indices indices) {
    const Tensor rows = from_bytes(std::as_bytes(indices), {std::ssize(indices)}, DType::int64);
    Batch batch;
    for (const auto& [name, values] : variables) batch.set(name, index_select(values, 0, rows));
    return batch;
  };
}

void check_indices(Dataset::Indices indices, std::int64_t size) {
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size) fail("Dataset: sample {} is outside [0, {})", index, size);
  }
}

DataSplit split_in_order(const Dataset& data, double fraction, const Tensor& order) {
  if (!(fraction > 0 && fraction < 1)) {
    fail<InputError>("the fraction to hold out must lie between 0 and 1, not {}", fraction);
  }
  if (data.size() < 2) fail<InputError>("a split needs 2 samples or more, not {}", data.size());
  // 0.29 * 100 falls just short of 29.
  const auto wanted = static_cast<std::int64_t>(fraction * data.size() + 1e-6);
  const std::int64_t held_out = std::clamp<std::int64_t>(wanted, 1, data.size() - 1);
  const std::vector<std::int64_t> indices = order.to_vector<std::int64_t>();
  const auto cut = indices.end() - held_out;
  return {data.subset({indices.begin(), cut}), data.subset({cut, indices.end()})};
}

}  // namespace

Dataset::Dataset(std::int64_t size, Loader loader) : size_(size), loader_(std::move(loader)) {
  if (size < 0) fail("Dataset: the size is {}", size);
}

Dataset::Dataset(const TensorMap& variables)
    : Dataset(count_samples(variables), gather_from(variables)) {}

Dataset::Dataset(const Tensor& inputs, const Tensor& targets)
    : Dataset(TensorMap{{"inputs", inputs}, {"targets", targets}}) {}

Batch Dataset::batch(Indices indices) const {
  if (!loader_) {
    fail(
        "Dataset: there is no function that loads samples; for empty batches, make it from tensors "
        "without rows");
  }
  check_indices(indices, size_);
  return loader_(indices);
}

Dataset Dataset::subset(std::vector<std::int64_t> indices) const {
  check_indices(indices, size_);
  const std::int64_t size = std::ssize(indices);
  return {size, [whole = *this, chosen = std::move(indices)](Indices local) {
            std::vector<std::int64_t> global(local.size());
            std::ranges::transform(local, global.begin(), [&](auto i) { return chosen[i]; });
            return whole.batch(global);
          }};
}

DataSplit random_split(const Dataset& data, double fraction, const Generator& generator) {
  return split_in_order(data, fraction, generator.permutation(data.size()));
}

DataSplit tail_split(const Dataset& data, double fraction) {
  return split_in_order(data, fraction, arange(data.size()));
}

}  // namespace glia
