#pragma once

#include <glia/glia.hpp>

#include <functional>
#include <span>
#include <string_view>

namespace bench {

using Tensors = std::vector<glia::Tensor>;

/// What these count differs by workload; "docs/performance.md" has the table.
struct Size {
  std::int64_t width = 0;
  std::int64_t depth = 0;
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t context = 0;
};

struct Problem {
  glia::nn::Module model;
  /// Random data in float32.
  std::function<Tensors(std::int64_t size)> make_batch;
  std::function<glia::Tensor(const Tensors&)> loss;
  /// If the loss compares a list of layers' output with the batch's second tensor: how.
  std::optional<glia::nn::Loss> comparison = {};
};

struct Workload {
  std::string_view name;
  Problem (*make)(const Size&);
  /// 0 for a size that it lacks.
  Size usual;
};

std::span<const Workload> workloads();

/// For batches of inputs and labels.
Problem classification(const glia::nn::Module& model,
                       std::function<Tensors(std::int64_t size)> make_batch);

// From "field.cpp".
Problem resnet(const Size& size);
Problem mobilenet(const Size& size);
Problem unet(const Size& size);
Problem volume(const Size& size);
Problem profiles(const Size& size);
Problem lstm(const Size& size);
Problem encoder(const Size& size);

}  // namespace bench
