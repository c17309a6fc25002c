#include "job/parallel.hpp"

#include "data/chunks.hpp"
#include "io/blame.hpp"
#include "job/job_file.hpp"

namespace glia::job {
namespace {

std::int64_t read_count(const Config& section, const char* key, std::int64_t fallback) {
  constexpr std::int64_t most = 1 << 20;
  if (!section.contains(key)) return fallback;
  const auto count = section.get<std::int64_t>(key);
  if (count < 1 || count > most) {
    section[key].refuse(fmt::format("'{}' must be from 1 to {}, not {}", key, most, count));
  }
  return count;
}

}  // namespace

dist::Grid read_grid(const Config* section, const dist::Communicator& world) {
  if (section == nullptr) return dist::Grid(world);
  check_keys(*section, {"pipeline_stages", "micro_batches", "cuts", "shard_optimizer"});
  const std::int64_t stages = read_count(*section, "pipeline_stages", 1);
  if (stages == 1) return dist::Grid(world);
  return io::blaming((*section)["pipeline_stages"].origin(),
                     [&] { return dist::Grid(world, static_cast<int>(stages)); });
}

void split_model(Job& job, const Config* section) {
  if (section == nullptr) return;
  const std::int64_t micro_batches = read_count(*section, "micro_batches", 0);
  const Axes cuts = section->get<Axes>("cuts", {});
  if (job.grid.pipeline().size() == 1 && micro_batches <= 1 && cuts.empty()) return;
  if (!job.model.is<nn::Sequential>()) {
    section->refuse(fmt::format("a pipeline needs a list of layers, not a {}", job.model.type()));
  }
  // Enough samples that the work on them outweighs that on the weights alone, and a number
  // that few other axes have.
  constexpr std::int64_t typical_samples = 17;
  const dist::PipelineOptions options{
      micro_batches,
      {cuts.begin(), cuts.end()},
      TensorType{with_batch_axis(job.schema.inputs.shape, typical_samples),
                 job.schema.input_dtype}};
  job.pipeline = io::blaming((cuts.empty() ? *section : (*section)["cuts"]).origin(), [&] {
    return dist::Pipeline(job.model.as<nn::Sequential>(), job.grid, options);
  });
  job.model = job.pipeline->stage();
}

void spread_optimizer(const Job& job, const Config* section) {
  if (section == nullptr) return;
  if (job.pipeline && job.optimizer->needs_objective()) {
    section->refuse(
        fmt::format("{} cannot train a pipeline or micro-batches", job.optimizer->type()));
  }
  if (!section->get<bool>("shard_optimizer", false)) return;
  io::blaming((*section)["shard_optimizer"].origin(),
              [&] { job.optimizer->shard(job.grid.data()); });
}

}  // namespace glia::job
