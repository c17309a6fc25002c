#include "job/job_data.hpp"

#include <glia/text.hpp>

#include "job/field_settings.hpp"
#include "job/job_file.hpp"
#include "job/leaks.hpp"
#include "job/resumed_run.hpp"
#include "job/source_files.hpp"
#include "job/weights.hpp"
#include "signature/match.hpp"
#include "train/criterion.hpp"

namespace glia::job {
namespace {

Config without_key(const Config& table, std::string_view key) {
  Config rest;
  for (const std::string& own : table.keys()) {
    if (own != key) rest.set(own, table[own]);
  }
  return rest;
}

std::set<std::string> held_out_files(const Config& job, const std::string& base) {
  std::set<std::string> files;
  for (const char* name : {"validation", "test"}) {
    if (job.contains(name) && !is_cut_out(job[name])) files.merge(files_in(job[name], base));
  }
  return files;
}

}  // namespace

JobData::JobData(const TaskContext& context, const Signature* stored, const Config& checkpoint,
                 const Names& further_keys)
    : context_(context),
      section_(required_section(context.job, "data")),
      stored_(stored),
      checkpoint_(checkpoint) {
  check_keys(section_, source_keys_and(further_keys));
  for (const char* name : {"validation", "test"}) {
    if (!has_own(name) || !context.job[name].keys().empty()) continue;
    context.job[name].refuse(fmt::format("[{}] needs 'fraction', 'where' or data", name));
  }
}

bool JobData::has_own(const char* name) const {
  return context_.job.contains(name) && !is_cut_out(context_.job[name]);
}

SourceOptions JobData::source_options(const Signature* known) const {
  return {.base = context_.options.base,
          .ranks = context_.options.ranks,
          .known = known,
          .dynamic = dynamic_dimensions(section_.find("dynamic"), known),
          .sorts_files_by_bytes = began_in_format_1(checkpoint_)};
}

Samples& JobData::read() {
  SourceOptions options = source_options(stored_);
  options.taken_files = held_out_files(context_.job, options.base);
  if (checkpoint_.contains("run"))
    options.streaming_before = checkpoint_["run"]["samples"].get<Axes>("streaming");
  samples = read_samples(section_, options);
  notes_ = samples.notes;
  split_ = choose_split(context_.job, samples, context_.seed, stored_, checkpoint_, notes_);
  parts = split_samples(samples, split_);
  if (stored_ != nullptr) {
    options.always_streams = true;
    options.streaming_before.reset();
    refuse_learnt_samples(context_.job, samples, parts, *stored_,
                          [&](const Config& section) { return read_samples(section, options); });
  }
  if (parts.test.size() > 0)
    notes_.push_back(fmt::format("{} samples are held out for the test", parts.test.size()));
  if (samples.weights) {
    require_some_weight(*samples.weights, samples.numbers_of(parts.training), "training");
    require_some_weight(*samples.weights, samples.numbers_of(parts.validation), "validation");
    require_some_weight(*samples.weights, samples.numbers_of(parts.test), "test");
  }
  return samples;
}

void JobData::record(Signature& signature) const {
  Config& training = signature.training;
  training = without_key(without_key(training, weight_key), split_key);
  if (const Config* weight = section_.find("weight"))
    training.set(weight_key, with_absolute_file(*weight, context_.options.base));
  if (split_.contains("validation") || split_.contains("test")) training.set(split_key, split_);
  // In the order of keys that a checkpoint gives back, so that a resumed run saves the same bytes.
  for (const char* key : {weight_key, split_key}) {
    if (training.contains(key)) training.set(key, config_from_json(to_json(training[key]), key));
  }
  if (const Config own = value_or(split_, "validation", {}); own.contains("seed"))
    training.set(split_seed_key, own["seed"]);
}

Samples JobData::read_own(const char* name, const Signature& signature) {
  const Config& section = context_.job[name];
  SourceOptions options = source_options(&signature);
  options.parent = &section_;
  options.parent_samples = &samples;
  options.taken_files = samples.files;
  options.mentioned_names = samples.mentioned_names;
  // The test samples are only checked.
  const bool is_test = name == std::string_view("test");
  options.always_streams = is_test;
  Samples own = read_samples(section, options);
  match_samples(own, signature, /*ignores_part=*/true);
  for (std::size_t i = 0; i < own.targets.size(); ++i) {
    const Column &trained = samples.targets[i], &held = own.targets[i];
    require_match({.classes = trained.field.classes, .has_any_shape = true}, held.field,
                  held.origin(), trained.origin());
  }
  check_values(own, signature);
  for (const std::string& note : own.notes) notes_.push_back(fmt::format("{}: {}", name, note));
  if (is_test) own.streaming.reset();
  if (!is_test) identity_.set(name, identity_of(own));
  resolved_.set(name, resolved_sources(section, own, options.base));
  refuse_overlap(own, name, samples, "data");
  return own;
}

void JobData::refuse_overlap(const Samples& held, const char* name, const Samples& other,
                             const char* other_name) {
  const io::Runs numbers = other.numbers();
  refuse_repeated_times(held, other, name, other_name);
  const bool is_copy = identity_of(held) == identity_of(other);
  const std::int64_t shared = have_one_source(held, other)
                                  ? held.numbers().shared_with(numbers).size()
                              : is_copy ? numbers.size()
                                        : 0;
  if (shared == 0) return;
  if (name == std::string_view("test") || section_.contains("where") ||
      context_.job[name].contains("where")) {
    context_.job[name].refuse(fmt::format("{} of the {} samples of [{}] are also in [{}]", shared,
                                          held.numbers().size(), name, other_name));
  }
  if (is_copy)
    notes_.emplace_back(
        "the validation data are the training data, so their scores flatter the model");
}

std::optional<Samples> JobData::read_own_parts(const Signature& signature) {
  std::optional<Samples> validation;
  if (has_own("validation")) validation = read_own("validation", signature);
  if (has_own("test")) {
    const Samples test = read_own("test", signature);
    if (validation) refuse_overlap(test, "test", *validation, "validation");
  }
  return validation;
}

void JobData::describe(TaskSetup& setup) {
  samples.sources = nullptr;
  resolved_.set("data", resolved_sources(section_, samples, context_.options.base));
  for (const char* name : {"validation", "test"}) {
    if (!split_.contains(name)) continue;
    Config section = split_[name];
    // As the checkpoints of earlier releases have it.
    if (!context_.job[name].contains("seed") &&
        value_or(section, "seed", {}) == Config(context_.seed))
      section = without_key(section, "seed");
    resolved_.set(name, section);
    const bool has_groups = value_or(section, "group", false) != Config(false);
    identity_.set(name, has_groups ? section : without_key(section, "group"));
  }
  for (const std::string& key : identity_.keys())
    setup.options.checkpoint.identity.set(key, identity_[key]);
  for (const std::string& key : resolved_.keys()) setup.resolved.set(key, resolved_[key]);
  setup.notes.insert(setup.notes.end(), notes_.begin(), notes_.end());
}

Samples read_part(const Config& job, Part part, const Signature& model, SourceOptions options) {
  const char* name = part == Part::training     ? "data"
                     : part == Part::validation ? "validation"
                                                : "test";
  const Config &data = required_section(job, "data"), &section = required_section(job, name);
  const bool has_own = part != Part::training && !is_cut_out(section);
  options.known = &model;
  options.dynamic = dynamic_dimensions(data.find("dynamic"), &model);
  options.always_streams = true;
  if (has_own) options.parent = &data;
  options.taken_files = held_out_files(job, options.base);
  if (has_own) options.taken_files = files_in(data, options.base, options.taken_files);
  Samples samples = read_samples(has_own ? section : data, options);
  match_samples(samples, model, /*ignores_part=*/has_own);
  const auto is_cut = [&](const char* other) {
    return job.contains(other) && is_cut_out(job[other]);
  };
  if (!has_own && (is_cut("validation") || is_cut("test")))
    samples.kept =
        samples.numbers_of(split_samples(samples, recorded_split(job, samples, model))[part]);
  return samples;
}

}  // namespace glia::job
