#include "job/streaming.hpp"

#include "dist/agreement.hpp"
#include "job/job_file.hpp"
#include "job/node_memory.hpp"

#include <glia/memory.hpp>

namespace glia::job {
namespace {

/// Samples in memory are there up to three times while they are normalised, and a budget must also
/// hold the model.
double room_for_samples(const dist::Communicator& ranks) {
  const double own_part = node_memory() / 4 / ranks.split_by_node().size();
  const std::int64_t budget = memory::options().host_budget;
  return budget > 0 ? std::min(budget / 8.0, own_part) : own_part;
}

}  // namespace

std::optional<Streaming> choose_streaming(const Config* setting, const std::optional<Axes>& before,
                                          Samples& samples, const dist::Communicator& ranks) {
  std::int64_t sample_bytes = 0, chunk = 1;
  std::vector<Column*> columns = samples.columns();
  if (samples.weights) columns.push_back(&*samples.weights);
  for (const Column* column : columns) {
    const DType dtype = column->values.defined() ? column->values.dtype() : DType::float64;
    sample_bytes += sample_shape(column->shape()).numel() * std::max(size_of(dtype), sizeof(float));
    if (column->stored) chunk = std::max(chunk, column->stored->alignment());
  }
  const bool has_streamed = before && before->size() == 2;
  Streaming streaming = has_streamed ? Streaming{(*before)[0], (*before)[1]}
                                     : io::usual_streaming(sample_bytes, chunk);
  if (setting == nullptr) {
    const double bytes = static_cast<double>(sample_bytes) * samples.inputs[0].shape()[0];
    // Beyond this size, streaming costs less than the memory does, if the chunks suit it.
    constexpr double large = 1 << 30;
    const bool streams =
        bytes > room_for_samples(ranks) || (bytes > large && chunk <= streaming.block);
    if (before ? !has_streamed : !dist::is_true_anywhere(ranks, streams)) return {};
  } else if (setting->kind() == Config::Kind::table) {
    check_keys(*setting, {"block", "window"});
    const auto block = at_least<std::int64_t>(*setting, "block", 1, 1);
    streaming.window = at_least(*setting, "window", block, std::max(block, streaming.window));
    streaming.block = setting->get("block", std::min(streaming.block, streaming.window));
  } else if (!setting->as<bool>()) {
    return {};
  }
  for (const Column* column : samples.columns()) {
    if (!column->stored || column->stored->chunk() <= streaming.block) continue;
    samples.notes.push_back(fmt::format(
        "{} has chunks that span {} samples, and each is unpacked many times; it reads faster with "
        "at most {} whole samples in a chunk",
        column->origin(), column->stored->chunk(), streaming.block));
  }
  return streaming;
}

}  // namespace glia::job
