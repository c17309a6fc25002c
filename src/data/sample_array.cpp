#include "data/sample_array.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "io/samples.hpp"
#include "ir/value.hpp"
#include "signature/match.hpp"

#include <glia/memory.hpp>
#include <glia/ops.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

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

/// With the first `count` coordinates, if `label` is an array of them.
Signature::Axis read_axis(const ArrayFile& file, const std::string& name, const std::string& label,
                          std::int64_t count) {
  if (label.empty()) return {name};
  const ArrayInfo array = file.info(label);
  if (array.shape.size() != 1 || array.shape[0] < count) return {name};
  auto values = file.read(label, {{0}, {count}}).to(DType::float64).to_vector<double>();
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return {name};
  return {name, std::move(values), array.units};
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

/// The start of each sample dimension, which is enough to show its order.
std::vector<Signature::Axis> sample_axes(const FileCount& count) {
  std::vector<Signature::Axis> axes;
  for (std::size_t i = 0; i < count.labels.size(); ++i) {
    axes.push_back(read_axis(*count.file, count.dimensions[i], count.labels[i],
                             std::min<std::int64_t>(count.sizes[i], 1 << 16)));
  }
  return axes;
}

/// Requires that a further file agrees with those before it, and keeps what only it says.
void add_description(Field& known, const std::string& owner, const Field& found,
                     const std::string& origin, const Names& dynamic) {
  if (found.shape != known.shape) {
    fail<InputError>("{} has samples of shape {}, but {} has {}", origin, found.shape, owner,
                     known.shape);
  }
  if (known.units.empty()) known.units = found.units;
  if (known.axes.empty()) known.axes = found.axes;
  if (known.dtype != found.dtype) known.dtype = DType::float64;
  Field wanted = known;
  for (std::size_t axis = 0; axis < found.axes.size(); ++axis) {
    if (std::ranges::count(dynamic, known.axes[axis].name) > 0)
      wanted.shape[axis] = Signature::dynamic;
  }
  require_match(wanted, found, origin, owner);
  for (std::size_t axis = 0; axis < found.axes.size(); ++axis) {
    if (known.axes[axis].coordinates.empty()) known.axes[axis] = found.axes[axis];
  }
}

}  // namespace

void require_same_samples(const std::vector<FileCount>& a, const std::vector<FileCount>& b) {
  if (a.size() != b.size()) {
    if (a.size() > 1 && b.size() > 1) {
      fail<InputError>("{} is in {} files, but {} is in {}", a[0].origin, a.size(), b[0].origin,
                       b.size());
    }
    if (total_of(a) == total_of(b)) return;
    fail<InputError>("{} has {} samples, but {} has {}", describe_files(a), total_of(a),
                     describe_files(b), total_of(b));
  }
  for (std::size_t i = 0; i < a.size(); ++i) {
    const Shape &these = a[i].sizes, &those = b[i].sizes;
    if (these.size() == those.size() ? these != those : these.numel() != those.numel()) {
      fail<InputError>("{} has {} samples, but {} has {}", a[i].origin, describe_sizes(these),
                       b[i].origin, describe_sizes(those));
    }
    require_same_dimensions(a[i], b[i]);
    if (a[i].file == b[i].file || !a[i].file || !b[i].file) continue;
    require_same_order(a[i].origin, sample_axes(a[i]), b[i].origin, sample_axes(b[i]));
  }
}

SampleArray::SampleArray(const FileSet& files, const std::string& name, const Names& sample_dims,
                         const Names& dynamic) {
  for (const std::shared_ptr<ArrayFile>& file : files.files()) {
    add_part({file, files.find_in(*file, name)}, sample_dims, dynamic);
  }
  field_.name = name;
  field_.sample_dims = sample_dims;
  field_.is_named = !files.first().is_unnamed();
}

void SampleArray::add_part(Part part, const Names& sample_dims, const Names& dynamic) {
  const std::string origin = part.file->origin(part.name);
  ArrayInfo array = part.file->info(part.name);
  if (array.shape.empty()) fail<InputError>("{} is one number, not a list of samples", origin);
  array.dimensions.resize(array.shape.size());
  array.labels.resize(array.shape.size());
  part.stored_shape = array.shape;
  part.unwritten = array.unwritten;
  for (const std::string& dimension : sample_dims) {
    const std::int64_t axis = axis_called(dimension, array, origin);
    if (std::ranges::count(part.axes, axis) > 0) {
      fail<InputError>("{}: sample_dims has the dimension '{}' twice", origin, dimension);
    }
    part.axes.push_back(axis);
  }
  if (part.axes.empty()) part.axes = {0};
  FileCount& count = part.count = {.origin = origin, .file = part.file};
  for (const std::int64_t axis : part.axes) {
    count.sizes.push_back(array.shape[axis]);
    count.labels.push_back(array.labels[axis]);
  }
  for (std::size_t i = 0; i < part.axes.size() && !array.chunk.empty(); ++i) {
    const std::int64_t length = std::min(array.chunk[part.axes[i]], count.sizes[i]);
    if (length <= 1) continue;
    chunk_ = std::max(chunk_, length * count.sizes.range(i + 1, part.axes.size()).numel());
  }

  Field found{.name = part.name, .dtype = array.dtype, .units = array.units};
  for (std::int64_t axis = 0; axis < array.shape.size(); ++axis) {
    if (std::ranges::count(part.axes, axis) > 0) continue;
    part.axes.push_back(axis);
    found.shape.push_back(array.shape[axis]);
    found.axes.push_back(
        read_axis(*part.file, array.dimensions[axis], array.labels[axis], array.shape[axis]));
  }
  for (const std::int64_t axis : part.axes) count.dimensions.push_back(array.dimensions[axis]);
  if (std::ranges::all_of(array.dimensions, &std::string::empty)) found.axes.clear();
  has_cheap_rows_ &= array.has_cheap_rows && std::ranges::is_sorted(part.axes);
  part.samples = {parts_.empty() ? 0 : shape_[0], count.sizes.numel()};
  shape_ = with_batch_axis(found.shape, part.samples.end());
  if (parts_.empty()) {
    field_ = std::move(found);
  } else {
    require_same_dimensions(count, parts_[0].count);
    add_description(field_, parts_[0].count.origin, found, origin, dynamic);
  }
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
  Box box{Shape::filled(part.axes.size(), 0), part.stored_shape};
  Shape shape = shape_;
  std::int64_t stride = part.samples.size;
  for (std::size_t i = 0;; ++i) {
    const std::int64_t axis = part.axes[i], length = part.count.sizes[i];
    stride /= length;
    box.start[axis] = first / stride % length;
    box.size[axis] = 1;
    if (first % stride != 0 || most < stride) continue;
    box.size[axis] = std::min(most / stride, length - box.start[axis]);
    shape[0] = box.size[axis] * stride;
    const Tensor values = part.file->read(part.name, box);
    if (part.unwritten && values.numel() > 0 &&
        max(values.to(DType::float64) == *part.unwritten).item<bool>()) {
      fail<InputError>(
          "{} holds {:.0f}, which NetCDF puts where nothing was written; give the variable a "
          "_FillValue to say which number is the missing one",
          part.file->origin(part.name), *part.unwritten);
    }
    return reshape(permute(values, part.axes), shape).to(dtype());
  }
}

Tensor SampleArray::read(const Run& run) const {
  if (run.first < 0 || run.size < 0 || run.size > shape_[0] - run.first) {
    fail("cannot read {} samples from {} on, as there are {}", run.size, run.first, shape_[0]);
  }
  Shape shape = shape_;
  shape[0] = run.size;
  std::optional<SampleWriter> result;
  for (std::int64_t first = run.first; first < run.end();) {
    const Part& part = part_with(first);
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
    return read({indices.empty() ? 0 : indices[0], std::ssize(indices)});
  }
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
    const auto last = std::adjacent_find(next, wanted.end(), [&](Wanted a, Wanted b) {
      return b.sample - a.sample > widest_gap || b.sample / piece != first / piece;
    });
    const auto end = last == wanted.end() ? last : last + 1;
    const View<const std::byte> bytes = read({first, end[-1].sample + 1 - first}).read<std::byte>();
    for (; next != end; ++next) {
      result.set(next->position, bytes.data() + (next->sample - first) * result.sample_bytes());
    }
  }
  return std::move(result).finish();
}

Field describe_array(const ArrayFile& file, const std::string& name) {
  ArrayInfo array = file.info(name);
  array.labels.resize(array.shape.size());
  Field field{.name = name, .shape = array.shape, .dtype = array.dtype, .units = array.units};
  field.is_named = !file.is_unnamed();
  for (std::size_t i = 0; i < array.dimensions.size(); ++i)
    field.axes.push_back(read_axis(file, array.dimensions[i], array.labels[i], array.shape[i]));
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
