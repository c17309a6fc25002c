#include "job/samples.hpp"

#include "core/hash.hpp"
#include "data/categories.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/table_columns.hpp"
#include "job/targets.hpp"
#include "signature/match.hpp"

#include <glia/ops.hpp>

#include <map>

namespace glia::job {
namespace {

/// Adds a sample, which must come after those before it.
void extend(std::vector<io::Run>& runs, std::int64_t sample) {
  if (runs.empty() || runs.back().end() != sample) runs.push_back({sample, 0});
  ++runs.back().size;
}

/// Returns the samples that have a missing value, of those that this rank has seen.
std::vector<io::Run> scan_values(Column& column, const io::Runs& chosen, Missing missing) {
  std::vector<io::Run> gaps;
  column.visit(chosen, [&](const Tensor& values, Dataset::Indices samples) {
    column.checksum += hash_samples(values, samples);
    if (!is_floating(values.dtype()) || isfinite(sum(values)).item<bool>()) return;
    const Tensor is_missing = reshape(isnan(values), {values.size(0), -1});
    column.require_valid(column.field, values, samples);
    column.missing_values += sum(is_missing.to(DType::int64)).item<std::int64_t>();
    const auto flags = max(is_missing, 1).to_vector<bool>();
    for (std::int64_t i = 0; i < flags.size(); ++i) {
      if (!flags[i]) continue;
      if (missing == Missing::error) {
        const auto element = argmax(is_missing[i].to(DType::int32)).item<std::int64_t>();
        fail<InputError>("{} holds nan or a fill value; {}", column.place(samples[i], element),
                         missing_hint);
      }
      if (missing == Missing::drop) extend(gaps, samples[i]);
    }
  });
  column.checksum = column.total(column.checksum);
  column.missing_values = static_cast<std::int64_t>(column.total(column.missing_values));
  return gaps;
}

std::vector<io::Run> scan_labels(Column& column, const io::Runs& chosen, Missing missing) {
  std::vector<io::Run> gaps;
  for (std::int64_t i = 0; i < column.labels.size(); ++i) {
    if (!chosen.contains(i)) continue;
    column.checksum += hash_bytes(std::as_bytes(std::span(column.labels[i])), i);
    if (!column.labels[i].empty()) continue;
    if (missing == Missing::error)
      fail<InputError>("{} holds no value; {}", column.place(i), missing_hint);
    extend(gaps, i);
    ++column.missing_values;
  }
  return gaps;
}

/// The samples in any rank's `gaps`, which may overlap.
io::Runs of_all_ranks(const std::vector<io::Run>& gaps, const dist::Communicator& ranks) {
  const Tensor own =
      from_bytes(std::as_bytes(std::span(gaps)), {std::ssize(gaps), 2}, DType::int64);
  const Tensor all = ranks.all_gather(own, 0, dist::gather_numbers(ranks, own.size(0)));
  const View<const std::int64_t> numbers = all.read<std::int64_t>();
  std::vector<io::Run> runs;
  for (std::size_t i = 0; i < numbers.size(); i += 2) runs.push_back({numbers[i], numbers[i + 1]});
  std::ranges::sort(runs, {}, &io::Run::first);
  io::Runs joined;
  std::int64_t next = 0;
  for (const io::Run& run : runs) {
    const std::int64_t first = std::max(next, run.first);
    next = std::max(next, run.end());
    joined.add({first, next - first});
  }
  return joined;
}

void check_column(const Column& column, const Field& field, const Samples& samples) {
  if (field.kind == Kind::real && field.transform == Config()) return;
  if (field.kind == Kind::index && samples.is_masked(column)) {
    fail<InputError>("{} has missing indices, which can be dropped but not masked",
                     column.origin());
  }
  column.visit(samples.numbers(), [&](const Tensor& values, Dataset::Indices numbers) {
    column.require_valid(field, values, numbers);
  });
}

}  // namespace

std::vector<Column*> Samples::columns() {
  std::vector<Column*> all;
  for (std::vector<Column>* side : {&inputs, &targets}) {
    for (Column& column : *side) all.push_back(&column);
  }
  return all;
}

io::Runs Samples::numbers() const { return kept ? *kept : io::all_samples(targets[0].shape()[0]); }

const Column* twin_of(const Column& column, const Samples& samples) {
  const auto found = std::ranges::find_if(samples.inputs, [&](const Column& input) {
    return &input == &column || (input.path == column.path && input.variable == column.variable &&
                                 !input.own_dims && input.labels.empty() && column.labels.empty() &&
                                 input.field.units == column.field.units &&
                                 input.field.sample_dims == column.field.sample_dims);
  });
  return found == samples.inputs.end() || &*found == &column ? nullptr : &*found;
}

void scan(Samples& samples, const dist::Communicator& ranks) {
  const io::Runs chosen = samples.numbers();
  std::vector<io::Run> dropped;
  Names causes;
  std::string checksums;
  std::int64_t missing_values = 0;
  for (Column* column : samples.columns()) {
    std::vector<io::Run> gaps;
    if (const Column* twin = twin_of(*column, samples)) {
      column->checksum = twin->checksum;
      column->missing_values = twin->missing_values;
    } else {
      gaps =
          (column->values.defined() ? scan_values : scan_labels)(*column, chosen, samples.missing);
    }
    checksums +=
        fmt::format("{} with the checksum {:016x}\n", column->field.name, column->checksum);
    missing_values += column->missing_values;
    if (samples.missing != Missing::drop || column->missing_values == 0) continue;
    dropped.insert(dropped.end(), gaps.begin(), gaps.end());
    causes.push_back(column->field.name);
  }
  dist::require_same(ranks, "data", checksums);
  for (const Column& target : samples.targets) {
    const std::int64_t values = chosen.size() * sample_shape(target.shape()).numel();
    if (!samples.is_masked(target) || target.missing_values < values) continue;
    fail<InputError>("{} has only missing values, so it cannot be a target", target.origin());
  }
  if (!causes.empty()) {
    const io::Runs& kept = samples.kept.emplace(chosen.without(of_all_ranks(dropped, ranks)));
    samples.notes.push_back(
        fmt::format("{} samples with missing values are dropped", chosen.size() - kept.size()));
    if (kept.size() == 0) {
      fail<InputError>("{}: no sample is left once those that lack {} are dropped",
                       samples.inputs[0].path, quoted_list(causes));
    }
  } else if (missing_values > 0) {
    samples.notes.push_back(fmt::format("{} missing values are masked", missing_values));
  }
  // What `where` leaves out is no class.
  for (Column* column : samples.columns()) {
    for (std::int64_t i = 0; i < column->labels.size(); ++i) {
      if (!chosen.contains(i)) column->labels[i].clear();
    }
  }
}

std::string without_part(const std::string& name) {
  for (const std::string part : {"train", "training", "val", "valid", "validation", "test"}) {
    for (const char joint : {'_', '-', '/'}) {
      if (name.starts_with(part + joint)) return name.substr(part.size() + 1);
      if (name.ends_with(joint + part)) return name.substr(0, name.size() - part.size() - 1);
    }
  }
  return name;
}

void match_fields(std::vector<Column>& columns, std::span<const Field> fields, bool ignores_part) {
  const auto key_of = [&](const std::string& name, bool is_header) {
    const std::string stem = ignores_part ? without_part(name) : name;
    return std::pair(is_header, is_header ? io::loosened(stem) : stem);
  };
  std::multimap<std::pair<bool, std::string>, std::string> spellings;
  for (const Field& field : fields) {
    for (const bool is_header : {false, true})
      spellings.emplace(key_of(field.name, is_header), field.name);
  }
  std::vector<Field> found;
  for (const Column& column : columns) {
    const auto key = key_of(column.field.name, column.is_in_table);
    found.push_back(column.field);
    if (spellings.count(key) == 1) found.back().name = spellings.find(key)->second;
  }
  const auto order = io::blaming(columns[0].path, [&] { return match_names(fields, found); });
  std::vector<Column> sorted;
  for (const std::size_t position : order) {
    require_match(fields[sorted.size()], found[position], columns[position].origin());
    sorted.push_back(std::move(columns[position]));
  }
  columns = std::move(sorted);
}

void match_samples(Samples& samples, const Signature& signature, bool ignores_part) {
  match_fields(samples.inputs, signature.inputs, ignores_part);
  match_fields(samples.targets, targets_of(signature), ignores_part);
  const io::Runs kept = samples.numbers();
  for (std::size_t i = 0; i < samples.inputs.size(); ++i) {
    Column& input = samples.inputs[i];
    if (input.values.defined()) continue;
    for (std::int64_t row = 0; row < input.labels.size(); ++row) {
      if (!kept.contains(row)) input.labels[row].clear();
    }
    input.values = io::positions_among(signature.inputs[i], input.labels,
                                       [&](std::int64_t row) { return input.place(row); });
  }
  for (std::size_t i = 0; i < samples.targets.size(); ++i) {
    Field field = signature.outputs[i];
    if (!samples.targets[i].values.defined()) encode_labels(samples.targets[i], field, kept);
  }
}

void check_values(const Samples& samples, const Signature& signature) {
  for (std::size_t i = 0; i < samples.inputs.size(); ++i)
    check_column(samples.inputs[i], signature.inputs[i], samples);
  for (std::size_t i = 0; i < samples.targets.size(); ++i)
    check_column(samples.targets[i], signature.outputs[i], samples);
}

Dataset dataset_of(const std::vector<Column>& columns, const Samples& samples,
                   const std::function<Batch(const std::vector<Tensor>&)>& to_batch) {
  // Joining may widen the values to float64, so it takes a part of them at a time.
  std::int64_t sample_bytes = 0;
  for (const Column& column : columns) {
    sample_bytes += sample_shape(column.values).numel() * sizeof(double);
  }
  const auto convert =
      [to_batch, rows = io::samples_per_read(sample_bytes, 1)](const std::vector<Tensor>& values) {
        return make_in_chunks(values[0].size(0), rows, [&](const io::Run& run) {
          std::vector<Tensor> part = values;
          for (Tensor& each : part) each = slice(each, 0, run.first, run.end());
          return to_batch(part);
        });
      };
  const auto load = [columns, convert](Dataset::Indices indices) {
    std::vector<Tensor> values(columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i) values[i] = columns[i].rows(indices);
    return convert(values);
  };
  Dataset data(columns[0].shape()[0], load);
  if (samples.kept) data = samples.kept->of(data);
  if (samples.streaming) return data.streamed(*samples.streaming);
  if (std::ranges::any_of(columns, [](const Column& column) { return column.stored != nullptr; })) {
    return data;
  }
  const auto is_converted = [](const Column& column) { return column.convert != nullptr; };
  if (samples.kept || std::ranges::any_of(columns, is_converted))
    return Dataset(data.batch(io::Run{0, data.size()}.indices()));
  std::vector<Tensor> values(columns.size());
  std::ranges::transform(columns, values.begin(), &Column::values);
  return Dataset(convert(values));
}

Config identity_of(const Samples& samples) {
  Config identity{{"missing", missing_names()[static_cast<int>(samples.missing)]}};
  for (const auto* side : {&samples.inputs, &samples.targets}) {
    std::vector<std::string> names;
    Config variables;
    for (const Column& column : *side) {
      names.push_back(column.field.name);
      variables.set(column.field.name, {{"shape", column.shape()},
                                        {"checksum", fmt::format("{:016x}", column.checksum)}});
    }
    const std::string role = side == &samples.inputs ? "input" : "target";
    identity.set(role + 's', text_list(names)).set(role, variables);
  }
  if (samples.weights) identity.set("weights", fmt::format("{:016x}", samples.weights->checksum));
  return identity;
}

}  // namespace glia::job
