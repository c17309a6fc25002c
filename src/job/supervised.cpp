#include <glia/ops/creation.hpp>
#include <glia/text.hpp>

#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "job/field_settings.hpp"
#include "job/job.hpp"
#include "job/job_file.hpp"
#include "job/model_section.hpp"
#include "job/resumed_run.hpp"
#include "job/sources.hpp"
#include "job/targets.hpp"
#include "nn/signed.hpp"
#include "train/criterion.hpp"

#include <algorithm>

namespace glia::job {
namespace {

std::vector<Field> fields_of(const std::vector<Column>& columns) {
  std::vector<Field> fields(columns.size());
  std::ranges::transform(columns, fields.begin(), &Column::field);
  return fields;
}

/// A trained model learns what its new data say, and its old data did not.
void add_descriptions(std::vector<Field>& fields, std::vector<Port>& ports,
                      const std::vector<Column>& columns) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Field& field = fields[i];
    const Field& found = columns[i].field;
    field.sample_dims = found.sample_dims;
    if (field.units.empty()) field.units = found.units;
    if (field.axes.empty() && field.shape == found.shape) field.axes = found.axes;
    if (field.is_named || !found.is_named) continue;
    for (Port& port : ports) std::ranges::replace(port.fields, field.name, found.name);
    std::tie(field.name, field.is_named) = std::pair(found.name, true);
  }
}

Config shifts_and_scales(const std::vector<Field>& fields) {
  Config shifts = Config::list(), scales = Config::list();
  for (const Field& field : fields) {
    for (std::int64_t i = 0; i < statistics_shape(field).numel(); ++i) {
      shifts.push_back(field.shift.empty() ? 0 : field.shift[i]);
      scales.push_back(field.scale.empty() || field.scale[i] == 0 ? 1 : field.scale[i]);
    }
  }
  return {{"shift", shifts}, {"scale", scales}};
}

void check_values(const Column& column, const Field& field, bool is_masked) {
  if (field.kind == Kind::real) return;
  if (field.kind == Kind::index && is_masked) {
    fail<InputError>("{} has missing indices, which can be dropped but not masked",
                     column.origin());
  }
  column.visit_runs([&](const Tensor& values, std::int64_t /*first*/, std::int64_t in_file) {
    require_valid(field, values, /*may_be_missing=*/true, in_file);
  });
}

void advise_on_weights(const nn::Module& model, Names& notes) {
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!parameter.trainable() || !(name.ends_with(".folded") || name.starts_with("onnx::")))
      continue;
    return notes.push_back(
        fmt::format("'{}' is a weight that PyTorch's exporter made of others; to train just the "
                    "parameters that PyTorch has, export with optimize=False",
                    name));
  }
}

/// The samples as `to_batch` makes them from the joined inputs and the joined targets.
template <class ToBatch>
Dataset joined_samples(const Samples& samples, const std::shared_ptr<const Codec>& codec,
                       const ToBatch& to_batch) {
  std::vector<Column> columns = samples.inputs;
  columns.insert(columns.end(), samples.targets.begin(), samples.targets.end());
  return dataset_of(columns, samples, [codec, to_batch](const std::vector<Tensor>& values) {
    const auto cut = values.begin() + std::ssize(codec->signature.inputs);
    return to_batch(codec->inputs.join({values.begin(), cut}),
                    codec->outputs.join({cut, values.end()}));
  });
}

class Supervised {
 public:
  explicit Supervised(const TaskContext& context)
      : context_(context),
        data_(required_section(context.job, "data")),
        validation_(context.job.find("validation")),
        network_(required_section(context.job, "model"), context.options.base, context.dtype),
        checkpoint_(read_checkpoint_header(context.checkpoint, context.options.ranks)) {
    if (checkpoint_.contains("run")) network_.follow(checkpoint_["run"]["model"]);
    check_keys(data_, source_keys_and({"normalize", "dynamic"}));
    network_.refuse_if_stored(data_, {"normalize", "dynamic"});
    if (validation_ != nullptr) check_validation();
  }

  TaskSetup prepare() && {
    // Before the data, which may take long to read.
    if (network_.stored() != nullptr) choose_losses(loss(), signature_ = *network_.stored());
    Samples training = read_training();
    make_model(training);
    check(training);
    setup_.notes = training.notes;
    std::optional<Samples> validation;
    if (has_own_validation()) validation = read_validation(training);
    if (splits()) describe_split();
    check_targets(training, validation);

    identity().set("data", describe_data(training));
    if (!adopt_checkpoint(training)) fit(training);
    const DataSplit parts = split(encoded(training));
    setup_.training = parts.training;
    setup_.options.validation = validation ? encoded(*validation) : parts.validation;
    // `train` says better what has changed since a checkpoint.
    if (context_.checkpoint.empty()) check_step();
    add_metrics(setup_, setup_.model.signature_slot()->codec);
    setup_.resolved.set("data", resolved_sources(data_, training, context_.options.base));
    setup_.resolved.set("model", network_.resolved(setup_.model.without_signature()));
    setup_.resolved.set(losses_key, loss_setting(signature_.outputs));
    setup_.resolved.set(encoding_key, encoding_of(setup_.model));
    advise_on_weights(setup_.model, setup_.notes);
    return std::move(setup_);
  }

 private:
  bool splits() const { return validation_ != nullptr && validation_->contains("fraction"); }
  bool has_own_validation() const { return validation_ != nullptr && !splits(); }
  const Config* loss() const { return context_.job["train"].find("loss"); }
  Config& identity() { return setup_.options.checkpoint.identity; }

  void check_validation() const {
    const Names split_keys{"fraction", "split", "seed"};
    check_keys(*validation_, source_keys_and(split_keys));
    for (const std::string& key : validation_->keys()) {
      if ((std::ranges::count(split_keys, key) > 0) == splits()) continue;
      (*validation_)[key].refuse(
          fmt::format("'{}' {} 'fraction'", key, splits() ? "cannot go with" : "needs"));
    }
    if (validation_->keys().empty()) validation_->refuse("[validation] needs 'fraction' or data");
  }

  SourceOptions source_options(const Signature* known) const {
    return {.base = context_.options.base,
            .ranks = context_.options.ranks,
            .known = known,
            .dynamic = dynamic_dimensions(data_.find("dynamic"), known),
            .sorts_files_by_bytes = began_in_format_1(checkpoint_)};
  }

  Samples read_training() {
    SourceOptions options = source_options(network_.stored());
    if (has_own_validation()) options.taken_files = files_in(*validation_, options.base);
    if (checkpoint_.contains("run"))
      options.streaming_before = checkpoint_["run"]["samples"].get<Axes>("streaming");
    return read_samples(data_, options);
  }

  Samples read_validation(const Samples& training) {
    SourceOptions options = source_options(&signature_);
    options.parent = &data_;
    options.taken_files = training.files;
    options.mentioned_names = training.mentioned_names;
    Samples samples = read_samples(*validation_, options);
    match(samples, /*ignores_part=*/true);
    for (std::size_t i = 0; i < samples.targets.size(); ++i) {
      const Column &trained = training.targets[i], &held = samples.targets[i];
      require_match({.classes = trained.field.classes, .has_any_shape = true}, held.field,
                    held.origin(), trained.origin());
    }
    check(samples);
    for (const std::string& note : samples.notes) setup_.notes.push_back("validation: " + note);
    identity().set("validation", identity_of(samples));
    setup_.resolved.set("validation", resolved_sources(*validation_, samples, options.base));
    if (identity()["validation"] == identity_of(training))
      setup_.notes.emplace_back(
          "the validation data are the training data, so their scores flatter the model");
    return samples;
  }

  /// Gives the samples the order and the classes of the signature's fields.
  void match(Samples& samples, bool ignores_part) {
    match_fields(samples.inputs, signature_.inputs, ignores_part);
    match_fields(samples.targets, signature_.outputs, ignores_part);
    for (std::size_t i = 0; i < samples.targets.size(); ++i)
      encode_labels(samples.targets[i], signature_.outputs[i]);
  }

  void make_model(Samples& samples) {
    if (network_.stored() != nullptr) {
      match(samples, /*ignores_part=*/false);
      describe(signature_, samples);
    } else {
      signature_ = {fields_of(samples.inputs), fields_of(samples.targets)};
      // A target's flags need not be the classes of its loss.
      for (Field& field : signature_.outputs) field.classes.clear();
      choose_losses(loss(), signature_);
      for (std::size_t i = 0; i < samples.targets.size(); ++i)
        encode_labels(samples.targets[i], signature_.outputs[i]);
      if (const Config* axes = data_.find("dynamic")) choose_dynamic_axes(*axes, signature_);
    }
    signature_.missing = std::max(signature_.missing, samples.missing);
    if (splits() && !splits_off_tail()) signature_.training.set(split_seed_key, split_seed());
    const Signature bare = signature_;
    setup_.model = signed_network(signature_);
    if (const Config* axes = data_.find("dynamic")) {
      io::blaming(axes->origin(), [&] { check_dynamic_axes(setup_.model); });
    } else if (network_.stored() == nullptr) {
      keep_open_axes(bare);
    }
  }

  nn::Module signed_network(Signature& signature) const {
    const nn::Module network = network_.make(signature);
    if (network_.stored() == nullptr)
      choose_normalization(data_.find("normalize"), network_.usual_normalization(), signature);
    return network.with_signature(signature);
  }

  /// An imported network goes on taking any size where it did.
  void keep_open_axes(Signature open) try {
    if (!open_declared_axes(setup_.model.without_signature().traits().declared, signature_, open))
      return;
    const nn::Module model = signed_network(open);
    check_dynamic_axes(model);
    const Config stored = value_or(checkpoint_, "signature", {});
    if (stored != Config() &&
        Signature::from_config(stored).inputs[0].shape != open.inputs[0].shape)
      return;
    std::tie(setup_.model, signature_) = std::tie(model, open);
  } catch (const Error&) {
    // The normalisation or the layers need the sizes of the data, so those stay.
  }

  static void describe(Signature& signature, const Samples& samples) {
    add_descriptions(signature.inputs, signature.input_ports, samples.inputs);
    add_descriptions(signature.outputs, signature.output_ports, samples.targets);
  }

  void check(const Samples& samples) const {
    for (std::size_t i = 0; i < samples.inputs.size(); ++i)
      check_values(samples.inputs[i], signature_.inputs[i], samples.is_masked(samples.inputs[i]));
    for (const PortCodec& port : nn::codec_of(setup_.model).outputs.ports) {
      for (const std::size_t i : port.fields) {
        const Column& target = samples.targets[i];
        check_values(target, signature_.outputs[i], samples.is_masked(target));
        if (target.labels.empty() || port.fields.size() == 1) continue;
        fail<InputError>("{} holds text, and so needs an output of the model to itself",
                         target.origin());
      }
    }
  }

  /// All that the signature follows from.
  Config describe_data(const Samples& samples) const {
    Config identity = identity_of(samples), methods;
    for (const std::vector<Field>* side : {&signature_.inputs, &signature_.outputs}) {
      for (const Field& field : *side) {
        const std::string& method = normalization_names()[static_cast<int>(field.normalize)];
        const bool chooses_axes = field.per && network_.stored() == nullptr;
        methods.set(field.name, chooses_axes ? Config{{"method", method}, {"per", *field.per}}
                                             : Config(method));
      }
    }
    identity.set("normalize", methods);
    if (network_.stored() != nullptr) {
      identity.set("stored normalisation", {{"inputs", shifts_and_scales(signature_.inputs)},
                                            {"targets", shifts_and_scales(signature_.outputs)}});
    }
    if (const Config* axes = data_.find("dynamic")) identity.set("dynamic", *axes);
    for (const std::string key : {"inputs", "outputs"}) {
      if (const Config* ports = context_.job["model"].find(key))
        identity.set("model " + key, *ports);
    }
    return identity;
  }

  /// The weights in a checkpoint go with its signature, however this release would fit one.
  bool adopt_checkpoint(const Samples& samples) {
    if (!checkpoint_.contains("run") || checkpoint_["signature"] == Config()) return false;
    if (value_or(checkpoint_["run"]["identity"], "data", {}) != identity()["data"]) return false;
    Signature adopted = Signature::from_config(checkpoint_["signature"]);
    for (std::size_t i = 0; i < adopted.outputs.size(); ++i)
      adopted.outputs[i].loss = signature_.outputs.at(i).loss;
    describe(adopted, samples);
    setup_.model = setup_.model.with_signature(adopted);
    return true;
  }

  void fit(const Samples& samples) const {
    const auto to_batch = [](const std::vector<Tensor>& inputs,
                             const std::vector<Tensor>& targets) {
      Batch batch;
      for (std::size_t i = 0; i < inputs.size(); ++i) batch.set(numbered("inputs", i), inputs[i]);
      for (std::size_t i = 0; i < targets.size(); ++i)
        batch.set(numbered("targets", i), targets[i]);
      return batch;
    };
    const Dataset all = joined_samples(samples, setup_.model.signature_slot()->codec, to_batch);
    fit_signature(setup_.model, split(all).training, context_.options.ranks);
  }

  Dataset encoded(const Samples& samples) const {
    const auto is_masked = [&](const Column& column) { return samples.is_masked(column); };
    Signature signature = *setup_.model.signature();
    signature.missing = std::ranges::any_of(samples.inputs, is_masked)
                            ? std::max(signature.missing, Missing::mask)
                            : Missing::error;
    const auto codec = std::make_shared<const Codec>(std::move(signature));
    const bool masks = std::ranges::any_of(samples.targets, is_masked);
    return joined_samples(
        samples, codec,
        [codec, masks, weights = nn::dtype_of_weights(setup_.model)](
            const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets) {
          return codec->encode(inputs, targets, weights, masks);
        });
  }

  bool splits_off_tail() const {
    return value_or(*validation_, "split", "random").choice({"random", "tail"}) == 1;
  }

  /// Another split than a trained model's own would validate it on samples that it has learnt.
  std::uint64_t split_seed() const {
    auto usual = static_cast<std::int64_t>(context_.seed);
    if (network_.stored() != nullptr)
      usual = network_.stored()->training.get(split_seed_key, usual);
    return at_least<std::int64_t>(*validation_, "seed", 0, usual);
  }

  /// The same samples fall on each side in every call.
  DataSplit split(const Dataset& all) const {
    if (!splits()) return {all, {}};
    const bool is_tail = splits_off_tail();
    const Config& fraction = (*validation_)["fraction"];
    return io::blaming(fraction.origin(), [&] {
      return is_tail ? tail_split(all, fraction.as<double>())
                     : random_split(all, fraction.as<double>(), Generator(~split_seed()));
    });
  }

  void describe_split() {
    Config section = Config(*validation_).set("split", validation_->get("split", "random"));
    if (!splits_off_tail() && split_seed() != context_.seed) section.set("seed", split_seed());
    identity().set("validation", section);
    setup_.resolved.set("validation", section);
  }

  void check_targets(const Samples& training, const std::optional<Samples>& validation) {
    const auto values_of = [](const Samples& samples, std::size_t i) {
      return dataset_of({samples.targets[i]}, samples, [](const std::vector<Tensor>& values) {
        return Batch{{"values", values[0]}};
      });
    };
    for (const PortCodec& port : nn::codec_of(setup_.model).outputs.ports) {
      for (const std::size_t i : port.fields) {
        if (!port.has_classes() && !training.is_masked(training.targets[i])) continue;
        DataSplit parts = split(values_of(training, i));
        if (validation) parts.validation = values_of(*validation, i);
        check_parts(port, training.targets[i], parts, setup_.notes);
      }
    }
  }

  /// Finds faults that would otherwise show only in the middle of training.
  void check_step() const {
    const Config& train = context_.job["train"];
    const Codec& codec = nn::codec_of(setup_.model);
    const DType weights = nn::dtype_of_weights(setup_.model);
    const Config batch = value_or(train, "batch", TrainOptions().batch_size);
    const std::int64_t rows = std::min(batch.as<std::int64_t>(), setup_.training.size());
    io::blaming(batch.origin(), [&] {
      setup_.model.without_signature().output_types(codec.examples(rows, weights));
    });
    const Batch first = setup_.training.batch(std::vector<std::int64_t>{0});
    for (std::size_t i = 0; i < codec.outputs.ports.size(); ++i) {
      const PortCodec& port = codec.outputs.ports[i];
      const Tensor& target = first[numbered("targets", i)];
      Shape shape = target.shape();
      if (port.has_class_axis() && port.field().index_count > 0)
        shape.insert(port.port.class_axis, port.field().index_count);
      io::blaming(value_or(train, "loss", {}).origin(), [&] {
        nn::make_loss(port.field().loss)(zeros(shape, port.port.dtype.value_or(weights)), target);
      });
    }
  }

  const TaskContext& context_;
  const Config& data_;
  const Config* validation_;
  ModelSection network_;
  const Config checkpoint_;
  /// As it is before fitting.
  Signature signature_;
  TaskSetup setup_{.is_encoded = true};
};

}  // namespace

JobTask supervised_task() {
  return {"supervised", {"data", "validation", "model"}, [](const TaskContext& context) {
            return Supervised(context).prepare();
          }};
}

}  // namespace glia::job
