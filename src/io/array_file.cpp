#include "io/array_file.hpp"

#include "io/checksum.hpp"
#include "io/formats.hpp"
#include "io/hdf5_module.hpp"
#include "io/plain_file.hpp"

#include <glia/complex.hpp>
#include <glia/ops/shaping.hpp>

#include <algorithm>
#include <map>
#include <mutex>

namespace glia {
namespace io {
namespace {

/// A file whose arrays can only be read whole. Each is kept from its first use on.
class UnpackedFile : public ArrayFile {
 public:
  using ArrayFile::ArrayFile;

  ArrayInfo info(const std::string& name) const override {
    const Tensor whole = array(name);
    return {whole.shape(), whole.dtype()};
  }

  Tensor read(const std::string& name, const Box& box) const override {
    Tensor part = array(name);
    for (std::int64_t axis = 0; axis < part.rank(); ++axis) {
      part = slice(part, axis, box.start[axis], box.start[axis] + box.size[axis]);
    }
    return part;
  }

  void require_unchanged() const override {}

 private:
  virtual Tensor unpack(const std::string& name) const = 0;

  Tensor array(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    Tensor& kept = arrays_[name];
    if (!kept.defined()) kept = unpack(name);
    return kept;
  }

  mutable std::mutex mutex_;
  mutable std::map<std::string, Tensor> arrays_;
};

class TableFile final : public UnpackedFile {
 public:
  TableFile(Source& source, const TableOptions& options)
      : UnpackedFile(source.name()), table_(read_table(source, options)) {
    add_names(table_.names());
  }
  const Table* table() const override { return &table_; }

 private:
  std::string find_other(const std::string& name) const override {
    return names()[table_.index_of(name)];
  }
  Tensor unpack(const std::string& name) const override { return table_.numbers(name); }

  Table table_;
};

class NpzFile final : public UnpackedFile {
 public:
  explicit NpzFile(InputFile& source)
      : UnpackedFile(source.name()), piped_(source.is_plain() ? "" : source.read_rest()) {
    add_names(list_npz(*archive(), path()));
  }

  Tensor read_complex(const std::string& name) const {
    return read_npz(*archive(), find(name), path(), /*is_complex=*/true);
  }

 private:
  std::shared_ptr<zip> archive() const {
    return kept_.get([&] { return open_zip(stamp_.full_path(), piped_, path()); });
  }

  Tensor unpack(const std::string& name) const override {
    // A change while it is read shows in the array's checksum.
    if (piped_.empty()) stamp_.require_unchanged();
    try {
      return read_npz(*archive(), name, path());
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      fail("{} must be unpacked whole, unlike a plain NPY file: {}", origin(name), error.what());
    }
  }

  /// All bytes from gzip or a pipe, as a ZIP file is read from its end.
  std::string piped_;
  KeptHandle kept_;
};

/// NPY, IDX or safetensors from gzip or a pipe.
class PipedFile final : public UnpackedFile {
 public:
  PipedFile(Source& source, Format format)
      : UnpackedFile(source.name()), contents_(read_contents(source, format, read_elements)) {
    add_names(contents_.tensors.names());
    is_unnamed_ = format != Format::safetensors;
    metadata_.texts = contents_.texts;
  }

 private:
  Tensor unpack(const std::string& name) const override { return contents_.tensors[name]; }

  Archive contents_;
};

}  // namespace

void for_each_box(const ArrayInfo& array, const std::function<void(const Box&)>& visit) {
  constexpr std::int64_t usual_elements = 1 << 20;
  const Shape& shape = array.shape;
  if (shape.numel() == 0) return;
  Shape step = array.chunk.empty() ? Shape::filled(shape.size(), 1) : array.chunk;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    step[axis] = std::min(shape[axis],
                          step[axis] * std::max<std::int64_t>(1, usual_elements / step.numel()));
  }
  Box box{Shape::filled(shape.size(), 0), step};
  for (bool has_more = true; has_more;) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      box.size[axis] = std::min(step[axis], shape[axis] - box.start[axis]);
    }
    visit(box);
    has_more = false;
    for (std::size_t axis = shape.size(); axis-- > 0 && !has_more;) {
      has_more = (box.start[axis] += step[axis]) < shape[axis];
      if (!has_more) box.start[axis] = 0;
    }
  }
}

void ArrayFile::add_names(const std::vector<std::string>& names) {
  names_.insert(names_.end(), names.begin(), names.end());
  sorted_names_.insert(names.begin(), names.end());
}

Tensor ArrayFile::read_whole(const std::string& name) const {
  const Shape shape = info(name).shape;
  Tensor whole = read(name, {Shape::filled(shape.size(), 0), shape});
  require_unchanged();
  return whole;
}

std::vector<std::string> ArrayFile::data_names() const {
  std::vector<std::string> others = names_;
  std::erase_if(others, [&](const std::string& name) { return coordinates_.contains(name); });
  return others.empty() ? names_ : others;
}

std::string ArrayFile::find(const std::string& name) const {
  if (sorted_names_.count(name) == 1) return name;
  if (!name.empty()) return find_other(name);
  if (const std::vector<std::string> all = data_names(); all.size() == 1) return all[0];
  if (names_.empty()) fail<InputError>("{}: the file holds no array", path_);
  fail<InputError>("{}: name one of its arrays: {}", path_, quoted_list(names_));
}

std::string ArrayFile::find_other(const std::string& name) const {
  if (names_.empty()) fail<InputError>("{}: the file holds no array", path_);
  if (sorted_names_.count(name) > 1) {
    fail<InputError>("{}: several arrays are called '{}'", path_, name);
  }
  fail<InputError>("{}: there is no array '{}'; {}", path_, name, suggest(name, names_));
}

std::string ArrayFile::origin(const std::string& name) const {
  return is_unnamed_ ? path_ : fmt::format("{}: '{}'", path_, name);
}

std::shared_ptr<ArrayFile> open_array_file(const std::string& path, const TableOptions& table) {
  InputFile file(path);
  const Format format = detect_format(file);
  if (format == Format::table) return std::make_shared<TableFile>(file, table);
  if (format == Format::npz) return std::make_shared<NpzFile>(file);
  if (format == Format::hdf5 || format == Format::netcdf) {
    if (!file.is_plain())
      file.refuse("HDF5 and NetCDF cannot be read from gzip or a pipe; unpack it into a file");
    return hdf5_module(path).open(path, format == Format::netcdf);
  }
  if (file.is_plain() && format != Format::onnx) return open_plain_file(file, format);
  return std::make_shared<PipedFile>(file, format);
}

}  // namespace io

TensorMap read_arrays(const std::string& path) {
  const auto file = io::open_array_file(path);
  Archive all = file->metadata();
  for (const std::string& name : file->names()) all.tensors.set(name, file->read_whole(name));
  if (all.find_text(io::checksum_key) != nullptr) io::remove_checksum(all, path);
  return all.tensors;
}

Tensor read_array(const std::string& path, const std::string& name) {
  const auto file = io::open_array_file(path);
  return file->read_whole(file->find(name));
}

ComplexTensor read_complex_array(const std::string& path, const std::string& name) {
  io::InputFile file(path);
  const io::Format format = io::detect_format(file);
  if (format == io::Format::npz) return from_interleaved(io::NpzFile(file).read_complex(name));
  if (format != io::Format::npy) file.refuse("complex arrays are read only from NPY and NPZ files");
  if (!name.empty() && name != io::array_name(path))
    file.refuse("there is no array '{}', only '{}'", name, io::array_name(path));
  return from_interleaved(io::read_complex_npy(file));
}

}  // namespace glia
