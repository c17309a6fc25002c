#include "job/streaming.hpp"

#include "dist/agreement.hpp"
#include "io/samples.hpp"
#include "job/job_file.hpp"
#include "train/checkpoint.hpp"

#include <glia/memory.hpp>
#include <glia/ops/creation.hpp>

#include <unistd.h>

#include <filesystem>

namespace glia::job {
namespace {

/// Samples in memory are there up to three times while they are normalised, and a budget must also
/// hold the model.
double room_for_samples() {
  const std::int64_t budget = memory::options().host_budget;
  if (budget > 0) return budget / 8.0;
  return sysconf(_SC_PHYS_PAGES) / 4.0 * sysconf(_SC_PAGESIZE);
}

}  // namespace

std::optional<Streaming> choose_streaming(const Config* setting, Samples& samples,
                                          const dist::Communicator& ranks) {
  std::int64_t sample_bytes = 0, chunk = 1;
  for (const Column* column : samples.columns()) {
    const DType dtype = column->values.defined() ? column->values.dtype() : DType::float64;
    sample_bytes +=
        io::sample_shape(column->shape()).numel() * std::max(size_of(dtype), sizeof(float));
    if (column->stored) chunk = std::max(chunk, column->stored->chunk());
  }
  Streaming streaming = io::usual_streaming(sample_bytes, chunk);
  if (setting == nullptr) {
    const double bytes = static_cast<double>(sample_bytes) * samples.inputs[0].shape()[0];
    if (!dist::is_true_anywhere(ranks, bytes > room_for_samples())) return {};
  } else if (setting->kind() == Config::Kind::table) {
    check_keys(*setting, {"block", "window"});
    const auto block = at_least<std::int64_t>(*setting, "block", 1, 1);
    streaming.window = at_least(*setting, "window", block, std::max(block, streaming.window));
    streaming.block = setting->get("block", std::min(streaming.block, streaming.window));
  } else if (!setting->as<bool>()) {
    return {};
  }
  return streaming;
}

Config stream_setting(const std::optional<Streaming>& streaming) {
  if (!streaming) return false;
  return {{"block", streaming->block}, {"window", streaming->window}};
}

void stream_as_before(Config& job, const std::string& checkpoint, const dist::Communicator& ranks) {
  Config data = job["data"];
  const Config* setting = data.find("stream");
  const bool is_open =
      setting == nullptr || *setting == Config(true) || setting->kind() == Config::Kind::table;
  if (data.kind() != Config::Kind::table || !is_open) return;
  std::error_code error;
  const bool exists = ranks.is_root() && std::filesystem::exists(checkpoint, error);
  if (!dist::is_true_anywhere(ranks, exists)) return;
  const Shape own = exists ? streaming_in_checkpoint(checkpoint) : Shape();
  const auto sizes =
      ranks.broadcast(tensor(std::vector(own.begin(), own.end()))).to_vector<std::int64_t>();
  if (sizes.size() != 2 && setting != nullptr) return;
  Config adopted = stream_setting(sizes.size() == 2 ? std::optional(Streaming{sizes[0], sizes[1]})
                                                    : std::nullopt);
  for (const std::string& key : setting != nullptr ? setting->keys() : std::vector<std::string>()) {
    adopted.set(key, (*setting)[key]);
  }
  job.set("data", data.set("stream", adopted));
}

}  // namespace glia::job
