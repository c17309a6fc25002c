#include "job/variables.hpp"

#include "data/categories.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/table_columns.hpp"
#include "io/table_preamble.hpp"
#include "job/job_file.hpp"
#include "job/selection.hpp"
#include "job/source_files.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>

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

/// As pandas and R write them. "index" and "level_0" may also be names of data.
bool numbers_rows(const Table& table, const std::string& name) {
  if (name.starts_with("Unnamed: ") || name == "...1") return true;
  if ((name != "index" && name != "level_0") || !table.is_numeric(name)) return false;
  const std::vector<double> values = table.numbers(name).to_vector<double>();
  return std::ranges::all_of(values, [](double x) { return x == std::floor(x); }) &&
         std::ranges::adjacent_find(values, std::greater_equal()) == values.end();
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
      : section_(section), options_(options) {
    if (const Config* dims = setting("sample_dims")) sample_dims_ = dimension_names(*dims);
    if (const Config* missing = setting("missing")) {
      samples_.missing = static_cast<Missing>(missing->choice({"error", "drop", "mask"}));
    }
    TableOptions table = table_options(section);
    // A gap is no fault in a row that is not selected.
    table.allow_missing = samples_.missing != Missing::error || setting("where") != nullptr;
    if (options.known != nullptr) table = io::options_for(options.known->inputs, table);
    samples_.sources = std::make_shared<SourceFiles>(options, table, section.find("file"));
  }

  Samples read() && {
    samples_.targets = read_side("targets", Use::target);
    samples_.inputs = read_side("inputs", Use::input);
    choose_grid();
    open_postponed();
    return std::move(samples_);
  }

 private:
  const Config* setting(const char* key) const { return setting_of(section_, options_, key); }
  SourceFiles& sources() const { return *samples_.sources; }

  std::span<const Field> known_fields(Use use) const {
    if (options_.known == nullptr) return {};
    return use == Use::input ? std::span<const Field>(options_.known->inputs)
                             : targets_of(*options_.known);
  }

  /// Null if the model has none. A table's header may spell it otherwise.
  const Field* known_field(const std::string& name, Use use) const {
    const Field* alike = nullptr;
    for (const Field& field : known_fields(use)) {
      if (field.name == name) return &field;
      if (io::loosened(field.name) == io::loosened(name)) alike = &field;
    }
    return alike;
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
      for (const Field& field : known) columns.push_back(find_field(field, use));
    } else if (section_.contains("file") && use == Use::input) {
      read_all_but_targets(columns);
    } else {
      section_.refuse(fmt::format("'{}' is missing: it names columns of 'file', or files", key));
    }
    return columns;
  }

  Column find_field(const Field& field, Use use) {
    const io::FileSet& main = sources().open(section_["file"]);
    const io::FileSet* files = sources().holding(field.name);
    // The files of the training samples lend only what is static.
    if (options_.parent != nullptr && files != &main) files = nullptr;
    if (files == nullptr && use == Use::input) {
      if (const Column* lent = static_input(field.name)) {
        Column column = open_input(sources().open(Config(absolute_path(lent->path))),
                                   lent->variable, field.name, field.sample_dims);
        column.field.name = field.name;
        column.is_renamed = lent->is_renamed;
        return column;
      }
    }
    if (files == nullptr) files = &main;
    const bool inherits = options_.parent != nullptr && !section_.contains("sample_dims");
    const Names dims =
        inherits ? field.sample_dims : usual_dims(*files, field.name, field.name, use);
    return use == Use::input ? open_input(*files, field.name, field.name, dims)
                             : open_target(*files, field.name, field.name, dims);
  }

  /// An input of the training samples that has a file of its own, and can serve other times too.
  const Column* static_input(const std::string& name) const {
    const Samples* parent = options_.parent_samples;
    if (parent == nullptr) return nullptr;
    const std::optional<TimeDimension> time = time_dimension(*parent);
    for (const Column& input : parent->inputs) {
      if (input.field.name != name || !input.own_dims || input.path == parent->targets[0].path)
        continue;
      const bool has_time = time && std::ranges::count(*input.own_dims, time->name) > 0;
      const bool is_in_one_file = input.counts.front().origin == input.counts.back().origin;
      if (has_time ? time->has_coordinates : is_in_one_file) return &input;
    }
    return nullptr;
  }

  /// The columns of a table without a header are about to be taken for the fields in turn.
  void check_positions(const std::vector<Column>& columns, std::span<const Field> fields) const {
    for (const auto& [pattern, files] : sources().opened()) {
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
    const io::FileSet& files = sources().open(file_of(entry, section_));
    Names names = variable != nullptr ? Names{variable->as<std::string>()} : variables(files, use);
    // A file of nothing but targets is the input of an autoencoder.
    if (names.empty()) names = variables(files, Use::target);
    for (const std::string& name : names) {
      const auto open_it = [&] {
        const std::string field = entry.contains("name") ? entry.get<std::string>("name") : name;
        if (own_dims != nullptr) return open_along(files, name, field, use, *own_dims);
        const Names dims = usual_dims(files, find(files, name), field, use);
        return use == Use::input ? open_input(files, name, field, dims, variable != nullptr)
                                 : open_target(files, name, field, dims);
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
    const io::FileSet& files = sources().open(section_["file"]);
    const Names names = variables(files, Use::input);
    if (names.empty())
      section_["file"].refuse("the file holds only targets, so 'inputs' is needed");
    io::SamplePairing pairing;
    pairing.add(samples_.targets[0].counts);
    try {
      for (const std::string& name : names) {
        columns.push_back(open_input(files, name, name, sample_dims_, /*is_listed=*/false));
        columns.back().is_default = true;
        if (!columns.back().own_dims) pairing.add(columns.back().counts);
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
      if (const Config* weight = setting("weight"); weight != nullptr && *weight == Config(name)) {
        note(fmt::format("'{}' is left out, as it weights the samples", name));
        return true;
      }
      const Table* table = files.first().table();
      const bool is_row_number = table != nullptr && numbers_rows(*table, name);
      if (is_row_number) note(fmt::format("'{}' is left out, as it numbers the rows", name));
      return is_row_number;
    });
    return names;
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

  std::string find(const io::FileSet& files, const std::string& name) const {
    if (!samples_.targets.empty()) require_coordinate(samples_.targets[0].counts[0], files, name);
    return files.find(name);
  }

  /// `field` is what the model calls the variable.
  Column open_target(const io::FileSet& files, const std::string& variable,
                     const std::string& field, const Names& dims) const {
    const std::string name = files.find(variable);
    if (holds_labels(files, name)) return sources().text_column(files, name);
    return sources().column(files, name, dims, known_field(field, Use::target));
  }

  /// Text that the job does not list is more likely an id than a category, and one number that it
  /// does not list more likely a note than a parameter. Both are refused.
  Column open_input(const io::FileSet& files, const std::string& variable, const std::string& field,
                    const Names& dims, bool is_listed = true) const {
    const std::string name = files.find(variable);
    const Field* known = known_field(field, Use::input);
    const bool has_text = holds_text(files, name);
    if (known != nullptr ? io::is_from_text(*known) || (has_text && !known->classes.empty())
                         : has_text && is_listed) {
      if (files.first().table() != nullptr) return sources().text_column(files, name);
    }
    if (files.first().table() == nullptr) {
      const io::ArrayInfo array = files.first().info(files.find_in(files.first(), name));
      const bool may_repeat =
          io::lacks_dimension(array, dims) ||
          io::needs_repeating(samples_.targets[0].counts, files, name, dims, nullptr);
      if (may_repeat && (is_listed || !array.shape.empty())) return postponed(files, name, dims);
    }
    try {
      return sources().column(files, name, dims, known);
    } catch (const InputError& error) {
      if (!has_text || known != nullptr) throw;
      fail<InputError>("{}; to take its texts as categories, list '{}' by name in 'inputs'",
                       error.what(), name);
    }
  }

  /// An entry with its own sample dimensions.
  Column open_along(const io::FileSet& files, const std::string& variable, const std::string& field,
                    Use use, const Config& setting) const {
    const Names dims = dimension_names(setting, /*may_be_none=*/use == Use::input);
    const std::string name = files.find(variable);
    if (use == Use::input && files.first().table() == nullptr) {
      const Names all = std::ranges::all_of(sample_dims_, io::is_axis_number)
                            ? io::sample_dimensions(samples_.targets[0].counts[0])
                            : sample_dims_;
      const io::ArrayInfo array = files.first().info(files.find_in(files.first(), name));
      const auto is_shared = [&](const std::string& own) {
        return std::ranges::count(all, own) > 0;
      };
      if (std::ranges::all_of(dims, is_shared) && !io::lacks_dimension(array, dims) &&
          io::lacks_dimension(array, all)) {
        Column column = postponed(files, name, all);
        column.own_dims = array.dimensions;
        return column;
      }
    }
    if (dims.empty()) dimension_names(setting);
    Column column = use == Use::target ? open_target(files, name, field, dims)
                    : files.first().table() != nullptr
                        ? open_input(files, name, field, dims)
                        : sources().column(files, name, dims, known_field(field, use));
    for (io::FileCount& count : column.counts)
      count.goes_by_position = column.is_in_table || std::ranges::all_of(dims, io::is_axis_number);
    return column;
  }

  /// Only the other variables tell which dimensions may lie within a sample. Until then, `own_dims`
  /// has those that the job vouches for.
  Column postponed(const io::FileSet& files, const std::string& name, const Names& dims) const {
    Column column = sources().described(files, name);
    column.field.sample_dims = dims;
    column.own_dims.emplace();
    return column;
  }

  /// That of a target, unless it is lagged or calls the dimensions otherwise.
  void choose_grid() {
    const auto rank = [&](const Column& column) {
      if (column.own_dims) return -1;
      const Names names = io::sample_dimensions(column.counts[0]);
      return names.empty() ? 0
                           : 1 + (column.counts[0].goes_by_position ? 0 : 1) +
                                 (names == sample_dims_ ? 2 : 0);
    };
    const Column* best = samples_.targets.data();
    for (const auto* side : {&samples_.targets, &samples_.inputs}) {
      for (const Column& column : *side) {
        if (rank(column) > rank(*best) ||
            (rank(column) == rank(*best) && column.counts.size() > best->counts.size()))
          best = &column;
      }
    }
    samples_.grid = best->counts;
    grid_dims_ = best->field.sample_dims;
  }

  void open_postponed() {
    const Names common = dimensions_within(samples_);
    for (Column& input : samples_.inputs) {
      if (!input.own_dims) continue;
      const io::FileSet& files = sources().opened().at(input.path);
      const std::string name = files.find(input.variable);
      const Field* known = known_field(input.field.name, Use::input);
      Names within = *input.own_dims;
      within.insert(within.end(), common.begin(), common.end());
      for (std::size_t i = 0; known != nullptr && i < known->axes.size(); ++i)
        within.push_back(known->axes[i].name);
      const Names& dims = input.field.sample_dims;
      Column column = io::needs_repeating(samples_.grid, files, name, dims, &within)
                          ? sources().column_beside(samples_.grid, files, name, within, known)
                          : sources().column(files, name, dims, known);
      if (column.own_dims) column.field.sample_dims = grid_dims_;
      if (files.files().size() < samples_.grid.size()) refuse_series(column, *input.own_dims);
      column.field.name = input.field.name;
      column.field.is_named |= input.is_renamed;
      column.is_renamed = input.is_renamed;
      column.is_default = input.is_default;
      input = std::move(column);
    }
  }

  /// Beside files of one time each, every sample would get all times of a forcing.
  void refuse_series(const Column& input, const Names& vouched) const {
    const auto length = [](const Field& field, const std::string& name) {
      const std::size_t axis =
          std::ranges::find(field.axes, name, &Signature::Axis::name) - field.axes.begin();
      return axis < field.axes.size() ? field.shape[axis] : 0;
    };
    for (const Signature::Axis& axis : input.field.axes) {
      if (!input.own_dims || !is_time(axis) || std::ranges::count(vouched, axis.name) > 0 ||
          length(input.field, axis.name) == 1 || length(samples_.targets[0].field, axis.name) != 1)
        continue;
      fail<InputError>("{} has {} times, but each file of {} has one; add '{}' to sample_dims",
                       input.origin(), length(input.field, axis.name), samples_.targets[0].path,
                       axis.name);
    }
  }

  void note(std::string line) const { sources().notes.push_back(std::move(line)); }

  const Config& section_;
  const SourceOptions& options_;
  Names sample_dims_, grid_dims_;
  Samples samples_;
};

}  // namespace

Names dimension_names(const Config& dims, bool may_be_none) {
  Names names;
  for (const Config& each : one_or_many(dims)) {
    const bool is_number = each.kind() == Config::Kind::integer;
    names.push_back(is_number ? std::to_string(each.as<std::int64_t>()) : each.as<std::string>());
  }
  if (names.empty() && !may_be_none) dims.refuse("'sample_dims' names no dimension");
  return names;
}

const Config& file_of(const Config& entry, const Config& section) {
  if (section.contains("file") && !entry.contains("file")) return section["file"];
  return entry.kind() == Config::Kind::table ? entry["file"] : entry;
}

const Config* setting_of(const Config& section, const SourceOptions& options, const char* key) {
  const bool is_own = section.contains(key) || options.parent == nullptr;
  return (is_own ? section : *options.parent).find(key);
}

Samples open_variables(const Config& section, const SourceOptions& options) {
  return Reader(section, options).read();
}

}  // namespace glia::job
