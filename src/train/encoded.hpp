#pragma once

#include <glia/dist/pipeline.hpp>

// `train` for data sets that went through `Codec::encode` ahead of time. The model has its fitted
// signature, which gives the losses and goes into checkpoints, and only its network runs.
namespace glia {

/// Gets the network's tensor for each output port, and the encoded batch.
using EncodedMetrics = std::function<TensorMap(const std::vector<Tensor>& outputs, const Batch&)>;

History train_encoded(const nn::Module& model, const Dataset& data,
                      const optim::Optimizer& optimizer, const TrainOptions& options,
                      const EncodedMetrics& metrics);
History train_encoded(const dist::Pipeline& pipeline, const Dataset& data,
                      const optim::Optimizer& optimizer, const TrainOptions& options,
                      const EncodedMetrics& metrics);

}  // namespace glia
