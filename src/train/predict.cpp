#include "compile/literal_trace.hpp"
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "data/chunks.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/train.hpp>

namespace glia {
namespace {

/// Whether parts of the samples are sure to give the results that all of them together would.
bool may_cut(const nn::Module& model, const Tensor& samples) {
  const auto function = [&](const std::vector<Tensor>& x) { return model.call(x); };
  return model.traits().batch_size > 0 ||
         ir::keeps_samples_apart(function,
                                 {{sample_shape(samples), samples.dtype(), model.device()}});
}

}  // namespace

Tensor predict(const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
  if (batch_size < 1) fail("predict: batch_size must be at least 1, not {}", batch_size);
  const Setting evaluating(&Settings::evaluates, true);
  const NoGrad no_history;
  const auto run = [&](const Tensor& x) { return model(x.to(model.device())).to(x.device()); };
  // A vector may be the features of one sample, which must stay together.
  if (samples.rank() < 2 || samples.size(0) <= batch_size || is_tracing()) return run(samples);
  return may_cut(model, samples) ? map_chunks(samples, batch_size, run) : run(samples);
}

Tensor predict_one(const nn::Module& model, const Tensor& sample) {
  return squeeze(predict(model, unsqueeze(sample, 0)), 0);
}

}  // namespace glia
