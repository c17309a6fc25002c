#include "data/sample_array.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "io/samples.hpp"
#include "io/table_reader.hpp"
#include "io/text.hpp"
#include "ir/value.hpp"
#include "signature/dates.hpp"

#include <glia/memory.hpp>
#include <glia/ops.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace glia::io {
namespace {

std::int64_t axis_called(const std::string& dimension, const ArrayInfo& array,
                         const std::string& origin) {
  const std::vector<std::string>& names = array.dimensions;
  const auto uses = std::ranges::count(names, dimension);
  if (uses == 1) return std::ranges::find(names, dimension) - names.begin();
  if (uses > 1) {
    fail<InputError>("{} has several axes called '{}'; give their numbers", origin, dimension);
  }
  std::int64_t axis = 0;
  const char* const end = dimension.data() + dimension.size();
  const auto [stop, error] = std::from_chars(dimension.data(), end, axis);
  if (error == std::errc() && stop == end) {
    const std::int64_t rank = std::ssize(array.shape);
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    fail<InputError>("{} has the shape {}, and so no axis {}", origin, array.shape, axis);
  }
  if (std::ranges::all_of(names, &std::string::empty)) {
    fail<InputError>("{} has no dimension '{}', as its axes have no names; number them from 0",
                     origin, dimension);
  }
  fail<InputError>("{} has no dimension '{}'; its dimensions are {}", origin, dimension,
                   quoted_list(names));
}

/// A signature is saved as UTF-8, which old files do not keep to.
Names as_utf8(Names texts) {
  for (std::string& text : texts) {
    if (!is_utf8(text))
      std::ranges::replace_if(
          text, [](unsigned char x) { return x > 127; }, '?');
  }
  return texts;
}

std::int64_t total_of(const std::vector<FileCount>& files) {
  std::int64_t total = 0;
  for (const FileCount& file : files) total += file.sizes.numel();
  return total;
}

std::string describe_sizes(const Shape& sizes) {
  std::string text;
  for (const std::int64_t size : sizes) text += (text.empty() ? "" : " x ") + std::to_string(size);
  return text;
}

std::string describe_files(const std::vector<FileCount>& files) {
  if (files.size() == 1) return files[0].origin;
  return fmt::format("{} with {} more", files[0].origin, files.size() - 1);
}

/// With the coordinates and the labels of some of its positions, as far as the file has them.
Signature::Axis read_axis(const ArrayFile& file, const std::string& name, const AxisLabels& labels,
                          const Run& run) {
  Signature::Axis axis{as_utf8({name})[0]};
  if (!labels.texts.empty())
    axis.labels = as_utf8(file.read_texts(labels.texts, run.first, run.size));
  if (labels.numbers.empty()) return axis;
  const ArrayInfo array = file.info(labels.numbers);
  if (array.shape.size() != 1 || array.shape[0] < run.end()) return axis;
  auto values =
      file.read(labels.numbers, {{run.first}, {run.size}}).to(DType::float64).to_vector<double>();
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return axis;
  axis.coordinates = std::move(values);
  axis.units = as_utf8({array.units})[0];
  axis.calendar = as_utf8({array.calendar})[0];
  return axis;
}

/// All that an array says of itself, but for its shape and its axes.
Field field_without_axes(const std::string& name, const ArrayInfo& array) {
  const bool is_usual = array.calendar.empty() && TimeScale::of(array.units);
  return {.name = name,
          .dtype = array.dtype,
          .units = as_utf8({array.units})[0],
          .classes = as_utf8(array.classes),
          .calendar = is_usual ? "standard" : as_utf8({array.calendar})[0]};
}

/// Sizes alone do not show that a square array lies the other way round.
void require_same_dimensions(const FileCount& a, const FileCount& b) {
  for (std::size_t i = 0; i < std::min(a.labels.size(), b.labels.size()); ++i) {
    const std::string &own = a.dimensions[i], &other = b.dimensions[i];
    if (own == other || own.empty() || other.empty()) continue;
    if (std::ranges::count(b.dimensions, own) + std::ranges::count(a.dimensions, other) == 0)
      continue;
    fail<InputError>("{} has its samples along '{}', but {} along '{}'; name them in sample_dims",
                     a.origin, own, b.origin, other);
  }
}

void require_same_row_labels(const FileCount& a, const FileCount& b, std::int64_t first) {
  if (a.row_labels == b.row_labels || !a.row_labels || !b.row_labels) return;
  for (std::size_t row = 0; row < a.row_labels->size(); ++row) {
    const std::string &own = (*a.row_labels)[row], &other = (*b.row_labels)[first + row];
    if (own == other || own.empty() || other.empty()) continue;
    fail<InputError>(
        "{} has the row label '{}' in row {}, but {} has '{}' there; put the rows in one order. To "
        "pair them by position, save one table without its labels, or in a job give one of these "
        "entries its own sample_dims = [0]",
        a.origin, own, row + 1, b.origin, other);
  }
}

/// Requires the samples of `a` at the coordinates and labels of those of `b`, from `first` on along
/// b's first dimension.
void require_paired(const FileCount& a, const FileCount& b, std::int64_t first) {
  if (a.goes_by_position || b.goes_by_position) return;
  require_same_row_labels(a, b, first);
  if (a.file == b.file || !a.file || !b.file) return;
  const std::size_t rank = a.sizes.size();
  if (b.sizes.size() != rank || sample_shape(a.sizes) != sample_shape(b.sizes)) return;
  for (std::size_t i = 0; i < rank; ++i) {
    const std::int64_t piece = std::min<std::int64_t>(a.sizes[i], 1 << 20);
    for (std::int64_t done = 0; done < a.sizes[i]; done += piece) {
      // The last piece overlaps, as a short one would not show the spacing.
      const std::int64_t start = std::min(done, a.sizes[i] - piece);
      require_same_positions(
          a.origin, sample_axis(a, i, Run{start, piece}), b.origin,
          sample_axis(b, i, Run{start + (i == 0 ? first : 0), piece}),
          "to pair the samples by position, as for a lag, give one of these entries its own "
          "sample_dims as axis numbers, such as sample_dims = [0]");
    }
  }
}

/// Keeps what only a further file says.
void add_description(Field& known, const Field& found) {
  if (known.units.empty()) known.units = found.units;
  if (known.calendar.empty()) known.calendar = found.calendar;
  if (known.classes.empty()) known.classes = found.classes;
  if (known.axes.empty()) known.axes = found.axes;
  if (known.dtype != found.dtype) known.dtype = DType::float64;
  for (std::size_t i = 0; i < found.axes.size(); ++i) {
    Signature::Axis& axis = known.axes[i];
    if (axis.name.empty()) axis.name = found.axes[i].name;
    if (axis.labels.empty()) axis.labels = found.axes[i].labels;
    if (!axis.coordinates.empty()) continue;
    axis.coordinates = found.axes[i].coordinates;
    axis.units = found.axes[i].units;
    axis.calendar = found.axes[i].calendar;
  }
}

void require_same_samples(const std::vector<FileCount>& a, const std::vector<FileCount>& b) {
  if (a.size() != b.size()) {
    if (a.size() > 1 && b.size() > 1) {
      fail<InputError>("{} is in {} files, but {} is in {}", a[0].origin, a.size(), b[0].origin,
                       b.size());
    }
    if (total_of(a) != total_of(b)) {
      fail<InputError>("{} has {} samples, but {} has {}", describe_files(a), total_of(a),
                       describe_files(b), total_of(b));
    }
    std::int64_t first = 0;
    for (const FileCount& part : a.size() > 1 ? a : b) {
      require_paired(part, (a.size() > 1 ? b : a)[0], first);
      first += part.sizes[0];
    }
    return;
  }
  for (std::size_t i = 0; i < a.size(); ++i) {
    const Shape &these = a[i].sizes, &those = b[i].sizes;
    if (these.size() == those.size() ? these != those : these.numel() != those.numel()) {
      fail<InputError>("{} has {} samples, but {} has {}", a[i].origin, describe_sizes(these),
                       b[i].origin, describe_sizes(those));
    }
    require_same_dimensions(a[i], b[i]);
    require_paired(a[i], b[i], 0);
  }
}

}  // namespace

Names sample_dimensions(const FileCount& count) {
  if (count.dimensions.size() < count.sizes.size()) return {};
  const Names names(count.dimensions.begin(), count.dimensions.begin() + std::ssize(count.sizes));
  return std::ranges::count(names, "") == 0 ? names : Names();
}

Signature::Axis sample_axis(const FileCount& count, std::size_t dimension,
                            std::optional<Run> part) {
  return read_axis(*count.file, count.dimensions[dimension], count.labels[dimension],
                   part.value_or(Run{0, count.sizes[dimension]}));
}

void SamplePairing::add(const std::vector<FileCount>& variable) {
  for (const std::vector<FileCount>& first : firsts_) require_same_samples(variable, first);
  const FileCount& count = variable[0];
  const auto is_labelled = [](const AxisLabels& each) { return each != AxisLabels(); };
  const auto brings = [&](bool has, bool& is_known) {
    return has && !count.goes_by_position && !std::exchange(is_known, true);
  };
  const bool brings_coordinates =
      brings(std::ranges::any_of(count.labels, is_labelled), has_coordinates_);
  if (brings(count.row_labels != nullptr, has_row_labels_) || brings_coordinates || firsts_.empty())
    firsts_.push_back(variable);
}

SampleArray::SampleArray(const FileSet& files, const std::string& name, const Names& sample_dims,
                         const Names& dynamic, const Field* model) {
  open(files, name, sample_dims.empty() ? Names{"0"} : sample_dims, dynamic, model);
  field_.sample_dims = sample_dims;
  for (Part& part : parts_) part.count.goes_by_position &= !sample_dims.empty();
}

void SampleArray::open(const FileSet& files, const std::string& name, const Names& sample_dims,
                       const Names& dynamic, const Field* model) {
  for (const std::shared_ptr<ArrayFile>& file : files.files())
    add_part(file, files.find_in(*file, name), sample_dims, dynamic, model);
  field_.name = name;
  field_.is_named = !files.first().is_unnamed();
}

void SampleArray::count_times_as(const Field& wanted, Field& found, Part& part) {
  if (wanted.units == found.units && wanted.calendar == found.calendar) return;
  const auto from = TimeScale::of(found.units, found.calendar);
  const auto to =
      TimeScale::of(wanted.units, wanted.calendar.empty() ? found.calendar : wanted.calendar);
  if (!from || !to) return;
  found.units = wanted.units;
  // Matching refuses that.
  if (!from->has_calendar_of(*to)) return;
  if (!wanted.calendar.empty()) found.calendar = wanted.calendar;
  part.factor = to->day() / from->day();
  part.offset = from->on(*to, 0);
  if (part.factor != 1 || part.offset != 0) found.dtype = DType::float64;
}

void SampleArray::add_part(const std::shared_ptr<ArrayFile>& file, const std::string& name,
                           const Names& sample_dims, const Names& dynamic, const Field* model) {
  const std::string origin = file->origin(name);
  ArrayInfo array = file->info(name);
  if (array.shape.empty() && !sample_dims.empty())
    fail<InputError>("{} is one number, not a list of samples", origin);
  array.dimensions.resize(array.shape.size());
  array.labels.resize(array.shape.size());
  Part part{file, array.shape, {.origin = origin, .file = file, .variable = name}};
  FileCount& count = part.count;
  for (const std::string& dimension : sample_dims) {
    const std::int64_t axis = axis_called(dimension, array, origin);
    if (std::ranges::count(count.axes, axis) > 0) {
      fail<InputError>("{}: sample_dims has the dimension '{}' twice", origin, dimension);
    }
    count.axes.push_back(axis);
  }
  count.goes_by_position = !sample_dims.empty() && std::ranges::all_of(sample_dims, is_axis_number);
  if (const Table* table = file->table()) count.row_labels = row_labels_of(*table);
  for (const std::int64_t axis : count.axes) {
    count.sizes.push_back(array.shape[axis]);
    count.labels.push_back(array.labels[axis]);
  }
  for (std::size_t i = 0; i < count.axes.size() && !array.chunk.empty(); ++i) {
    const std::int64_t length = std::min(array.chunk[count.axes[i]], count.sizes[i]);
    if (length <= 1) continue;
    chunk_ = std::max(chunk_, length * count.sizes.range(i + 1, count.axes.size()).numel());
  }
  // Whole rows of the last sample dimension make one box, where any other run makes three. Since
  // a sample lies between others, a box needs many elements to repay its pieces.
  if (count.sizes.size() > 1 && count.axes.back() >= std::ssize(count.axes) &&
      array.shape.numel() > 0) {
    constexpr std::int64_t elements_per_box = 32 << 10;
    const std::int64_t row = array.shape.numel() / (count.sizes.numel() / count.sizes.back());
    if (row <= 2 * elements_per_box)
      row_ = count.sizes.back() * std::max<std::int64_t>(elements_per_box / row, 1);
  }

  Field found = field_without_axes(name, array);
  if (model != nullptr) count_times_as(*model, found, part);
  if (!parts_.empty() && part.factor == 1 && part.offset == 0) count_times_as(field_, found, part);
  for (std::int64_t axis = 0; axis < array.shape.size(); ++axis) {
    if (std::ranges::count(count.axes, axis) > 0) continue;
    count.axes.push_back(axis);
    found.shape.push_back(array.shape[axis]);
    found.axes.push_back(
        read_axis(*file, array.dimensions[axis], array.labels[axis], {0, array.shape[axis]}));
  }
  for (const std::int64_t axis : count.axes) count.dimensions.push_back(array.dimensions[axis]);
  if (std::ranges::all_of(array.dimensions, &std::string::empty)) found.axes.clear();
  has_cheap_rows_ &= array.has_cheap_rows && std::ranges::is_sorted(count.axes);
  part.samples = {parts_.empty() ? 0 : shape_[0], count.sizes.numel()};
  shape_ = with_batch_axis(found.shape, part.samples.end());
  if (parts_.empty()) field_ = found;
  if (!parts_.empty()) require_same_dimensions(count, parts_[0].count);
  if (found.shape != field_.shape) {
    fail<InputError>("{} has samples of shape {}, but {} has {}", origin, found.shape,
                     parts_[0].count.origin, field_.shape);
  }
  matcher_.add(found, origin, dynamic);
  add_description(field_, found);
  parts_.push_back(std::move(part));
}

std::int64_t SampleArray::sample_bytes() const {
  return std::max<std::int64_t>(1, sample_shape(shape_).numel() * size_of(dtype()));
}

std::vector<FileCount> SampleArray::counts() const {
  std::vector<FileCount> all;
  for (const Part& part : parts_) all.push_back(part.count);
  return all;
}

const SampleArray::Part& SampleArray::part_with(std::int64_t sample) const {
  return *std::ranges::upper_bound(parts_, sample, {},
                                   [](const Part& part) { return part.samples.end(); });
}

/// As many samples from `first` on as form a box in the file, up to `most`.
Tensor SampleArray::read_box(const Part& part, std::int64_t first, std::int64_t most) const {
  const FileCount& count = part.count;
  Box box{Shape::filled(count.axes.size(), 0), part.stored_shape};
  Shape shape = shape_;
  shape[0] = 1;
  std::int64_t stride = part.samples.size;
  for (std::size_t i = 0; i < count.sizes.size(); ++i) {
    const std::int64_t axis = count.axes[i], length = count.sizes[i];
    stride /= length;
    box.start[axis] = first / stride % length;
    box.size[axis] = 1;
    if (first % stride != 0 || most < stride) continue;
    box.size[axis] = std::min(most / stride, length - box.start[axis]);
    shape[0] = box.size[axis] * stride;
    break;
  }
  const Tensor samples =
      reshape(permute(part.file->read(count.variable, box), count.axes), shape).to(dtype());
  return part.factor == 1 && part.offset == 0 ? samples : samples * part.factor + part.offset;
}

Tensor SampleArray::read(const Run& run) const {
  return checked([&](Parts& used) { return read_run(run, used); });
}

Tensor SampleArray::checked(const std::function<Tensor(Parts&)>& reading) {
  Parts used;
  const auto check = [&] {
    for (const Part* part : used) part->file->require_unchanged();
  };
  Tensor samples;
  try {
    samples = reading(used);
  } catch (const InputError&) {
    check();  // That would be the cause.
    throw;
  }
  check();
  return samples;
}

Tensor SampleArray::read_run(const Run& run, Parts& used) const {
  if (run.first < 0 || run.size < 0 || run.size > shape_[0] - run.first) {
    fail("cannot read {} samples from {} on, as there are {}", run.size, run.first, shape_[0]);
  }
  Shape shape = shape_;
  shape[0] = run.size;
  std::optional<SampleWriter> result;
  for (std::int64_t first = run.first; first < run.end();) {
    const Part& part = part_with(first);
    used.insert(&part);
    Tensor samples = read_box(part, first - part.samples.first, run.end() - first);
    if (samples.size(0) == run.size) return samples;
    if (!result) result.emplace(shape, dtype());
    result->add(samples);
    first += samples.size(0);
  }
  return result ? std::move(*result).finish() : ir::uninitialized({shape, dtype()});
}

Tensor SampleArray::gather(Dataset::Indices indices) const {
  const auto is_gap = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(indices, is_gap) == indices.end()) {
    return SampleArray::read({indices.empty() ? 0 : indices[0], std::ssize(indices)});
  }
  return checked([&](Parts& used) { return read_scattered(indices, used); });
}

Tensor SampleArray::read_scattered(Dataset::Indices indices, Parts& used) const {
  struct Wanted {
    std::int64_t sample, position;
  };
  std::vector<Wanted> wanted;
  wanted.reserve(indices.size());
  for (const std::int64_t sample : indices) wanted.push_back({sample, std::ssize(wanted)});
  std::ranges::sort(wanted, {}, &Wanted::sample);

  // Reading across a gap of this size costs less than another call would.
  const std::int64_t gap_bytes = has_cheap_rows_ ? 8 << 10 : 256 << 10;
  const std::int64_t widest_gap = std::max(chunk_, gap_bytes / sample_bytes());
  const std::int64_t piece = samples_per_read(sample_bytes(), chunk_);
  Shape shape = shape_;
  shape[0] = std::ssize(indices);
  SampleWriter result(shape, dtype());
  for (auto next = wanted.begin(); next != wanted.end();) {
    const std::int64_t first = next->sample;
    // A gap that spans files would open those that hold no wanted sample.
    const std::int64_t file_end = part_with(first).samples.end();
    const auto last = std::adjacent_find(next, wanted.end(), [&](Wanted a, Wanted b) {
      return b.sample - a.sample > widest_gap || b.sample / piece != first / piece ||
             b.sample >= file_end;
    });
    const auto end = last == wanted.end() ? last : last + 1;
    const View<const std::byte> bytes =
        read_run({first, end[-1].sample + 1 - first}, used).read<std::byte>();
    for (; next != end; ++next) {
      result.set(next->position, bytes.data() + (next->sample - first) * result.sample_bytes());
    }
  }
  return std::move(result).finish();
}

bool is_axis_number(const std::string& dimension) {
  return dimension.find_first_not_of("-0123456789") == std::string::npos;
}

Names sample_dims_in(const ArrayInfo& array, const Field& field) {
  const Names& dims = field.sample_dims;
  const bool fits = std::ranges::all_of(dims, is_axis_number)
                        ? array.shape.size() == dims.size() + field.shape.size()
                        : !std::ranges::all_of(array.dimensions, &std::string::empty);
  return fits ? dims : Names();
}

Field describe_array(const ArrayFile& file, const std::string& name) {
  ArrayInfo array = file.info(name);
  array.labels.resize(array.shape.size());
  Field field = field_without_axes(name, array);
  field.shape = array.shape;
  field.is_named = !file.is_unnamed();
  for (std::size_t i = 0; i < array.dimensions.size(); ++i)
    field.axes.push_back(
        read_axis(file, array.dimensions[i], array.labels[i], {0, array.shape[i]}));
  return field;
}

std::int64_t samples_per_read(std::int64_t sample_bytes, std::int64_t chunk) {
  constexpr std::int64_t usual_bytes = 2 << 20, largest_excess = 8;
  const std::int64_t budget = memory::options().host_budget;
  const std::int64_t bytes = budget == 0 ? usual_bytes : std::min(usual_bytes, budget / 128);
  const std::int64_t samples = std::max<std::int64_t>(1, bytes / sample_bytes);
  return chunk <= largest_excess * samples ? round_up(samples, chunk) : largest_excess * samples;
}

Streaming usual_streaming(std::int64_t sample_bytes, std::int64_t chunk) {
  // Several lists of a window's indices are alive while it loads.
  constexpr std::int64_t index_bytes = 64;
  constexpr std::int64_t largest_window = 32 << 20;
  // Enough that each batch has samples from all over the data.
  constexpr std::int64_t blocks = 128, least_blocks = 4;
  const std::int64_t budget = memory::options().host_budget;
  const std::int64_t bytes = budget == 0 ? largest_window : std::min(largest_window, budget / 16);
  const std::int64_t window = std::max<std::int64_t>(1, bytes / (sample_bytes + index_bytes));
  const std::int64_t block = round_up(ceil_divide(window, blocks), chunk);
  return {std::min(block, ceil_divide(window, least_blocks)), window};
}

}  // namespace glia::io
