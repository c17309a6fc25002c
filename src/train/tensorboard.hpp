#pragma once

#include <glia/train.hpp>

namespace glia {

/// `log_tensorboard`, with the numbers that `summarize` makes of an epoch's metrics.
Callback log_summaries(std::string folder,
                       std::function<nn::Named<double>(const TensorMap& metrics)> summarize);

}  // namespace glia
