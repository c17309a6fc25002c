#include "data/chunks.hpp"

#include "core/fail.hpp"

#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/ops/shaping.hpp>

namespace glia {

void BatchWriter::put(const Batch& part, Dataset::Indices places) {
  const std::int64_t count = std::ssize(places);
  const auto refuse = [&](const Tensor& values) {
    fail("{}: {} samples give {}, which is not a row for each", user_, count, values.type());
  };
  if (entries_.empty()) {
    for (const auto& [name, values] : part) {
      if (values.rank() == 0) refuse(values);
      const Shape sample = sample_shape(values);
      entries_.push_back(
          {name, {sample, values.dtype()}, {with_batch_axis(sample, samples_), values.dtype()}});
    }
  }
  for (auto& [name, sample, writer] : entries_) {
    const Tensor& values = part[name];
    if (values.shape() != with_batch_axis(sample.shape, count) || values.dtype() != sample.dtype)
      refuse(values);
    const View<const std::byte> bytes = values.read<std::byte>();
    for (std::int64_t i = 0; i < count; ++i)
      writer.set(places[i], bytes.data() + i * writer.sample_bytes());
  }
}

Batch BatchWriter::finish() && {
  Batch whole;
  for (Entry& entry : entries_) whole.set(entry.name, std::move(entry.writer).finish());
  return whole;
}

Batch make_in_chunks(std::int64_t samples, std::int64_t rows,
                     const std::function<Batch(const io::Run&)>& function) {
  if (samples <= rows) return function({0, samples});
  BatchWriter whole(samples, "predict");
  for (const io::Run& run : io::cut_into({0, samples}, rows))
    whole.put(function(run), run.indices());
  return std::move(whole).finish();
}

Tensor map_chunks(const Tensor& samples, std::int64_t rows,
                  const std::function<Tensor(const Tensor&)>& function) {
  if (samples.size(0) <= rows) return function(samples);
  // Joining bytes on the host takes the least memory, but needs elements and cuts the history.
  if (samples.device() != Device::cpu() || is_tracing() || has_history(samples)) {
    std::vector<Tensor> parts;
    for (const io::Run& run : io::cut_into({0, samples.size(0)}, rows)) {
      parts.push_back(function(slice(samples, 0, run.first, run.end())));
    }
    return concat(parts);
  }
  return make_in_chunks(samples.size(0), rows, [&](const io::Run& run) {
    return Batch{{"values", function(slice(samples, 0, run.first, run.end()))}};
  })["values"];
}

TensorMap on_device(const TensorMap& tensors, Device device) {
  TensorMap moved;
  for (const auto& [name, values] : tensors) {
    moved.set(name, values.defined() ? values.to(device) : values);
  }
  return moved;
}

Batch slice_batch(const Batch& batch, std::int64_t samples, const io::Run& part) {
  Batch sliced;
  for (const auto& [name, values] : batch) {
    const bool has_rows = values.rank() > 0 && values.size(0) == samples;
    sliced.set(name, has_rows ? slice(values, 0, part.first, part.end()) : values);
  }
  return sliced;
}

}  // namespace glia
