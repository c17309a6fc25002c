#include "serve/forecast_sources.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "data/categories.hpp"
#include "signature/rollout.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

namespace glia::serve {
namespace {

/// The files of a forecast, by the arrays that they have.
class ForecastFiles {
 public:
  ForecastFiles(const Signature& model, const Names& patterns, const PredictOptions& options)
      : time_(rollout_of(model).time),
        is_only_input_(model.inputs.size() == 1),
        table_(options.table) {
    table_.allow_missing |= model.missing != Missing::error;
    for (const std::string& pattern : patterns) {
      for (const std::string& path : io::matching_files(pattern)) {
        std::error_code error;
        if (std::filesystem::equivalent(path, options.out, error))
          fail<InputError>("{} is also an input", options.out);
        files_.push_back(io::open_array_file(path, table_));
        unused_.insert(path);
      }
    }
  }

  ForecastSource open(const Field& field, const std::string& name, bool is_state) {
    ForecastSource source{field, field};
    if (name == time_ && !is_state) return source;
    const io::FileSet& files = files_with(name, is_state);
    const std::string stored = files.first().is_unnamed() ? "" : files.find(name);
    source.file = files.files()[0];
    source.variable = source.file->find(stored);
    source.origin = source.file->origin(source.variable);
    files.first().table() != nullptr ? open_tables(source, files, stored)
                                     : open_arrays(source, files, stored);
    if (is_state && source.times.empty()) source.times = {snapshot_in(files.first(), source)};
    source.is_of_one_moment = source.times.empty() && is_snapshot(*source.file) &&
                              std::ranges::count(files.data_names(), stored) > 0;
    if (source.is_of_one_moment && files.files().size() == 1)
      source.moment = {snapshot_in(files.first(), source)};
    return source;
  }

  void require_all_used() const {
    if (!unused_.empty())
      fail<InputError>("{}: none of the model's inputs comes from this file", *unused_.begin());
  }

 private:
  static bool has_array(const io::ArrayFile& file, const std::string& name) {
    if (file.table() != nullptr) return file.table()->contains(name);
    return std::ranges::count(file.names(), name) > 0 || name == file.path();
  }

  bool is_snapshot(const io::ArrayFile& file) const {
    return file.table() == nullptr && has_array(file, time_) && file.info(time_).shape.empty();
  }

  bool has_series(const io::ArrayFile& file, const std::string& name) const {
    return std::ranges::count(file.names(), name) > 0 && file.table() == nullptr &&
           std::ranges::count(file.info(name).dimensions, time_) > 0;
  }

  /// The forcing in a snapshot gives way to its series.
  const io::FileSet& files_with(const std::string& name, bool is_state) {
    const bool skips_snapshots = !is_state && std::ranges::any_of(files_, [&](const auto& file) {
      return has_series(*file, name);
    });
    Names paths, all, arrays;
    for (const auto& file : files_) {
      if (skips_snapshots && is_snapshot(*file)) continue;
      if (has_array(*file, name) || (is_only_input_ && file->is_unnamed()))
        paths.push_back(file->path());
      all.push_back(file->path());
      std::ranges::copy(file->names(), std::back_inserter(arrays));
    }
    if (paths.empty()) {
      fail<InputError>(
          "{}: there is no array '{}'; {}\nTo read an input from another array, give --input "
          "NAME=ARRAY",
          quoted_list(all), name, suggest(name, arrays));
    }
    for (const std::string& path : paths) unused_.erase(path);
    return sets_.try_emplace(paths, paths[0], paths, table_).first->second;
  }

  void open_tables(ForecastSource& source, const io::FileSet& files,
                   const std::string& column) const {
    std::vector<Tensor> parts;
    std::map<std::string, std::string> last_keys;
    for (const auto& file : files.files()) {
      const Table& table = *file->table();
      parts.push_back(io::read_column_as(source.wanted, table, column, file->path()));
      Signature::Axis time{time_};
      if (table.contains(time_) && table.is_numeric(time_)) {
        time.coordinates = table.numbers(time_).to_vector<double>();
      } else if (table.contains(time_)) {
        time = io::dated_axis(time_, table.text(time_), file->origin(time_));
      }
      source.times.push_back(
          {file->origin(column), 1, table.rows(), time, {}, /*may_restart=*/true});
      for (const std::string& name : source.wanted.sample_dims) {
        if (name == time_ || io::is_axis_number(name) || !table.contains(name) || table.rows() == 0)
          continue;
        const Names keys = table.text(name);
        io::FileTimes& times = source.times.back();
        for (std::int64_t row = 0; row < times.count; ++row) {
          if (keys[row] !=
              (row > 0 ? keys[row - 1] : last_keys.try_emplace(name, keys[0]).first->second))
            times.breaks.insert(row);
        }
        last_keys[name] = keys.back();
      }
    }
    source.gather = [all = concat(parts)](Dataset::Indices rows) {
      return index_select(all, 0, tensor(std::vector(rows.begin(), rows.end())));
    };
  }

  /// Those that do not lie within a sample, with the time last.
  Names sample_dims_of(const io::ArrayInfo& array, const Field& field) const {
    const auto is_own = [&](const std::string& name) {
      return std::ranges::count(field.axes, name, &Signature::Axis::name) > 0;
    };
    const std::int64_t count = std::ssize(array.shape) - std::ssize(field.shape);
    if (count <= 0) return {};
    if (array.dimensions.empty() || std::ranges::count(array.dimensions, "") > 0) {
      const Names& usual = field.sample_dims;
      const bool fits =
          std::ssize(usual) == count && std::ranges::all_of(usual, io::is_axis_number);
      return fits ? usual : counted_classes(count);
    }
    Names dims;
    std::ranges::remove_copy_if(array.dimensions, std::back_inserter(dims), is_own);
    // Matching then says which dimension has another name.
    dims.resize(count);
    std::stable_partition(dims.begin(), dims.end(),
                          [&](const std::string& name) { return name != time_; });
    return dims;
  }

  void open_arrays(ForecastSource& source, const io::FileSet& files,
                   const std::string& name) const {
    const io::ArrayFile& first = files.first();
    const io::ArrayInfo array = first.info(source.variable);
    const Names dims = sample_dims_of(array, source.wanted);
    const bool has_time =
        !dims.empty() &&
        (dims.back() == time_ || io::is_axis_number(dims.back()) || io::is_axis_number(time_));
    if (dims.empty()) {
      source.found = io::describe_array(first, source.variable);
      source.counts = {io::FileCount{source.origin, Shape{1}}};
      source.gather = [whole = first.read_whole(source.variable)](Dataset::Indices rows) {
        return broadcast_to(whole, with_batch_axis(whole.shape(), std::ssize(rows)));
      };
    } else {
      const auto stored =
          std::make_shared<const io::SampleArray>(files, name, dims, Names(), &source.wanted);
      const std::vector<io::FileCount> counts = source.counts = stored->counts();
      source.found = stored->field();
      source.gather = [stored](Dataset::Indices rows) { return stored->gather(rows); };
      source.sizes = counts[0].sizes.range(0, dims.size() - (has_time ? 1 : 0));
      for (std::size_t i = 0; i < source.sizes.size(); ++i)
        source.others.push_back(io::sample_axis(counts[0], i));
      if (has_time) source.times = io::times_of(counts);
    }
    for (const Signature::Axis& axis : source.others) {
      if (has_time || !is_time(axis) ||
          std::ranges::count(source.wanted.sample_dims, axis.name) > 0)
        continue;
      fail<InputError>(
          "{} has its times along '{}', but the model has them along '{}'; rename the dimension "
          "and its coordinate",
          source.origin, axis.name, time_);
    }
    require_match(source.wanted, source.found, source.origin);
    if (!has_time) require_same_copies(source, files, name);
  }

  /// Each file of a run may have a static field again.
  static void require_same_copies(const ForecastSource& source, const io::FileSet& files,
                                  const std::string& name) {
    const auto values_in = [&](const io::ArrayFile& file) {
      return file.read_whole(file.find(name));
    };
    if (files.files().size() == 1) return;
    const Tensor first = values_in(files.first());
    for (const auto& file : files.files()) {
      const Tensor own = values_in(*file);
      if (own.type() == first.type() &&
          std::ranges::equal(own.read<std::byte>(), first.read<std::byte>()))
        continue;
      fail<InputError>("{} has no time, and differs in {}; forecast from these files apart",
                       source.origin, file->path());
    }
  }

  /// A file of one time may have that as a single number.
  io::FileTimes snapshot_in(const io::ArrayFile& file, const ForecastSource& source) const {
    io::FileTimes times{source.origin, source.sizes.numel(), 1, {time_}, source.others};
    if (!has_array(file, time_) || file.info(time_).shape.numel() != 1) return times;
    const io::ArrayInfo array = file.info(time_);
    times.time = {.name = time_,
                  .coordinates = file.read_whole(time_).to(DType::float64).to_vector<double>(),
                  .units = array.units,
                  .calendar = array.calendar};
    return times;
  }

  const std::string time_;
  const bool is_only_input_;
  TableOptions table_;
  std::vector<std::shared_ptr<io::ArrayFile>> files_;
  std::map<Names, io::FileSet> sets_;
  std::set<std::string> unused_;
};

void require_same_trajectories(const ForecastSource& source, const ForecastSource& state) {
  for (std::size_t i = 0; i < source.others.size(); ++i) {
    const Signature::Axis& axis = source.others[i];
    const std::size_t twin = source.twin_axis(i, state);
    if (twin >= state.others.size()) {
      fail<InputError>(
          "{} has trajectories along '{}', but {} has no such dimension; give it to both or to "
          "neither",
          source.origin, axis.name, state.origin);
    }
    if (source.sizes[i] != state.sizes[twin]) {
      fail<InputError>("{} has {} trajectories along '{}', but {} has {}", source.origin,
                       source.sizes[i], axis.name, state.origin, state.sizes[twin]);
    }
    require_same_positions(source.origin, axis, state.origin, state.others[twin],
                           "put them in one order");
  }
}

}  // namespace

std::size_t ForecastSource::twin_axis(std::size_t own, const ForecastSource& state) const {
  if (others[own].name.empty()) return std::min(own, state.others.size());
  return std::ranges::find(state.others, others[own].name, &Signature::Axis::name) -
         state.others.begin();
}

std::vector<ForecastSource> open_forecast_sources(const Signature& model, const Names& patterns,
                                                  const PredictOptions& options) {
  ForecastFiles files(model, patterns, options);
  std::vector<Field> fields = as_in_files(model).inputs;
  std::stable_partition(fields.begin(), fields.end(),
                        [&](const Field& field) { return is_state(model, field); });
  std::map<std::string, std::string> arrays;
  for (const Field& field : fields) arrays[field.name] = field.name;
  for (const auto& [name, array] : options.arrays) {
    if (!arrays.contains(name))
      fail<InputError>("the model has no input '{}'; {}", name, suggest(name, names_of(fields)));
    arrays[name] = array;
  }
  std::vector<ForecastSource> sources;
  for (const Field& field : fields) {
    const ForecastSource& source =
        sources.emplace_back(files.open(field, arrays[field.name], is_state(model, field)));
    require_same_trajectories(source, sources[0]);
    for (const ForecastSource& other : sources) {
      if (source.gather && other.gather)
        require_same_grid(source.origin, source.found.axes, other.origin, other.found.axes);
    }
  }
  files.require_all_used();
  return sources;
}

}  // namespace glia::serve
