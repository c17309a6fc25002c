#include "core/fail.hpp"
#include "core/settings.hpp"
#include "data/chunks.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/train.hpp>

namespace glia {

Tensor predict(const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
  if (batch_size < 1) fail("predict: batch_size must be at least 1, not {}", batch_size);
  const Setting evaluating(&Settings::evaluates, true);
  const NoGrad no_history;
  const auto run = [&](const Tensor& x) { return model(x.to(model.device())).to(x.device()); };
  // A vector may be the features of one sample, which must stay together.
  if (samples.rank() < 2) return run(samples);
  return map_chunks(samples, batch_size, run);
}

Tensor predict_one(const nn::Module& model, const Tensor& sample) {
  return squeeze(predict(model, unsqueeze(sample, 0)), 0);
}

}  // namespace glia
