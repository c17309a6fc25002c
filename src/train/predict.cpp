#include "compile/literal_trace.hpp"
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "data/chunks.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/train.hpp>

namespace glia {
namespace {

/// Whether parts of the samples give the results that all of them together would.
bool may_cut(const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
  if (model.traits().batch_size > 0) return true;
  const auto function = [&](const std::vector<Tensor>& x) { return model.call(x); };
  if (ir::keeps_samples_apart(function, {{sample_shape(samples), samples.dtype(), model.device()}}))
    return true;
  try {
    model.output_types({{samples.shape(), samples.dtype(), model.device()}});
    return false;
  } catch (const Error&) {
    // It cannot be traced, so see whether the last samples change the results of the first.
    const std::int64_t count = (batch_size + 1) / 2, rows = samples.size(0);
    const auto run = [&](const Tensor& x) {
      return model(x.to(model.device())).to(DType::float64);
    };
    const Tensor first = slice(samples, 0, 0, count), alone = run(first);
    const Tensor both = run(concat({first, slice(samples, 0, rows - count, rows)}));
    if (alone.rank() == 0 || both.shape() != with_batch_axis(sample_shape(alone), 2 * count))
      return false;
    return !(max(abs(slice(both, 0, 0, count) - alone)) > 1e-4 * max(abs(alone))).item<bool>();
  }
}

}  // namespace

Tensor predict(const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
  if (batch_size < 1) fail("predict: batch_size must be at least 1, not {}", batch_size);
  const Setting evaluating(&Settings::evaluates, true);
  const NoGrad no_history;
  const auto run = [&](const Tensor& x) { return model(x.to(model.device())).to(x.device()); };
  // A vector may be the features of one sample, which must stay together.
  if (samples.rank() < 2 || samples.size(0) <= batch_size || is_tracing()) return run(samples);
  return may_cut(model, samples, batch_size) ? map_chunks(samples, batch_size, run) : run(samples);
}

Tensor predict_one(const nn::Module& model, const Tensor& sample) {
  return squeeze(predict(model, unsqueeze(sample, 0)), 0);
}

}  // namespace glia
