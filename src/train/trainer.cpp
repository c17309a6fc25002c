#include "core/precision.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "nn/signed.hpp"
#include "ops/replicas.hpp"
#include "optim/method.hpp"
#include "train/checkpoint.hpp"

#include <glia/ops.hpp>
#include <glia/text.hpp>

#include <cmath>
#include <numeric>

namespace glia {
namespace {

/// What is missing counts as inside.
bool is_in_range(const Side& side, const std::vector<Tensor>& joined) {
  for (std::size_t i = 0; i < joined.size(); ++i) {
    if (joined[i].numel() == 0) continue;
    if (side.ports[i].field().min.empty()) return false;
    const Tensor x = joined[i].to(Device::cpu()).to(DType::float64);
    if (max(logical_or(x<side.ports[i].least, x> side.ports[i].most)).item<bool>()) return false;
  }
  return true;
}

template <class Change>
void change_fields(const nn::Module& model, const Change& change) {
  Signature signature = *model.signature();
  std::ranges::for_each(signature.inputs, change);
  std::ranges::for_each(signature.outputs, change);
  model.signature_slot()->replace(std::move(signature));
}

bool is_normalized(const Field& field) { return field.normalize != Normalization::none; }

bool is_ignored(const Field& field) {
  return !field.scale.empty() && std::ranges::count(field.scale, 0) == field.scale.size();
}

/// Throws if a field's normalised values are too large to learn from. Its range covers them.
void require_moderate(const Side& side, const std::vector<Tensor>& joined,
                      const dist::Communicator& ranks) {
  constexpr double limit = 100;
  for (std::size_t i = 0; i < side.fields.size() && !joined.empty(); ++i) {
    const Field& field = side.fields[i];
    bool reaches_far = false;
    for (std::size_t j = 0; j < std::min(field.scale.size(), field.min.size()); ++j) {
      const double reach = std::max(field.max[j] - field.shift[j], field.shift[j] - field.min[j]);
      reaches_far |= field.scale[j] > 0 && reach > limit * field.scale[j];
    }
    if (!reaches_far || !is_normalized(field)) continue;
    const Tensor x = side.separate(joined)[i].to(Device::cpu()).to(DType::float64);
    const Shape shape = statistics_shape(field);
    const Tensor z = (x - tensor(field.shift, shape)) / tensor(field.scale, shape);
    const Tensor counts = isfinite(z);
    const Tensor totals =
        ranks.sum(stack({sum(square(where(counts, z, 0))), sum(counts.to(DType::float64))}));
    const double size = sqrt(totals[0] / totals[1]).item<double>();
    if (!(size > limit)) continue;
    dist::fail_together(
        "the {} '{}' is {:.0f} times as large as the scale that the first step's samples gave it, "
        "so the step is undone; start again, and fit the normalisation to typical samples before "
        "the first step",
        side.role, field.name, size);
  }
}

}  // namespace

class Trainer::State {
 public:
  State(const nn::Module& trained, std::optional<optim::Optimizer> method, TrainerOptions options)
      : model(trained),
        options_{.loss = std::move(options.loss),
                 .objective = std::move(options.objective),
                 .metrics = std::move(options.metrics),
                 .clip_norm = options.clip_norm,
                 .compile = options.compile,
                 .precision = options.precision},
        generator_(std::make_shared<const Generator>(options.generator)),
        optimizer_(std::move(method)) {
    if (!(options_.clip_norm >= 0))
      fail("clip_norm must be at least 0, not {}", options_.clip_norm);
    if (optimizer_) passes();
  }

  static std::unique_ptr<State> of_file(const Archive& archive, const std::string& path,
                                        TrainerOptions options) {
    return io::blaming(path, [&] {
      const nn::Module stored =
          nn::with_some_signature(io::restore_model(archive, path), /*is_strict=*/true);
      adopt_training(stored, archive, path);
      if (const Tensor* streams = archive.tensors.find("train/random")) {
        options.generator = Generator();
        options.generator.state().assign((*streams)[0]);
      }
      auto state = std::make_unique<State>(stored, std::nullopt, std::move(options));
      state->stored_moments_ = io::under(io::optimizer_prefix, archive.tensors);
      return state;
    });
  }

  const optim::Optimizer& optimizer() {
    if (optimizer_) return *optimizer_;
    const Config settings = model.signature() ? model.signature()->training : Config();
    if (settings.get("has_groups", false)) {
      fail<InputError>(
          "the stored optimizer had groups of parameters, which a file does not list; name an "
          "optimizer to go on with");
    }
    const std::vector<Parameter> parameters = model.parameters();
    if (parameters.empty()) fail<InputError>("the model has no parameters to train");
    const optim::Optimizer made = optim::make_optimizer(
        settings.contains("optimizer") ? settings["optimizer"] : "adam", parameters);
    if (!stored_moments_.empty())
      io::blaming("the stored optimizer", [&] { made.load_state(stored_moments_); });
    if (settings.contains("frozen") && std::ranges::all_of(parameters, &Parameter::trainable)) {
      for (const std::string& name : texts_of(settings["frozen"])) model.freeze(name);
    }
    if (options_.clip_norm == 0) options_.clip_norm = settings.get("clip_norm", 0.0);
    if (!options_.precision && settings.contains("precision")) {
      options_.precision = static_cast<Precision>(settings["precision"].choice(precision_names()));
    }
    stored_moments_ = {};
    return optimizer_.emplace(made);
  }

  StepResult step(const BatchSource& source) {
    return on_share(source, [&](const Share& share) -> StepResult {
      if (share.sized.all_samples == 0) return {};
      // A solver has no checkpoint to go back to.
      const std::shared_ptr<const Signature> signature = model.signature();
      std::vector<Cell> cells = dist::buffers_of(model);
      std::ranges::copy(optimizer().parameters(), std::back_inserter(cells));
      std::vector<Tensor> values;
      values.reserve(cells.size());
      for (const Cell& cell : cells) values.push_back(detach(cell));
      const TensorMap moments = optimizer().state();
      try {
        if (signature != nullptr) adapt_signature(share);
        const TrainingScope training(model, options_.precision);
        const Losses loss = passes().step({share.sized});
        if (!std::isfinite(loss.total())) {
          dist::fail_together<Error>(
              "the loss is {}, so the step is undone; look for outliers, or lower the learning "
              "rate",
              std::isnan(loss.total()) ? "NaN" : "infinite");
        }
        if (signature != nullptr && signature->training.contains(first_step_key)) {
          require_moderate(nn::codec_of(model).inputs, share.samples.inputs, role_.world);
          require_moderate(nn::codec_of(model).outputs, share.samples.targets, role_.world);
        }
        unfitted_.clear();
        return {loss.total(), loss.named_terms()};
      } catch (...) {
        for (std::size_t i = 0; i < cells.size(); ++i) cells[i].assign(values[i]);
        optimizer().load_state(moments);
        if (signature != model.signature()) model.signature_slot()->replace(*signature);
        throw;
      }
    });
  }

  StepResult evaluate(const BatchSource& source) {
    return on_share(source, [&](const Share& share) {
      if (share.sized.all_samples == 0) dist::fail_together("there are no samples");
      const ContextScope context(model.context());
      const PrecisionScope precision(options_.precision.value_or(PrecisionScope::current()));
      const Setting evaluating(&Settings::evaluates, true);
      std::optional<SizedBatch> left = share.sized;
      const Scores scores = passes().evaluate([&] { return std::exchange(left, std::nullopt); });
      scores.loss.require_weight("validation");
      StepResult result{scores.loss.total(), scores.loss.named_terms()};
      for (const auto& [name, total] : scores.metrics) {
        result.metrics.set(name, total / share.sized.all_samples);
      }
      return result;
    });
  }

  void fit_signature(const BatchSource& source) {
    nn::codec_of(model);
    on_share(source, [&](const Share& share) {
      if (share.sized.all_samples == 0) dist::fail_together("there are no samples");
      const Codec& codec = nn::codec_of(model);
      if (std::ranges::none_of(codec.signature.inputs, is_normalized) &&
          std::ranges::none_of(codec.signature.outputs, is_normalized)) {
        return;
      }
      if (codec.is_fitted() && unfitted_.empty()) {
        dist::fail_together(
            "the weights were trained or set under the present normalisation, and another would "
            "change their predictions; fit it only before that");
      }
      const std::string start =
          codec.is_fitted() ? unfitted_ : to_json(codec.signature.to_config());
      const nn::Module draft =
          model.with_signature(Signature::from_config(config_from_json(start, "")));
      survey(draft, share).fit();
      // The ranges are those of training.
      change_fields(draft, [](Field& field) { field.min = field.max = {}; });
      model.signature_slot()->replace(*draft.signature());
      unfitted_ = start;
    });
  }

  void set_parameters(const Tensor& flat) {
    model.set_flat_parameters(flat);
    unfitted_.clear();
    if (model.signature() == nullptr || nn::codec_of(model).is_fitted()) return;
    change_fields(model, [](Field& field) {
      if (!is_unfitted(field)) return;
      field.shift.assign(statistics_shape(field).numel(), 0);
      field.scale.assign(field.shift.size(), 1);
    });
  }

  void distribute(const dist::Communicator& ranks) {
    dist::guarded(ranks, [&] {
      const ir::ReplicaScope alone(nullptr);
      // The stored settings may freeze parameters, and the ranks compare those.
      if (!model.parameters().empty()) optimizer();
      dist::replicate(ranks, ranks, model);
      if (optimizer_) dist::require_same(ranks, "optimizers", to_string(optimizer_->config()));
      if (optimizer_ && !optim::Method::of(*optimizer_).shard_ranks()) {
        dist::broadcast_cells(ranks,
                              {optimizer_->parameters().begin(), optimizer_->parameters().end()});
        optimizer_->load_state(ranks.broadcast(optimizer_->state(), 0));
      }
      dist::broadcast_cells(ranks, {generator_->state()});
      unfitted_ = dist::broadcast_text(ranks, unfitted_);
    });
    passes_.reset();
    role_.world = role_.replicas = ranks;
  }

  const nn::Module model;

 private:
  struct Share {
    SizedBatch sized;
    /// Empty without a signature.
    Criterion::Samples samples;
  };

  Passes& passes() {
    if (passes_) return *passes_;
    const optim::Optimizer& method = optimizer();
    criterion_.emplace(role_, options_);
    passes_ = make_passes(role_, *criterion_, method, options_);
    criterion_->record(method);
    return *passes_;
  }

  Share checked(const Batch& batch) const {
    if (batch.empty()) fail<InputError>("the batch is empty");
    Share share{{on_device(batch, model.device())}};
    if (model.signature() != nullptr) {
      share.samples = criterion_->samples_in(batch);
    } else {
      criterion_->encode(batch);
    }
    const std::vector<Tensor>& inputs = share.samples.inputs;
    const Tensor* first = inputs.empty() ? batch.find("inputs") : inputs.data();
    if (first == nullptr) first = &batch.begin()->second;
    share.sized.samples = first->rank() == 0 ? 1 : first->size(0);
    return share;
  }

  /// Runs `action` on this rank's batch, once those of all ranks are known to be sound.
  template <class Action>
  std::invoke_result_t<Action, Share> on_share(const BatchSource& source, const Action& action) {
    const dist::Communicator& ranks = role_.world;
    if (ir::replicas() && ranks.size() == 1) {
      fail("a Trainer takes its ranks from `distribute`, not from `DataParallel`");
    }
    return dist::guarded(ranks, [&] {
      const ir::ReplicaScope alone(nullptr);
      passes();
      Share share;
      std::string fault;
      try {
        share = checked(source());
      } catch (const InputError& error) {
        if (ranks.size() == 1) throw;
        fault = error.what();
      }
      share.sized.all_samples = share.sized.samples;
      if (ranks.size() > 1) {
        const Shape counts = dist::gather_numbers(ranks, fault.empty() ? share.sized.samples : -1);
        if (std::ranges::count(counts, -1) > 0) dist::share_fault(ranks, fault);
        share.sized.first_sample = std::reduce(counts.begin(), counts.begin() + ranks.rank());
        share.sized.all_samples = std::reduce(counts.begin(), counts.end());
      }
      const Setting own_stream(&Settings::generator, generator_);
      return action(share);
    });
  }

  Survey survey(const nn::Module& signed_model, const Share& share) const {
    Survey all(signed_model);
    all.add(share.samples.inputs, share.samples.targets);
    all.merge(role_.world);
    return all;
  }

  void adapt_signature(const Share& share) const {
    const Codec& codec = nn::codec_of(model);
    if (codec.is_fitted()) {
      const bool is_inside = is_in_range(codec.inputs, share.samples.inputs) &&
                             is_in_range(codec.outputs, share.samples.targets);
      if (dist::is_true_anywhere(role_.world, !is_inside)) survey(model, share).widen();
      return;
    }
    Signature marked = codec.signature;
    marked.training.set(first_step_key, true);
    model.signature_slot()->replace(std::move(marked));
    survey(model, share).fit();
    if (std::ranges::all_of(nn::codec_of(model).signature.inputs, is_ignored)) {
      dist::fail_together(
          "no input varies in the {} samples of the first step, so they give no scale; fit the "
          "normalisation to typical samples first",
          share.sized.all_samples);
    }
  }

  Role role_{model, {}};
  TrainOptions options_;
  /// Plans go by its address.
  std::shared_ptr<const Generator> generator_;
  TensorMap stored_moments_;
  std::optional<optim::Optimizer> optimizer_;
  std::optional<Criterion> criterion_;
  std::unique_ptr<Passes> passes_;
  /// The signature before `fit_signature`, as JSON, for as long as no weights depend on that fit.
  std::string unfitted_;
};

Trainer::Trainer(std::unique_ptr<State> state) : state_(std::move(state)) {}

Trainer::Trainer(const nn::Module& model, const optim::Optimizer& optimizer, TrainerOptions options)
    : Trainer(std::make_unique<State>(model, optimizer, std::move(options))) {}

Trainer::Trainer(const nn::Module& model, TrainerOptions options)
    : Trainer(std::make_unique<State>(model, std::nullopt, std::move(options))) {}

Trainer::Trainer(const std::string& path, TrainerOptions options)
    : Trainer(State::of_file(io::read_model_archive(path), path, std::move(options))) {}

Trainer Trainer::from_bytes(std::span<const std::byte> file, TrainerOptions options) {
  io::MemorySource source("the model in memory",
                          {reinterpret_cast<const char*>(file.data()), file.size()});
  return Trainer(State::of_file(io::read_model_archive(source), source.name(), std::move(options)));
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const nn::Module& Trainer::model() const { return state_->model; }
const optim::Optimizer& Trainer::optimizer() { return state_->optimizer(); }

StepResult Trainer::step(const Batch& batch) {
  return step([&] { return batch; });
}
StepResult Trainer::step(const BatchSource& source) { return state_->step(source); }
StepResult Trainer::evaluate(const Batch& batch) {
  return state_->evaluate([&] { return batch; });
}

void Trainer::fit_signature(const Batch& batch) {
  fit_signature([&] { return batch; });
}
void Trainer::fit_signature(const BatchSource& source) { state_->fit_signature(source); }
void Trainer::set_parameters(const Tensor& flat) { state_->set_parameters(flat); }
void Trainer::distribute(const dist::Communicator& ranks) { state_->distribute(ranks); }

}  // namespace glia
