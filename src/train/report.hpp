#pragma once

#include <glia/train.hpp>

namespace glia {

/// "epoch 3/5  train_loss 0.3121  val_loss 0.3563" for the epoch that has just ended.
std::string describe_losses(const Progress& progress);
/// "loading 0.40 s, compute 11.20 s (58.0 GFLOP/s), communication 0.00 s, validation 0.50 s"
std::string describe_timing(const Timing& timing);

inline std::int64_t count_epochs(const optim::RunLength& length) {
  return (length.total_steps - 1) / length.steps_per_epoch + 1;
}

}  // namespace glia
