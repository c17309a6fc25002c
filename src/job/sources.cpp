#include "job/sources.hpp"

#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/samples.hpp"
#include "job/job_file.hpp"
#include "job/streaming.hpp"

#include <algorithm>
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

std::vector<std::string> dimension_names(const Config& dims) {
  std::vector<std::string> names;
  for (const Config& each : one_or_many(dims)) {
    const bool is_number = each.kind() == Config::Kind::integer;
    names.push_back(is_number ? std::to_string(each.as<std::int64_t>()) : each.as<std::string>());
  }
  if (names.empty()) dims.refuse("'sample_dims' names no dimension");
  return names;
}

bool holds_labels(const io::FileSet& files, const std::string& name, Text text) {
  const auto is_table = [](const auto& file) { return file->table() != nullptr; };
  if (text == Text::never || !std::ranges::all_of(files.files(), is_table)) return false;
  const auto is_numeric = [&](const auto& file) { return file->table()->is_numeric(name); };
  return text == Text::always || !std::ranges::all_of(files.files(), is_numeric);
}

Column open_column(const io::FileSet& files, const std::string& wanted, Text text,
                   const std::vector<std::string>& sample_dims) {
  const std::string name = files.find(wanted);
  const Table* table = files.first().table();
  Column column{.name = name,
                .path = files.pattern(),
                .variable = files.first().is_unnamed() ? "" : name,
                .named = table != nullptr && table->has_header(),
                .sample_dims = table != nullptr ? std::vector<std::string>() : sample_dims};
  try {
    if (holds_labels(files, name, text)) {
      for (const auto& file : files.files()) {
        const std::vector<std::string> labels = file->table()->text(name);
        column.labels.insert(column.labels.end(), labels.begin(), labels.end());
        column.counts.push_back({file->origin(name), {std::ssize(labels)}});
      }
      return column;
    }
    column.stored = std::make_shared<const io::SampleArray>(files, name, column.sample_dims);
  } catch (const io::MissingValue& error) {
    fail<InputError>("{}; {}", error.what(), missing_hint);
  }
  column.counts = column.stored->counts();
  column.dimensions = column.stored->dimensions();
  column.values = column.stored->read({0, 0});
  // This frees the table's text.
  if (table != nullptr) column.load();
  return column;
}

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
  return column.variable.empty() ? io::array_name_for(column.path) : column.variable;
}

class Reader {
 public:
  Reader(const Config& section, const Config* parent)
      : section_(section), parent_(parent), options_(table_options(section)) {
    if (const Config* dims = setting("sample_dims")) sample_dims_ = dimension_names(*dims);
    if (const Config* missing = setting("missing")) {
      missing_ = static_cast<Missing>(missing->choice(missing_names()));
    }
    options_.allow_missing = missing_ != Missing::error;
  }

  Missing missing() const { return missing_; }

  /// The variables under `key`, or else these in the section's `file`.
  std::vector<Column> read(const char* key, const std::vector<Variable>& fallback, Text text) {
    std::vector<Column> columns;
    if (const Config* entries = section_.find(key)) {
      for (const Config& entry : one_or_many(*entries)) read_entry(entry, text, columns);
      if (columns.empty()) entries->refuse(fmt::format("'{}' names no variable", key));
      name_apart(columns, *entries);
    } else if (section_.contains("file") && !fallback.empty()) {
      const bool inherits = parent_ != nullptr && !section_.contains("sample_dims");
      for (const Variable& variable : fallback) {
        columns.push_back(open_column(open(section_["file"]), variable.name, text,
                                      inherits ? variable.sample_dims : sample_dims_));
      }
    } else {
      section_.refuse(fmt::format("'{}' is missing: it names columns of 'file', or files", key));
    }
    return columns;
  }

  /// All variables of the section's `file` but the `targets`.
  std::vector<Column> read_others(const std::vector<Column>& targets) {
    const io::FileSet& files = open(section_["file"]);
    std::vector<std::string> names = files.data_names();
    for (const Column& column : targets) {
      if (column.path == files.pattern()) std::erase(names, name_in_file(column));
    }
    if (names.empty()) {
      section_["file"].refuse("the file holds only targets, so 'inputs' is needed");
    }
    std::vector<Column> columns;
    try {
      for (const std::string& name : names) {
        columns.push_back(open_column(files, name, Text::never, sample_dims_));
        io::require_same_samples(columns.back().counts, targets[0].counts);
      }
    } catch (const InputError& error) {
      fail<InputError>("{}\nAll but the targets are inputs, unless [data] lists them in 'inputs'",
                       error.what());
    }
    return columns;
  }

 private:
  const Config* setting(const char* key) const {
    return section_.contains(key) || parent_ == nullptr ? section_.find(key) : parent_->find(key);
  }

  /// Each is opened once, however many variables come from it.
  const io::FileSet& open(const Config& name) {
    const std::string path = resolve_path(name);
    if (const auto known = files_.find(path); known != files_.end()) return known->second;
    const auto paths = io::blaming(name.origin(), [&] { return io::matching_files(path); });
    return files_.try_emplace(path, path, paths, options_).first->second;
  }

  void read_entry(const Config& entry, Text text, std::vector<Column>& columns) {
    const Config* path = &entry;
    const Config* variable = nullptr;
    std::vector<std::string> dims = sample_dims_;
    if (entry.kind() == Config::Kind::table) {
      check_keys(entry, {"file", "variable", "sample_dims"});
      path =
          entry.contains("file") || !section_.contains("file") ? &entry["file"] : &section_["file"];
      variable = entry.find("variable");
      if (const Config* own = entry.find("sample_dims")) dims = dimension_names(*own);
    } else if (section_.contains("file")) {
      path = &section_["file"];
      variable = &entry;
    }
    const io::FileSet& files = open(*path);
    if (variable == nullptr) {
      for (const std::string& name : files.data_names()) {
        columns.push_back(open_column(files, name, text, dims));
      }
      return;
    }
    columns.push_back(io::blaming(variable->origin(), [&] {
      return open_column(files, variable->as<std::string>(), text, dims);
    }));
  }

  const Config& section_;
  const Config* parent_;
  TableOptions options_;
  std::vector<std::string> sample_dims_;
  Missing missing_ = Missing::error;
  std::map<std::string, io::FileSet> files_;
};

Samples open_samples(const Config& section, const SourceDefaults& defaults) {
  Reader reader(section, defaults.parent);
  const Text text = defaults.named_classes ? Text::always : Text::unless_numeric;
  Samples samples{.targets = reader.read("targets", defaults.targets, text),
                  .missing = reader.missing()};
  const bool takes_others =
      defaults.inputs.empty() && section.contains("file") && !section.contains("inputs");
  samples.inputs = takes_others ? reader.read_others(samples.targets)
                                : reader.read("inputs", defaults.inputs, Text::never);
  return samples;
}

Config resolved(const std::vector<Column>& columns, const std::string& shared_path,
                const std::vector<std::string>& shared_dims) {
  Config entries;
  for (const Column& column : columns) {
    Config entry{{"file", absolute_path(column.path)}};
    if (!column.variable.empty()) entry.set("variable", column.variable);
    const bool has_own_dims = !column.sample_dims.empty() && column.sample_dims != shared_dims;
    if (has_own_dims) entry.set("sample_dims", text_list(column.sample_dims));
    entries.push_back(column.path == shared_path && !has_own_dims ? name_in_file(column) : entry);
  }
  return entries;
}

}  // namespace

std::vector<std::string> source_keys() {
  return {"file",   "inputs",    "targets", "sample_dims", "missing",
          "stream", "separator", "decimal", "header",      "skip_lines"};
}

Samples read_samples(const Config& section, const SourceDefaults& defaults,
                     const dist::Communicator& ranks) {
  Samples samples = open_samples(section, defaults);
  std::string lines;
  for (Column* column : samples.columns()) {
    if (column->shape().numel() == 0) fail<InputError>("{} has no samples", column->origin());
    io::require_same_samples(column->counts, samples.inputs[0].counts);
    lines += fmt::format("{} {}\n", column->name, column->shape());
    column->ranks = ranks;
  }
  dist::require_same(ranks, "data", lines);
  samples.streaming = choose_streaming(section.find("stream"), samples, ranks);
  for (Column* column : samples.columns()) {
    const bool reads_rows = ranks.size() > 1 && column->stored && column->stored->has_cheap_rows();
    if (!samples.streaming && !reads_rows) column->load();
  }
  survey(samples, ranks);
  return samples;
}

Config resolved_sources(const Config& section, const Samples& samples) {
  Config result;
  const std::string shared_path = section.contains("file") ? resolve_path(section["file"]) : "";
  if (!shared_path.empty()) result.set("file", absolute_path(shared_path));
  const Config* dims = section.find("sample_dims");
  const std::vector<std::string> shared_dims =
      dims ? dimension_names(*dims) : std::vector<std::string>();
  result.set("inputs", resolved(samples.inputs, shared_path, shared_dims));
  result.set("targets", resolved(samples.targets, shared_path, shared_dims));
  if (samples.streaming) result.set("stream", stream_setting(samples.streaming));
  for (const std::string& key : section.keys()) {
    // What has no origin was not the user's word, but a checkpoint's.
    if (!result.contains(key) && !section[key].origin().empty()) result.set(key, section[key]);
  }
  return result;
}

char parse_mark(const std::string& text) {
  if (text == "tab") return '\t';
  if (text.size() != 1) fail<InputError>("expected one character or \"tab\", not '{}'", text);
  return text[0];
}

}  // namespace glia::job
