#include "io/hdf5/data_set.hpp"

#include "core/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace glia::io {
namespace {

std::vector<hsize_t> sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Selects what lies both in `part` and in `box`, in a space that starts at `corner`.
void select_overlap(hid_t space, const Box& part, const Box& box, const Shape& corner,
                    H5S_seloper_t how = H5S_SELECT_SET) {
  if (corner.empty()) return;
  std::vector<hsize_t> start, size;
  for (std::size_t axis = 0; axis < corner.size(); ++axis) {
    const std::int64_t first = std::max(part.start[axis], box.start[axis]);
    const std::int64_t end =
        std::min(part.start[axis] + part.size[axis], box.start[axis] + box.size[axis]);
    start.push_back(first - corner[axis]);
    size.push_back(std::max<std::int64_t>(0, end - first));
  }
  H5Sselect_hyperslab(space, how, start.data(), nullptr, size.data(), nullptr);
}

}  // namespace

DataSet::DataSet(hid_t file, const std::string& name, std::string origin)
    : origin_(std::move(origin)) {
  // A read takes each chunk once, so a cache would only add a copy.
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_chunk_cache(access, 1, 0, 1);
  set_ = Handle(H5Dopen2(file, name.c_str(), access));
  if (!set_.is_open()) {
    const std::string fault = hdf5_fault();
    fail<InputError>(
        "{} cannot be opened: {}{}", origin_, fault,
        fault.find("version") == std::string::npos
            ? ""
            : fmt::format(". It needs a newer HDF5 than {}.{}; write it without libver='latest'",
                          H5_VERS_MAJOR, H5_VERS_MINOR));
  }
  creation_ = Handle(H5Dget_create_plist(set_));
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank =
      std::max(0, H5Sget_simple_extent_dims(Handle(H5Dget_space(set_)), sizes.data(), nullptr));
  const auto to_shape = [&] {
    return std::vector<std::int64_t>(sizes.begin(), sizes.begin() + rank);
  };
  shape_ = to_shape();
  if (H5Pget_layout(creation_) == H5D_CHUNKED &&
      H5Pget_chunk(creation_, rank, sizes.data()) == rank)
    chunk_ = to_shape();
}

bool DataSet::has_own_fill() const {
  H5D_fill_value_t state = H5D_FILL_VALUE_UNDEFINED;
  H5Pfill_value_defined(creation_, &state);
  return state == H5D_FILL_VALUE_USER_DEFINED;
}

Handle DataSet::unmapped_in(const Box& box) const {
  const Box whole{Shape::filled(shape_.size(), 0), shape_};
  Handle rest(H5Dget_space(set_));
  select_overlap(rest, whole, box, whole.start);
  std::size_t sources = 0;
  H5Pget_virtual_count(creation_, &sources);
  for (std::size_t i = 0; i < sources && H5Sget_select_npoints(rest) > 0; ++i) {
    const Handle mapped(H5Pget_virtual_vspace(creation_, i));
    if (H5Sget_select_type(mapped) == H5S_SEL_ALL) {
      H5Sselect_none(rest);
    } else if (H5Sis_regular_hyperslab(mapped) <= 0) {
      H5Smodify_select(rest, H5S_SELECT_NOTB, mapped);
    } else {
      std::array<hsize_t, H5S_MAX_RANK> start{}, stride{}, count{}, block{};
      H5Sget_regular_hyperslab(mapped, start.data(), stride.data(), count.data(), block.data());
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        if (count[axis] == H5S_UNLIMITED) count[axis] = shape_[axis] / stride[axis] + 1;
        if (block[axis] == H5S_UNLIMITED) block[axis] = shape_[axis];
      }
      H5Sselect_hyperslab(rest, H5S_SELECT_NOTB, start.data(), stride.data(), count.data(),
                          block.data());
    }
  }
  return rest;
}

bool DataSet::has_gaps() const {
  if (shape_.numel() == 0) return false;
  if (is_virtual())
    return H5Sget_select_npoints(unmapped_in({Shape::filled(shape_.size(), 0), shape_})) > 0;
  if (chunk_.empty())
    return H5Pget_layout(creation_) == H5D_CONTIGUOUS && H5Dget_storage_size(set_) == 0;
  hsize_t needed = 1, written = 0;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis)
    needed *= ceil_divide(shape_[axis], chunk_[axis]);
  return H5Dget_num_chunks(set_, Handle(H5Dget_space(set_)), &written) >= 0 && written < needed;
}

void DataSet::for_each_gap(const Box& box, const std::function<void(const Box&)>& visit) const {
  if (is_virtual() && !shape_.empty()) {
    const Handle gaps = unmapped_in(box);
    const hssize_t count = H5Sget_select_npoints(gaps) > 0 ? H5Sget_select_hyper_nblocks(gaps) : 0;
    if (count <= 0) return;
    // Each has the indices of its first element, and then those of its last.
    std::vector<hsize_t> corners(2 * shape_.size() * count);
    H5Sget_select_hyper_blocklist(gaps, 0, count, corners.data());
    for (auto corner = corners.begin(); corner != corners.end();) {
      Box gap = box;
      for (std::int64_t& first : gap.start) first = static_cast<std::int64_t>(*corner++);
      for (std::size_t axis = 0; axis < shape_.size(); ++axis)
        gap.size[axis] = static_cast<std::int64_t>(*corner++) + 1 - gap.start[axis];
      visit(gap);
    }
    return;
  }
  if (chunk_.empty()) return has_gaps() ? visit(box) : void();
  Shape counts = chunk_;
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    counts[axis] = ceil_divide(box.start[axis] + box.size[axis], chunk_[axis]) -
                   box.start[axis] / chunk_[axis];
  }
  Box part{chunk_, chunk_};
  for (std::int64_t i = 0; i < counts.numel(); ++i) {
    for (std::int64_t axis = std::ssize(counts) - 1, rest = i; axis >= 0; rest /= counts[axis--]) {
      part.start[axis] = (box.start[axis] / chunk_[axis] + rest % counts[axis]) * chunk_[axis];
    }
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(set_, sizes_of(part.start).data(), &bytes) < 0 || bytes == 0)
      visit(part);
  }
}

Tensor DataSet::read(const Box& box, const Packing& packing, bool marks_gaps) const {
  if (box.size.size() != shape_.size())
    fail<InputError>("{} has changed since the file was opened", origin_);
  require_filters();
  const Box whole{Shape::filled(shape_.size(), 0), shape_};
  const Handle in_file(H5Dget_space(set_));
  const Handle in_memory(
      H5Screate_simple(static_cast<int>(box.size.size()), sizes_of(box.size).data(), nullptr));
  select_overlap(in_file, whole, box, whole.start);
  select_overlap(in_memory, whole, box, box.start);
  Tensor values = packing.unpack(origin_, box.size, [&](std::span<std::byte> out) {
    if (H5Dread(set_, native_type(packing.stored().npy), in_memory, in_file, H5P_DEFAULT,
                out.data()) < 0) {
      fail<InputError>("{} cannot be read: {}", origin_, hdf5_fault());
    }
  });
  if (!marks_gaps || values.numel() == 0) return values;
  const auto mark_selection = [&] {
    const double missing = NAN;
    H5Dfill(&missing, H5T_NATIVE_DOUBLE, values.write<std::byte>().data(),
            native_type(encoding_of(values.dtype()).npy), in_memory);
  };
  if (H5Sget_select_npoints(in_memory) < values.numel()) {
    select_overlap(in_memory, box, box, box.start, H5S_SELECT_XOR);
    mark_selection();
  }
  for_each_gap(box, [&](const Box& gap) {
    select_overlap(in_memory, gap, box, box.start);
    mark_selection();
  });
  return values;
}

void DataSet::require_filters() const {
  for (int i = 0; i < H5Pget_nfilters(creation_); ++i) {
    std::array<char, longest_name> label{};
    const H5Z_filter_t id = H5Pget_filter2(creation_, i, nullptr, nullptr, nullptr, label.size(),
                                           label.data(), nullptr);
    if (H5Zfilter_avail(id) > 0) continue;
    const std::map<H5Z_filter_t, const char*> usual{{4, "szip"},    {307, "bzip2"},
                                                    {32000, "lzf"}, {32001, "blosc"},
                                                    {32004, "lz4"}, {32015, "zstd"}};
    const std::string name = usual.contains(id) ? usual.at(id) : label.data();
    fail<InputError>(
        "{} needs the HDF5 filter {}{}, which is not installed; name the folder of its plugin in "
        "HDF5_PLUGIN_PATH, or compress the file with gzip instead",
        origin_, id, name.empty() ? "" : fmt::format(" ({})", name));
  }
}

}  // namespace glia::io
