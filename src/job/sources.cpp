#include "job/sources.hpp"

#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/table_columns.hpp"
#include "io/table_preamble.hpp"
#include "io/table_reader.hpp"
#include "job/job_file.hpp"
#include "job/node_memory.hpp"
#include "job/streaming.hpp"
#include "signature/match.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace glia::job {
namespace {

enum class Use : std::uint8_t { input, target };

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

Names dimension_names(const Config& dims) {
  Names names;
  for (const Config& each : one_or_many(dims)) {
    const bool is_number = each.kind() == Config::Kind::integer;
    names.push_back(is_number ? std::to_string(each.as<std::int64_t>()) : each.as<std::string>());
  }
  if (names.empty()) dims.refuse("'sample_dims' names no dimension");
  return names;
}

/// The same for every path and link to a file.
std::string file_id(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return path;
  return fmt::format("{}:{}", file.st_dev, file.st_ino);
}

/// As pandas and R write them. "index" and "level_0" may also be names of data.
bool numbers_rows(const Table& table, const std::string& name) {
  if (name.starts_with("Unnamed: ") || name == "...1") return true;
  if ((name != "index" && name != "level_0") || !table.is_numeric(name)) return false;
  const std::vector<double> values = table.numbers(name).to_vector<double>();
  return std::ranges::all_of(values, [](double x) { return x == std::floor(x); }) &&
         std::ranges::adjacent_find(values, std::greater_equal()) == values.end();
}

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

Names files_matching(const Config& pattern, const std::string& base) {
  return io::blaming(pattern.origin(),
                     [&] { return io::matching_files(resolve_path(pattern, base)); });
}

/// The file or pattern of an entry of `inputs` or `targets`.
const Config& file_of(const Config& entry, const Config& section) {
  if (section.contains("file") && !entry.contains("file")) return section["file"];
  return entry.kind() == Config::Kind::table ? entry["file"] : entry;
}

/// A model finds its variables by name, so a second 'u' from another file becomes 'u_2'.
void name_apart(std::vector<Column>& columns, const Config& entries) {
  std::set<std::pair<std::string, std::string>> sources;
  std::set<std::string> names;
  for (Column& column : columns) {
    if (!sources.emplace(column.first_file, column.variable).second && !column.is_renamed) {
      entries.refuse(fmt::format("{} is listed twice", column.origin()));
    }
    const std::string stem = column.field.name;
    for (int copy = 2; !names.insert(column.field.name).second; ++copy) {
      column.field.name = fmt::format("{}_{}", stem, copy);
    }
  }
}

class Reader {
 public:
  Reader(const Config& section, const SourceOptions& options)
      : section_(section), options_(options), table_(table_options(section)) {
    if (const Config* dims = setting("sample_dims")) sample_dims_ = dimension_names(*dims);
    if (const Config* missing = setting("missing")) {
      samples_.missing = static_cast<Missing>(missing->choice({"error", "drop", "mask"}));
    }
    samples_.mentioned_names = options.mentioned_names;
    table_.allow_missing = samples_.missing != Missing::error;
    if (options.known != nullptr) table_ = io::options_for(options.known->inputs, table_);
  }

  Samples read() && {
    samples_.targets = read_side("targets", Use::target);
    samples_.inputs = read_side("inputs", Use::input);
    return std::move(samples_);
  }

 private:
  const Config* setting(const char* key) const {
    const bool is_own = section_.contains(key) || options_.parent == nullptr;
    return (is_own ? section_ : *options_.parent).find(key);
  }

  std::span<const Field> known_fields(Use use) const {
    if (options_.known == nullptr) return {};
    return use == Use::input ? options_.known->inputs : options_.known->outputs;
  }

  std::vector<Column> read_side(const char* key, Use use) {
    std::vector<Column> columns;
    const std::span<const Field> known = known_fields(use);
    const bool is_validation = options_.parent != nullptr;
    const bool has_names =
        is_validation || (!known.empty() && std::ranges::all_of(known, &Field::is_named));
    if (const Config* entries = section_.find(key)) {
      for (const Config& entry : one_or_many(*entries)) read_entry(entry, use, columns);
      if (columns.empty()) entries->refuse(fmt::format("'{}' names no variable", key));
      name_apart(columns, *entries);
      if (columns.size() == known.size()) check_positions(columns, known);
    } else if (section_.contains("file") && has_names) {
      const bool inherits = is_validation && !section_.contains("sample_dims");
      const io::FileSet& files = open(section_["file"]);
      for (const Field& field : known) {
        const Names dims =
            inherits ? field.sample_dims : usual_dims(files, field.name, field.name, use);
        columns.push_back(open_column(files, field.name, use, dims));
      }
    } else if (section_.contains("file") && use == Use::input) {
      read_all_but_targets(columns);
    } else {
      section_.refuse(fmt::format("'{}' is missing: it names columns of 'file', or files", key));
    }
    return columns;
  }

  /// The columns of a table without a header are about to be taken for the fields in turn.
  void check_positions(const std::vector<Column>& columns, std::span<const Field> fields) const {
    for (const auto& [pattern, files] : files_) {
      const Table* table = files.first().table();
      if (table == nullptr || table->has_header()) continue;
      Names names(table->names().size());
      for (std::size_t i = 0; i < columns.size(); ++i) {
        if (columns[i].path != pattern || columns[i].is_renamed) continue;
        names[table->index_of(columns[i].variable)] = fields[i].name;
      }
      std::erase(names, "");
      for (const auto& file : files.files()) {
        if (file->table() != nullptr)
          io::require_mentioned_order(*file->table(), names, file->path());
      }
    }
  }

  /// Tables without a header must agree with each other in what they mention.
  void check_mentions(const io::ArrayFile& file, bool is_first) {
    const Table* table = file.table();
    if (table == nullptr || table->has_header()) return;
    for (const Names& names : samples_.mentioned_names) {
      if (names.size() == table->names().size())
        io::require_mentioned_order(*table, names, file.path());
    }
    if (is_first) samples_.mentioned_names.insert(io::mentioned_names(*table));
  }

  /// The section's sample dimensions, or else those with which the model learnt the field `name`.
  Names usual_dims(const io::FileSet& files, const std::string& variable, const std::string& name,
                   Use use) const {
    const std::span<const Field> known = known_fields(use);
    if (!sample_dims_.empty() || files.first().table() != nullptr) return sample_dims_;
    const auto field = std::ranges::find(known, name, &Field::name);
    if (field == known.end()) return {};
    const io::ArrayInfo array = files.first().info(files.find_in(files.first(), variable));
    const bool is_flattened = array.shape.size() < field->shape.size() + field->sample_dims.size();
    return is_flattened ? Names() : io::sample_dims_in(array, *field);
  }

  void read_entry(const Config& entry, Use use, std::vector<Column>& columns) {
    const bool is_table = entry.kind() == Config::Kind::table;
    if (is_table) check_keys(entry, {"file", "variable", "name", "sample_dims"});
    const Config* variable =
        !is_table && section_.contains("file") ? &entry : entry.find("variable");
    const Config* own_dims = entry.find("sample_dims");
    const io::FileSet& files = open(file_of(entry, section_));
    Names names = variable != nullptr ? Names{variable->as<std::string>()} : variables(files, use);
    // A file of nothing but targets is the input of an autoencoder.
    if (names.empty()) names = variables(files, Use::target);
    for (const std::string& name : names) {
      const auto open_it = [&] {
        const std::string field = entry.contains("name") ? entry.get<std::string>("name") : name;
        const Names dims = own_dims != nullptr ? dimension_names(*own_dims)
                                               : usual_dims(files, files.find(name), field, use);
        return open_column(files, name, use, dims, /*may_lag=*/own_dims != nullptr);
      };
      columns.push_back(io::blaming(variable != nullptr ? variable->origin() : "", open_it));
      columns.back().is_default = variable == nullptr && files.data_names().size() > 1;
    }
    if (!entry.contains("name")) return;
    if (names.size() != 1) entry.refuse("'name' is for one variable; say which with 'variable'");
    columns.back().field.name = entry.get<std::string>("name");
    columns.back().field.is_named = columns.back().is_renamed = true;
  }

  void read_all_but_targets(std::vector<Column>& columns) {
    const io::FileSet& files = open(section_["file"]);
    const Names names = variables(files, Use::input);
    if (names.empty())
      section_["file"].refuse("the file holds only targets, so 'inputs' is needed");
    io::SamplePairing pairing;
    pairing.add(samples_.targets[0].counts);
    try {
      for (const std::string& name : names) {
        columns.push_back(open_column(files, name, Use::input, sample_dims_));
        columns.back().is_default = true;
        pairing.add(columns.back().counts);
      }
    } catch (const InputError& error) {
      fail<InputError>("{}\nAll but the targets are inputs, unless [data] lists them in 'inputs'",
                       error.what());
    }
  }

  /// What a file stands for as a whole. A model would learn from a row number or a target at once.
  Names variables(const io::FileSet& files, Use use) {
    const std::string path = file_id(files.first().path());
    std::set<std::string> targets;
    for (const Column& target : samples_.targets) {
      if (use == Use::input && target.first_file == path) targets.insert(target.variable);
    }
    Names names = files.data_names();
    std::erase_if(names, [&](const std::string& name) {
      if (targets.contains(files.first().is_unnamed() ? "" : name)) return true;
      const Table* table = files.first().table();
      const bool is_row_number = table != nullptr && numbers_rows(*table, name);
      if (is_row_number) note(fmt::format("'{}' is left out, as it numbers the rows", name));
      return is_row_number;
    });
    return names;
  }

  /// Each is opened once, however many variables come from it.
  const io::FileSet& open(const Config& name) {
    const std::string pattern = resolve_path(name, options_.base);
    if (const auto known = files_.find(pattern); known != files_.end()) return known->second;
    Names paths = files_matching(name, options_.base), taken;
    const auto is_taken = [&](auto& path) { return options_.taken_files.contains(file_id(path)); };
    std::ranges::copy_if(paths, std::back_inserter(taken), is_taken);
    if (!taken.empty() && taken.size() < paths.size()) {
      std::erase_if(paths, is_taken);
      note(fmt::format("left out, as {} data: {}",
                       options_.parent == nullptr ? "validation" : "training", quoted_list(taken)));
    }
    if (options_.sorts_files_by_bytes && !std::ranges::is_sorted(paths)) {
      std::ranges::sort(paths);
      note(fmt::format("as before the checkpoint, the files come in the order {}",
                       quoted_list(paths)));
    }
    std::map<std::string, std::string> opened;
    for (const std::string& path : paths) {
      const auto [twin, is_new] = opened.emplace(file_id(path), path);
      samples_.files.insert(twin->first);
      if (is_new) continue;
      name.refuse(fmt::format(
          "'{}' and '{}' are one file, whose samples would count twice; narrow the pattern",
          twin->second, path));
    }
    const io::FileSet& files = files_.try_emplace(pattern, pattern, paths, table_).first->second;
    // The files of a pattern tend to be alike.
    int notes_left = 3;
    for (const auto& file : files.files()) {
      const std::string guesses = file->table() != nullptr ? file->table()->guesses() : "";
      if (!guesses.empty() && notes_left-- > 0) note(guesses);
      check_mentions(*file, file.get() == &files.first());
    }
    return files;
  }

  /// A model's classes may have names that look like numbers.
  bool holds_labels(const io::FileSet& files, const std::string& name) const {
    const auto is_table = [](const auto& file) { return file->table() != nullptr; };
    const auto is_numeric = [&](const auto& file) { return file->table()->is_numeric(name); };
    const std::span<const Field> known = known_fields(Use::target);
    const auto names_classes = [&](const Field& field) {
      return field.classes != counted_classes(std::ssize(field.classes)) &&
             std::ranges::count(field.classes, field.name) == 0 &&
             (known.size() == 1 || io::loosened(field.name) == io::loosened(name));
    };
    return std::ranges::all_of(files.files(), is_table) &&
           (!std::ranges::all_of(files.files(), is_numeric) ||
            std::ranges::any_of(known, names_classes));
  }

  Column open_column(const io::FileSet& files, const std::string& wanted, Use use,
                     const Names& sample_dims, bool may_lag = false) const try {
    const std::string name = files.find(wanted);
    const Table* table = files.first().table();
    Column column{.field = {.name = name, .dtype = DType::int64},
                  .path = files.pattern(),
                  .variable = files.first().is_unnamed() ? "" : name,
                  .first_file = file_id(files.first().path()),
                  .is_in_table = table != nullptr,
                  .ranks = options_.ranks};
    if (use == Use::target && holds_labels(files, name)) {
      for (const auto& file : files.files()) {
        const Names labels = file->table()->text(name);
        column.labels.insert(column.labels.end(), labels.begin(), labels.end());
        column.counts.push_back({file->origin(name), {std::ssize(labels)}});
      }
    } else {
      column.stored = std::make_shared<const io::SampleArray>(
          files, name, column.is_in_table ? Names() : sample_dims, options_.dynamic);
      column.field = column.stored->field();
      column.counts = column.stored->counts();
      for (io::FileCount& count : column.counts) count.goes_by_position &= may_lag;
      column.values = column.stored->read({0, 0});
    }
    if (table == nullptr) return column;
    column.field.is_named = table->has_header();
    // These would keep the table's text in memory.
    column.load();
    for (std::size_t i = 0; i < column.counts.size(); ++i) {
      const Table* own = files.files()[i]->table();
      column.counts[i] = {.origin = column.counts[i].origin,
                          .sizes = column.counts[i].sizes,
                          .goes_by_position = may_lag,
                          .row_labels = own != nullptr ? io::row_labels_of(*own) : nullptr};
    }
    return column;
  } catch (const io::MissingValue& error) {
    fail<InputError>("{}; {}", error.what(), missing_hint);
  }

  void note(std::string line) { samples_.notes.push_back(std::move(line)); }

  const Config& section_;
  const SourceOptions& options_;
  TableOptions table_;
  Names sample_dims_;
  std::map<std::string, io::FileSet> files_;
  Samples samples_;
};

Config resolved_entries(const std::vector<Column>& columns, const std::string& shared_path,
                        const Names& shared_dims) {
  Config entries;
  for (const Column& column : columns) {
    const bool is_lagged_table = column.is_in_table && column.counts[0].goes_by_position;
    const Names dims = is_lagged_table ? Names{"0"} : column.field.sample_dims;
    Config entry{{"file", absolute_path(column.path)}};
    if (!column.variable.empty()) entry.set("variable", column.variable);
    if (column.is_renamed) entry.set("name", column.field.name);
    if (!dims.empty() && (dims != shared_dims || column.counts[0].goes_by_position))
      entry.set("sample_dims", text_list(dims));
    const bool is_plain = entry.contains("variable") && entry.keys().size() == 2;
    entries.push_back(is_plain && column.path == shared_path ? column.variable : entry);
  }
  return entries;
}

}  // namespace

Names source_keys_and(Names keys) {
  keys.insert(keys.end(), {"file", "inputs", "targets", "sample_dims", "missing", "stream",
                           "separator", "decimal", "header", "skip_lines"});
  return keys;
}

Samples read_samples(const Config& section, const SourceOptions& options) {
  const dist::Communicator& ranks = options.ranks;
  Samples samples = Reader(section, options).read();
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
  samples.streaming =
      choose_streaming(section.find("stream"), options.streaming_before, samples, ranks);
  for (Column* column : samples.columns()) {
    if (!samples.streaming) unpack(*column);
  }
  scan(samples, ranks);
  refuse_copied_targets(samples);
  return samples;
}

std::set<std::string> files_in(const Config& section, const std::string& base) {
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
    for (const std::string& path : files_matching(*pattern, base)) paths.insert(file_id(path));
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
  for (const std::string& key : section.keys()) {
    if (!result.contains(key)) result.set(key, section[key]);
  }
  return result;
}

}  // namespace glia::job
