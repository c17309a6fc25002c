#include "core/output_file.hpp"

#include "core/descriptor.hpp"
#include "core/fail.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

namespace glia::io {

namespace fs = std::filesystem;

namespace {

std::string temporary_name(const std::string& target, std::uint32_t tag) {
  return fmt::format("{}.{:08x}.tmp", target, tag);
}

/// Makes a rename durable. Some file systems cannot, and the data are whole either way.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  std::error_code error;
  if (fs::exists(path_, error) && !fs::is_regular_file(path_, error)) {
    stream_.reset(std::fopen(path_.c_str(), "wbe"));
  } else {
    target_ = fs::weakly_canonical(fs::current_path() / path_, error);
    if (error) fail_with(error.value());
    temporary_ = temporary_name(target_, std::random_device()());
    stream_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  }
  if (!stream_) fail_with(errno);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  position_ += bytes.size();
  if (!target_.empty() && exceeds_file_size_limit(position_)) fail_with(EFBIG);
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) != 1) {
    fail_with(errno);
  }
}

void OutputFile::seek(std::uint64_t position) {
  if (position == position_) return;
  if (fseeko(stream_.get(), static_cast<off_t>(position), SEEK_SET) != 0) fail_with(errno);
  position_ = position;
}

void OutputFile::commit() {
  if (std::fflush(stream_.get()) != 0) fail_with(errno);
  if (target_.empty()) return;
  if (fsync(fileno(stream_.get())) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno);
  }
  temporary_.clear();
  sync_folder(fs::path(target_).parent_path());
}

void OutputFile::fail_with(int code) const {
  fail("{}: cannot write the file: {}", path_, std::strerror(code));
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  OutputFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

void remove_leftovers(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::current_path() / path, error);
  const std::string stem = target.string() + '.';
  for (const fs::directory_entry& entry : fs::directory_iterator(target.parent_path(), error)) {
    const std::string name = entry.path();
    if (!name.starts_with(stem)) continue;
    const auto tag = static_cast<std::uint32_t>(std::strtoul(&name[stem.size()], nullptr, 16));
    if (name == temporary_name(target, tag)) fs::remove(name, error);
  }
}

}  // namespace glia::io
