#pragma once

#include <glia/glia.hpp>

#include <functional>
#include <span>
#include <string_view>

namespace bench {

/// A model, one batch of random data, and the loss of the model on such a batch.
struct Problem {
  glia::nn::Module model;
  std::vector<glia::Tensor> batch;
  std::function<glia::Tensor(const std::vector<glia::Tensor>&)> loss;
};

struct Workload {
  std::string_view name;
  Problem (*make)();
};

std::span<const Workload> workloads();

}  // namespace bench
