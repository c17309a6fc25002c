#include "job/supervised.hpp"

#include <glia/text.hpp>

#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "job/field_settings.hpp"
#include "job/input_categories.hpp"
#include "job/job.hpp"
#include "job/job_file.hpp"
#include "job/resumed_run.hpp"
#include "job/targets.hpp"
#include "job/weights.hpp"
#include "nn/signed.hpp"
#include "signature/rollout.hpp"
#include "train/port_loss.hpp"

#include <algorithm>
#include <cstring>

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
  for (std::size_t i = 0; i < columns.size(); ++i) {
    Field& field = fields[i];
    const Field& found = columns[i].field;
    field.sample_dims = found.sample_dims;
    if (field.units.empty()) field.units = found.units;
    if (field.calendar.empty() && field.transform == Config()) field.calendar = found.calendar;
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

/// The value that lies furthest beyond the field's bounds, with its place.
std::string furthest_outside(Column target, const Field& field, const io::Runs& chosen) {
  std::string found;
  double most = 0;
  target.ranks = {};
  target.visit(chosen, [&](const Tensor& values, Dataset::Indices numbers) {
    const View<const double> all = values.to(DType::float64).read<double>();
    std::optional<std::int64_t> worst;
    for (std::int64_t i = 0; i < all.size(); ++i) {
      const double excess =
          std::max(field.lower.value_or(all[i]) - all[i], all[i] - field.upper.value_or(all[i]));
      if (excess > most) std::tie(most, worst) = std::tie(excess, i);
    }
    if (!worst) return;
    const std::int64_t size = target.field.shape.numel();
    found = fmt::format("{} holds {:g}", target.place(numbers[*worst / size], *worst % size),
                        all[*worst]);
  });
  return found;
}

/// Only an autoencoder is meant to see what it has to give.
void refuse_targets_among_inputs(const Samples& samples) {
  const auto is_in = [](const std::vector<Column>& side) {
    return [&side](const Column& column) {
      return std::ranges::any_of(side, [&](const Column& other) {
        return other.first_file == column.first_file && other.variable == column.variable &&
               other.checksum == column.checksum;
      });
    };
  };
  const auto given = std::ranges::find_if(samples.targets, is_in(samples.inputs));
  if (given == samples.targets.end() || std::ranges::all_of(samples.inputs, is_in(samples.targets)))
    return;
  fail<InputError>(
      "{} is both a target and an input, so the model would only copy it; take it out of 'inputs'. "
      "An autoencoder has all its inputs among its targets, and task = \"rollout\" predicts the "
      "next time",
      given->origin());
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

/// The samples as `to_batch` makes them from the joined inputs, the joined targets and the weights,
/// which may be undefined.
template <class ToBatch>
Dataset joined_samples(const Samples& samples, const std::shared_ptr<const Codec>& codec,
                       const std::optional<Column>& weights, const ToBatch& to_batch) {
  std::vector<Column> columns = samples.inputs;
  columns.insert(columns.end(), samples.targets.begin(), samples.targets.end());
  if (weights) columns.push_back(*weights);
  return dataset_of(columns, samples, [codec, to_batch](const std::vector<Tensor>& values) {
    const auto cut = values.begin() + std::ssize(codec->signature.inputs);
    const auto end = cut + std::ssize(targets_of(codec->signature));
    return to_batch(codec->inputs.join({values.begin(), cut}), codec->outputs.join({cut, end}),
                    end == values.end() ? Tensor() : *end);
  });
}

class Supervised {
 public:
  explicit Supervised(const TaskContext& context, SupervisedVariant* variant = nullptr)
      : context_(context),
        variant_(variant),
        section_(required_section(context.job, "data")),
        network_(required_section(context.job, "model"), context.options.base, context.dtype),
        checkpoint_(read_checkpoint_header(context.checkpoint, context.options.ranks)),
        known_(network_.stored() != nullptr ? as_in_files(*network_.stored()) : Signature()),
        data_(context, network_.stored() != nullptr ? &known_ : nullptr, checkpoint_,
              {"normalize", "dynamic", "transform", "bounds", "increments"}) {
    if (checkpoint_.contains("run")) network_.follow(checkpoint_["run"]["model"]);
    network_.refuse_if_stored(section_, {"normalize", "dynamic"});
    // It would learn to give its own input.
    if (known_.rollout && variant == nullptr)
      context.job["model"]["from"].refuse(
          R"(this model steps in time, so it needs task = "rollout")");
  }

  TaskSetup prepare() && {
    // Before the data, which may take long to read.
    if (network_.stored() != nullptr) choose_losses(loss(), signature_ = *network_.stored());
    Samples& training = data_.read();
    if (variant_ == nullptr && !checkpoint_.contains("run")) refuse_targets_among_inputs(training);
    make_model(training);
    check(training);
    std::optional<Samples> validation = data_.read_own_parts(as_in_files(signature_));
    data_.describe(setup_);
    check_targets(training, validation);

    identity().set("data", describe_data(training));
    if (!adopt_checkpoint(training)) fit(training);
    variant_ != nullptr ? variant_->make_batches(setup_, data_, validation)
                        : make_batches(training, validation);
    setup_.resolved.set("model", network_.resolved(setup_.model.without_signature()));
    setup_.resolved.set(losses_key, loss_setting(signature_.outputs));
    setup_.resolved.set(encoding_key, encoding_of(setup_.model));
    advise_on_weights(setup_.model, setup_.notes);
    return std::move(setup_);
  }

 private:
  const Config* loss() const { return context_.job["train"].find("loss"); }
  Config& identity() { return setup_.options.checkpoint.identity; }

  void make_batches(const Samples& training, std::optional<Samples>& validation) {
    if (validation) validation->sources = nullptr;
    const DataSplit parts = data_.parts.of(encoded(training));
    setup_.is_encoded = true;
    setup_.training = parts.training;
    setup_.options.validation = validation ? encoded(*validation) : parts.validation;
    // `train` says better what has changed since a checkpoint.
    if (context_.checkpoint.empty()) check_step();
    add_metrics(setup_, setup_.model.signature_slot()->codec);
  }

  void make_model(Samples& samples) {
    if (network_.stored() != nullptr) {
      match_fields(samples.targets, targets_of(signature_), /*ignores_part=*/false);
    } else {
      signature_ = {fields_of(samples.inputs), fields_of(samples.targets)};
      // A target's flags need not be the classes of its loss.
      for (Field& field : signature_.outputs) field.classes.clear();
      choose_losses(loss(), signature_);
      learn_texts(signature_.inputs, samples, data_.parts.training);
    }
    for (std::size_t i = 0; i < samples.targets.size(); ++i)
      encode_labels(samples.targets[i], signature_.outputs[i], samples.numbers());
    match_samples(samples, as_in_files(signature_), /*ignores_part=*/false);
    if (network_.stored() != nullptr) describe(signature_, samples);
    const Config* axes = section_.find("dynamic");
    if (axes != nullptr) choose_dynamic_axes(*axes, signature_);
    if (variant_ != nullptr) variant_->adapt(signature_, samples, network_);
    choose_field_settings(context_.job, signature_);
    learn_codes(signature_.inputs, samples, data_.parts.training);
    signature_.missing = std::max(signature_.missing, samples.missing);
    data_.record(signature_);
    const Signature bare = signature_;
    setup_.model = signed_network(signature_);
    if (axes != nullptr) {
      io::blaming(axes->origin(), [&] { check_dynamic_axes(setup_.model); });
    } else if (network_.stored() == nullptr) {
      keep_open_axes(bare);
    }
    if (network_.stored() == nullptr) name_classes(samples);
  }

  /// By a target's flags, if they name each of the network's classes and no other.
  void name_classes(const Samples& samples) {
    bool has_changed = false;
    for (const PortCodec& port : nn::codec_of(setup_.model).outputs.ports) {
      const std::size_t i = port.fields[0];
      if (!port.has_classes() || port.fields.size() > 1 || i >= samples.targets.size()) continue;
      const Names& flags = samples.targets[i].field.classes;
      const std::set<std::string> distinct(flags.begin(), flags.end());
      if (flags.size() != port.classes().size() || distinct.size() != flags.size() ||
          distinct.contains("") || !signature_.outputs[i].classes.empty())
        continue;
      signature_.outputs[i].classes = flags;
      has_changed = true;
    }
    if (has_changed) setup_.model = setup_.model.with_signature(signature_);
  }

  nn::Module signed_network(Signature& signature) const {
    const nn::Module network = network_.make(signature);
    if (network_.stored() == nullptr) {
      // The job counts the axes that the files have.
      signature = as_in_files(signature);
      choose_normalization(section_.find("normalize"), network_.usual_normalization(), signature);
      add_history(signature);
    }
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
    check_values(samples, as_in_files(signature_));
    for (const PortCodec& port : nn::codec_of(setup_.model).outputs.ports) {
      for (const std::size_t i : port.fields) {
        if (i >= samples.targets.size() || port.fields.size() == 1) continue;
        const Column& target = samples.targets[i];
        if (target.labels.empty()) continue;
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
    if (const Config settings = field_settings_of(signature_); settings != Config())
      identity.set("fields", settings);
    if (network_.stored() != nullptr) {
      identity.set("stored normalisation", {{"inputs", shifts_and_scales(signature_.inputs)},
                                            {"targets", shifts_and_scales(signature_.outputs)}});
    }
    if (const Config* axes = section_.find("dynamic")) identity.set("dynamic", *axes);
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

  Dataset fitting_samples(const Samples& samples) const {
    if (variant_ != nullptr) return variant_->fitting_samples(data_, setup_.model);
    const auto to_batch = [](const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets,
                             const Tensor& /*weights*/) {
      Batch batch;
      for (std::size_t i = 0; i < inputs.size(); ++i) batch.set(numbered("inputs", i), inputs[i]);
      for (std::size_t i = 0; i < targets.size(); ++i)
        batch.set(numbered("targets", i), targets[i]);
      return batch;
    };
    return data_.parts.training.of(
        joined_samples(samples, setup_.model.signature_slot()->codec, {}, to_batch));
  }

  void fit(const Samples& samples) const {
    try {
      fit_signature(setup_.model, fitting_samples(samples), context_.options.ranks);
    } catch (const InputError& error) {
      // Fitting knows how far is too far, but not where.
      for (std::size_t i = 0; i < samples.targets.size(); ++i) {
        const Field& field = signature_.outputs[i];
        if (!std::strstr(error.what(), fmt::format("bound of '{}'", field.name).c_str())) continue;
        fail<InputError>(
            "{}; {}", error.what(),
            furthest_outside(samples.targets[i], field, samples.numbers_of(data_.parts.training)));
      }
      throw;
    }
  }

  Dataset encoded(const Samples& samples) const {
    const auto is_masked = [&](const Column& column) { return samples.is_masked(column); };
    Signature signature = *setup_.model.signature();
    signature.missing = std::ranges::any_of(samples.inputs, is_masked)
                            ? std::max(signature.missing, Missing::mask)
                            : Missing::error;
    const auto codec = std::make_shared<const Codec>(std::move(signature));
    const bool masks = std::ranges::any_of(samples.targets, is_masked);
    const DType dtype = nn::dtype_of_weights(setup_.model);
    std::optional<PortWeights> lined_up;
    const auto encode = [codec, masks, dtype](const std::vector<Tensor>& inputs,
                                              const std::vector<Tensor>& targets) {
      return codec->encode(inputs, targets, dtype, masks);
    };
    if (samples.weights) {
      const auto first = [&](const std::vector<Column>& columns) {
        std::vector<Tensor> rows(columns.size());
        std::ranges::transform(columns, rows.begin(), [&](const Column& column) {
          return column.rows(std::array{samples.numbers()[0]});
        });
        return rows;
      };
      lined_up.emplace(samples, *codec,
                       encode(codec->inputs.join(first(samples.inputs)),
                              codec->outputs.join(first(samples.targets))));
    }
    return joined_samples(
        samples, codec, samples.weights,
        [encode, lined_up, dtype](const std::vector<Tensor>& inputs,
                                  const std::vector<Tensor>& targets, const Tensor& weights) {
          Batch batch = encode(inputs, targets);
          if (lined_up) batch.set("sample_weight", (*lined_up)(weights.to(dtype)));
          return batch;
        });
  }

  void check_targets(const Samples& training, const std::optional<Samples>& validation) {
    const auto values_of = [](const Samples& samples, std::size_t i) {
      return dataset_of({samples.targets[i]}, samples, [](const std::vector<Tensor>& values) {
        return Batch{{"values", values[0]}};
      });
    };
    for (const PortCodec& port : nn::codec_of(setup_.model).outputs.ports) {
      for (const std::size_t i : port.fields) {
        if (i >= training.targets.size()) continue;
        if (!port.has_classes() && !training.is_masked(training.targets[i])) continue;
        DataSplit parts = data_.parts.of(values_of(training, i));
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
      io::blaming(value_or(train, "loss", {}).origin(), [&] { check_loss(port, target, weights); });
    }
  }

  const TaskContext& context_;
  SupervisedVariant* const variant_;
  const Config& section_;
  ModelSection network_;
  const Config checkpoint_;
  /// What the files of a stored model must hold.
  const Signature known_;
  JobData data_;
  /// As it is before fitting.
  Signature signature_;
  TaskSetup setup_;
};

}  // namespace

TaskSetup prepare_variant(const TaskContext& context, SupervisedVariant& variant) {
  return Supervised(context, &variant).prepare();
}

JobTask supervised_task() {
  return {"supervised",
          {"data", "validation", "test", "model", "laws"},
          [](const TaskContext& context) { return Supervised(context).prepare(); },
          /*draws_only_weights=*/true};
}

}  // namespace glia::job
