#include "job/samples.hpp"

#include "core/hash.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/table_columns.hpp"
#include "signature/match.hpp"

#include <glia/ops.hpp>

#include <map>

namespace glia::job {
namespace {

/// A sum over the samples, so that it is the same however they are read.
std::uint64_t hash_samples(const Tensor& samples, std::int64_t first) {
  const View<const std::byte> bytes = samples.read<std::byte>();
  const std::size_t size = bytes.size() / samples.size(0);
  std::uint64_t sum = 0;
  for (std::int64_t i = 0, count = samples.size(0); i < count; ++i) {
    sum += hash_bytes(bytes.span().subspan(i * size, size), first + i);
  }
  return sum;
}

/// Adds a sample, which must come after those before it.
void extend(std::vector<io::Run>& runs, std::int64_t sample) {
  if (runs.empty() || runs.back().end() != sample) runs.push_back({sample, 0});
  ++runs.back().size;
}

/// Returns the samples that have a missing value, of those that this rank has seen.
std::vector<io::Run> scan_values(Column& column, Missing missing) {
  std::vector<io::Run> gaps;
  column.visit_runs([&](const Tensor& values, std::int64_t first, std::int64_t in_file) {
    column.checksum += hash_samples(values, first);
    if (!is_floating(values.dtype()) || isfinite(sum(values)).item<bool>()) return;
    const Tensor is_missing = isnan(values);
    require_valid(column.field, values, /*may_be_missing=*/true, in_file);
    column.missing_values += sum(is_missing.to(DType::int64)).item<std::int64_t>();
    const auto flags = max(reshape(is_missing, {values.size(0), -1}), 1).to_vector<bool>();
    for (std::int64_t i = 0; i < flags.size(); ++i) {
      if (!flags[i]) continue;
      if (missing == Missing::error) {
        fail<InputError>("sample {} (counting from 0) holds nan or a fill value; {}", in_file + i,
                         missing_hint);
      }
      extend(gaps, first + i);
    }
  });
  if (!column.stored) return gaps;
  const auto total = [&](std::int64_t own) {
    // Checksums wrap around.
    std::uint64_t sum = 0;
    for (const std::int64_t part : dist::gather_numbers(column.ranks, own)) sum += part;
    return sum;
  };
  column.checksum = total(static_cast<std::int64_t>(column.checksum));
  column.missing_values = static_cast<std::int64_t>(total(column.missing_values));
  return gaps;
}

std::vector<io::Run> scan_labels(Column& column) {
  std::vector<io::Run> gaps;
  for (std::int64_t i = 0; i < column.labels.size(); ++i) {
    column.checksum += hash_bytes(std::as_bytes(std::span(column.labels[i])), i);
    if (!column.labels[i].empty()) continue;
    extend(gaps, i);
    ++column.missing_values;
  }
  return gaps;
}

/// All samples but those in any rank's `gaps`.
io::Runs all_but(const std::vector<io::Run>& gaps, std::int64_t samples,
                 const dist::Communicator& ranks) {
  const Tensor own =
      from_bytes(std::as_bytes(std::span(gaps)), {std::ssize(gaps), 2}, DType::int64);
  const Tensor all = ranks.all_gather(own, 0, dist::gather_numbers(ranks, own.size(0)));
  const View<const std::int64_t> numbers = all.read<std::int64_t>();
  std::vector<io::Run> dropped{{samples, 0}}, kept;
  for (std::size_t i = 0; i < numbers.size(); i += 2)
    dropped.push_back({numbers[i], numbers[i + 1]});
  std::ranges::sort(dropped, {}, &io::Run::first);
  std::int64_t next = 0;
  for (const io::Run& gap : dropped) {
    if (gap.first > next) kept.push_back({next, gap.first - next});
    next = std::max(next, gap.end());
  }
  return io::Runs(kept);
}

/// "x", for "x_train" and for "val-x".
std::string without_part(const std::string& name) {
  for (const std::string part : {"train", "training", "val", "valid", "validation", "test"}) {
    for (const char joint : {'_', '-', '/'}) {
      if (name.starts_with(part + joint)) return name.substr(part.size() + 1);
      if (name.ends_with(joint + part)) return name.substr(0, name.size() - part.size() - 1);
    }
  }
  return name;
}

}  // namespace

std::vector<Column*> Samples::columns() {
  std::vector<Column*> all;
  for (std::vector<Column>* side : {&inputs, &targets}) {
    for (Column& column : *side) all.push_back(&column);
  }
  return all;
}

void scan(Samples& samples, const dist::Communicator& ranks) {
  std::vector<io::Run> dropped;
  Names causes;
  std::string checksums;
  std::int64_t missing_values = 0;
  for (Column* column : samples.columns()) {
    const std::vector<io::Run> gaps =
        column->values.defined() ? scan_values(*column, samples.missing) : scan_labels(*column);
    checksums +=
        fmt::format("{} with the checksum {:016x}\n", column->field.name, column->checksum);
    missing_values += column->missing_values;
    if (samples.missing != Missing::drop || column->missing_values == 0) continue;
    dropped.insert(dropped.end(), gaps.begin(), gaps.end());
    causes.push_back(column->field.name);
  }
  dist::require_same(ranks, "data", checksums);
  for (const Column& target : samples.targets) {
    if (!samples.is_masked(target) || target.missing_values < target.shape().numel()) continue;
    fail<InputError>("{} has only missing values, so it cannot be a target", target.origin());
  }
  if (missing_values == 0) return;
  if (causes.empty())
    return samples.notes.push_back(fmt::format("{} missing values are masked", missing_values));
  const std::int64_t all = samples.inputs[0].shape()[0];
  samples.kept = all_but(dropped, all, ranks);
  samples.notes.push_back(
      fmt::format("{} samples with missing values are dropped", all - samples.kept->size()));
  if (samples.kept->size() == 0) {
    fail<InputError>("{}: no sample is left once those that lack {} are dropped",
                     samples.inputs[0].path, quoted_list(causes));
  }
}

void match_fields(std::vector<Column>& columns, const std::vector<Field>& fields,
                  bool ignores_part) {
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
  if (samples.kept) return Dataset(data.batch(io::Run{0, data.size()}.indices()));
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
  return identity;
}

}  // namespace glia::job
