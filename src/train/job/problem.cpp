#include "train/job/problem.hpp"

#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "nn/onnx/module.hpp"
#include "ops/checks.hpp"
#include "train/chunks.hpp"
#include "train/job/declared.hpp"
#include "train/job/fitting.hpp"
#include "train/job/imported.hpp"
#include "train/job/job_file.hpp"
#include "train/job/preflight.hpp"
#include "train/job/sources.hpp"
#include "train/job/targets.hpp"
#include "train/trained_model.hpp"

#include <glia/nn/registry.hpp>

#include <cfloat>

namespace glia::job {
namespace {

/// Shapes are inferred for a batch of this size, as batch norm refuses a single sample.
constexpr std::int64_t probe_batch = 2;

std::vector<std::string> source_keys_and(std::vector<std::string> keys) {
  for (std::string& key : source_keys()) keys.push_back(std::move(key));
  return keys;
}

/// Whether a layer of this type takes [batch, time, features].
bool takes_sequences(const std::string& type) {
  return type == "linear" || type == "lstm" || type == "gru" || type == "decoder_block" ||
         type.starts_with("transformer") || type.ends_with("attention") ||
         type.ends_with("positions");
}

/// Whether this is a convolution or a pooling over as many axes as a sample of this rank has.
bool lacks_channel_axis(const std::string& type, std::size_t rank) {
  return type.ends_with(fmt::format("{}d", rank));
}

void choose_normalization(const Config& choice, Schema& schema) {
  const bool per_variable = choice.kind() == Config::Kind::table;
  if (per_variable) {
    std::vector<std::string> names = schema.inputs.names();
    for (const Variable& target : schema.targets.variables) names.push_back(target.name);
    choice.check_keys(names);
  }
  const auto choose = [&](Side& side, bool is_normalized) {
    for (Variable& variable : side.variables) {
      const Config* method = per_variable ? choice.find(variable.name) : &choice;
      const auto chosen =
          static_cast<Normalization>(method ? method->choice(normalization_names()) : 0);
      variable.normalization = is_normalized ? chosen : Normalization::none;
    }
  };
  choose(schema.inputs, is_floating(schema.input_dtype));
  choose(schema.targets, schema.output == Output::values);
}

/// A loaded model keeps its normalisation, and learns of the new names and ranges.
void refresh(Side& side, const Side& measured, const std::vector<Column>& columns) {
  for (std::size_t channel = 0; channel < side.min.size(); ++channel) {
    side.min[channel] = std::min(side.min[channel], measured.min[channel]);
    side.max[channel] = std::max(side.max[channel], measured.max[channel]);
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    side.variables[i].sample_dims = columns[i].sample_dims;
  }
  if (!std::ranges::all_of(columns, &Column::named)) return;
  side.named = true;
  for (std::size_t i = 0; i < columns.size(); ++i) side.variables[i].name = columns[i].name;
}

class Problem {
 public:
  Problem(Job& job, const Config& description, std::optional<DType> dtype)
      : job_(job),
        ranks_(job.grid.world()),
        schema_(job.schema),
        data_(description["data"]),
        validation_(description.find("validation")),
        model_(description["model"]),
        dtype_(dtype) {}

  void set_up() {
    check_sections();
    read_model();
    match_loss();
    const bool has_names = has_stored_schema_ && schema_.inputs.named;
    Samples samples =
        read_samples(data_,
                     {.inputs = has_names ? schema_.inputs.variables : std::vector<Variable>(),
                      .named_classes = has_named_classes(schema_)},
                     ranks_);
    encode_labels(samples.targets, schema_);
    if (!has_stored_schema_) arrange_inputs(samples.inputs);
    make_model();
    match_targets(samples.targets);

    check(samples);
    schema_.masks_inputs |= samples.missing == Missing::mask;
    fit_schema(samples);
    const DataSplit parts = split(normalized(samples));
    job_.training = parts.training;
    job_.options.validation = parts.validation;
    job_.options.metrics = metrics_for(schema_, job_.options.loss);

    job_.resolved.set("data", resolved_sources(data_, samples));
    Config identity = identity_of(samples).set("normalize", methods());
    // Otherwise it follows from the data.
    if (has_stored_schema_) identity.set("stored normalisation", shifts_and_scales());
    job_.options.checkpoint.identity.set("data", identity);
    if (validation_ != nullptr) job_.resolved.set("validation", set_up_validation());
    job_.resolved.set("model", resolved_model());
    if (is_imported()) advise_on_weights(job_.model, job_.advice);
  }

  /// For samples that a program will hand in. [data] only names and shapes them, if at all.
  void set_up_for_arrays(const Archive* stored, bool names_loss) {
    check_keys(data_, {"inputs", "targets", "normalize"});
    check_model_section();
    read_model(stored);
    if (!names_loss) job_.options.loss = loss_for(schema_);
    match_loss();
    if (has_stored_schema_) {
      if (!data_.keys().empty()) {
        data_.refuse(
            "the file that 'from' names has its own variables and normalisation; leave [data] out");
      }
      make_model();
      return match_targets({});
    }
    const Config *inputs = data_.find("inputs"), *targets = data_.find("targets");
    arrange_inputs(inputs != nullptr ? declared_columns(*inputs) : usual_inputs());
    make_model();
    match_targets(targets != nullptr ? declared_columns(*targets) : usual_targets());
    choose_normalization(data_.contains("normalize") ? data_["normalize"] : "standard", schema_);
    for (Side* side : {&schema_.inputs, &schema_.targets}) {
      const std::int64_t channels = side->shape[side->axis];
      side->shift.assign(channels, 0);
      side->scale.assign(channels, 1);
      // Nothing lies in this range, and JSON can hold it.
      side->min.assign(channels, DBL_MAX);
      side->max.assign(channels, -DBL_MAX);
    }
  }

 private:
  bool is_imported() const { return architecture_.type() == onnx::module_type; }

  std::vector<Column> usual_inputs() const {
    if (is_imported())
      return io::blaming(model_.origin(), [&] { return declared_inputs(job_.model); });
    if (const auto features = job_.model.defined() ? input_width(job_.model) : std::nullopt) {
      return {declared_column("input", {*features})};
    }
    model_.refuse("the shape of the model's input is unknown; describe it as 'inputs' in [data]");
  }

  std::vector<Column> usual_targets() const {
    if (is_imported() && schema_.output != Output::class_logits)
      return declared_outputs(job_.model, input_type());
    Shape shape = job_.model.output_types({input_type()}).at(0).shape;
    if (schema_.output == Output::class_logits) {
      shape.erase(ir::check_axis("cross_entropy", schema_.class_axis, shape));
    }
    return {declared_column("output", io::sample_shape(shape))};
  }

  bool splits() const { return validation_ != nullptr && validation_->contains("fraction"); }

  void check_model_section() const {
    check_keys(model_, {"layers", "from", "freeze"});
    if (!model_.contains("layers") && !model_.contains("from")) {
      model_.refuse("[model] needs 'layers' or 'from'");
    }
  }

  void check_sections() const {
    check_keys(data_, source_keys_and({"normalize"}));
    check_model_section();
    if (validation_ == nullptr) return;
    check_keys(*validation_, source_keys_and({"fraction", "split"}));
    for (const std::string& key : validation_->keys()) {
      if ((key == "fraction" || key == "split") == splits()) continue;
      (*validation_)[key].refuse(
          fmt::format("'{}' {} 'fraction'", key, splits() ? "cannot go with" : "needs"));
    }
    if (validation_->keys().empty()) validation_->refuse("[validation] needs 'fraction' or data");
  }

  /// `loaded` is the file that `from` names, if that has been read.
  void read_model(const Archive* loaded = nullptr) {
    if (const Config* from = model_.find("from")) {
      stored_path_ = loaded != nullptr ? from->as<std::string>() : resolve_path(*from);
      stored_ = loaded != nullptr ? *loaded : io::blaming(from->origin(), [&] {
        return io::read_model_archive(stored_path_);
      });
      const std::optional<Schema> stored = stored_schema(stored_, stored_path_);
      has_stored_schema_ = stored.has_value();
      schema_ = stored.value_or(Schema());
    }
    if (const Config* layers = model_.find("layers")) {
      architecture_ = Config{{"type", "sequential"}, {"layers", *layers}};
      architecture_.set_origin(layers->origin());
    } else {
      job_.model = io::restore_model(stored_, stored_path_);
      architecture_ = job_.model.config();
      dtype_ = dtype_.value_or(dtype_of_weights(job_.model));
    }
    first_layer_ = first_layer_type(architecture_);
    schema_.input_dtype = takes_indices(first_layer_) ? DType::int64 : dtype();
    if (is_imported() && takes_float64(architecture_)) schema_.input_dtype = DType::float64;
  }

  void match_loss() {
    const Output output = output_for(job_.options.loss);
    const bool takes_logits = output == Output::class_logits || output == Output::binary_logits;
    if (is_imported() && takes_logits &&
        gives_probabilities(architecture_, has_stored_schema_ ? &schema_ : nullptr)) {
      model_["from"].refuse(
          fmt::format("this model gives probabilities, and {} takes logits; start from one without "
                      "the last softmax or sigmoid",
                      job_.options.loss.type()));
    }
    if (has_stored_schema_ && output != schema_.output) {
      model_["from"].refuse(fmt::format("this model was trained with another kind of loss than {}",
                                        job_.options.loss.type()));
    }
    schema_.output = output;
    schema_.class_axis = job_.options.loss.config().get<std::int64_t>("dim", 1);
  }

  DType dtype() const { return dtype_.value_or(DType::float32); }
  Channels usual_channels() const {
    const bool last = takes_sequences(first_layer_) || takes_indices(first_layer_);
    return last ? Channels::last : Channels::first;
  }

  void arrange_inputs(const std::vector<Column>& inputs) {
    if (is_imported()) {
      schema_.inputs = arrange_inputs_for(job_.model, inputs, usual_channels());
      job_.model = adapted(job_.model, schema_.inputs);
      return;
    }
    const bool added = lacks_channel_axis(first_layer_, inputs[0].shape().size() - 1);
    schema_.inputs = arrange(inputs, added ? Channels::added : usual_channels());
  }

  TensorType input_type() const {
    return {with_batch_axis(schema_.inputs.shape, probe_batch), schema_.input_dtype};
  }

  void make_model() {
    if (!job_.model.defined()) job_.model = nn::make_module(architecture_, {input_type()});
    job_.model.to(dtype());
    job_.model.train();
    if (model_.contains("layers") && model_.contains("from")) {
      io::load_weights(job_.model, stored_, stored_path_);
    }
    if (!model_.contains("freeze")) return;
    for (const Config& pattern : one_or_many(model_["freeze"])) {
      io::blaming(pattern.origin(), [&] { job_.model.freeze(pattern.as<std::string>()); });
    }
  }

  void match_targets(const std::vector<Column>& targets) {
    const Config& place = model_[model_.contains("layers") ? "layers" : "from"];
    const std::vector<TensorType> outputs =
        io::blaming(place.origin(), [&] { return job_.model.output_types({input_type()}); });
    if (outputs.size() != 1 || outputs[0].shape.empty() || outputs[0].shape[0] != probe_batch) {
      place.refuse("the model must give one output, with a row for each sample");
    }
    const Shape output = outputs[0].shape.range(1, outputs[0].shape.size());
    if (!has_stored_schema_) {
      const Shape target = targets[0].shape();
      const bool added = schema_.output != Output::class_logits && target.size() > 1 &&
                         output.size() == target.size() && usual_channels() == Channels::first;
      const Channels channels = added ? Channels::added : usual_channels();
      schema_.targets = is_imported() ? arrange_targets_for(job_.model, targets, channels)
                                      : arrange(targets, channels);
    }
    job_.target_type = io::blaming(place.origin(), [&] {
      return match_output(
          schema_, output,
          is_imported() && is_floating(outputs[0].dtype) ? outputs[0].dtype : dtype());
    });
  }

  void check(const Samples& samples) const {
    for (const Column& input : samples.inputs) {
      if (is_floating(schema_.input_dtype)) break;
      if (samples.is_masked(input)) {
        fail<InputError>("{} has missing indices, which can be dropped but not masked",
                         input.origin());
      }
      check_indices(input, job_.model);
    }
    for (const Column& target : samples.targets) {
      check_range(target, schema_, job_.options.loss, is_integer(job_.target_type.dtype));
    }
    check_variables(schema_.inputs, samples.inputs);
    check_variables(schema_.targets, samples.targets);
  }

  /// The same samples fall on each side in every call.
  DataSplit split(const Dataset& all) const {
    if (!splits()) return {all, {}};
    const Config* order = validation_->find("split");
    const bool is_tail = order != nullptr && order->choice({"random", "tail"}) == 1;
    const Config& fraction = (*validation_)["fraction"];
    return io::blaming(fraction.origin(), [&] {
      return is_tail ? tail_split(all, fraction.as<double>())
                     : random_split(all, fraction.as<double>(), Generator(~*job_.options.seed));
    });
  }

  Side measured(Side side, const std::vector<Column>& columns, const Samples& samples,
                bool pooled = false) const {
    const Dataset training = split(joined(side, columns, samples)).training;
    fit(side, training, {pooled, samples.is_any_masked(columns)}, ranks_);
    return side;
  }

  void fit_schema(const Samples& samples) {
    if (has_stored_schema_) {
      refresh(schema_.inputs, measured(schema_.inputs, samples.inputs, samples), samples.inputs);
      refresh(schema_.targets, measured(schema_.targets, samples.targets, samples),
              samples.targets);
      return;
    }
    // An ONNX model has learnt the units that it was exported with.
    choose_normalization(data_.contains("normalize") ? data_["normalize"]
                         : is_imported()             ? "none"
                                                     : "standard",
                         schema_);
    const Tensor& first = samples.inputs[0].values;
    const bool is_grey_image =
        samples.inputs.size() == 1 && first.dtype() == DType::uint8 && first.rank() == 3;
    schema_.inputs = measured(schema_.inputs, samples.inputs, samples, is_grey_image);
    schema_.targets = measured(schema_.targets, samples.targets, samples);
  }

  Dataset normalized(const Samples& samples) {
    if (samples.kept) job_.dropped_samples += samples.inputs[0].shape()[0] - samples.kept->size();
    std::vector<Column> columns = samples.inputs;
    columns.insert(columns.end(), samples.targets.begin(), samples.targets.end());
    for (const Column& column : columns) {
      if (samples.is_masked(column)) job_.masked_values += column.missing_values;
      if (!samples.streaming || !column.stored) continue;
      if (column.stored->chunk() <= samples.streaming->block) continue;
      job_.advice.push_back(fmt::format(
          "{} has chunks that span {} samples, and each is unpacked many times; it reads faster "
          "with at most {} whole samples in a chunk",
          column.origin(), column.stored->chunk(), samples.streaming->block));
    }
    Schema schema = schema_;
    schema.masks_inputs = samples.is_any_masked(samples.inputs);
    const auto to_batch = [schema, type = job_.target_type, loss = job_.options.loss,
                           masks = samples.is_any_masked(samples.targets)](const auto& values) {
      const auto cut = values.begin() + std::ssize(schema.inputs.variables);
      Batch batch =
          targets_for(schema, loss, schema.targets.join({cut, values.end()}), type, masks);
      batch.set("inputs", schema.normalize_inputs(schema.inputs.join({values.begin(), cut})));
      return batch;
    };
    return dataset_of(columns, samples, to_batch);
  }

  /// Reads the validation data if they have files of their own. Returns the section as resolved.
  Config set_up_validation() {
    if (splits()) {
      const Config resolved{{"fraction", (*validation_)["fraction"]},
                            {"split", validation_->get<std::string>("split", "random")}};
      return job_.options.checkpoint.identity.set("validation", resolved)["validation"];
    }
    Samples samples = read_samples(
        *validation_,
        {schema_.inputs.variables, schema_.targets.variables, has_named_classes(schema_), &data_},
        ranks_);
    encode_labels(samples.targets, schema_);
    check(samples);
    job_.options.validation = normalized(samples);
    job_.options.checkpoint.identity.set("validation", identity_of(samples));
    return resolved_sources(*validation_, samples);
  }

  Config methods() const {
    Config by_variable;
    for (const Side* side : {&schema_.inputs, &schema_.targets}) {
      for (const Variable& variable : side->variables) {
        by_variable.set(variable.name,
                        normalization_names()[static_cast<int>(variable.normalization)]);
      }
    }
    return by_variable;
  }

  Config shifts_and_scales() const {
    const Config all = schema_.to_config();
    const auto of = [&](const char* side) {
      return Config{{"shift", all[side]["shift"]}, {"scale", all[side]["scale"]}};
    };
    return {{"inputs", of("inputs")}, {"targets", of("targets")}};
  }

  Config resolved_model() const {
    Config model = model_;
    if (model.contains("from")) model.set("from", absolute_path(stored_path_));
    if (model.contains("layers")) model.set("layers", job_.model.config()["layers"]);
    return model;
  }

  Job& job_;
  const dist::Communicator& ranks_;
  Schema& schema_;
  const Config& data_;
  const Config* validation_;
  const Config& model_;
  std::optional<DType> dtype_;

  /// The file that `from` names.
  std::string stored_path_;
  Archive stored_;
  bool has_stored_schema_ = false;

  Config architecture_;
  std::string first_layer_;
};

}  // namespace

void set_up_problem(Job& job, const Config& description, std::optional<DType> dtype) {
  Problem(job, description, dtype).set_up();
}

void set_up_for_arrays(Job& job, const Config& description, std::optional<DType> dtype,
                       const Archive* stored) {
  Problem(job, description, dtype).set_up_for_arrays(stored, description["train"].contains("loss"));
}

}  // namespace glia::job
