#include "c/model.hpp"

#include "c/boundary.hpp"
#include "dist/agreement.hpp"
#include "io/config_json.hpp"
#include "io/model_archive.hpp"
#include "nn/mode_scope.hpp"
#include "ops/replicas.hpp"
#include "train/chunks.hpp"
#include "train/job/fitting.hpp"
#include "train/job/preflight.hpp"
#include "train/job/targets.hpp"
#include "train/replication.hpp"
#include "train/trained_model.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include <cmath>
#include <numeric>

namespace glia::c {
namespace {

Side outputs_of(const job::Job& job) {
  const Schema& schema = job.schema;
  if (schema.output == Output::values) return schema.targets;
  const TensorType input{with_batch_axis(schema.inputs.shape, 1), schema.input_dtype};
  const Shape shape = io::sample_shape(job.model.output_types({input})[0].shape);
  return {.variables = {{"probability", shape}}, .shape = shape.empty() ? Shape{1} : shape};
}

Tensor whole(Arrays arrays, const Side& side, const char* role, std::int64_t samples,
             bool are_whole_numbers) {
  std::vector<Bound> bound;
  bind_all(arrays, side, role, samples, bound);
  std::vector<Tensor> parts;
  for (const Bound& each : bound) {
    try {
      require_numbers(parts.emplace_back(each.rows(0, samples)), are_whole_numbers);
    } catch (const InputError& error) {
      fail<InputError>("in the {} {}, {}", role,
                       quoted_list(each.variable == all_variables
                                       ? side.names()
                                       : std::vector{side.variables[each.variable].name}),
                       error.what());
    }
  }
  return joined(side, parts);
}

std::int64_t total_of(const Shape& counts, std::size_t ranks) {
  return std::accumulate(counts.begin(), counts.begin() + ranks, std::int64_t{0});
}

}  // namespace

Model::Model(job::Job job) : job_(std::move(job)), has_own_optimizer_(job_.optimizer.has_value()) {
  job_.model.eval();
  outputs_ = outputs_of(job_);
  compile_inference();
}

void Model::compile_inference() {
  const Side& inputs = job_.schema.inputs;
  ranges_ = {Buffer(inputs.per_channel(inputs.min)), Buffer(inputs.per_channel(inputs.max))};
  inference_ = std::make_unique<Inference>(job_.model, job_.schema, outputs_, ranges_);
}

void Model::save(const std::string& path) const {
  Archive archive = io::model_archive(job_.model.config(), job_.model.state());
  archive.set_text(io::schema_key, io::to_json(job_.schema.to_config()));
  glia::save(archive, path);
}

const Side& Model::side(glia_role role) const {
  if (role == GLIA_INPUT) return job_.schema.inputs;
  return role == GLIA_OUTPUT ? outputs_ : job_.schema.targets;
}

void Model::share_with(const dist::Communicator& ranks) {
  passes_.reset();
  // Only some ranks may have made the default one so far.
  if (!has_own_optimizer_) job_.optimizer.reset();
  dist::guarded(ranks, [&] {
    Schema& schema = job_.schema;
    dist::require_same(ranks, "variables",
                       fmt::format("{}\n{}\n", quoted_list(schema.inputs.names()),
                                   quoted_list(schema.targets.names())));
    dist::require_same(ranks, "optimizers",
                       job_.optimizer ? fmt::format("step {}\n{}\n", job_.optimizer->step_count(),
                                                    to_string(job_.optimizer->config()))
                                      : "none\n");
    dist::replicate(ranks, ranks, job_.model);
    if (job_.optimizer) job_.optimizer->load_state(ranks.broadcast(job_.optimizer->state(), 0));
    for (Side* side : {&schema.inputs, &schema.targets}) {
      for (std::vector<double>* values : {&side->shift, &side->scale, &side->min, &side->max}) {
        *values = ranks.broadcast(tensor(*values)).to_vector<double>();
      }
      for (Variable& variable : side->variables) {
        const Tensor method = scalar(static_cast<int>(variable.normalization), DType::int32);
        variable.normalization = static_cast<Normalization>(ranks.broadcast(method).item<int>());
      }
    }
  });
  ranks_ = ranks;
  compile_inference();
}

Model::Share Model::agree_on(const Samples& samples) const {
  Share share;
  std::string fault;
  try {
    const Schema& schema = job_.schema;
    const Arrays inputs = checked_arrays(samples.inputs, samples.input_count, "inputs");
    const Arrays targets = checked_arrays(samples.targets, samples.target_count, "targets");
    share.inputs =
        whole(inputs, schema.inputs, "input", inputs[0].samples, is_integer(schema.input_dtype));
    share.targets = whole(targets, schema.targets, "target", inputs[0].samples,
                          is_integer(job_.target_type.dtype));
    if (is_integer(schema.input_dtype))
      job::check_indices(column_of(share.inputs, "an input"), job_.model);
    job::check_range(column_of(share.targets, "a target"), schema, job_.options.loss,
                     is_integer(job_.target_type.dtype));
  } catch (const InputError& error) {
    if (ranks_.size() == 1) throw;
    fault = error.what();
  }
  share.counts = dist::gather_numbers(ranks_, fault.empty() ? share.inputs.size(0) : -1);
  if (const int culprit = std::ranges::find(share.counts, -1) - share.counts.begin();
      culprit < ranks_.size()) {
    dist::fail_together("rank {}: {}", culprit, dist::broadcast_text(ranks_, fault, culprit));
  }
  return share;
}

void Model::fit_normalization(const Samples& samples) {
  dist::guarded(ranks_, [&] {
    const Share share = agree_on(samples);
    if (total_of(share.counts, ranks_.size()) == 0) dist::fail_together("there are no samples");
    for (const auto& [side, values] :
         {std::pair(&job_.schema.inputs, share.inputs), {&job_.schema.targets, share.targets}}) {
      Side fitted = *side;
      job::fit(fitted, Dataset(TensorMap{{"values", values}}), {.is_local = true}, ranks_);
      side->shift = fitted.shift;
      side->scale = fitted.scale;
    }
  });
  compile_inference();
}

double Model::take_step(const Samples& samples) {
  return dist::guarded(ranks_, [&] {
    const Share share = agree_on(samples);
    const std::int64_t all = total_of(share.counts, ranks_.size());
    if (all == 0) return 0.0;
    if (!job_.optimizer) job_.optimizer = optim::Adam(job_.model.parameters());
    if (!passes_) passes_ = make_passes(job_.model, ranks_, *job_.optimizer, job_.options);
    Batch batch = job::targets_for(job_.schema, job_.options.loss, share.targets, job_.target_type,
                                   /*masks=*/false);
    batch.set("inputs", job_.schema.normalize_inputs(share.inputs));

    // A solver has no checkpoint to go back to.
    const nn::State weights = job_.model.state();
    const TensorMap moments = job_.optimizer->state();
    const ModeScope mode(job_.model, nn::Mode::training);
    const GradMode history(true);
    const PrecisionScope precision(*job_.options.precision);
    const double loss =
        passes_->step({{batch, share.inputs.size(0), total_of(share.counts, ranks_.rank()), all}})
            .value();
    if (!std::isfinite(loss)) {
      job_.model.load_state(weights);
      job_.optimizer->load_state(moments);
      dist::fail_together<Error>(
          "the loss is {}, so the step is undone; look for outliers, or lower the learning rate",
          std::isnan(loss) ? "NaN" : "infinite");
    }
    widen_ranges(share);
    return loss;
  });
}

void Model::widen_ranges(const Share& share) {
  for (const auto& [side, values] :
       {std::pair(&job_.schema.inputs, share.inputs), {&job_.schema.targets, share.targets}}) {
    // With the least values negated, one maximum over the ranks finds both ends.
    Tensor ends = stack({-tensor(side->min), tensor(side->max)});
    if (values.size(0) > 0) {
      const Axes axes = side->other_axes();
      ends = maximum(ends, stack({-min(values, axes), max(values, axes)}).to(DType::float64));
    }
    ends = ranks_.max(ends);
    side->min = (-ends[0]).to_vector<double>();
    side->max = ends[1].to_vector<double>();
  }
  const Side& inputs = job_.schema.inputs;
  ranges_.least.assign(inputs.per_channel(inputs.min));
  ranges_.most.assign(inputs.per_channel(inputs.max));
}

}  // namespace glia::c
