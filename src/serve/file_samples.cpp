#include "serve/file_samples.hpp"

#include <glia/ops/shaping.hpp>

#include "data/broadcast.hpp"
#include "data/categories.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/table_columns.hpp"
#include "io/table_reader.hpp"
#include "signature/match.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>

namespace glia::serve {
namespace {

using FileSets = std::vector<io::FileSet>;

/// `names` has the columns of each field.
Tensor read_columns(const Table& table, std::span<const Field> fields, std::span<const Names> names,
                    const std::string& path) {
  Tensors columns;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (const std::string& name : names[i])
      columns.push_back(io::read_column_as(fields[i], table, name, path));
  }
  return stack(columns, 1);
}

/// What to look for in the files: the model's inputs, under the names that the user chose.
struct Wanted {
  Wanted(const Side& inputs, const PredictOptions& options) : side(inputs), fields(inputs.fields) {
    const Port& port = side.ports[0].port;
    if (fields.size() > 1 && side.ports.size() == 1) {
      joined = {.name = port.name, .shape = port.shape};
    } else if (fields.size() > 1 && makes_line(side)) {
      joined = {.name = "input", .shape = {0}};
      for (const Field& field : fields) joined->shape[0] += field.shape.numel();
    }
    for (const auto& [name, array] : options.arrays) {
      const bool is_joined = joined && joined->name == name && !side.positions.contains(name);
      Field& field = is_joined ? *joined : fields[side.position_of(name)];
      std::tie(field.name, field.is_named) = std::pair(array, true);
      (is_joined ? chose_joined : chose_fields) = true;
    }
    table = io::options_for(fields, options.table);
  }

  std::vector<Names> columns_in(const Table& found, const std::string& path) const {
    // What the user chose by name must not go by position.
    if (chose_fields && !found.has_header()) {
      for (const Field& field : fields) found.index_of(field.name);
    }
    return io::match_columns(found, fields, path);
  }

  const Side& side;
  std::vector<Field> fields;
  /// An array that has all of several fields, if one can.
  std::optional<Field> joined;
  bool chose_fields = false, chose_joined = false;
  TableOptions table;
  /// By field. Files must agree with each other also in what the model does not say.
  mutable std::map<std::string, FileMatcher> matchers;
};

/// What the files call the array that `name` stands for, which may also be "FILE" or "FILE:ARRAY".
std::optional<std::string> array_called(const io::FileSet& files, std::string name) {
  if (name == files.pattern()) return files.first().table() != nullptr ? "" : files.find("");
  if (name.starts_with(files.pattern() + ':')) name.erase(0, files.pattern().size() + 1);
  try {
    return files.find(name);
  } catch (const InputError&) {
    const Table* table = files.first().table();
    if (table != nullptr && table->contains(name + ".0")) return "";
    return {};
  }
}

/// A table is one array here, but its columns are not known by their place.
Field only_array(const io::FileSet& files) {
  const bool is_table = files.first().table() != nullptr;
  return {.name = is_table ? io::array_name_for(files.pattern()) : files.find(""),
          .is_named = !is_table && !files.first().is_unnamed()};
}

bool has_one_array(const io::FileSet& files) {
  return files.first().table() != nullptr || files.data_names().size() == 1;
}

/// Where a field is found. An empty name stands for the columns of a table that match it.
struct Place {
  const io::FileSet* files;
  std::string name;
};

std::vector<Place> places_of(const Field& field, const FileSets& sets) {
  std::vector<Place> places;
  for (const io::FileSet& files : sets) {
    if (const auto name = array_called(files, field.name)) places.push_back({&files, *name});
  }
  // Each file has its coordinates, and they must agree wherever they matter.
  const auto is_coordinate = [](const Place& place) {
    return !place.name.empty() && std::ranges::count(place.files->data_names(), place.name) == 0;
  };
  if (places.size() > 1 && std::ranges::all_of(places, is_coordinate)) {
    return {std::ranges::max(places, {}, [](auto& place) { return place.files->files().size(); })};
  }
  return places;
}

[[noreturn]] void fail_to_place(const Field& field, const FileSets& sets) {
  Names patterns, arrays;
  for (const io::FileSet& files : sets) {
    patterns.push_back(files.pattern());
    std::ranges::copy(files.data_names(), std::back_inserter(arrays));
  }
  if (!places_of(field, sets).empty()) {
    fail<InputError>(
        "{} does not hold all inputs, and several of the files have '{}'; give a quoted pattern "
        "for each input, or choose with --input NAME=FILE:ARRAY",
        patterns[0], field.name);
  }
  fail<InputError>(
      "{}: there is no array '{}'; {}\nTo read an input from another array, give "
      "--input NAME=ARRAY",
      fmt::join(patterns, ", "), field.name, suggest(field.name, arrays));
}

/// By name. If there is a file for each field, `match_names` may go by their order.
std::vector<Place> place(std::span<const Field> fields, const FileSets& sets, bool by_name_only) {
  std::vector<Place> places;
  const Field* unplaced = nullptr;
  for (const Field& field : fields) {
    const std::vector<Place> found = places_of(field, sets);
    if (found.size() > 1 && !found[0].files->first().is_unnamed()) fail_to_place(field, sets);
    if (found.size() == 1) places.push_back(found[0]);
    if (found.size() != 1 && unplaced == nullptr) unplaced = &field;
  }
  if (unplaced == nullptr) return places;
  if (by_name_only || sets.size() != fields.size() || !std::ranges::all_of(sets, has_one_array)) {
    fail_to_place(*unplaced, sets);
  }
  std::vector<Field> arrays(sets.size());
  std::ranges::transform(sets, arrays.begin(), only_array);
  places.clear();
  try {
    for (const std::size_t i : match_names(fields, arrays)) {
      places.push_back({&sets[i], *array_called(sets[i], sets[i].pattern())});
    }
  } catch (const InputError& error) {
    fail<InputError>("{}: {}\nTo read an input from another array, give --input NAME=ARRAY",
                     sets[0].pattern(), error.what());
  }
  return places;
}

bool is_one_sample(const Shape& array, const Field& field) {
  if (field.has_any_shape) return array.empty();
  const auto fits = [&](const Shape& shape) {
    return conform(shape, field.shape, /*may_be_flat=*/false).has_value();
  };
  return fits(array) && (array.empty() || !fits(sample_shape(array)));
}

/// The dimensions along which the files of a field may differ. A dynamic axis that has no name in
/// the model may be any of the array's.
Names dynamic_in(const io::ArrayInfo& array, const Field& field) {
  Names dynamic;
  for (std::size_t axis = 0; axis < field.shape.size(); ++axis) {
    if (field.shape[axis] != Signature::dynamic) continue;
    const bool is_named = !field.axes.empty() && !field.axes[axis].name.empty();
    std::ranges::copy(is_named ? Names{field.axes[axis].name} : array.dimensions,
                      std::back_inserter(dynamic));
  }
  return dynamic;
}

io::ArrayInfo array_at(const Place& place) {
  const io::ArrayFile& first = place.files->first();
  return first.info(place.files->find_in(first, place.name));
}

/// As `FileSamples::layout`.
std::vector<io::FileCount> layout_of(std::span<const Field> fields,
                                     const std::vector<Place>& places) {
  std::optional<std::size_t> best;
  std::array<std::size_t, 3> most{};
  std::map<const io::FileSet*, Names> lacking;
  Names dimensions;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (places[i].files->first().table() != nullptr || fields[i].rows != fields[0].rows) continue;
    const io::ArrayInfo array = array_at(places[i]);
    if (array.dimensions.empty() || std::ranges::count(array.dimensions, "") > 0) continue;
    const Names dims = io::sample_dims_in(array, fields[i]);
    if (io::lacks_dimension(array, dims)) {
      lacking[places[i].files].push_back(places[i].name);
      dimensions = dims;
      continue;
    }
    const std::array size{dims.size(), places[i].files->files().size(), array.shape.size()};
    if (!is_one_sample(array.shape, fields[i]) && size > most)
      std::tie(best, most) = std::tie(i, size);
  }
  if (best) {
    const io::ArrayInfo array = array_at(places[*best]);
    const Field& field = fields[*best];
    return io::SampleArray(*places[*best].files, places[*best].name,
                           io::sample_dims_in(array, field), dynamic_in(array, field), &field)
        .counts();
  }
  std::vector<io::FileCount> spanned;
  for (const Place& place : places) {
    if (place.files->files().size() <= spanned.size()) continue;
    auto own = io::samples_spanned(*place.files, lacking[place.files], dimensions);
    if (!dimensions.empty() && !own.empty()) spanned = std::move(own);
  }
  return spanned;
}

/// One field's values, which stay in their files if they are an array of samples.
struct FieldSource {
  /// It is repeated over the samples of the `layout` if it lacks some of their dimensions.
  FieldSource(const Field& field, const Place& place, FileMatcher& matcher,
              const std::vector<io::FileCount>& layout) {
    const io::FileSet& files = *place.files;
    if (place.name.empty() || (files.first().table() != nullptr && !field.classes.empty())) {
      read_tables(field, place);
      return;
    }
    const io::ArrayFile& first = files.first();
    const std::string name = files.find_in(first, place.name);
    const io::ArrayInfo array = first.info(name);
    const Names dims = io::sample_dims_in(array, field);
    io::BesideOptions options{.dynamic = dynamic_in(array, field), .model = &field};
    for (const Signature::Axis& axis : field.axes) options.within.push_back(axis.name);
    const auto match = [&](const Field& found) {
      require_match(field, found, first.origin(name));
      matcher.add(found, first.origin(name), options.dynamic);
    };
    if (!layout.empty() && !field.rows.empty() &&
        io::needs_repeating(layout, files, place.name, dims, &options.within)) {
      stored = io::open_beside(layout, files, place.name, options);
    } else if (files.files().size() == 1 && is_one_sample(array.shape, field)) {
      match(io::describe_array(first, name));
      whole = first.read_whole(name);
      if (!field.rows.empty() && !field.has_any_shape) whole = unsqueeze(whole, 0);
      counts = {{first.origin(name), {1}}};
      if (!array.dimensions.empty())
        only = {.origin = first.origin(name), .file = files.files()[0], .variable = name};
      return;
    } else {
      stored =
          std::make_shared<const io::SampleArray>(files, place.name, dims, options.dynamic, &field);
    }
    match(stored->field());
    counts = stored->counts();
  }

  void read_tables(const Field& field, const Place& place) {
    Tensors parts;
    Names labels;
    for (const auto& file : place.files->files()) {
      if (file->table() == nullptr)
        fail<InputError>("{} is no table, unlike the other files of {}", file->path(),
                         place.files->pattern());
      const std::vector<Names> columns =
          place.name.empty() ? io::match_columns(*file->table(), {&field, 1}, file->path())
                             : std::vector<Names>(1, Names{place.name});
      parts.push_back(read_columns(*file->table(), {&field, 1}, columns, file->path()));
      const auto own = io::row_labels_of(*file->table());
      std::ranges::move(own ? *own : Names(parts.back().size(0)), std::back_inserter(labels));
    }
    whole = concat(parts);
    counts = {{place.files->pattern(), {whole.size(0)}}};
    if (!std::ranges::all_of(labels, &std::string::empty))
      counts[0].row_labels = std::make_shared<const Names>(std::move(labels));
  }

  std::int64_t rows() const { return stored ? stored->shape()[0] : counts[0].sizes[0]; }

  std::shared_ptr<const io::SampleArray> stored;
  Tensor whole;
  std::vector<io::FileCount> counts;
  /// The array, if it is one sample and names its dimensions.
  std::optional<io::FileCount> only;
};

/// Whether the file is to be read as the one array that has all fields. A name of its own, or
/// that of one field, would say that it is something else.
bool is_joined(const Wanted& wanted, const FileSets& sets) {
  if (wanted.chose_joined) return true;
  if (!wanted.joined || wanted.chose_fields || sets.size() > 1 || !has_one_array(sets[0]))
    return false;
  const Field array = only_array(sets[0]);
  return !wanted.side.positions.contains(array.name) &&
         (!array.is_named || std::ranges::none_of(wanted.fields, &Field::is_named));
}

FileSamples open_arrays(const Wanted& wanted, const FileSets& sets) {
  const bool joins = is_joined(wanted, sets);
  const std::span<const Field> fields = joins ? std::span(&*wanted.joined, 1) : wanted.fields;
  const std::vector<Place> places =
      joins && !wanted.chose_joined
          ? std::vector<Place>{{sets.data(), sets[0].find("")}}
          : place(fields, sets, wanted.chose_fields || wanted.chose_joined);
  Names patterns, guesses;
  for (const io::FileSet& files : sets) {
    patterns.push_back(files.pattern());
    for (const auto& file : files.files()) {
      if (file->table() != nullptr) guesses.push_back(file->table()->guesses());
    }
    if (std::ranges::count(places, &files, &Place::files) > 0) continue;
    fail<InputError>("{}: none of the model's inputs comes from this file", files.pattern());
  }

  std::vector<io::FileCount> layout = layout_of(fields, places);
  std::vector<FieldSource> sources;
  std::map<std::string, io::SamplePairing> pairings;
  bool is_divisible = true;
  std::int64_t bytes = 0, chunk = 1;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Field field = fields[i];
    if (!joins) field.name = wanted.side.fields[i].name;
    FieldSource& source =
        sources.emplace_back(field, places[i], wanted.matchers[field.name],
                             field.rows == fields[0].rows ? layout : std::vector<io::FileCount>());
    // Axis numbers that all inputs have are those of [data], and ask for no lag.
    if (std::ranges::count(fields, field.sample_dims, &Field::sample_dims) == fields.size()) {
      for (io::FileCount& count : source.counts) count.goes_by_position = false;
    }
    if (!field.rows.empty()) pairings[field.rows].add(source.counts);
    is_divisible &= source.stored != nullptr && field.rows == fields[0].rows;
    if (!source.stored) continue;
    bytes += source.stored->sample_bytes();
    chunk = std::max(chunk, source.stored->chunk());
  }
  for (const FieldSource& source : sources) {
    if (layout.empty() && source.only) layout = {*source.only};
  }
  const std::int64_t count = sources[0].rows();
  // A `Predictor` is at its best on a power of two.
  const std::int64_t step =
      is_divisible ? io::samples_per_read(std::bit_ceil<std::uint64_t>(bytes), chunk) : count;
  const auto next = [=, &side = wanted.side, first = std::int64_t{0}]() mutable -> Tensors {
    if (first > 0 && first >= count) return {};
    Tensors values;
    for (const FieldSource& source : sources) {
      const std::int64_t rows = is_divisible ? std::min(step, count - first) : source.rows();
      values.push_back(source.stored ? source.stored->read({first, rows}) : source.whole);
    }
    first += std::max<std::int64_t>(step, 1);
    return joined(side, joins ? bind_tensors(side, values) : Bound{Bound::Form::fields, values});
  };
  return {fmt::format("{}", fmt::join(patterns, ", ")), count, next, guesses, layout};
}

Tensors ports_in(const Table& table, const std::vector<Names>& columns, const Side& side,
                 const std::string& path) {
  if (side.is_one_line() && is_fixed(side.ports[0].port.shape))
    return joined(side, {Bound::Form::line, {read_columns(table, side.fields, columns, path)}});
  Tensors values;
  for (std::size_t i = 0; i < columns.size(); ++i)
    values.push_back(read_columns(table, {&side.fields[i], 1}, {&columns[i], 1}, path));
  return side.join(values);
}

/// A pipe can be read only once, so its table is kept whole.
FileSamples open_piped_table(const Wanted& wanted, const Table& table, const std::string& path) {
  Tensors ports = ports_in(table, wanted.columns_in(table, path), wanted.side, path);
  return {path,
          table.rows(),
          [ports]() mutable { return std::exchange(ports, {}); },
          {table.guesses()}};
}

/// Splitting all rows ahead gives their count, and finds any that are too short or too long, or
/// that have an unknown category.
FileSamples open_table(const Wanted& wanted, const std::string& path) {
  struct Pass {
    Pass(const std::string& name, const TableOptions& options) : file(name), rows(file, options) {}
    io::InputFile file;
    io::TableReader rows;
  };
  const io::FileStamp stamp(path);
  Pass counting(path, wanted.table);
  Table part = counting.rows.read_some();
  const std::vector<Names> columns = wanted.columns_in(part, path);
  std::int64_t count = 0;
  for (;; part = counting.rows.read_some()) {
    count += part.rows();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Field& field = wanted.side.fields[i];
      if (!field.classes.empty()) read_columns(part, {&field, 1}, {&columns[i], 1}, path);
    }
    if (counting.rows.is_done()) break;
  }
  const auto next = [=, pass = std::shared_ptr<Pass>(), &side = wanted.side,
                     options = wanted.table]() mutable {
    if (!pass) pass = std::make_shared<Pass>(path, options);
    if (pass->rows.is_done()) return Tensors();
    stamp.require_unchanged();
    const Table rows = pass->rows.read_some();
    stamp.require_unchanged();
    return ports_in(rows, columns, side, path);
  };
  return {path, count, next, {part.guesses()}};
}

bool is_table_file(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  io::InputFile file(path);
  return io::detect_format(file) == io::Format::table;
}

/// Whether the file `other` has an input by name that `path` does not.
bool adds_input(const Wanted& wanted, const std::string& other, const std::string& path) {
  if (!std::filesystem::is_regular_file(other)) return true;
  const FileSets sets{{other, {other}, wanted.table}, {path, {path}, wanted.table}};
  return std::ranges::any_of(wanted.fields, [&](const Field& field) {
    return array_called(sets[0], field.name) && !array_called(sets[1], field.name);
  });
}

/// Whether the first of several files lacks inputs, which the others then have to give. `files`
/// counts each pattern once.
bool lacks_inputs(const Wanted& wanted, const Names& paths, std::size_t files) {
  const std::string& path = paths[0];
  if (wanted.fields.size() == 1 || wanted.chose_joined) return false;
  if (!std::filesystem::is_regular_file(path)) return files == wanted.fields.size();
  try {
    if (is_table_file(path)) {
      io::InputFile file(path);
      wanted.columns_in(io::TableReader(file, wanted.table).read_some(), path);
      return false;
    }
  } catch (const InputError&) {
    return wanted.chose_fields || files == wanted.fields.size() ||
           adds_input(wanted, paths.back(), path);
  }
  const FileSets sets{{path, {path}, wanted.table}};
  if (!is_joined(wanted, sets)) {
    return std::ranges::any_of(wanted.fields,
                               [&](const Field& field) { return places_of(field, sets).empty(); });
  }
  const Shape shape = sets[0].first().info(sets[0].first().find("")).shape;
  return files == wanted.fields.size() &&
         (shape.empty() || !conform(sample_shape(shape), wanted.joined->shape));
}

}  // namespace

std::vector<FileSamples> open_samples(const Side& inputs, const Names& patterns,
                                      const PredictOptions& options) {
  const auto wanted = std::make_shared<const Wanted>(inputs, options);
  Names paths;
  for (const std::string& pattern : patterns) {
    std::ranges::move(io::matching_files(pattern), std::back_inserter(paths));
  }
  for (const std::string& path : paths) {
    std::error_code error;
    if (std::filesystem::equivalent(path, options.out, error)) {
      fail<InputError>("{} is also an input", options.out);
    }
  }
  const Names& groups = patterns.size() == 1 ? paths : patterns;
  if (paths.size() > 1 && lacks_inputs(*wanted, paths, groups.size())) {
    FileSets sets;
    for (const std::string& each : groups) {
      sets.emplace_back(each, io::matching_files(each), wanted->table);
    }
    return {open_arrays(*wanted, sets)};
  }
  std::vector<FileSamples> all;
  for (const std::string& path : paths) {
    if (is_table_file(path)) {
      all.push_back(open_table(*wanted, path));
      continue;
    }
    const auto open = [wanted, path] {
      const FileSets sets{{path, {path}, wanted->table}};
      const Table* table = sets[0].first().table();
      return table != nullptr ? open_piped_table(*wanted, *table, path)
                              : open_arrays(*wanted, sets);
    };
    const io::FileStamp stamp(path);
    all.push_back(open());
    if (paths.size() == 1 || !std::filesystem::is_regular_file(path)) continue;
    all.back().next = [open, stamp, opened = FileSamples()]() mutable {
      if (!opened.next) opened = open();
      stamp.require_unchanged();
      return opened.next();
    };
  }
  return all;
}

}  // namespace glia::serve
