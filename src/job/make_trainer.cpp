#include <glia/job.hpp>

#include "core/fail.hpp"
#include "job/field_settings.hpp"
#include "job/job_file.hpp"
#include "job/model_section.hpp"
#include "job/train_section.hpp"
#include "nn/modes.hpp"
#include "nn/signed.hpp"

#include <algorithm>
#include <set>

namespace glia {
namespace job {
namespace {

/// Each entry is a name, or a table with `name`, and perhaps `shape`, `units` and `classes`.
std::vector<Field> declared_fields(const Config& entries) {
  std::vector<Field> fields;
  std::set<std::string> names{""};
  for (const Config& entry : one_or_many(entries)) {
    const Config table = entry.kind() == Config::Kind::table ? entry : Config{{"name", entry}};
    check_keys(table, {"name", "shape", "units", "classes"});
    const Field& field =
        fields.emplace_back(Field{.name = table.get<std::string>("name"),
                                  .shape = table.get<Axes>("shape", {}),
                                  .units = table.get("units", ""),
                                  .classes = texts_of(value_or(table, "classes", Config::list()))});
    if (!names.insert(field.name).second)
      entry.refuse(fmt::format("the name '{}' is empty or taken", field.name));
    if (std::ranges::any_of(fixed_part(field.shape), [](std::int64_t size) { return size < 1; }))
      entry.refuse(fmt::format("'{}' cannot have the shape {}", field.name, field.shape));
  }
  if (fields.empty()) entries.refuse("the list names no variable");
  return fields;
}

nn::Module described_model(const Config& description, const Config& train) {
  const Config data = value_or(description, "data", Config::table());
  check_keys(data, {"inputs", "targets", "normalize", "transform", "bounds", "increments"});
  const ModelSection section(required_section(description, "model"), "", read_dtype(train));
  section.refuse_if_stored(data, data.keys());
  const Config* loss = train.find("loss");
  Signature signature;
  if (section.stored() != nullptr) {
    signature = *section.stored();
    signature.training.set("frozen", Config::list());  // That is for [model] to say.
  } else {
    signature.inputs =
        data.contains("inputs") ? declared_fields(data["inputs"]) : section.declared_inputs();
    if (data.contains("targets")) signature.outputs = declared_fields(data["targets"]);
  }
  const bool has_targets = !signature.outputs.empty();
  if (has_targets) choose_losses(loss, signature);
  choose_field_settings(description, signature);
  const nn::Module network = section.make(
      signature, has_targets ? Config() : nn::make_loss(value_or(train, "loss", "mse")).config());
  if (section.stored() == nullptr)
    choose_normalization(data.find("normalize"), section.usual_normalization(), signature);
  nn::rest(network);
  return network.with_signature(signature);
}

}  // namespace
}  // namespace job

Trainer make_trainer(const std::string& description) {
  using namespace job;
  const Config sections = parse_job(description, "description");
  check_sections(sections, {"data", "model", "train", "laws"});
  Config train = value_or(sections, "train", Config::table());
  check_keys(train, {"loss", "optimizer", "lr", "schedule", "steps", "seed", "dtype", "clip_norm",
                     "precision", "weights"});
  const Generator generator(at_least<std::int64_t>(train, "seed", 0, 0));
  const GeneratorScope own_draws(generator);
  const nn::Module model = described_model(sections, train);

  const bool asks_for_optimizer =
      std::ranges::any_of(Names{"optimizer", "lr", "schedule", "clip_norm", "precision"},
                          [&](const std::string& key) { return train.contains(key); });
  const Config stored = model.signature()->training;
  for (const char* key : {"clip_norm", "precision"}) {
    if (stored.contains(key) && !train.contains(key)) train.set(key, stored[key]);
  }
  const TrainerOptions options{.clip_norm = at_least<double>(train, "clip_norm", 0, 0),
                               .precision = read_precision(train, nn::dtype_of_weights(model)),
                               .generator = generator};
  const auto steps = at_least<std::int64_t>(train, "steps", 1, 0);
  // This makes no optimizer for a model that only predicts.
  if (!asks_for_optimizer) return Trainer(model, options);
  if (stored.contains("has_groups") && !train.contains("optimizer"))
    train.refuse(
        "the stored optimizer had groups of parameters; name an 'optimizer' to go on with");
  const optim::Optimizer optimizer =
      read_optimizer(train, model.parameters(), value_or(stored, "optimizer", "adam"));
  if (const Config* schedule = train.find("schedule")) {
    if (steps == 0 && schedule->type() == "cosine" && !schedule->contains("t_max"))
      schedule->refuse("a cosine needs its 't_max', or 'steps', the length of the run");
    // A solver has no epochs.
    optimizer.set_schedule(optim::make_schedule(*schedule, {1, steps}));
  }
  return {model, optimizer, options};
}

}  // namespace glia
