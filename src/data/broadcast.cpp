#include "data/broadcast.hpp"

#include "core/fail.hpp"
#include "signature/dates.hpp"
#include "signature/units.hpp"

#include <glia/memory.hpp>
#include <glia/ops.hpp>

#include <algorithm>
#include <cmath>

namespace glia::io {
namespace {

bool is_among(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

std::size_t position_among(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) - names.begin();
}

/// Where among an axis' times the first of `wanted` is, or else the nearest.
std::int64_t start_among(const Signature::Axis& axis, const Signature::Axis& wanted) {
  const std::string& calendar = axis.calendar.empty() ? wanted.calendar : axis.calendar;
  const auto from = TimeScale::of(wanted.units, calendar), to = TimeScale::of(axis.units, calendar);
  const double time = from && to ? from->on(*to, wanted.coordinates[0]) : wanted.coordinates[0];
  const auto distance = [&](double own) { return std::abs(own - time); };
  return std::ranges::min_element(axis.coordinates, {}, distance) - axis.coordinates.begin();
}

/// Whether one file has a variable with all the sample dimensions that is still not theirs alone: a
/// map beside several snapshots, or a longer series.
bool is_shared_out(const std::vector<FileCount>& samples, const FileSet& files,
                   const ArrayInfo& array) {
  const Names dimensions = sample_dimensions(samples[0]);
  if (files.files().size() > 1 || dimensions.empty()) return false;
  std::int64_t own = 1, total = 0;
  bool has_more_times = false;
  for (std::size_t i = 0; i < dimensions.size(); ++i) {
    const std::size_t axis = position_among(array.dimensions, dimensions[i]);
    // Only coordinates tell it from a variable whose other files were forgotten.
    if (axis >= array.labels.size() || array.labels[axis] == AxisLabels() ||
        samples[0].labels[i] == AxisLabels())
      return false;
    own *= array.shape[axis];
    const std::int64_t size = samples[0].sizes[i];
    has_more_times |=
        size > 0 && array.shape[axis] > size && is_time(sample_axis(samples[0], i, Run{0, 1}));
  }
  for (const FileCount& file : samples) total += file.sizes.numel();
  return own != total &&
         (samples.size() > 1 || has_more_times || (array.shape.size() == 1 && own > total));
}

/// Its base has each of the variable's own values once, in rows.
class RepeatedArray final : public SampleArray {
 public:
  RepeatedArray(const std::vector<FileCount>& samples, const FileSet& files,
                const std::string& name, const Names& shared, const BesideOptions& options)
      : counts_(samples) {
    open(files, name, shared, options.dynamic, options.model);
    field_.sample_dims = sample_dimensions(samples[0]);
    const std::vector<FileCount> own = SampleArray::counts();
    if (own.size() != 1 && own.size() != samples.size()) {
      fail<InputError>("{} is in {} files, but {} is in {}", own[0].origin, own.size(),
                       samples[0].origin, samples.size());
    }
    std::int64_t total = 0, first_row = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const FileCount& source = own[i % own.size()];
      repeats_.push_back({{total, samples[i].sizes.numel()}, samples[i].sizes, first_row});
      align(repeats_.back(), source, samples, i);
      total += samples[i].sizes.numel();
      if (own.size() > 1) first_row += source.sizes.numel();
      FileCount& count = counts_[i];
      count.origin = source.origin;
      count.dimensions.resize(count.sizes.size());
      for (const Signature::Axis& axis : field_.axes) count.dimensions.push_back(axis.name);
    }
    repeated_shape_ = with_batch_axis(field_.shape, total);
    // Each block of samples would otherwise unpack the same chunks again.
    constexpr std::int64_t usual_bytes = 16 << 20;
    const std::int64_t budget = memory::options().host_budget;
    if (SampleArray::shape()[0] * sample_bytes() <=
        (budget > 0 ? std::min(usual_bytes, budget / 64) : usual_bytes))
      load();
  }

  void load() {
    if (rows_.defined()) return;
    rows_ = SampleArray::read({0, SampleArray::shape()[0]});
  }

  const Shape& shape() const override { return repeated_shape_; }
  std::vector<FileCount> counts() const override { return counts_; }
  std::int64_t chunk() const override { return 1; }

  Tensor read(const Run& run) const override {
    if (run.first < 0 || run.size < 0 || run.size > shape()[0] - run.first)
      fail("cannot read {} samples from {} on, as there are {}", run.size, run.first, shape()[0]);
    return gather(run.indices());
  }

  Tensor gather(Dataset::Indices indices) const override {
    std::vector<std::int64_t> rows(indices.size());
    // Along the last dimension, the next row follows without a division.
    std::int64_t left = 0, step = 0;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (left-- > 0 && indices[i] == indices[i - 1] + 1) {
        rows[i] = rows[i - 1] + step;
        continue;
      }
      const Repeat& file = *std::ranges::upper_bound(
          repeats_, indices[i], {}, [](const Repeat& each) { return each.samples.end(); });
      std::int64_t rest = indices[i] - file.samples.first;
      left = file.sizes.back() - 1 - rest % file.sizes.back();
      step = file.strides.back();
      rows[i] = file.first_row;
      for (std::size_t axis = file.sizes.size(); axis-- > 0; rest /= file.sizes[axis])
        rows[i] += rest % file.sizes[axis] * file.strides[axis];
    }
    return rows_.defined() && !rows.empty() ? index_select(rows_, 0, tensor(rows))
                                            : SampleArray::gather(rows);
  }

 private:
  /// The way from the samples of one file to their rows.
  struct Repeat {
    Run samples;
    Shape sizes;
    std::int64_t first_row;
    /// 0 along a dimension that the variable lacks.
    Shape strides = {};
  };

  void align(Repeat& repeat, const FileCount& own, const std::vector<FileCount>& samples,
             std::size_t file) const {
    const FileCount& theirs = samples[file];
    const Names shared = sample_dimensions(own);
    for (std::size_t i = 0; i < theirs.sizes.size(); ++i) {
      const std::size_t axis = position_among(shared, field_.sample_dims[i]);
      repeat.strides.push_back(
          axis == shared.size() ? 0 : own.sizes.range(axis + 1, shared.size()).numel());
      if (axis == shared.size() || own.file == theirs.file) continue;
      repeat.first_row += repeat.strides[i] * start_along(own, axis, samples, file, i);
    }
  }

  /// Where the positions of one of the samples' files begin along the variable's `axis`. A forcing
  /// may have the times of all files, and more.
  std::int64_t start_along(const FileCount& own, std::size_t axis,
                           const std::vector<FileCount>& samples, std::size_t file,
                           std::size_t dimension) const {
    const FileCount& theirs = samples[file];
    const Signature::Axis wanted = sample_axis(theirs, dimension);
    const std::int64_t size = theirs.sizes[dimension], length = own.sizes[axis];
    const auto sizes_before = [&](std::size_t end) {
      std::int64_t sum = 0;
      for (std::size_t i = 0; i < end; ++i) sum += samples[i].sizes[dimension];
      return sum;
    };
    const bool is_one_file = SampleArray::shape()[0] == own.sizes.numel();
    const bool has_times =
        is_time(wanted) && !wanted.coordinates.empty() &&
        !sample_axis(own, axis, Run{0, std::min<std::int64_t>(length, 1)}).coordinates.empty();
    std::int64_t start = 0;
    if (has_times && length > size) {
      const Signature::Axis all = sample_axis(own, axis);
      if (!all.coordinates.empty()) start = std::min(start_among(all, wanted), length - size);
    } else if (is_one_file && length != size && length == sizes_before(samples.size())) {
      start = sizes_before(file);
    } else if (length != size) {
      fail<InputError>("{} has {} positions along '{}', but {} has {}", own.origin, length,
                       wanted.name, theirs.origin, size);
    } else if (is_one_file && samples.size() > 1 && is_time(wanted) && !has_times) {
      fail<InputError>(
          "{} has as many times as {}, and no coordinates show that they are those of each of the "
          "{} files",
          own.origin, theirs.origin, samples.size());
    }
    require_same_positions(own.origin, sample_axis(own, axis, Run{start, size}), theirs.origin,
                           wanted, "put them on one grid");
    return start;
  }

  std::vector<FileCount> counts_;
  std::vector<Repeat> repeats_;
  Shape repeated_shape_;
  /// Undefined if they stay in their files.
  Tensor rows_;
};

}  // namespace

bool lacks_dimension(const ArrayInfo& array, const Names& dimensions) {
  const auto is_lacking = [&](const std::string& name) {
    return !is_axis_number(name) && !is_among(array.dimensions, name);
  };
  return array.dimensions.size() == array.shape.size() && !is_among(array.dimensions, "") &&
         std::ranges::any_of(dimensions, is_lacking);
}

std::shared_ptr<const SampleArray> open_beside(const std::vector<FileCount>& samples,
                                               const FileSet& files, const std::string& name,
                                               const BesideOptions& options) {
  const std::string stored = files.find_in(files.first(), name);
  const ArrayInfo array = files.first().info(stored);
  const Names dimensions = sample_dimensions(samples[0]);
  if (!lacks_dimension(array, dimensions) && !is_shared_out(samples, files, array)) {
    // An array without names for its dimensions has them where the samples' variable does.
    Names dims = dimensions;
    if (dims.empty() || array.dimensions.empty() || is_among(array.dimensions, "")) {
      const bool is_alike = samples[0].sizes.size() > 1 && array.shape.size() > 1;
      dims = is_alike ? counted_classes(std::ssize(samples[0].sizes)) : Names();
    }
    auto plain =
        std::make_shared<const SampleArray>(files, name, dims, options.dynamic, options.model);
    SamplePairing pairing;
    pairing.add(samples);
    pairing.add(plain->counts());
    return plain;
  }
  Names shared, lacking;
  for (const std::string& dimension : dimensions)
    (is_among(array.dimensions, dimension) ? shared : lacking).push_back(dimension);
  Names strange, renamings;
  for (std::size_t axis = 0; axis < array.dimensions.size() && !lacking.empty(); ++axis) {
    const std::string& own = array.dimensions[axis];
    if (is_among(shared, own) || is_among(options.within, own)) continue;
    strange.push_back(own);
    const std::vector<double> coordinates =
        describe_array(files.first(), stored).axes[axis].coordinates;
    for (const std::string& dimension : lacking) {
      const std::size_t i = position_among(dimensions, dimension);
      if (samples[0].sizes[i] == std::ssize(coordinates) &&
          sample_axis(samples[0], i).coordinates == coordinates)
        renamings.push_back(fmt::format("'{}' to '{}'", own, dimension));
    }
  }
  if (!renamings.empty()) {
    fail<InputError>(
        "{} has the coordinates of the samples under other names, and dimensions are matched by "
        "name; in its file, rename {}, each with its coordinate variable",
        files.first().origin(stored), fmt::join(renamings, " and "));
  }
  if (!strange.empty()) {
    fail<InputError>(
        "{} has no dimension {}, and has {}, which the other variables lack. To give each sample "
        "its own value, put it on their grid, with their names for the dimensions. Only if each "
        "sample is to get all values along {}, say so; in a job, give this entry sample_dims = {}",
        files.first().origin(stored), quoted_list(lacking), quoted_list(strange),
        quoted_list(strange), to_string(shared.empty() ? Config::list() : text_list(shared)));
  }
  return std::make_shared<const RepeatedArray>(samples, files, name, shared, options);
}

bool needs_repeating(const std::vector<FileCount>& samples, const FileSet& files,
                     const std::string& name, const Names& sample_dims, const Names* within) {
  const Names dimensions = sample_dimensions(samples[0]);
  const bool are_names = !std::ranges::all_of(sample_dims, is_axis_number);
  if (dimensions.empty() || files.first().table() != nullptr ||
      (are_names && sample_dims != dimensions))
    return false;
  const ArrayInfo array = files.first().info(files.find_in(files.first(), name));
  const auto is_known = [&](const std::string& own) {
    return are_names || within == nullptr || is_among(*within, own) || is_among(dimensions, own);
  };
  return is_shared_out(samples, files, array) ||
         (lacks_dimension(array, dimensions) && std::ranges::all_of(array.dimensions, is_known));
}

std::optional<Names> unrepeated_dimensions(const SampleArray& array) {
  if (dynamic_cast<const RepeatedArray*>(&array) == nullptr) return {};
  return sample_dimensions(array.SampleArray::counts()[0]);
}

std::shared_ptr<const SampleArray> loaded_unrepeated(const SampleArray& array) {
  const auto* repeated = dynamic_cast<const RepeatedArray*>(&array);
  if (repeated == nullptr) return nullptr;
  auto copy = std::make_shared<RepeatedArray>(*repeated);
  copy->load();
  return copy;
}

std::vector<FileCount> samples_spanned(const FileSet& files, const Names& arrays,
                                       const Names& dimensions) {
  std::vector<FileCount> all;
  for (const auto& file : files.files()) {
    FileCount& count = all.emplace_back(FileCount{file->path(), {}, dimensions, file});
    for (const std::string& dimension : dimensions) {
      const std::size_t known = count.sizes.size();
      for (std::size_t i = 0; i < arrays.size() && count.sizes.size() == known; ++i) {
        const ArrayInfo array = file->info(files.find_in(*file, arrays[i]));
        const std::size_t axis = position_among(array.dimensions, dimension);
        if (axis == array.dimensions.size()) continue;
        count.sizes.push_back(array.shape[axis]);
        count.labels.push_back(array.labels[axis]);
        count.axes.push_back(static_cast<std::int64_t>(known));
      }
      if (count.sizes.size() == known) return {};
    }
  }
  return all;
}

}  // namespace glia::io
