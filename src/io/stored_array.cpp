#include "io/stored_array.hpp"

#include "io/formats.hpp"
#include "ops/value.hpp"

#include <glia/compile.hpp>

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace glia::io {

/// Some rows, as if they followed each other.
class StoredArray::Rows final : public Source {
 public:
  Rows(const StoredArray& array, Dataset::Indices indices)
      : Source(array.path_),
        array_(array),
        indices_(indices),
        row_bytes_(array.shape_.range(1, array.shape_.size()).numel() * array.encoding_->size) {
    size_ = indices.size() * row_bytes_;
  }

 private:
  std::size_t fetch(char* out, std::size_t count) override {
    const std::size_t first = fetched_ / row_bytes_, within = fetched_ % row_bytes_;
    std::size_t end = first + 1;
    while (end < indices_.size() && indices_[end] == indices_[end - 1] + 1) ++end;
    const ssize_t found =
        pread(fileno(array_.file_.get()), out, std::min(count, end * row_bytes_ - fetched_),
              static_cast<off_t>(array_.offset_ + indices_[first] * row_bytes_ + within));
    if (found < 0) refuse("cannot read the file: {}", std::strerror(errno));
    if (found == 0) refuse("the file has become shorter since it was opened");
    fetched_ += found;
    return found;
  }

  const StoredArray& array_;
  Dataset::Indices indices_;
  std::size_t row_bytes_;
  std::size_t fetched_ = 0;
};

std::vector<std::pair<std::string, StoredArray>> StoredArray::find_in(const std::string& path) {
  InputFile source(path);
  const Format format = detect_format(source);
  if (!source.is_plain() || format == Format::table || format == Format::npz) return {};
  StoredArray next;
  next.path_ = path;
  std::FILE* const file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) source.refuse("cannot open the file: {}", std::strerror(errno));
  next.file_.reset(file, std::fclose);

  std::vector<StoredArray> found;
  const auto note = [&](Source&, const Shape& shape, const Encoding& encoding, std::endian order) {
    std::tie(next.offset_, next.shape_, next.encoding_, next.order_) =
        std::tuple(source.position(), shape, &encoding, order);
    found.push_back(next);
    source.skip(stored_size(source, shape, encoding), fmt::format("an array of shape {}", shape));
    return placeholder({shape, encoding.dtype});
  };
  std::vector<std::pair<std::string, StoredArray>> arrays;
  for (const auto& [name, stand_in] : read_arrays(source, "", note)) {
    const StoredArray& array = found[arrays.size()];
    if (stand_in.shape() != array.shape_ || !is_dense(ir::layout_of(stand_in))) return {};
    arrays.emplace_back(name, array);
  }
  return arrays;
}

Tensor StoredArray::rows(Dataset::Indices indices) const {
  Shape shape = shape_;
  shape[0] = std::ssize(indices);
  Rows source(*this, indices);
  return read_elements(source, shape, *encoding_, order_);
}

}  // namespace glia::io
