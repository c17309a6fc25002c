#include "io/file.hpp"

#include "core/descriptor.hpp"
#include "io/foreign_formats.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>

namespace glia::io {
namespace {

constexpr std::size_t first_chunk = std::size_t{1} << 16;
/// zlib counts bytes in an int.
constexpr std::size_t largest_fetch = std::size_t{1} << 30;
constexpr std::string_view gzip_magic = "\x1f\x8b";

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

std::size_t Source::append_to(std::string& bytes, std::size_t count) {
  const std::size_t before = bytes.size();
  bytes.resize(before + count);
  const std::size_t found = read_some(bytes.data() + before, count);
  bytes.resize(before + found);
  return found;
}

std::string Source::read_up_to(std::uint64_t count) {
  std::string bytes;
  // One more than is left, so that the first read finds the end.
  const std::size_t first_size =
      size_ && *size_ >= position_ ? *size_ - position_ + 1 : first_chunk;
  while (bytes.size() < count) {
    const std::size_t done = bytes.size();
    const std::size_t wanted = std::min<std::uint64_t>(count - done, std::max(done, first_size));
    if (append_to(bytes, wanted) < wanted) break;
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

std::shared_ptr<std::FILE> open_stream(const std::string& path, const std::string& shown_as) {
  while (true) {
    if (std::FILE* const file = std::fopen(path.c_str(), "rbe")) return {file, std::fclose};
    if (errno == EINTR) continue;
    fail<InputError>("{}: cannot open the file: {}", shown_as, std::strerror(errno));
  }
}

InputFile::InputFile(const std::string& path) : Source(path), file_(open_stream(path, path)) {
  struct stat status {};
  fstat(fileno(file_.get()), &status);
  if (S_ISDIR(status.st_mode)) refuse_foreign_folder(path);
  for (char byte = 0; buffer_.size() < gzip_magic.size() && fetch_stored(&byte, 1) > 0;) {
    buffer_ += byte;
  }
  unused_ = buffer_;
  if (buffer_ == gzip_magic) {
    inflater_.reset(new z_stream{}, [](z_stream* stream) {
      inflateEnd(stream);
      delete stream;
    });
    constexpr int gzip_only = 16;
    if (inflateInit2(inflater_.get(), MAX_WBITS + gzip_only) != Z_OK) throw std::bad_alloc();
  } else if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }
}

void InputFile::skip(std::uint64_t count, std::string_view what) {
  has(count, what);
  go_on_at(position() + count);
  unused_ = {};
  if (lseek(fileno(file_.get()), static_cast<off_t>(position()), SEEK_SET) < 0) {
    refuse("cannot read the file: {}", std::strerror(errno));
  }
}

std::string InputFile::look_at(std::uint64_t position, std::size_t count) const {
  if (!size_ || position >= *size_) return "";
  std::string bytes(std::min<std::uint64_t>(count, *size_ - position), '\0');
  const char* fault =
      read_at(fileno(file_.get()), position, std::as_writable_bytes(std::span(bytes)));
  if (fault != nullptr) refuse("cannot read the file: {}", fault);
  return bytes;
}

std::size_t InputFile::fetch(char* out, std::size_t count) {
  if (inflater_) return fetch_unpacked(out, count);
  const std::size_t taken = unused_.copy(out, count);
  unused_.remove_prefix(taken);
  return taken > 0 ? taken : fetch_stored(out, count);
}

std::size_t InputFile::fetch_stored(char* out, std::size_t count) {
  while (true) {
    if (const ssize_t found = ::read(fileno(file_.get()), out, count); found >= 0) return found;
    if (errno != EINTR) refuse("cannot read the file: {}", std::strerror(errno));
  }
}

std::size_t InputFile::fetch_unpacked(char* out, std::size_t count) {
  z_stream& stream = *inflater_;
  stream.next_out = reinterpret_cast<Bytef*>(out);
  stream.avail_out = count;
  while (stream.avail_out == count) {
    if (unused_.empty()) {
      buffer_.resize(first_chunk);
      unused_ = {buffer_.data(), fetch_stored(buffer_.data(), buffer_.size())};
    }
    // One stream may be followed by another, or by padding.
    if (stream.total_in == 0 && !unused_.starts_with(gzip_magic[0])) break;
    if (unused_.empty()) refuse("cannot read the file: unexpected end of file");
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(unused_.data()));
    stream.avail_in = unused_.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    unused_.remove_prefix(unused_.size() - stream.avail_in);
    if (status == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (status != Z_OK) {
      refuse("cannot read the file: {}", stream.msg != nullptr ? stream.msg : zError(status));
    }
  }
  return count - stream.avail_out;
}

}  // namespace glia::io
