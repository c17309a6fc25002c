#include "io/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <limits>
#include <random>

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
  while (bytes.size() < count) {
    const std::size_t done = bytes.size();
    const std::size_t wanted = std::min<std::uint64_t>(count - done, std::max(done, first_chunk));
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

namespace {

[[noreturn]] void fail_to_write(const std::string& path, int code = errno) {
  fail("{}: cannot write the file: {}", path, std::strerror(code));
}

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Stream open_stream(const std::string& file, const char* mode, const std::string& shown_as) {
  Stream stream(std::fopen(file.c_str(), mode), std::fclose);
  if (!stream) fail_to_write(shown_as);
  return stream;
}

bool put(const Stream& stream, const std::vector<std::string_view>& pieces) {
  const auto put_piece = [&](std::string_view piece) {
    return piece.empty() || std::fwrite(piece.data(), piece.size(), 1, stream.get()) == 1;
  };
  return std::all_of(pieces.begin(), pieces.end(), put_piece) && std::fflush(stream.get()) == 0;
}

/// Writing past this limit would raise a signal that ends the host program.
bool exceeds_size_limit(const std::vector<std::string_view>& pieces) {
  rlim_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
}

/// Makes a rename durable. Some file systems cannot, and the data are whole either way.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    if (!put(open_stream(path, "wbe", path), pieces)) fail_to_write(path);
    return;
  }
  if (exceeds_size_limit(pieces)) fail_to_write(path, EFBIG);

  const fs::path target = fs::weakly_canonical(fs::current_path() / path, error);
  if (error) fail_to_write(path, error.value());
  const std::string temporary =
      fmt::format("{}.{:08x}.tmp", target.string(), std::random_device()());
  const Stream stream = open_stream(temporary, "wbxe", path);
  if (!put(stream, pieces) || fsync(fileno(stream.get())) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int code = errno;
    std::remove(temporary.c_str());
    fail_to_write(path, code);
  }
  sync_folder(target.parent_path());
}

}  // namespace glia::io
