#include "io/array_writer.hpp"

#include <glia/complex.hpp>

#include "core/fail.hpp"
#include "io/hdf5_module.hpp"
#include "ops/dtypes.hpp"

namespace glia {
namespace io {
namespace {

void write_arrays(const std::string& path, ArrayWriter::Kind kind, const TensorMap& arrays) {
  ArrayTypes types;
  for (const auto& [name, array] : arrays) types.emplace_back(name, array.type());
  ArrayWriter writer(path, kind, std::move(types));
  writer.append(arrays);
  writer.commit();
}

}  // namespace

ArrayWriter::ArrayWriter(const std::string& path, Kind kind, ArrayTypes arrays)
    : path_(path), arrays_(std::move(arrays)), written_(arrays_.size()), file_(path) {
  for (auto& [name, type] : arrays_) {
    if (type.dtype == DType::bfloat16) type.dtype = DType::float32;
  }
  if (kind == Kind::hdf5) {
    layout_ = hdf5_module(path).lay_out(arrays_, path);
  } else {
    layout_.header = npy_header(arrays_[0].second);
    layout_.offsets = {layout_.header.size()};
  }
  file_.write(layout_.header);
}

void ArrayWriter::append(const TensorMap& rows) {
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    const DType dtype = arrays_[i].second.dtype;
    const Tensor values = rows[arrays_[i].first].to(dtype);
    if (values.numel() == 0) continue;
    file_.seek(layout_.offsets[i] + written_[i] * size_of(dtype));
    const View<const std::byte> elements = values.read<std::byte>();
    file_.write(as_text(elements.span()));
    written_[i] += values.numel();
  }
}

void ArrayWriter::commit() {
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    const auto& [name, type] = arrays_[i];
    if (written_[i] == type.shape.numel()) continue;
    fail("{}: '{}' has the shape {}, but got {} elements", path_, name, type.shape, written_[i]);
  }
  file_.commit();
}

}  // namespace io

void write_npy(const std::string& path, const Tensor& array) {
  io::write_arrays(path, io::ArrayWriter::Kind::npy, {{"array", array}});
}

void write_complex_npy(const std::string& path, const ComplexTensor& array) {
  const Tensor pairs = ir::widened(to_interleaved(array));
  io::write_file(path, {io::npy_header({array.shape(), pairs.dtype()}, /*is_complex=*/true),
                        io::as_text(pairs.read<std::byte>().span())});
}

void write_hdf5(const std::string& path, const TensorMap& arrays) {
  io::write_arrays(path, io::ArrayWriter::Kind::hdf5, arrays);
}

}  // namespace glia
