#include "data/sample_array.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "io/samples.hpp"
#include "ir/value.hpp"

#include <glia/memory.hpp>
#include <glia/ops.hpp>

#include <algorithm>
#include <charconv>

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
    if (these.size() == those.size() ? these == those : these.numel() == those.numel()) continue;
    fail<InputError>("{} has {} samples, but {} has {}", a[i].origin, describe_sizes(these),
                     b[i].origin, describe_sizes(those));
  }
}

void require_same_order(const std::string& origin, const std::vector<std::string>& dimensions,
                        const std::string& other, const std::vector<std::string>& others) {
  if (dimensions == others || !std::ranges::is_permutation(dimensions, others)) return;
  fail<InputError>("{} has the dimensions {}, but {} has them in the order {}; transpose it",
                   origin, quoted_list(dimensions), other, quoted_list(others));
}

SampleArray::SampleArray(const FileSet& files, const std::string& name,
                         const std::vector<std::string>& sample_dims) {
  for (const std::shared_ptr<ArrayFile>& file : files.files()) {
    add_part({file, files.find_in(*file, name)}, sample_dims);
  }
}

void SampleArray::add_part(Part part, const std::vector<std::string>& sample_dims) {
  const std::string origin = part.file->origin(part.name);
  const ArrayInfo array = part.file->info(part.name);
  if (array.shape.empty()) fail<InputError>("{} is one number, not a list of samples", origin);
  part.stored_shape = array.shape;
  for (const std::string& dimension : sample_dims) {
    const std::int64_t axis = axis_called(dimension, array, origin);
    if (std::ranges::count(part.axes, axis) > 0) {
      fail<InputError>("{}: sample_dims has the dimension '{}' twice", origin, dimension);
    }
    part.axes.push_back(axis);
  }
  if (part.axes.empty()) part.axes = {0};
  for (const std::int64_t axis : part.axes) part.sample_sizes.push_back(array.shape[axis]);
  for (std::size_t i = 0; i < part.axes.size() && !array.chunk.empty(); ++i) {
    const std::int64_t length = std::min(array.chunk[part.axes[i]], part.sample_sizes[i]);
    if (length <= 1) continue;
    chunk_ = std::max(chunk_, length * part.sample_sizes.range(i + 1, part.axes.size()).numel());
  }

  Shape shape{parts_.empty() ? 0 : shape_[0]};
  std::vector<std::string> dimensions;
  for (std::int64_t axis = 0; axis < array.shape.size(); ++axis) {
    if (std::ranges::count(part.axes, axis) > 0) continue;
    part.axes.push_back(axis);
    shape.push_back(array.shape[axis]);
    dimensions.push_back(array.dimensions.empty() ? "" : array.dimensions[axis]);
  }
  if (std::ranges::any_of(dimensions, &std::string::empty)) dimensions.clear();
  if (dimensions_.empty()) dimensions_ = dimensions;
  require_same_order(origin, dimensions, "an earlier file", dimensions_);
  part.unwritten = array.unwritten;
  if (!parts_.empty() && shape != shape_) {
    fail<InputError>("{} has samples of shape {}, but {} has {}", origin, sample_shape(shape),
                     parts_[0].file->origin(parts_[0].name), sample_shape(shape_));
  }
  dtype_ = parts_.empty() || dtype_ == array.dtype ? array.dtype : DType::float64;
  has_cheap_rows_ &= array.has_cheap_rows && std::ranges::is_sorted(part.axes);
  part.samples = {shape[0], part.sample_sizes.numel()};
  shape_ = shape;
  shape_[0] = part.samples.end();
  parts_.push_back(std::move(part));
}

std::int64_t SampleArray::sample_bytes() const {
  return std::max<std::int64_t>(1, sample_shape(shape_).numel() * size_of(dtype_));
}

std::vector<FileCount> SampleArray::counts() const {
  std::vector<FileCount> all;
  for (const Part& part : parts_) all.push_back({part.file->origin(part.name), part.sample_sizes});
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
    const std::int64_t axis = part.axes[i], length = part.sample_sizes[i];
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
    return reshape(permute(values, part.axes), shape).to(dtype_);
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
    if (!result) result.emplace(shape, dtype_);
    result->add(samples);
    first += samples.size(0);
  }
  return result ? std::move(*result).finish() : ir::uninitialized({shape, dtype_});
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
  SampleWriter result(shape, dtype_);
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
