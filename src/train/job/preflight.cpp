#include "train/job/preflight.hpp"

#include "io/blame.hpp"
#include "train/chunks.hpp"
#include "train/trained_model.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/reductions.hpp>

namespace glia::job {

void check_indices(const Column& input, const nn::Module& model) {
  const nn::Named<nn::Module> modules = model.named_modules();
  const auto embedding = std::ranges::find_if(
      modules, [](const auto& named) { return named.second.type() == "embedding"; });
  input.check_each([&](const Tensor& values, std::int64_t first_sample) {
    require_numbers(values, /*whole=*/true, first_sample);
    if (embedding == modules.end()) return;
    const auto rows = embedding->second.config().get<std::int64_t>("num_embeddings");
    for (const double index : {min(values).item<double>(), max(values).item<double>()}) {
      if (index >= 0 && index < rows) continue;
      fail<InputError>("{} holds {}, but module '{}' (embedding) takes indices from 0 to {}",
                       input.origin(), index, embedding->first, rows - 1);
    }
  });
}

void check_step(const Job& job, const Config& description) {
  const Config& train = description["train"];
  const auto origin_of = [&](const char* key) {
    return (train.contains(key) ? train[key] : train).origin();
  };
  const std::int64_t samples = std::min(job.options.batch_size, job.training.size());
  const TensorType input{with_batch_axis(job.schema.inputs.shape, samples), job.schema.input_dtype};
  TensorType output =
      io::blaming(origin_of("batch"), [&] { return job.model.output_types({input})[0]; });
  output.shape[0] = 1;
  const Tensor target = job.training.batch(std::vector<std::int64_t>{0})["targets"];
  io::blaming(origin_of("loss"),
              [&] { job.options.loss(zeros(output.shape, output.dtype), target); });
}

}  // namespace glia::job
