#include "io/file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <limits>

namespace glia::io {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t first_chunk = std::size_t{1} << 16;
/// zlib counts bytes in an int.
constexpr std::size_t largest_fetch = std::size_t{1} << 30;

}  // namespace

std::size_t Source::read_some(char* out, std::size_t count) {
  std::size_t done = peeked_.copy(out, count);
  peeked_.erase(0, done);
  while (done < count) {
    const std::size_t fetched = fetch(out + done, std::min(count - done, largest_fetch));
    if (fetched == 0) break;
    done += fetched;
  }
  position_ += done;
  return done;
}

std::string Source::read_up_to(std::uint64_t count) {
  std::string bytes;
  // One more than is left, so that the first read finds the end.
  const std::size_t first_size =
      size_ && *size_ >= position_ ? *size_ - position_ + 1 : first_chunk;
  while (bytes.size() < count) {
    const std::size_t done = bytes.size();
    const std::size_t wanted = std::min<std::uint64_t>(count - done, std::max(done, first_size));
    bytes.resize(done + wanted);
    const std::size_t found = read_some(bytes.data() + done, wanted);
    bytes.resize(done + found);
    if (found < wanted) break;
  }
  return bytes;
}

std::string_view Source::peek(std::size_t count) {
  const std::string next = read_up_to(count);
  position_ -= next.size();
  peeked_.insert(0, next);
  return std::string_view(peeked_).substr(0, count);
}

void Source::read(std::span<std::byte> out, std::string_view what) {
  const std::size_t found = read_some(reinterpret_cast<char*>(out.data()), out.size());
  if (found < out.size()) refuse_short(out.size(), found, what);
}

std::string Source::read(std::uint64_t count, std::string_view what) {
  has(count, what);
  std::string bytes = read_up_to(count);
  if (bytes.size() < count) refuse_short(count, bytes.size(), what);
  return bytes;
}

std::string Source::read_rest() { return read_up_to(std::numeric_limits<std::uint64_t>::max()); }

bool Source::has(std::uint64_t count, std::string_view what) const {
  if (size_ && count > *size_ - position_) refuse_short(count, *size_ - position_, what);
  return size_.has_value();
}

void Source::expect_end() {
  if (!peek(1).empty()) refuse("it holds more data than its header describes");
}

void Source::go_on_at(std::uint64_t position) {
  peeked_.clear();
  position_ = position;
}

void Source::refuse_short(std::uint64_t wanted, std::uint64_t found, std::string_view what) const {
  refuse("the file is cut short: {} takes {} bytes, but only {} are left", what, wanted, found);
}

InputFile::InputFile(const std::string& path)
    : Source(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) refuse("cannot open the file: {}", std::strerror(errno));
  gzbuffer(file_.get(), first_chunk);
  if (gzdirect(file_.get()) && fs::is_regular_file(path)) size_ = fs::file_size(path);
}

void InputFile::skip(std::uint64_t count, std::string_view what) {
  has(count, what);
  go_on_at(position() + count);
  if (gzseek(file_.get(), static_cast<z_off_t>(position()), SEEK_SET) < 0) {
    refuse("cannot read the file: {}", std::strerror(errno));
  }
}

std::size_t InputFile::fetch(char* out, std::size_t count) {
  const int found = gzread(file_.get(), out, static_cast<unsigned>(count));
  int status = Z_OK;
  const std::string_view message = gzerror(file_.get(), &status);
  if (status != Z_OK) {
    // zlib starts its message with the path.
    refuse("cannot read the file{}",
           message.substr(message.starts_with(name()) ? name().size() : 0));
  }
  return static_cast<std::size_t>(found);
}

}  // namespace glia::io
