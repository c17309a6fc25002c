#include <glia/autodiff.hpp>
#include <glia/dist/data_parallel.hpp>
#include <glia/dist/pipeline.hpp>
#include <glia/ops.hpp>

#include "core/settings.hpp"
#include "dist/agreement.hpp"
#include "nn/signed.hpp"
#include "train/pipeline/relay.hpp"

namespace glia {

Tensor predict(const dist::Pipeline& pipeline, const Tensor& samples, std::int64_t batch_size) {
  const dist::Communicator& stages = pipeline.grid().pipeline();
  return dist::guarded(stages, [&] {
    if (batch_size < 1) fail("predict: batch_size must be at least 1, not {}", batch_size);
    const dist::Alone alone;
    const Setting evaluating(&Settings::evaluates, true);
    const NoGrad no_history;
    dist::Relay relay(pipeline);
    const Codec* codec =
        pipeline.signature_slot() ? pipeline.signature_slot()->codec.get() : nullptr;
    const auto encoded = [&](const Tensor& chunk) {
      const Tensor x = chunk.to(pipeline.stage().device());
      if (codec == nullptr) return std::vector{x};
      return codec->encode(codec->inputs_in({{"inputs", x}}),
                           nn::dtype_of_weights(pipeline.stage()));
    };
    std::vector<Tensor> chunks;
    if (relay.is_first()) {
      for (std::int64_t first = 0; first == 0 || first < samples.size(0); first += batch_size) {
        chunks.push_back(slice(samples, 0, first, first + batch_size));
      }
    }
    chunks.resize(stages.broadcast(scalar(chunks.size(), DType::int64)).item<std::int64_t>());
    for (Tensor& chunk : chunks) {
      const std::vector<Tensor> outputs =
          pipeline.stage().call(relay.is_first() ? encoded(chunk) : relay.receive_forward());
      if (relay.is_last()) {
        chunk = dist::only_output(outputs).to(Device::cpu());
      } else {
        relay.drain(1);
        relay.send_forward(outputs, /*is_expected=*/false);
      }
    }
    relay.finish();
    Tensor result =
        stages.broadcast(relay.is_last() ? concat(chunks) : Tensor(), stages.size() - 1);
    if (codec != nullptr) {
      const bool is_wide =
          dist::is_true_anywhere(stages, relay.is_first() && samples.dtype() == DType::float64);
      TensorMap given;
      if (relay.is_first())
        given = codec->given(codec->inputs_in({{"inputs", samples.to(Device::cpu())}}));
      if (!codec->given_inputs.empty()) given = stages.broadcast(given, 0);
      result = codec->decode({result}, given)[0].to(is_wide ? DType::float64 : result.dtype());
    }
    return result.to(samples.defined() ? samples.device() : Device::cpu());
  });
}

}  // namespace glia
