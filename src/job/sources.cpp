#include "job/sources.hpp"

#include "dist/agreement.hpp"
#include "job/job_file.hpp"
#include "job/node_memory.hpp"
#include "job/selection.hpp"
#include "job/shared_samples.hpp"
#include "job/source_files.hpp"
#include "job/streaming.hpp"
#include "job/variables.hpp"
#include "job/weights.hpp"
#include "signature/match.hpp"

#include <algorithm>

namespace glia::job {
namespace {

/// A copy of the targets' file would give them away, unless the model is an autoencoder.
void refuse_copied_targets(const Samples& samples) {
  const auto original_of = [&](const Column& input) {
    const auto found = std::ranges::find(samples.targets, input.checksum, &Column::checksum);
    return found == samples.targets.end() ? nullptr : &*found;
  };
  if (samples.inputs.size() == samples.targets.size() &&
      std::ranges::all_of(samples.inputs, original_of))
    return;
  for (const Column& input : samples.inputs) {
    const Column* target = input.is_default ? original_of(input) : nullptr;
    if (target == nullptr || target->first_file == input.first_file) continue;
    fail<InputError>("{} holds the same values as the target {}; list the variables in 'inputs'",
                     input.origin(), target->origin());
  }
}

/// A repeated variable stays as small as it is. But then each batch has to be encoded anew, which
/// is not worth it for a few numbers in a large sample.
void bring_into_memory(Samples& samples) {
  std::int64_t own = 0, repeated = 0;
  std::vector<Column*> columns = samples.columns();
  if (samples.weights) columns.push_back(&*samples.weights);
  for (const Column* column : columns)
    (column->own_dims ? repeated : own) += sample_shape(column->shape()).numel();
  for (Column* column : columns) {
    if (const Column* twin = twin_of(*column, samples)) {
      std::tie(column->values, column->stored) = std::tie(twin->values, twin->stored);
    } else if (column->own_dims && (8 * repeated > own || column->ranks.size() > 1)) {
      column->stored = io::loaded_unrepeated(*column->stored);
    } else {
      unpack(*column);
    }
  }
}

Config resolved_entries(const std::vector<Column>& columns, const std::string& shared_path,
                        const Names& shared_dims) {
  Config entries;
  for (const Column& column : columns) {
    const bool is_lagged_table = column.is_in_table && column.counts[0].goes_by_position;
    const Names dims = is_lagged_table ? Names{"0"} : column.field.sample_dims;
    Config entry{{"file", absolute_path(column.path)}};
    if (!column.variable.empty()) entry.set("variable", column.variable);
    if (column.is_renamed) entry.set("name", column.field.name);
    if (column.own_dims) {
      // That vouches for the dimensions within its samples.
      if (!column.field.axes.empty() && *column.own_dims != io::sample_dimensions(column.counts[0]))
        entry.set("sample_dims",
                  column.own_dims->empty() ? Config::list() : text_list(*column.own_dims));
    } else if (!dims.empty() && (dims != shared_dims || column.counts[0].goes_by_position))
      entry.set("sample_dims", text_list(dims));
    const bool is_plain = entry.contains("variable") && entry.keys().size() == 2;
    entries.push_back(is_plain && column.path == shared_path ? column.variable : entry);
  }
  return entries;
}

Samples read_anew(const Config& section, const SourceOptions& options) {
  const dist::Communicator& ranks = options.ranks;
  Samples samples = open_variables(section, options);
  std::string lines;
  std::vector<const Column*> with_axes;
  io::SamplePairing pairing;
  for (Column* column : samples.columns()) {
    if (column->shape().numel() == 0) fail<InputError>("{} has no samples", column->origin());
    pairing.add(column->counts);
    for (io::FileCount& count : column->counts) count.row_labels = nullptr;
    lines += fmt::format("{} {}\n", column->field.name, column->shape());
    if (column->field.axes.empty()) continue;
    for (const Column* other : with_axes)
      require_same_grid(column->origin(), column->field.axes, other->origin(), other->field.axes);
    with_axes.push_back(column);
  }
  dist::require_same(ranks, "data", lines);
  if (const Config* conditions = setting_of(section, options, "where")) {
    samples.kept =
        select_samples(samples, *conditions, /*is_inherited=*/!section.contains("where"));
  }
  const Config* weight = setting_of(section, options, "weight");
  if (weight != nullptr) samples.weights = unchecked_weights(samples, *weight);
  samples.files = samples.sources->ids;
  samples.mentioned_names = samples.sources->mentioned_names;
  samples.notes = samples.sources->notes;
  const Config stream = true;
  samples.streaming = choose_streaming(options.always_streams ? &stream : section.find("stream"),
                                       options.streaming_before, samples, ranks);
  if (!samples.streaming) bring_into_memory(samples);
  scan(samples, ranks);
  if (samples.weights) check_weights(*samples.weights, samples);
  refuse_copied_targets(samples);
  return samples;
}

}  // namespace

Names source_keys_and(Names keys) {
  keys.insert(keys.end(), {"file", "inputs", "targets", "sample_dims", "missing", "stream", "where",
                           "weight", "separator", "decimal", "header", "skip_lines"});
  return keys;
}

Samples read_samples(const Config& section, const SourceOptions& options) {
  return SharedSamples::get(section, options, [&] { return read_anew(section, options); });
}

std::set<std::string> files_in(const Config& section, const std::string& base,
                               const std::set<std::string>& taken) {
  std::set<const Config*> patterns;
  for (const char* key : {"inputs", "targets"}) {
    const Config* entries = section.find(key);
    if (entries == nullptr) {
      if (section.contains("file")) patterns.insert(&section["file"]);
      continue;
    }
    const bool is_list = entries->kind() == Config::Kind::list;
    for (const Config& entry : is_list ? std::span(entries->items()) : std::span(entries, 1))
      patterns.insert(&file_of(entry, section));
  }
  std::set<std::string> paths;
  for (const Config* pattern : patterns) {
    std::set<std::string> own;
    for (const std::string& path : files_matching(*pattern, base)) own.insert(file_id(path));
    const auto is_taken = [&](const std::string& id) { return taken.contains(id); };
    if (!std::ranges::all_of(own, is_taken)) std::erase_if(own, is_taken);
    paths.merge(own);
  }
  return paths;
}

Config resolved_sources(const Config& section, const Samples& samples, const std::string& base) {
  Config result;
  const std::string path = section.contains("file") ? resolve_path(section["file"], base) : "";
  if (!path.empty()) result.set("file", absolute_path(path));
  const Names dims =
      section.contains("sample_dims") ? dimension_names(section["sample_dims"]) : Names();
  result.set("inputs", resolved_entries(samples.inputs, path, dims));
  result.set("targets", resolved_entries(samples.targets, path, dims));
  if (const std::optional<Streaming>& streaming = samples.streaming)
    result.set("stream", {{"block", streaming->block}, {"window", streaming->window}});
  if (const Config* weight = section.find("weight"))
    result.set("weight", with_absolute_file(*weight, base));
  for (const std::string& key : section.keys()) {
    if (!result.contains(key)) result.set(key, section[key]);
  }
  return result;
}

}  // namespace glia::job
