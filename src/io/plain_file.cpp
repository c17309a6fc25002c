#include "io/plain_file.hpp"

#include "core/descriptor.hpp"

#include <algorithm>
#include <cstdio>
#include <map>

namespace glia::io {
namespace {

/// Calls `visit` with the position and length, in elements, of each run of a row-major array that
/// the box holds.
template <class Visit>
void for_each_stored_run(const Shape& shape, const Box& box, const Visit& visit) {
  std::size_t outer = shape.size();
  while (outer > 0 && box.size[outer - 1] == shape[outer - 1]) --outer;
  if (outer > 0) --outer;
  const std::int64_t length = box.size.range(outer, shape.size()).numel();
  for (std::int64_t run = 0, runs = box.size.range(0, outer).numel(); run < runs; ++run) {
    std::int64_t position = 0, stride = 1, rest = run;
    for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      position += (box.start[axis] + (axis < outer ? rest % box.size[axis] : 0)) * stride;
      if (axis < outer) rest /= box.size[axis];
    }
    visit(position, length);
  }
}

class PlainFile final : public ArrayFile {
 public:
  PlainFile(InputFile& source, Format format) : ArrayFile(source.name()) {
    std::vector<Place> places;
    const Archive contents = read_contents(source, format, [&](Source&, const StoredForm& form) {
      places.push_back({form, static_cast<std::int64_t>(source.position())});
      source.skip(stored_size(path(), form), fmt::format("an array of shape {}", form.shape));
      return scalar(0);
    });
    add_names(contents.tensors.names());
    for (std::size_t i = 0; i < places.size(); ++i) places_.emplace(names()[i], places[i]);
    is_unnamed_ = format != Format::safetensors;
    metadata_.texts = contents.texts;
  }

  ArrayInfo info(const std::string& name) const override {
    const StoredForm& form = places_.at(name).form;
    return {.shape = form.shape,
            .dtype = form.encoding->dtype,
            .has_cheap_rows = !form.is_column_major};
  }

  Tensor read(const std::string& name, const Box& box) const override {
    const Place& place = places_.at(name);
    StoredForm part = place.form;
    Shape shape = std::exchange(part.shape, box.size);
    Box stored = box;
    if (part.is_column_major) {
      for (Shape* sizes : {&shape, &stored.start, &stored.size}) std::ranges::reverse(*sizes);
    }
    const std::shared_ptr<std::FILE> file =
        kept_.get([&] { return open_stream(stamp_.full_path(), path()); });
    const auto size = static_cast<std::int64_t>(part.encoding->size);
    return decode_elements(path(), part, [&](std::span<std::byte> out) {
      for_each_stored_run(shape, stored, [&](std::int64_t position, std::int64_t length) {
        const char* fault =
            read_at(fileno(file.get()), place.offset + position * size, out.first(length * size));
        if (fault != nullptr) fail<InputError>("{}: cannot read the file: {}", path(), fault);
        out = out.subspan(length * size);
      });
    });
  }

 private:
  struct Place {
    StoredForm form;
    std::int64_t offset;
  };

  std::map<std::string, Place> places_;
  KeptHandle kept_;
};

}  // namespace

std::shared_ptr<ArrayFile> open_plain_file(InputFile& source, Format format) {
  return std::make_shared<PlainFile>(source, format);
}

}  // namespace glia::io
