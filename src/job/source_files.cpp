#include "job/source_files.hpp"

#include "data/categories.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/table_preamble.hpp"
#include "io/table_reader.hpp"
#include "job/job_file.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace glia::job {
namespace {

bool has_variable(const io::FileSet& files, const std::string& name) try {
  return !name.empty() && !files.find(name).empty();
} catch (const InputError&) {
  return false;
}

/// The samples' coordinates are those of the grid, since a lagged variable's file has others.
const io::FileSet* files_beside(const Samples& samples, const std::string& name) {
  const io::FileCount& grid = samples.grid[0];
  if (!name.empty() && std::ranges::count(grid.labels, name, &io::AxisLabels::numbers) > 0) {
    for (const auto& [pattern, files] : samples.sources->opened()) {
      if (files.files()[0] == grid.file) return &files;
    }
  }
  return samples.sources->holding(name);
}

}  // namespace

std::string file_id(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return path;
  return fmt::format("{}:{}", file.st_dev, file.st_ino);
}

Names files_matching(const Config& pattern, const std::string& base) {
  return io::blaming(pattern.origin(),
                     [&] { return io::matching_files(resolve_path(pattern, base)); });
}

Config with_absolute_file(Config entry, const std::string& base) {
  if (entry.contains("file")) entry.set("file", absolute_path(resolve_path(entry["file"], base)));
  return entry;
}

bool holds_text(const io::FileSet& files, const std::string& name) {
  const auto is_table = [](const auto& file) { return file->table() != nullptr; };
  const auto has_text = [&](const auto& file) { return io::holds_text(*file->table(), name); };
  return std::ranges::all_of(files.files(), is_table) &&
         std::ranges::any_of(files.files(), has_text);
}

void require_coordinate(const io::FileCount& samples, const io::FileSet& files,
                        const std::string& name) {
  if (std::ranges::count(samples.dimensions, name) == 0 || has_variable(files, name)) return;
  fail<InputError>("{}: '{}' is a dimension without a coordinate variable of numbers",
                   files.pattern(), name);
}

Names dimensions_within(const Samples& samples) {
  Names names;
  for (const auto* side : {&samples.inputs, &samples.targets}) {
    for (const Column& column : *side) {
      for (const Signature::Axis& axis : column.field.axes) names.push_back(axis.name);
    }
  }
  return names;
}

SourceFiles::SourceFiles(SourceOptions options, TableOptions table, const Config* main)
    : mentioned_names(options.mentioned_names),
      is_held_out_(options.parent != nullptr),
      options_(std::move(options)),
      table_(std::move(table)),
      main_(main != nullptr ? *main : Config()) {}

const io::FileSet& SourceFiles::open(const Config& name) {
  const std::string pattern = resolve_path(name, options_.base);
  if (const auto known = files_.find(pattern); known != files_.end()) return known->second;
  const bool is_listed = !options_.paths.empty() && name == main_;
  Names paths = is_listed ? options_.paths : files_matching(name, options_.base), taken;
  const auto is_taken = [&](auto& path) { return options_.taken_files.contains(file_id(path)); };
  std::ranges::copy_if(paths, std::back_inserter(taken), is_taken);
  if (!taken.empty() && taken.size() < paths.size()) {
    std::erase_if(paths, is_taken);
    notes.push_back(fmt::format("left out, as {} data: {}",
                                is_held_out_ ? "training" : "validation", quoted_list(taken)));
  }
  if (options_.sorts_files_by_bytes && !std::ranges::is_sorted(paths)) {
    std::ranges::sort(paths);
    notes.push_back(fmt::format("as before the checkpoint, the files come in the order {}",
                                quoted_list(paths)));
  }
  std::map<std::string, std::string> opened;
  for (const std::string& path : paths) {
    const auto [twin, is_new] = opened.emplace(file_id(path), path);
    ids.insert(twin->first);
    if (is_new) continue;
    name.refuse(fmt::format(
        "'{}' and '{}' are one file, whose samples would count twice; narrow the pattern",
        twin->second, path));
  }
  const io::FileSet& files = files_.try_emplace(pattern, pattern, paths, table_).first->second;
  order_.push_back(&files);
  // The files of a pattern tend to be alike.
  int notes_left = 3;
  for (const auto& file : files.files()) {
    const std::string guesses = file->table() != nullptr ? file->table()->guesses() : "";
    if (!guesses.empty() && notes_left-- > 0) notes.push_back(guesses);
    check_mentions(*file, file.get() == &files.first());
  }
  return files;
}

void SourceFiles::check_mentions(const io::ArrayFile& file, bool is_first) {
  const Table* table = file.table();
  if (table == nullptr || table->has_header()) return;
  for (const Names& names : mentioned_names) {
    if (names.size() == table->names().size())
      io::require_mentioned_order(*table, names, file.path());
  }
  if (is_first) mentioned_names.insert(io::mentioned_names(*table));
}

const io::FileSet* SourceFiles::holding(const std::string& name) {
  if (main_ != Config() && has_variable(open(main_), name)) return &open(main_);
  for (const io::FileSet* files : order_) {
    if (has_variable(*files, name)) return files;
  }
  for (const std::string& pattern : options_.other_files) {
    const io::FileSet& files = open(pattern);
    if (has_variable(files, name)) return &files;
  }
  return nullptr;
}

Column SourceFiles::described(const io::FileSet& files, const std::string& name) const {
  return {.field = {.name = name, .dtype = DType::int64},
          .path = files.pattern(),
          .variable = files.first().is_unnamed() ? "" : name,
          .first_file = file_id(files.first().path()),
          .is_in_table = files.first().table() != nullptr,
          .ranks = options_.ranks};
}

Column SourceFiles::column_of(
    const io::FileSet& files, const std::string& name,
    const std::function<std::shared_ptr<const io::SampleArray>()>& opening) try {
  Column column = described(files, name);
  column.stored = opening();
  column.field = column.stored->field();
  column.own_dims = io::unrepeated_dimensions(*column.stored);
  column.counts = column.stored->counts();
  for (io::FileCount& count : column.counts) count.goes_by_position = false;
  column.values = column.stored->read({0, 0});
  if (column.is_in_table) detach_from_tables(column, files);
  return column;
} catch (const io::MissingValue& error) {
  fail<InputError>("{}; {}", error.what(), missing_hint);
}

Column SourceFiles::column(const io::FileSet& files, const std::string& name,
                           const Names& sample_dims, const Field* model) {
  return column_of(files, name, [&] {
    const Names dims = files.first().table() != nullptr ? Names() : sample_dims;
    return std::make_shared<const io::SampleArray>(files, name, dims, options_.dynamic, model);
  });
}

Column SourceFiles::column_beside(const std::vector<io::FileCount>& samples,
                                  const io::FileSet& files, const std::string& name,
                                  const Names& within, const Field* model) {
  return column_of(files, name, [&] {
    return io::open_beside(samples, files, name, {within, options_.dynamic, model});
  });
}

Column SourceFiles::text_column(const io::FileSet& files, const std::string& name) try {
  Column column = described(files, name);
  for (const auto& file : files.files()) {
    const Names labels = file->table()->text(name);
    column.labels.insert(column.labels.end(), labels.begin(), labels.end());
    column.counts.push_back({file->origin(name), {std::ssize(labels)}});
  }
  detach_from_tables(column, files);
  return column;
} catch (const io::MissingValue& error) {
  fail<InputError>("{}; {}", error.what(), missing_hint);
}

void SourceFiles::detach_from_tables(Column& column, const io::FileSet& files) {
  column.field.is_named = files.first().table()->has_header();
  column.load();
  for (std::size_t i = 0; i < column.counts.size(); ++i) {
    io::FileCount& count = column.counts[i];
    count = {count.origin, count.sizes};
    const Table* table = files.files()[i]->table();
    if (table == nullptr) continue;
    count.row_labels = io::row_labels_of(*table);
    if (!lines_.contains(table)) lines_[table] = io::lines_of(*table);
    count.lines = lines_[table];
  }
}

bool Samples::has(const std::string& name) const { return sources->holding(name) != nullptr; }

Column Samples::open_beside(const Config& entry) const {
  const bool is_table = entry.kind() == Config::Kind::table;
  if (is_table) check_keys(entry, {"file", "variable"});
  const std::string wanted = is_table ? entry.get("variable", "") : entry.as<std::string>();
  return io::blaming(entry.origin(), [&] {
    const io::FileSet* found =
        entry.contains("file") ? &sources->open(entry["file"]) : files_beside(*this, wanted);
    if (found == nullptr) found = &sources->opened().at(targets[0].path);
    require_coordinate(grid[0], *found, wanted);
    const std::string name = found->find(wanted);
    if (!holds_text(*found, name))
      return sources->column_beside(grid, *found, name, dimensions_within(*this), nullptr);
    Column column = sources->text_column(*found, name);
    io::SamplePairing pairing;
    pairing.add(grid);
    pairing.add(column.counts);
    return column;
  });
}

}  // namespace glia::job
