#include "train/job/sources.hpp"

#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "train/job/job_file.hpp"
#include "train/trained_model.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

namespace glia::job {
namespace {

TableOptions table_options(const Config& section) {
  const auto mark = [&](const char* key) {
    const Config* text = section.find(key);
    if (text == nullptr) return '\0';
    return io::blaming(text->origin(), [&] { return parse_mark(text->as<std::string>()); });
  };
  TableOptions options{.separator = mark("separator"), .decimal = mark("decimal")};
  if (section.contains("header")) options.header = section.get<bool>("header");
  const Axes skipped = section.get<Axes>("skip_lines", {});
  options.skip_lines.assign(skipped.begin(), skipped.end());
  return options;
}

/// When a table's column is read as text.
enum class Text : std::uint8_t { never, unless_numeric, always };

/// A file of any format, read once however many variables come from it.
class DataFile {
 public:
  DataFile(std::string path, const TableOptions& options, const dist::Communicator& ranks)
      : path_(std::move(path)), ranks_(ranks) {
    io::InputFile file(path_);
    format_ = io::detect_format(file);
    if (ranks.size() > 1 && file.is_plain()) leave_stored();
    if (format_ == io::Format::table) {
      table_ = io::read_table(file, options);
    } else if (format_ != io::Format::npz && stored_.empty()) {
      arrays_ = io::read_arrays(file);
    }
  }

  std::vector<std::string> names() {
    if (format_ == io::Format::npz) arrays_ = read_arrays(path_);
    return table_ ? table_->names() : arrays_.names();
  }

  Column column(const std::string& name, Text text) const {
    if (!table_) {
      const bool is_alone = format_ == io::Format::npy || format_ == io::Format::idx;
      Column result{
          .name = name, .path = path_, .variable = is_alone ? "" : name, .values = array(name)};
      if (const auto found = stored_.find(name); found != stored_.end()) {
        result.stored = {found->second, {found->second.shape()[0], ranks_}};
      }
      return result;
    }
    const std::string& spelling = table_->names()[table_->index_of(name)];
    Column result{spelling, path_, spelling, table_->has_header()};
    if (text == Text::always || (text == Text::unless_numeric && !table_->is_numeric(name))) {
      result.labels = table_->text(name);
    } else {
      result.values = table_->numbers(name);
    }
    return result;
  }

 private:
  void leave_stored() {
    const auto found = io::StoredArray::find_in(path_);
    const auto is_one_number = [](const auto& entry) { return entry.second.shape().empty(); };
    if (std::ranges::any_of(found, is_one_number)) return;
    for (const auto& [name, array] : found) {
      arrays_.set(name, array.rows({}));
      stored_.emplace(name, array);
    }
  }

  Tensor array(const std::string& name) const {
    if (arrays_.contains(name)) return arrays_[name];
    // An NPZ file may also hold arrays that Glia cannot read, so only those in use are unpacked.
    if (format_ == io::Format::npz) return read_array(path_, name);
    io::fail_no_array(path_, name, arrays_.names());
  }

  std::string path_;
  dist::Communicator ranks_;
  io::Format format_;
  std::optional<Table> table_;
  TensorMap arrays_;
  std::map<std::string, io::StoredArray> stored_;
};

/// A model finds its variables by name, so a second 'u' from another file becomes 'u_2'.
void name_apart(std::vector<Column>& columns, const Config& entries) {
  std::set<std::pair<std::string, std::string>> sources;
  std::set<std::string> names;
  for (Column& column : columns) {
    if (!sources.emplace(column.path, column.variable).second) {
      entries.refuse(fmt::format("{} is listed twice", column.origin()));
    }
    const std::string stem = column.name;
    for (int copy = 2; !names.insert(column.name).second; ++copy) {
      column.name = fmt::format("{}_{}", stem, copy);
    }
  }
}

/// What the file calls a column, whatever `name_apart` made of it.
std::string name_in_file(const Column& column) {
  return column.variable.empty() ? io::array_name(column.path) : column.variable;
}

class Reader {
 public:
  Reader(const Config& section, const dist::Communicator& ranks)
      : section_(section), ranks_(ranks), options_(table_options(section)) {}

  /// The variables under `key`, or else those of these names in the section's `file`.
  std::vector<Column> read(const char* key, const std::vector<std::string>& fallback, Text text) {
    std::vector<Column> columns;
    if (const Config* entries = section_.find(key)) {
      for (const Config& entry : one_or_many(*entries)) read_entry(entry, text, columns);
      if (columns.empty()) entries->refuse(fmt::format("'{}' names no variable", key));
      name_apart(columns, *entries);
    } else if (section_.contains("file") && !fallback.empty()) {
      for (const std::string& name : fallback) columns.push_back(shared_file().column(name, text));
    } else {
      section_.refuse(fmt::format("'{}' is missing: it names columns of 'file', or files", key));
    }
    return columns;
  }

  /// All variables of the section's `file` but those that are `taken`.
  std::vector<Column> read_others(const std::vector<Column>& taken) {
    std::vector<std::string> names = shared_file().names();
    const std::string path = resolve_path(section_["file"]);
    for (const Column& column : taken) {
      if (column.path == path) std::erase(names, name_in_file(column));
    }
    if (names.empty())
      section_["file"].refuse("the file holds only targets, so 'inputs' is needed");
    try {
      return read("inputs", names, Text::never);
    } catch (const InputError& error) {
      fail<InputError>("{}\nAll but the targets are inputs, unless [data] lists them in 'inputs'",
                       error.what());
    }
  }

 private:
  DataFile& shared_file() { return open(section_["file"]); }

  DataFile& open(const Config& name) {
    const std::string path = resolve_path(name);
    std::error_code error;
    if (!std::filesystem::exists(path, error)) {
      const bool is_pattern = path.find_first_of("*?[") != std::string::npos;
      name.refuse(fmt::format("there is no file '{}'{}", path,
                              is_pattern ? "; this version of Glia takes no patterns" : ""));
    }
    return files_.try_emplace(path, path, options_, ranks_).first->second;
  }

  void read_entry(const Config& entry, Text text, std::vector<Column>& columns) {
    const Config* path = &entry;
    const Config* variable = nullptr;
    if (entry.kind() == Config::Kind::table) {
      check_keys(entry, {"file", "variable"}, planned_source_keys());
      path =
          entry.contains("file") || !section_.contains("file") ? &entry["file"] : &section_["file"];
      variable = entry.find("variable");
    } else if (section_.contains("file")) {
      path = &section_["file"];
      variable = &entry;
    }
    DataFile& file = open(*path);
    if (variable == nullptr) {
      for (const std::string& name : file.names()) columns.push_back(file.column(name, text));
      return;
    }
    columns.push_back(io::blaming(variable->origin(),
                                  [&] { return file.column(variable->as<std::string>(), text); }));
  }

  const Config& section_;
  const dist::Communicator& ranks_;
  TableOptions options_;
  std::map<std::string, DataFile> files_;
};

void check(const Column& column, const Column& first) {
  const Shape shape = column.shape();
  if (shape.empty()) fail<InputError>("{} is one number, not a list of samples", column.origin());
  if (shape.numel() == 0) fail<InputError>("{} has no samples", column.origin());
  if (shape[0] != first.shape()[0]) {
    fail<InputError>("{} has {} samples, but {} has {}", column.origin(), shape[0], first.origin(),
                     first.shape()[0]);
  }
  if (!column.values.defined()) return;
  column.check_each([](const Tensor& values, std::int64_t first_sample) {
    require_numbers(values, /*whole=*/false, first_sample);
  });
}

Config resolved(const std::vector<Column>& columns, const std::string& shared_path) {
  Config entries;
  for (const Column& column : columns) {
    Config entry{{"file", absolute_path(column.path)}};
    if (!column.variable.empty()) entry.set("variable", column.variable);
    entries.push_back(column.path == shared_path ? Config(name_in_file(column)) : entry);
  }
  return entries;
}

}  // namespace

std::vector<std::string> source_keys() {
  return {"file", "inputs", "targets", "separator", "decimal", "header", "skip_lines"};
}

std::vector<std::string> planned_source_keys() { return {"sample_dims", "missing"}; }

Samples read_samples(const Config& section, const SourceDefaults& defaults,
                     const dist::Communicator& ranks) {
  Reader reader(section, ranks);
  Samples samples{.targets =
                      reader.read("targets", defaults.targets,
                                  defaults.named_classes ? Text::always : Text::unless_numeric)};
  const bool takes_others =
      defaults.inputs.empty() && section.contains("file") && !section.contains("inputs");
  samples.inputs = takes_others ? reader.read_others(samples.targets)
                                : reader.read("inputs", defaults.inputs, Text::never);
  for (const Column& column : samples.inputs) check(column, samples.inputs[0]);
  for (const Column& column : samples.targets) check(column, samples.inputs[0]);
  std::string lines;
  for (const auto* side : {&samples.inputs, &samples.targets}) {
    for (const Column& column : *side) lines += fmt::format("{} {}\n", column.name, column.shape());
  }
  dist::require_same(ranks, "data", lines);
  return samples;
}

Config resolved_sources(const Config& section, const Samples& samples) {
  Config result;
  const std::string shared_path = section.contains("file") ? resolve_path(section["file"]) : "";
  if (!shared_path.empty()) result.set("file", absolute_path(shared_path));
  result.set("inputs", resolved(samples.inputs, shared_path));
  result.set("targets", resolved(samples.targets, shared_path));
  for (const std::string& key : section.keys()) {
    if (!result.contains(key)) result.set(key, section[key]);
  }
  return result;
}

char parse_mark(const std::string& text) {
  if (text == "tab") return '\t';
  if (text.size() != 1) fail<InputError>("expected one character or \"tab\", not '{}'", text);
  return text[0];
}

}  // namespace glia::job
