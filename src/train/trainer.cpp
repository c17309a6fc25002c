#include "core/hash.hpp"
#include "core/precision.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/file.hpp"
#include "io/model_archive.hpp"
#include "nn/ensemble_signature.hpp"
#include "nn/signed.hpp"
#include "ops/replicas.hpp"
#include "optim/method.hpp"
#include "train/checkpoint.hpp"
#include "train/first_scales.hpp"

#include <glia/ops.hpp>
#include <glia/text.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

namespace glia {
namespace {

constexpr std::string_view doubts_key = "glia.first_step_doubts";

/// What is missing counts as inside.
bool is_in_range(const Side& side, const std::vector<Tensor>& joined) {
  for (std::size_t i = 0; i < joined.size(); ++i) {
    if (joined[i].numel() == 0) continue;
    if (side.ports[i].field().min.empty()) return false;
    const PortCodec& port = side.ports[i];
    if (max(port.is_outside(joined[i].to(Device::cpu()), port.limits)).item<bool>()) return false;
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

bool is_ignored(const Field& field) {
  return !field.scale.empty() && std::ranges::count(field.scale, 0) == field.scale.size();
}

/// A file's own stream, or else one that follows `manual_seed`. Loading draws no random numbers.
Generator generator_for(const Archive& archive) {
  const Tensor usual = default_generator().state();
  Generator generator(hash_bytes(usual.read<std::byte>(), 0));
  if (const Tensor* streams = archive.tensors.find(io::random_name))
    generator.state().assign((*streams)[0]);
  return generator;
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
        generator_(std::make_shared<const Generator>(
            options.generator ? *options.generator
                              : Generator(randint(0, 1LL << 53, {}).item<std::int64_t>()))),
        optimizer_(std::move(method)) {
    if (!(options_.clip_norm >= 0))
      fail("clip_norm must be at least 0, not {}", options_.clip_norm);
    if (!optimizer_) return;
    optim::Method& own = optim::Method::of(*optimizer_);
    own.usage.generator = *generator_;
    // A sharded one has to wait for the ranks of `distribute`.
    if (!own.shard_ranks()) passes();
  }

  static std::unique_ptr<State> of_file(const Archive& archive, const std::string& path,
                                        TrainerOptions options) {
    return io::blaming(path, [&] {
      const nn::Module stored =
          nn::with_some_signature(io::restore_model(archive, path), /*is_strict=*/true);
      adopt_training(stored, archive, path);
      if (!options.generator) options.generator = generator_for(archive);
      auto state = std::make_unique<State>(stored, std::nullopt, std::move(options));
      if (archive.find_text(io::optimizer_key) != nullptr)
        io::copy_optimizer(archive, state->stored_optimizer_.emplace());
      if (const std::string* text = archive.find_text(doubts_key))
        state->doubts_ = FirstStepDoubts(*text);
      return state;
    });
  }

  const optim::Optimizer& optimizer() {
    if (optimizer_) return *optimizer_;
    const Config settings = model.signature() ? model.signature()->training : Config();
    if (!stored_optimizer_ && settings.get("has_groups", false)) {
      fail<InputError>(
          "the stored optimizer had groups of parameters, which a file does not list; name an "
          "optimizer to go on with");
    }
    const std::vector<Parameter> parameters = model.parameters();
    if (parameters.empty()) fail<InputError>("the model has no parameters to train");
    const optim::Optimizer made =
        stored_optimizer_
            ? io::restore_optimizer(model, *stored_optimizer_, "the model's file")
            : optim::make_optimizer(settings.contains("optimizer") ? settings["optimizer"] : "adam",
                                    parameters);
    if (settings.contains("frozen") && std::ranges::all_of(parameters, &Parameter::trainable)) {
      for (const std::string& name : texts_of(settings["frozen"])) model.freeze(name);
    }
    if (options_.clip_norm == 0) options_.clip_norm = settings.get("clip_norm", 0.0);
    if (!options_.precision && settings.contains("precision")) {
      options_.precision = static_cast<Precision>(settings["precision"].choice(precision_names()));
    }
    stored_optimizer_.reset();
    optim::Method::of(made).usage.generator = *generator_;
    return optimizer_.emplace(made);
  }

  void save(const std::string& path) const {
    Archive archive = io::model_archive(model.config(), model.state());
    if (optimizer_) io::store_optimizer(archive, *optimizer_, model);
    if (stored_optimizer_) io::copy_optimizer(*stored_optimizer_, archive);
    archive.tensors.set(io::random_name, unsqueeze(generator_->state(), 0));
    if (const std::string text = doubts_.to_text(); !text.empty())
      archive.set_text(doubts_key, text);
    glia::save(archive, path);
  }

  StepResult step(const BatchSource& source) {
    if (nn::is_ensemble(model)) fail<InputError>("{}", nn::untrainable_ensemble);
    return on_share(source, [&](const Share& share) -> StepResult {
      if (share.sized.all_samples == 0) return {};
      if (steps_ == 0) require_some_rate();
      const std::shared_ptr<const Signature> signature = model.signature();
      try {
        const bool fits = signature != nullptr && !nn::codec_of(model).is_fitted();
        if (signature != nullptr) adapt_signature(share);
        if (signature != nullptr && signature->training.contains(first_step_key)) {
          const Codec& codec = nn::codec_of(model);
          const auto& [inputs, targets] = share.samples;
          require_moderate(codec.inputs, codec.transformed(inputs), role_.world);
          require_moderate(codec.outputs, codec.learned(targets, codec.given(inputs)), role_.world);
          doubts_.check(codec.outputs, targets, role_.world);
        }
        const TrainingScope training(model, options_.precision);
        // The program runs between any two steps, and may change what the step has captured.
        if (is_time_to_trace(share.sized.all_samples)) passes().doubt_plans();
        const Losses loss =
            take_step(passes(), role_, optimizer(), options_, {share.sized}, [] { return ""; });
        ++steps_;
        if (fits) doubts_ = FirstStepDoubts(nn::codec_of(model).outputs);
        unfitted_.clear();
        return {loss.total(), loss.named_terms()};
      } catch (...) {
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
    has_new_weights_ = true;
    const Tensor before = detach(model.flat_parameters()).to(flat.dtype());
    model.set_flat_parameters(flat);
    // A host that passes the initial weights around has not chosen them for any normalisation.
    if (std::ranges::equal(before.to_vector<double>(), flat.to_vector<double>())) return;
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
      if (optimizer_) {
        for (const auto& [name, cell] : io::outside_parameters(model, *optimizer_))
          dist::broadcast_cells(ranks, {cell});
        if (!optim::Method::of(*optimizer_).shard_ranks())
          optimizer_->load_state(ranks.broadcast(optimizer_->state(), 0));
      }
      dist::broadcast_cells(ranks, {generator_->state()});
      unfitted_ = dist::broadcast_text(ranks, unfitted_);
      doubts_ = FirstStepDoubts(dist::broadcast_text(ranks, doubts_.to_text()));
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
    double weights = 0;
    for (const Parameter& parameter : method.parameters()) weights += parameter.numel();
    // A trace takes time for each tensor, and a step for each weight times each sample. So many of
    // those products for each tensor make a trace a small part of the time.
    const double worth_a_trace = model.device() == Device::cpu() ? 1e8 : 1e10;
    samples_per_trace_ = worth_a_trace * std::ssize(method.parameters()) / std::max(weights, 1.0);
    return *passes_;
  }

  /// Counts a step. The rule has no clock in it, so that all ranks and runs agree.
  bool is_time_to_trace(std::int64_t samples) {
    const std::uint64_t longest_trust = options_.objective ? 32 : 256;
    trusted_samples_ += static_cast<double>(samples) / role_.world.size();
    const bool is_due = std::has_single_bit(steps_ + 1) || (steps_ + 1) % longest_trust == 0 ||
                        trusted_samples_ >= samples_per_trace_;
    if (is_due) trusted_samples_ = 0;
    return is_due;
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
        const bool is_usual = fault.empty() && !has_new_weights_;
        Shape counts = dist::gather_numbers(ranks, is_usual ? share.sized.samples : -1);
        if (std::ranges::count(counts, -1) > 0) {
          dist::share_fault(ranks, fault);
          require_same_weights();
          counts = dist::gather_numbers(ranks, share.sized.samples);
        }
        share.sized.first_sample = std::reduce(counts.begin(), counts.begin() + ranks.rank());
        share.sized.all_samples = std::reduce(counts.begin(), counts.end());
      }
      const Setting own_stream(&Settings::generator, generator_);
      return action(share);
    });
  }

  void require_same_weights() {
    const Tensor flat = detach(model.flat_parameters());
    const auto own = static_cast<std::int64_t>(hash_bytes(flat.read<std::byte>(), 0));
    if (std::ranges::count(dist::gather_numbers(role_.world, own), own) < role_.world.size()) {
      dist::fail_together(
          "the ranks' weights differ; call `set_parameters` with the same values on all ranks");
    }
    has_new_weights_ = false;
  }

  /// A file may come from the end of a schedule.
  void require_some_rate() {
    const optim::Optimizer& method = optimizer();
    if (!method.schedule() || method.step_count() == 0 || method.lr() != 0) return;
    dist::fail_together(
        "the optimizer's schedule has ended after {} steps, so its rate is 0 and nothing would be "
        "trained; go on with a new optimizer or schedule, as a description with `from` gives",
        method.step_count());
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
  /// A file without its weights, until the optimizer is made.
  std::optional<Archive> stored_optimizer_;
  std::optional<optim::Optimizer> optimizer_;
  std::optional<Criterion> criterion_;
  std::unique_ptr<Passes> passes_;
  std::uint64_t steps_ = 0;
  /// Whether this rank has set weights that it has not compared with those of the others.
  bool has_new_weights_ = false;
  /// On each rank: those since the step was last traced, and those that make that worth its time.
  double trusted_samples_ = 0, samples_per_trace_ = 0;
  FirstStepDoubts doubts_;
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

void Trainer::save(const std::string& path) const { state_->save(path); }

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
