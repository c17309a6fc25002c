#include "onnx/file.hpp"

#include "core/hash.hpp"
#include "core/plugin.hpp"
#include "io/checksum.hpp"

namespace glia::onnx {
namespace {

std::string checksum_text(std::uint64_t size, std::uint64_t hash) {
  return fmt::format("{:016x}:{:016x}", size, hash);
}

/// Of all the bytes but the `stored` text among them.
std::string checksum_around(std::string_view bytes, std::string_view stored) {
  const std::size_t place = bytes.rfind(stored);
  const std::span all = std::as_bytes(std::span(bytes));
  return checksum_text(bytes.size(), hash_bytes(all.subspan(place + stored.size()),
                                                hash_bytes(all.first(place), 0)));
}

}  // namespace

std::string encode_with_checksum(File file) {
  const std::string blank = checksum_text(0, 0);
  file.notes.emplace(io::checksum_key, blank);
  std::string bytes = file_codec().encode(file);
  return std::move(bytes.replace(bytes.rfind(blank), blank.size(), checksum_around(bytes, blank)));
}

void check_checksum(const File& file, std::string_view bytes) {
  const std::string_view stored = note(file.notes, io::checksum_key);
  if (stored.starts_with(fmt::format("{:016x}:", bytes.size())) &&
      stored != checksum_around(bytes, stored)) {
    fail(
        "the file is damaged, for its checksum does not fit; if you edited it, remove the metadata "
        "'{}'",
        io::checksum_key);
  }
}

#ifdef GLIA_ONNX_MODULE
const FileCodec& file_codec() {
  static const FileCodec* const loaded = [] {
    std::string why_not;
    const void* const symbol = load_plugin(GLIA_ONNX_MODULE, "glia_onnx_codec", why_not);
    if (symbol == nullptr) fail("cannot load Glia's ONNX part: {}", why_not);
    return static_cast<const FileCodec*>(symbol);
  }();
  return *loaded;
}
#else
const FileCodec& file_codec() {
  fail<InputError>("this Glia has no ONNX; build it with -DGLIA_WITH_ONNX=ON");
}
#endif

}  // namespace glia::onnx
