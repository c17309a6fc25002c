#include "io/array_writer.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

#include <glia/ops/shaping.hpp>

#include <zip.h>

#include <algorithm>
#include <charconv>

namespace glia::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view member_ending = ".npy";
constexpr std::uint64_t max_header_size = 1 << 20;
constexpr std::size_t data_alignment = 64;

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The Python dictionary that starts the file: {'descr': '<f4', 'fortran_order': False, ...}.
class Header {
 public:
  explicit Header(Source& source) : source_(source) {
    const std::string start = source.read(magic.size() + 2, "the header");
    if (!start.starts_with(magic)) source.refuse("this is not an NPY array");
    const int version = static_cast<std::uint8_t>(start[magic.size()]);
    if (version < 1 || version > 3) source.refuse("NPY version {} is not known", version);
    const std::uint64_t size = read_unsigned(source, version == 1 ? 2 : 4);
    if (size > max_header_size) {
      source.refuse("the header takes {} bytes; the limit is {}", size, max_header_size);
    }
    text_ = source.read(size, "the header");
    std::ranges::replace(text_, '"', '\'');
  }

  /// Such as "<f4".
  std::string_view type() const {
    if (after("descr").starts_with('[')) source_.refuse("structured arrays are not supported");
    const std::string_view type = enclosed("descr", '\'', '\'');
    if (type.size() < 2) damaged("descr");
    return type;
  }

  std::endian order() const { return type()[0] == '>' ? std::endian::big : std::endian::little; }

  bool fortran_order() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) damaged("fortran_order");
    return value.starts_with("True");
  }

  Shape shape() const {
    Shape shape;
    std::string_view sizes = skip(enclosed("shape", '(', ')'), " ");
    while (!sizes.empty()) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(sizes.data(), sizes.data() + sizes.size(), size);
      if (error != std::errc()) damaged("shape");
      shape.push_back(size);
      // Python 2 put an L after each size.
      sizes = skip(sizes.substr(end - sizes.data()), "L, ");
    }
    return shape;
  }

 private:
  std::string_view after(std::string_view key) const {
    const std::string quoted = fmt::format("'{}'", key);
    const std::size_t position = text_.find(quoted);
    if (position == std::string::npos) damaged(key);
    return skip(std::string_view(text_).substr(position + quoted.size()), ": ");
  }

  std::string_view enclosed(std::string_view key, char open, char close) const {
    const std::string_view value = after(key);
    const std::size_t end = value.find(close, 1);
    if (!value.starts_with(open) || end == std::string_view::npos) damaged(key);
    return value.substr(1, end - 1);
  }

  [[noreturn]] void damaged(std::string_view key) const {
    source_.refuse("the NPY header is damaged: it has no valid '{}'", key);
  }

  const Source& source_;
  std::string text_;
};

std::string_view describe_kind(char kind) {
  switch (kind) {
    case 'O':
      return "Python objects";
    case 'S':
    case 'U':
      return "strings";
    case 'M':
    case 'm':
      return "dates or times";
    default:
      return "this type";
  }
}

class ZipMember final : public Source {
 public:
  ZipMember(zip_t* archive, const std::string& member, std::string name)
      : Source(std::move(name)), file_(zip_fopen(archive, member.c_str(), 0), zip_fclose) {
    if (!file_) refuse("cannot unpack it: {}", zip_strerror(archive));
  }

 private:
  std::size_t fetch(char* out, std::size_t count) override {
    const zip_int64_t found = zip_fread(file_.get(), out, count);
    if (found < 0) refuse("cannot unpack it: {}", zip_file_strerror(file_.get()));
    return static_cast<std::size_t>(found);
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
};

}  // namespace

Tensor read_npy(Source& source, const ElementReader& elements) {
  const Header header(source);
  const std::string_view type = header.type();
  const Encoding* encoding = npy_encoding(type.substr(1));
  if (type[1] == 'c') {
    source.refuse(
        "it holds complex numbers ('{}'); call read_complex_array, or save the real and the "
        "imaginary part",
        type);
  }
  if (encoding == nullptr) {
    source.refuse("arrays of {} ('{}') are not supported; save plain numbers",
                  describe_kind(type[1]), type);
  }
  Tensor array =
      elements(source, {header.shape(), encoding, header.order(), header.fortran_order()});
  source.expect_end();
  return array;
}

Tensor read_complex_npy(Source& source) {
  const Header header(source);
  const std::string_view type = header.type().substr(1);
  if (type != "c8" && type != "c16")
    source.refuse("it holds '{}', which is neither complex64 nor complex128", header.type());
  StoredForm form{header.shape(), npy_encoding(type == "c8" ? "f4" : "f8"), header.order(),
                  header.fortran_order()};
  // The two parts of a number lie together in either order.
  const std::size_t axis = form.is_column_major ? 0 : form.shape.size();
  form.shape.insert(axis, 2);
  const Tensor pairs = read_elements(source, form);
  source.expect_end();
  return move_axis(pairs, axis, -1);
}

std::shared_ptr<zip> open_zip(const std::string& file, std::string_view bytes,
                              const std::string& path) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* const source =
      bytes.empty() ? zip_source_file_create(file.c_str(), 0, -1, &error)
                    : zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* const archive =
      source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive != nullptr) return {archive, zip_discard};
  zip_source_free(source);
  fail<InputError>("{}: the NPZ file is damaged or cut short: {}", path, reason);
}

std::vector<std::string> list_npz(zip& archive, const std::string& path) {
  std::vector<std::string> names;
  std::optional<std::string> other;
  for (zip_int64_t index = 0; index < zip_get_num_entries(&archive, 0); ++index) {
    const char* stored_name = zip_get_name(&archive, index, 0);
    const std::string file = stored_name != nullptr ? stored_name : "";
    if (file.ends_with(member_ending)) {
      names.push_back(file.substr(0, file.size() - member_ending.size()));
    } else {
      refuse_foreign_member(path, file);
      if (!other) other = file;
    }
  }
  if (other)
    fail<InputError>("{}: this ZIP file is not NPZ, as it holds '{}'; unpack it", path, *other);
  return names;
}

Tensor read_npz(zip& archive, const std::string& name, const std::string& path, bool is_complex) {
  ZipMember member(&archive, name + std::string(member_ending),
                   fmt::format("{}, array '{}'", path, name));
  return is_complex ? read_complex_npy(member) : read_npy(member);
}

std::string npy_header(const TensorType& array, bool is_complex) {
  const Encoding& encoding = encoding_of(array.dtype);
  const std::string_view type = !is_complex ? encoding.npy : encoding.size == 4 ? "c8" : "c16";
  std::string sizes;
  for (const std::int64_t size : array.shape) sizes += fmt::format("{}, ", size);
  if (!sizes.empty()) sizes.resize(sizes.size() - (array.shape.size() == 1 ? 1 : 2));
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   encoding.size == 1 ? '|' : '<', type, sizes);
  constexpr std::string_view version("\x01\x00", 2);
  constexpr std::size_t length_size = 2;
  const std::size_t used = magic.size() + version.size() + length_size + header.size();
  header.append(data_alignment - 1 - used % data_alignment, ' ') += '\n';
  return fmt::format("{}{}{}{}", magic, version, little_endian(header.size(), length_size), header);
}

}  // namespace glia::io
