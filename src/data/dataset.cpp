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
    for (const auto& [name, values] : variables) {
      batch.set(name, index_select(values, 0, rows.to(values.device())));
    }
    return batch;
  };
}

void check_indices(Dataset::Indices indices, std::int64_t size) {
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size) fail("Dataset: sample {} is outside [0, {})", index, size);
  }
}

}  // namespace

Dataset::Dataset(std::int64_t size, Loader loader) : size_(size), loader_(std::move(loader)) {
  if (size < 0) fail("Dataset: the size is {}", size);
}

Dataset::Dataset(const TensorMap& variables)
    : Dataset(count_samples(variables), gather_from(variables)) {
  is_plain_ = true;
}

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
  Dataset part = *this;
  part.size_ = std::ssize(indices);
  part.loader_ = [whole = *this, chosen = std::move(indices)](Indices local) {
    std::vector<std::int64_t> global(local.size());
    std::ranges::transform(local, global.begin(), [&](auto i) { return chosen[i]; });
    return whole.batch(global);
  };
  return part;
}

Dataset Dataset::map(std::function<Batch(const Batch&)> function) const {
  Dataset mapped = *this;
  mapped.is_plain_ = false;
  mapped.loader_ = [source = *this, apply = std::move(function)](Indices indices) {
    return apply(source.batch(indices));
  };
  return mapped;
}

Dataset Dataset::streamed(const Streaming& streaming) const {
  if (streaming.block < 1 || streaming.window < streaming.block) {
    fail("streaming needs a block of at least 1 and a window of at least a block, not {} and {}",
         streaming.block, streaming.window);
  }
  Dataset result = *this;
  result.streaming_ = streaming;
  return result;
}

}  // namespace glia
